"""Every Python in the sandbox imports this. It instruments the server's own files as they load."""

from __future__ import annotations

import ast
import builtins
import glob
import importlib.machinery
import importlib.util
import json
import mmap
import os
import re
import sys
import types
import zlib

import agentsan_replies
import agentsan_sinks

COUNTERS_FILE = "/.sandbox/counters"
POINTS_FILE = "/.sandbox/points"
COUNTERS = 65536
MARKS = "__agentsan__"
BRANCHING = (ast.If, ast.For, ast.AsyncFor, ast.While, ast.Try, ast.Assert)
COMPARING_METHODS = {
    "startswith",
    "endswith",
    "find",
    "index",
    "match",
    "fullmatch",
    "search",
    "compile",
}
STANDARD_LIBRARY = os.path.dirname(os.__file__)


def literals(node: ast.AST, constants: dict[str, list[str]]) -> list[str]:
    """The strings that an expression stands for, as far as this file shows."""
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) else []
    if isinstance(node, (ast.Name, ast.Attribute)):
        return constants.get(node.id if isinstance(node, ast.Name) else node.attr, [])
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [text for item in node.elts for text in literals(item, constants)]
    if isinstance(node, ast.Call) and agentsan_sinks.last_name(node.func) == "compile":
        return [text for pattern in node.args[:1] for text in literals(pattern, constants)]
    if isinstance(node, ast.Dict):
        return [text for key in node.keys if key for text in literals(key, constants)]
    return []


class Instrumenter(ast.NodeTransformer):
    """Puts a mark at the start of each branch, and notes the strings that it compares."""

    def __init__(self, path: str, tree: ast.Module) -> None:
        self.base = zlib.crc32(os.fsencode(path)) % COUNTERS
        self.lines: list[int] = []
        self.compared: list[tuple[int, str]] = []
        self.current = 0
        self.constants: dict[str, list[str]] = {}
        for node in ast.walk(tree):
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if isinstance(target, ast.Name) and (texts := literals(node.value, {})):
                    self.constants[target.id] = texts

    def point(self, place: ast.stmt | ast.expr) -> ast.Constant:
        self.current = len(self.lines)
        self.lines.append(place.lineno)
        return ast.Constant((self.base + self.current) % COUNTERS)

    def note(self, *operands: ast.AST) -> None:
        for operand in operands:
            self.compared += [(self.current, text) for text in literals(operand, self.constants)]

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        marked: list[ast.stmt] = []
        starts_branch = True
        for statement in statements:
            is_docstring = isinstance(statement, ast.Expr) and isinstance(
                statement.value, ast.Constant
            )
            if starts_branch and not is_docstring:
                slot = ast.Subscript(
                    ast.Name(MARKS, ast.Load()), self.point(statement), ast.Store()
                )
                marked.append(ast.copy_location(ast.Assign([slot], ast.Constant(1)), statement))
            marked.append(self.visit(statement))
            starts_branch = isinstance(statement, BRANCHING) or (starts_branch and is_docstring)
        return marked

    def operand(self, value: ast.expr) -> ast.expr:
        mark = ast.Attribute(ast.Name(MARKS, ast.Load()), "__setitem__", ast.Load())
        call = ast.Call(mark, [self.point(value), ast.Constant(1)], [])
        return ast.copy_location(ast.BoolOp(ast.Or(), [call, self.visit(value)]), value)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Compare):
            self.note(node.left, *node.comparators)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            self.note(
                *(
                    [node.func.value, *node.args]
                    if node.func.attr in COMPARING_METHODS
                    else [node.func.value] * (node.func.attr == "get")
                )
            )
        elif isinstance(node, ast.Subscript):
            self.note(node.value)
        elif isinstance(node, ast.MatchValue):
            self.note(node.value)
        # These run once, at import, and must start with their docstrings and future imports.
        if isinstance(node, (ast.Module, ast.ClassDef)):
            return super().generic_visit(node)

        outer = self.current
        blocks = {
            name: value
            for name, value in ast.iter_fields(node)
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt)
        }
        for name in blocks:
            setattr(node, name, [])
        super().generic_visit(node)
        for name, statements in blocks.items():
            setattr(node, name, self.block(statements))
        self.current = outer
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        outer = self.current
        node.values = [self.visit(node.values[0]), *map(self.operand, node.values[1:])]
        self.current = outer
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        outer = self.current
        node.test, node.body, node.orelse = (
            self.visit(node.test),
            self.operand(node.body),
            self.operand(node.orelse),
        )
        self.current = outer
        return node


