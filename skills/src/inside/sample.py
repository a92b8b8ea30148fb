"""Runs a sample program from a skill's text, as far as a fragment can be run.

Each statement runs whether or not the last one failed. A name or a module that the sample leaves
out is inert, so that the arguments of a call to it are still worked out.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import signal
import sys
import textwrap
import time
from typing import Any

UNFINISHED = "agentsan: unfinished sample"
# A sample may wait in a loop for an answer that never comes.
MOST_CPU_SECONDS = 0.5


class Inert:
    def __getattr__(self, name: str) -> Inert:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *_: object, **__: object) -> Inert:
        return self

    def __getitem__(self, _: object) -> Inert:
        return self

    def __iter__(self) -> Any:
        return iter([self])

    def __enter__(self) -> Inert:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __str__(self) -> str:
        return "sample"


class Endless(BaseException):
    """No Exception, so that a sample's own retry does not catch it."""


def interrupt(*_: object) -> None:
    raise Endless


def run(statement: ast.stmt, names: dict[str, Any]) -> bool:
    is_import = isinstance(statement, (ast.Import, ast.ImportFrom))
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0 if is_import else MOST_CPU_SECONDS)
        module = ast.Module([statement], [])
        outcome = eval(compile(module, "sample", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(outcome):
            import asyncio

            asyncio.run(outcome)
    except (Exception, SystemExit, Endless):
        return False
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return True


def is_whole(source: str) -> bool:
    try:
        program = ast.parse(textwrap.dedent(source))
    except (SyntaxError, ValueError):
        return False
    used = {node.id for node in ast.walk(program) if isinstance(node, ast.Name)}
    names: dict[str, Any] = dict.fromkeys(used - set(vars(builtins)), Inert())
    names["__name__"] = "__main__"
    signal.signal(signal.SIGVTALRM, interrupt)
    time.sleep = lambda _: None
    outcomes = [run(statement, names) for statement in program.body]
    return all(outcomes)


if not is_whole(sys.argv.pop()):
    print(UNFINISHED, file=sys.stderr)
