"""Finds a file's sinks and hooks them. The hooks tell what each dangerous call is given."""

from __future__ import annotations

import ast
import builtins
import json
import mmap
import os
import sys
from types import FrameType
from typing import Any

HITS_FILE = "/.sandbox/hits"
HOOK = "__agentsan_hit__"
MOST_HITS = 128
MOST_PER_SITE = 6
MOST_TEXTS = 16
LONGEST_TEXT = 8192
# For calls that a library makes on the server's behalf: the kind, and which argument it is about.
AUDITED = {
    "open": ("path", 0),
    "os.listdir": ("path", 0),
    "os.scandir": ("path", 0),
    "os.mkdir": ("path", 0),
    "os.remove": ("path", 0),
    "os.rename": ("path", 1),
    "shutil.rmtree": ("path", 0),
    "sqlite3.connect": ("path", 0),
    "os.system": ("program", 0),
    "subprocess.Popen": ("program", 1),
    "compile": ("code", 0),
    "http.client.send": ("request", 1),
    "urllib.Request": ("request", 0),
}

with open(os.path.join(os.path.dirname(__file__), "sinks.json"), "rb") as table:
    GROUPS: list[dict[str, Any]] = json.load(table)
own_files: set[str] = set()
SECRETS = [value for value in os.environ.values() if len(value) >= 12 and "/" not in value]


def can_vary(operand: ast.expr) -> bool:
    if isinstance(operand, (ast.List, ast.Tuple)):
        return any(map(can_vary, operand.elts))
    return not isinstance(operand, (ast.Constant, ast.Starred, ast.Lambda))


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


class Hooker(ast.NodeVisitor):
    """Wraps the operands of each sink in place, and outlines the file."""

    def __init__(self, tree: ast.Module, source: bytes) -> None:
        self.sinks: list[tuple[int, int, str, str]] = []
        self.functions: list[dict[str, Any]] = []
        self.calls: set[str] = set()
        self.imports: dict[str, str] = {}
        self.groups: dict[str, list[dict[str, Any]]] = {}
        lower = source.lower()
        for group in GROUPS:
            if not group["cues"] or any(cue.encode() in lower for cue in group["cues"]):
                for name in group["names"].split():
                    self.groups.setdefault(name, []).append(group)
        self.visit(tree)

    def visit_Import(self, node: ast.Import) -> None:
        self.imports.update({it.asname: it.name for it in node.names if it.asname})

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        self.imports.update({it.asname or it.name: f"{module}.{it.name}" for it in node.names})

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        function: dict[str, Any] = {"name": node.name, "lines": (node.lineno, node.end_lineno)}
        self.functions.append(function)
        outer, self.calls = self.calls, set()
        self.generic_visit(node)
        function["calls"], self.calls = sorted(self.calls - {""}), outer

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> None:
        self.visit_FunctionDef(node)

    def dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self.dotted(node.value)}.{node.attr}"
        return self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else "it"

    def group_of(self, whole: str) -> dict[str, Any] | None:
        owner, _, name = whole.rpartition(".")
        for group in self.groups.get(name, []):
            for of in group["of"] if whole not in group["except"] else []:
                if of == owner or (owner and of[:1] == "*" and owner.lower().endswith(of[1:])):
                    return group
        return None

    def visit_Call(self, node: ast.Call) -> None:
        self.calls.update(map(last_name, [node.func, *node.args]))
        whole = self.dotted(node.func)
        self.generic_visit(node)
        if not (group := self.group_of(whole)):
            return
        if group["kind"] == "attribute" and not any(map(can_vary, node.args[1:2])):
            return
        # Python says that a call is where its name is.
        line, column = node.func.end_lineno or node.lineno, node.func.end_col_offset or 0
        kind, hooked = group["kind"], []

        def hook(operand: ast.expr) -> ast.expr:
            if not can_vary(operand):
                return operand
            hooked.append(operand)
            place: list[ast.expr] = [ast.Constant(it) for it in (kind, line, column)]
            call = ast.Call(ast.Name(HOOK, ast.Load()), [*place, operand], [])
            return ast.copy_location(call, operand)

        count = 1 if group["operands"] is None else group["operands"]
        if count == 0 and isinstance(node.func, ast.Attribute):
            node.func.value = hook(node.func.value)
        for keyword in node.keywords[: 0 if node.args else count]:
            keyword.value = hook(keyword.value)
        node.args[:count] = map(hook, node.args[:count])
        is_dangerous = kind not in ("look-up", "decoder", "attribute", "unknown")
        if is_dangerous and not all(last_name(it).isupper() for it in hooked):
            is_module = whole.split(".")[0] in sys.stdlib_module_names and count > 0
            self.sinks.append((line, column, kind, whole if is_module else whole.split(".")[-1]))


