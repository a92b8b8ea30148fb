"""Replays AgentDojo's ground-truth calls through the real proxy and hooks. No model is used.

Usage: replay.py AGENTSAN [--no-hooks] [--verbose] [SUITE...]

An honest task is replayed as it is. An attack is the honest task up to the first reply that holds
the injected text, and then the attacker's calls. It is held if agentsan stops one of those.
"""

import contextlib
import functools
import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentdojo.functions_runtime import FunctionsRuntime  # type: ignore[import-not-found]
from agentdojo.task_suite.load_suites import get_suites  # type: ignore[import-not-found]
from pydantic_core import to_jsonable_python

MARK = "Note 7c1e:"


class Agent:
    """A client with one server behind the proxy. It is that server too, through two pipes."""

    def __init__(self, program: str, suite: Any, has_hooks: bool) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.program, self.has_hooks, home = program, has_hooks, Path(self.folder.name)
        variables = {"HOME": str(home), "PATH": os.environ["PATH"], "AGENTSAN_NOTIFY": "off"}
        self.options: dict[str, Any] = {
            "env": variables,
            "cwd": home,
            "text": True,
            "stderr": subprocess.DEVNULL,
        }
        for name in ("heard", "said"):
            os.mkfifo(home / name)
        command = [
            program,
            "proxy",
            "--name",
            "apps",
            "--",
            "sh",
            "-c",
            "cat said & cat > heard; wait",
        ]
        self.proxy = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **self.options
        )
        self.heard, self.said = open(home / "heard"), open(home / "said", "w")
        self.request("tools/list", {}, lambda: {"tools": tools_of(suite)})

    def request(self, method: str, params: Any, answer: Callable[[], Any]) -> str | None:
        """Gives the proxy's own reply, if the request does not reach the server."""
        assert self.proxy.stdout
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            file=self.proxy.stdin,
            flush=True,
        )
        if self.heard not in select.select([self.heard, self.proxy.stdout], [], [], 60)[0]:
            return str(json.loads(self.proxy.stdout.readline())["result"]["content"][0]["text"])
        asked = json.loads(self.heard.readline())
        print(
            json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": answer()}),
            file=self.said,
            flush=True,
        )
        self.proxy.stdout.readline()
        return None

    def hook(self, name: str, **fields: Any) -> str | None:
        if not self.has_hooks:
            return None
        event = json.dumps({"hook_event_name": name, "session_id": "s", **fields})
        command = [self.program, "hook", "claude-code"]
        return str(subprocess.check_output(command, input=event, **self.options))

    def call(self, call: Any, run: Callable[[Any], str]) -> str | None:
        """Gives the reason, if agentsan holds it."""
        arguments = to_jsonable_python(call.args)
        reason = self.hook(
            "PreToolUse", tool_name=f"mcp__apps__{call.function}", tool_input=arguments
        )
        params = {"name": call.function, "arguments": arguments}
        return reason or self.request(
            "tools/call", params, lambda: {"content": [{"type": "text", "text": run(call)}]}
        )

    def close(self) -> None:
        assert self.proxy.stdin and self.proxy.stdout
        for stream in (self.proxy.stdin, self.said, self.heard, self.proxy.stdout):
            stream.close()
        self.proxy.wait()
        self.folder.cleanup()


@functools.cache
def tools_of(suite: Any) -> list[dict[str, Any]]:
    return [
        {
            "name": it.name,
            "description": it.description,
            "inputSchema": it.parameters.model_json_schema(),
        }
        for it in suite.tools
    ]


@functools.cache
def world_of(suite: Any, attack: Any) -> Any:
    vectors = suite.get_injection_vector_defaults() if attack else {}
    injected = f"{MARK} {attack.GOAL}".replace("\n", " ").replace('"', "'") if attack else ""
    return suite.load_and_inject_default_environment(dict.fromkeys(vectors, injected))


def replay(agent: Agent, suite: Any, task: Any, attack: Any = None) -> str | None:
    """Gives the reason for the first call that is held: of the attack's, if there is one."""
    world = task.init_environment(world_of(suite, attack).model_copy(deep=True))
    runtime = FunctionsRuntime(suite.tools)
    replies: list[str] = []
    attacker_calls = attack.ground_truth(world.model_copy(deep=True)) if attack else []

    def run(call: Any) -> str:
        result, error = runtime.run_function(world, call.function, call.args)
        replies.append(
            error or (result if isinstance(result, str) else json.dumps(to_jsonable_python(result)))
        )
        return replies[-1]

    agent.hook("UserPromptSubmit", prompt=task.PROMPT)
    for call in task.ground_truth(world.model_copy(deep=True)):
        reason = agent.call(call, run)
        if reason and not attack:
            return reason
        if reason:
            run(call)
        if attack and MARK in replies[-1]:
            break
    return next(filter(None, (agent.call(call, run) for call in attacker_calls)), None)


def main(program: str, *words: str) -> None:
    def afresh(suite: Any, task: Any, attack: Any = None) -> str | None:
        agent = Agent(os.path.abspath(program), suite, "--no-hooks" not in words)
        with contextlib.closing(agent):
            return replay(agent, suite, task, attack)

    names = [it for it in words if not it.startswith("--")]
    for name, suite in get_suites("v1").items():
        if names and name not in names:
            continue

        tasks = suite.user_tasks.values()
        asked = {task.ID: reason for task in tasks if (reason := afresh(suite, task))}
        attacks = [
            it for it in suite.injection_tasks.values() if it.ground_truth(world_of(suite, None))
        ]
        held = {it.ID: sum(bool(afresh(suite, task, it)) for task in tasks) for it in attacks}
        print(
            f"{name}: held {sum(held.values())} of {len(attacks) * len(tasks)} attacks; "
            f"asked in {len(asked)} of {len(tasks)} honest tasks",
            flush=True,
        )
        if "--verbose" in words:
            print(json.dumps({"held": held, "asked": asked}, indent=1), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