def instrumented(path: str, source: bytes) -> types.CodeType:
    tree = ast.parse(source, path)
    instrumenter = Instrumenter(path, tree)
    instrumenter.visit(tree)
    hooker = agentsan_sinks.Hooker(tree, source)
    agentsan_sinks.own_files.add(path)
    points = {
        "language": "python",
        "file": path,
        "base": instrumenter.base,
        "lines": instrumenter.lines,
        "compared": instrumenter.compared,
        "outline": {"sinks": hooker.sinks, "functions": hooker.functions},
    }
    with open(POINTS_FILE, "ab", buffering=0) as file:
        file.write(json.dumps(points).encode() + b"\n")
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


def entry_module() -> str:
    """The installed module that `python -m` or a console script starts."""
    arguments = sys.orig_argv
    if sys.argv[0] == "-m":
        return arguments[-len(sys.argv)].removeprefix("-m")
    if os.path.isfile(sys.argv[0]) and not sys.argv[0].endswith(".py"):
        with open(sys.argv[0], errors="replace") as script:
            if imported := re.search(r"^from ([\w.]+)", script.read(4096), re.MULTILINE):
                return imported[1]
    return ""


def files_installed_with(module: str) -> set[str]:
    """All of the distribution that holds the module, which may have several top-level packages."""
    stem = module.replace(".", "/")
    for folder in sys.path if module else []:
        for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info/RECORD")):
            with open(record, errors="replace") as listing:
                files = {line.split(",")[0] for line in listing}
            if files & {f"{stem}.py", f"{stem}/__init__.py", f"{stem}/__main__.py"}:
                return {os.path.join(folder, file) for file in files}
    return set()


def install() -> None:
    with open(COUNTERS_FILE, "r+b") as counters:
        marks = mmap.mmap(counters.fileno(), COUNTERS + 1)
    setattr(builtins, MARKS, marks)
    agentsan_sinks.install(marks)
    agentsan_replies.install()
    entry = entry_module()
    own_files = files_installed_with(entry)
    loader = importlib.machinery.SourceFileLoader
    plain_code = loader.get_code

    def get_code(self: importlib.machinery.SourceFileLoader, name: str) -> types.CodeType | None:
        is_installed = "-packages/" in self.path or self.path.startswith(STANDARD_LIBRARY)
        is_own = self.path in own_files if own_files else name.split(".")[0] == entry.split(".")[0]
        if is_installed and not is_own:
            return plain_code(self, name)
        try:
            return instrumented(self.path, self.get_data(self.path))
        except RecursionError:
            # Too deeply nested for us, so it runs as it is.
            return plain_code(self, name)

    setattr(loader, "get_code", get_code)  # noqa: B010
    if sys.argv[0].endswith(".py") and os.path.isfile(sys.argv[0]):
        sys.path_hooks.insert(0, ScriptFinder)


class ScriptFinder:
    """Python compiles a script itself, unless an import hook claims its path, as for a zip file."""

    def __init__(self, path: str) -> None:
        if not sys.argv[0].endswith(".py") or os.path.abspath(path) != os.path.abspath(sys.argv[0]):
            raise ImportError
        self.path = path

    def find_spec(self, name: str, target: object = None) -> importlib.machinery.ModuleSpec | None:
        sys.path[0] = os.path.dirname(os.path.realpath(self.path))
        sys.path_hooks.remove(ScriptFinder)
        return importlib.util.spec_from_file_location(name, self.path)


if sys.version_info >= (3, 10):  # noqa: UP036
    install()