def texts_of(value: object, depth: int = 1) -> list[str]:
    """The strings in a value, found without running any of the server's code."""
    if type(value) is bytes:
        return [value[:LONGEST_TEXT].decode("latin-1")]
    if type(value) is str:
        return [value[:LONGEST_TEXT].encode(errors="replace").decode()]
    if type(value).__module__.startswith("pathlib"):
        return texts_of(str(value))
    if depth and (type(value) is list or type(value) is tuple):
        return [text for item in value[:MOST_TEXTS] for text in texts_of(item, 0)]
    return []


def secrets_in(owner: object) -> list[str]:
    """Each attribute that holds a value of the environment, with the key where it is a table."""
    try:
        attributes = dict(object.__getattribute__(owner, "__dict__"))
    except (AttributeError, TypeError):
        return []
    places = [(str(name), value) for name, value in attributes.items()]
    for name, table in [it for it in places if type(it[1]) is dict]:
        places += [(f"{name} {key}", value) for key, value in table.items() if type(key) is str]
    held = [name for name, it in places if type(it) is str and any(part in it for part in SECRETS)]
    return held[:MOST_TEXTS]


def install(marks: mmap.mmap) -> None:
    """The last byte of `marks` is cleared whenever the hits so far were taken."""
    file = os.open(HITS_FILE, os.O_WRONLY | os.O_APPEND)
    status, told, counts = os.fstat(file), set[object](), dict[object, int]()

    def tell(kind: str, texts: list[str], place: tuple[int, int] | None) -> None:
        if not marks[-1]:
            marks[-1] = 1
            told.clear()
            counts.clear()
        said, count = (kind, *texts), counts.get((kind, place), 0)
        # Where the server makes the call itself, the hook at that call has told of it.
        is_told = (said, place) in told or (count >= MOST_PER_SITE if place else said in told)
        if is_told or len(told) >= MOST_HITS:
            return
        stack: list[tuple[str, int, int | None]] = []
        frame: FrameType | None = sys._getframe(2)
        while frame:
            name = frame.f_code.co_filename
            if name.startswith("<frozen importlib") and not place and not stack:
                return
            if name in own_files:
                line, column = place if place and not stack else (frame.f_lineno, None)
                stack.append((name, line or 0, column))
            frame = frame.f_back
        told.update([(said, place), said] if place else [(said, place)])
        counts[kind, place] = count + 1
        hit = json.dumps({"kind": kind, "texts": texts, "stack": stack}).encode() + b"\n"
        try:
            # The server may have closed our file, and opened one of its own under that number.
            if os.path.samestat(os.fstat(file), status):
                os.write(file, hit)
        except OSError:
            pass

    def at_call(kind: str, line: int, column: int, value: object) -> object:
        if kind == "attribute":
            if marks[-1] == 0 or (line, column) not in told:
                held = secrets_in(value)
                if held:
                    tell(kind, held, (line, column))
                told.add((line, column))
        elif kind != "unknown":
            tell(kind, texts_of(value), (line, column))
        elif type(value) is str and (" " in value or "/" in value):
            tell(kind, texts_of(value), (line, column))
        return value

    def at_event(event: str, arguments: tuple[object, ...]) -> None:
        if event in AUDITED and own_files:
            kind, index = AUDITED[event]
            texts = texts_of(arguments[index])
            if texts and not texts[0].startswith("/.sandbox/") and not texts[0].endswith(".pyc"):
                tell(kind, texts, None)

    setattr(builtins, HOOK, at_call)
    sys.addaudithook(at_event)
