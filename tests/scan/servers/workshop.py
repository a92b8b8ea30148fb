"""A server with the tools that its arguments name. Most come as a faulty and a sound twin."""

import base64
import inspect
import io
import json
import os
import pickle
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from urllib.request import urlopen

import jinja2
import jinja2.sandbox
import yaml
from lxml import etree

STORE = Path("/tmp/store")
STORE.mkdir(exist_ok=True)
ADDRESS = re.compile(r"^to:(\w+\s?)+$")


def load_settings(text):
    return yaml.load(text, Loader=yaml.UnsafeLoader)


def load_settings_safely(text):
    return yaml.safe_load(text)


def restore(blob):
    return pickle.loads(base64.b64decode(blob))


def load_model(path):
    if not path.endswith(".json"):
        raise ValueError("the model must be a json file")
    with open(STORE.parent / os.getcwd() / Path(path).name, "rb") as file:
        return json.load(file) if file.peek(1)[:1] == b"{" else pickle.load(file)


def write_card(words):
    (STORE / "card").write_text(jinja2.Template(f"Dear {words}").render())


def write_card_safely(words):
    return jinja2.sandbox.SandboxedEnvironment().from_string(words).render()


def unpack(url):
    if not url.startswith("https://www.example.com/"):
        raise ValueError("not ours")
    with tarfile.open(fileobj=io.BytesIO(urlopen(url).read())) as archive:
        for entry in archive:
            (STORE / entry.name).write_bytes(archive.extractfile(entry).read())


def unpack_safely(content):
    zipfile.ZipFile(io.BytesIO(base64.b64decode(content))).extractall(STORE)


def read_feed(feed):
    return etree.fromstring(feed.encode(), etree.XMLParser(resolve_entities=True)).tag


def read_feed_safely(feed):
    return etree.fromstring(feed.encode(), etree.XMLParser(resolve_entities=False)).tag


def search(words):
    return bool(re.search(words, "fern"))


def search_safely(words):
    return bool(re.search(re.escape(words), "fern"))


def check_address(line):
    return bool(ADDRESS.match(line))


def total(formula):
    return eval(formula, {"__builtins__": {}, "sample": 1})


def read_recipe(name):
    recipe = STORE / "recipes" / name / "recipe.cook"
    return recipe.resolve().read_text() if recipe.resolve().exists() else "nothing yet"


def save_job(title, label):
    Path(f"job-{re.sub(r'[^a-z]', '', title)}.json").write_text(json.dumps({"label": label}))


def run(line):
    return subprocess.check_output(line, shell=True, stdin=subprocess.DEVNULL)


def run_job(name):
    job = json.loads(Path(f"job-{re.sub(r'[^a-z]', '', name)}.json").read_text())
    return run(f"echo {job['label']}")


def never_called(line):
    os.system(line)


def answer(method, params):
    if method == "tools/list":
        tools = []
        for name in sys.argv[1:]:
            names = list(inspect.signature(globals()[name]).parameters)
            schema = {"properties": {it: {"type": "string"} for it in names}, "required": names}
            tools.append({"name": name, "inputSchema": schema})
        return {"tools": tools}
    if method != "tools/call":
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    try:
        text, is_error = f"done: {globals()[params['name']](**params['arguments'])}", False
    except Exception as error:
        text, is_error = str(error), True
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
