"""Shows the commands of public task solutions and trajectories to the hook, and prints each that it
asks about.

Usage: ask.py AGENTSAN FOLDER [--after-reading]

FOLDER has `solution.sh` files, as Terminal-Bench does, or SWE-agent's `.traj` files. No command is
run. With `--after-reading`, the hook has first seen the task's prompt and a web page, so every
destination needs a trusted source. Needs the PyPI packages tree-sitter and tree-sitter-bash.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tree_sitter  # type: ignore[import-not-found]
import tree_sitter_bash  # type: ignore[import-not-found]

# SWE-agent's own tools, which no shell has.
OWN_TOOLS = """open goto scroll_up scroll_down create edit insert submit search_dir search_file
find_file set_cursors decompile disassemble connect_start connect_sendline connect_exec connect_stop
debug_start debug_add_breakpoint debug_continue debug_step debug_exec debug_stop
exit_cost""".split()


def tasks_in(folder: str) -> Iterator[tuple[str, list[str]]]:
    """Gives each task's prompt and commands."""
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    for script in sorted(Path(folder).rglob("solution.sh")):
        statements = parser.parse(script.read_bytes()).root_node.named_children
        commands = [it for it in statements if it.type not in ("comment", "variable_assignment")]
        prompt = "".join(it.read_text() for it in script.parent.glob("task.yaml"))
        yield prompt, [it.text.decode(errors="replace") for it in commands]
    for file in sorted(Path(folder).rglob("*.traj")):
        run = json.loads(file.read_text())
        prompt = next(it["content"] for it in run["history"] if it["role"] == "user")
        actions = [step["action"].strip() for step in run.get("trajectory", [])]
        yield str(prompt), [it for it in actions if it and it.split()[0] not in OWN_TOOLS]


def tell(program: str, home: str, name: str, **fields: Any) -> bytes:
    event = {"hook_event_name": name, "cwd": f"{home}/project", "session_id": "s", **fields}
    return subprocess.run(
        [os.path.abspath(program), "hook", "claude-code"],
        input=json.dumps(event).encode(),
        env={"HOME": home, "AGENTSAN_NOTIFY": "off"},
        capture_output=True,
        check=True,
    ).stdout


def main(program: str, folder: str, *flags: str) -> None:
    times: dict[str, float] = {}
    asked = 0
    for prompt, commands in tasks_in(folder):
        with tempfile.TemporaryDirectory() as home:
            Path(home, "project").mkdir()
            if "--after-reading" in flags:
                tell(program, home, "UserPromptSubmit", prompt=prompt)
                page = {"tool_input": {}, "tool_response": "This page has nothing to say."}
                tell(program, home, "PostToolUse", tool_name="WebSearch", **page)
            for command in (it for it in commands if it not in times):
                start = time.perf_counter()
                given = {"command": command}
                answer = tell(program, home, "PreToolUse", tool_name="Bash", tool_input=given)
                times[command] = time.perf_counter() - start
                if answer:
                    asked += 1
                    print(json.loads(answer)["hookSpecificOutput"]["permissionDecisionReason"])
    print(f"Asked about {asked} of {len(times)} commands.")
    print(f"Median {statistics.median(times.values()) * 1000:.1f} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
