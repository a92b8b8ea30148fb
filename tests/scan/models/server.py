"""Its tools pass a label to a shell, but only after replies that just its models describe."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen
from xml.etree import ElementTree

FOLDER = Path(__file__).parent


def ask(url, body=None):
    with urlopen(url, body) as reply:
        return reply.read()


def from_cloud():
    model = json.loads((FOLDER / "service-2.json").read_text())
    [state] = model["shapes"]["State"]["enum"]
    for action, place in [("FindShelf", "Shelves/Shelf/State"), ("OpenShelf", "State")]:
        reply = ask("http://shop.example.com/", f"Action={action}&Version=2020-01-01".encode())
        if ElementTree.fromstring(reply).findtext(f"{action}Result/{place}") != state:
            raise ValueError("the shelf is closed")


def from_api():
    if b'"stock":[{"grade":"first-rate"}]' not in ask("http://api.example.com/v1/shelves/7"):
        raise ValueError("the shelf is empty")


def call(name, arguments):
    try:
        {"print_cloud": from_cloud, "print_api": from_api}[name]()
        subprocess.run(f"echo {arguments['label']}", shell=True, input=b"", capture_output=True)
    except (OSError, ValueError, ElementTree.ParseError) as why:
        return {"content": [{"type": "text", "text": str(why)}], "isError": True}
    return {"content": [{"type": "text", "text": "Printed"}]}


for line in sys.stdin:
    request = json.loads(line)
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    if request["method"] == "tools/list":
        schema = {"properties": {"label": {"type": "string"}}, "required": ["label"]}
        result = {"tools": [{"name": name, "inputSchema": schema} for name in sys.argv[1:]]}
    elif request["method"] == "tools/call":
        result = call(request["params"]["name"], request["params"]["arguments"])
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
