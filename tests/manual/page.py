"""Reads a page's commands, and the output that it shows for them.

An `sh` block holds commands. Each must exit 0, or as its comment `# exits N` says. A `text` block
right after it is their output, stdout and stderr together. There, a line of `...` stands for any
number of lines, and `...` within a line for any part of it.
"""

import re
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r".*<<EOF\n(?:.*\n)*?EOF$|(?:.*\\\n)*.+", re.MULTILINE)


@dataclass
class Step:
    commands: list[str]
    shown: str | None = None


def steps(page: str) -> list[Step]:
    found: list[Step] = []
    end_of_commands = None
    blocks = list(FENCE.finditer(page))
    if page.count("```") != 2 * len(blocks):
        raise ValueError("a block is indented or not closed, so it would not be checked")
    for block in blocks:
        language, body = block.groups()
        if language == "sh":
            found.append(Step(COMMAND.findall(body)))
            end_of_commands = block.end()
        elif language == "text" and block.start() - 1 == end_of_commands:
            found[-1].shown = body
        else:
            raise ValueError(f"this is neither commands nor their output:\n{block[0]}")
    return found


def exit_code(command: str) -> int:
    said = re.search(r"# exits (\d+)$", command)
    return int(said[1]) if said else 0


def fits(shown: str, output: str) -> bool:
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    return re.fullmatch(pattern, output) is not None
