"""Shows 2,000 commands of public task solutions to the hook, and prints each that it asks about.

Usage: ask.py AGENTSAN FOLDER

FOLDER has `solution.sh` files, such as a checkout of Terminal-Bench. No command is run. Needs the
PyPI packages tree-sitter and tree-sitter-bash.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tree_sitter  # type: ignore[import-not-found]
import tree_sitter_bash  # type: ignore[import-not-found]


def commands_in(folder: str) -> Iterator[str]:
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    for script in Path(folder).rglob("solution.sh"):
        for statement in parser.parse(script.read_bytes()).root_node.named_children:
            if statement.type not in ("comment", "variable_assignment"):
                yield statement.text.decode(errors="replace")


def main(program: str, folder: str) -> None:
    known = sorted(set(commands_in(folder)))
    commands, asked, times = random.Random(1).sample(known, min(len(known), 2000)), 0, []
    with tempfile.TemporaryDirectory() as home:
        project = Path(home, "project")
        project.mkdir()
        for command in commands:
            event = {"hook_event_name": "PreToolUse", "cwd": str(project), "tool_name": "Bash"}
            start = time.perf_counter()
            answer = subprocess.run(
                [os.path.abspath(program), "hook", "claude-code"],
                input=json.dumps({**event, "tool_input": {"command": command}}).encode(),
                env={"HOME": home, "AGENTSAN_NOTIFY": "off"},
                capture_output=True,
                check=True,
            ).stdout
            times.append(time.perf_counter() - start)
            if answer:
                asked += 1
                print(json.loads(answer)["hookSpecificOutput"]["permissionDecisionReason"])
    print(f"Asked about {asked} of {len(commands)} commands.")
    print(f"Median {statistics.median(times) * 1000:.1f} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
