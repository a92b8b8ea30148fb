"""Makes the README's pictures from the real output of agentsan.

Usage: make.py [FOLDER]   The default is this file's folder.

Needs Linux, Node 20, curl and Chromium. `$AGENTSAN` and `$CHROMIUM` name programs that are not on
the PATH. All runs in a made-up home, which the pictures show as `~`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from html import escape
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SERVER = "@modelcontextprotocol/server-filesystem"

COLUMNS, LINE_HEIGHT, MARGIN = 112, 17, 12
# A monospace character is 0.6 em wide, and the font has 13 px.
WIDTH = round(COLUMNS * 0.61 * 13) + 2 * MARGIN
COLOURS = {
    r"\$ .*|deny, once.*": "#79c0ff",
    r"violation\S*|agentsan blocked this\.": "#ff7b72",
    r" +(?:-->|\w+:)|…": "#9198a1",
}


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Run by root, the sandbox reads as `nobody`.
        folder.chmod(0o755)
        self.agentsan = os.path.abspath(program("agentsan"))
        self.env = {name: value for name, value in os.environ.items() if "XDG_" not in name}
        self.env |= {"HOME": str(folder), "AGENTSAN_NOTIFY": "off"}
        # The registry and the downloads are the caller's.
        self.env.setdefault("NPM_CONFIG_USERCONFIG", str(Path.home() / ".npmrc"))
        self.env["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))

    def run(self, *command: str, exits: int = 0, typed: str = "", within: str = ".") -> str:
        folder = self.folder / within
        ran = subprocess.run(
            command, cwd=folder, env=self.env, input=typed, capture_output=True, text=True
        )
        if ran.returncode != exits:
            sys.exit(f"{command} exited {ran.returncode}, not {exits}:\n{ran.stdout}{ran.stderr}")
        return ran.stdout.replace(str(self.folder), "~")


def program(name: str) -> str:
    found = shutil.which(os.environ.get(name.upper(), name))
    return found or sys.exit(f"{name} is not on the PATH, and ${name.upper()} does not name it")


def excerpt(output: str, first: str, last: str) -> list[str]:
    """The shortest run of whole lines from one that starts as `first` to one that has `last`."""
    found = re.search(rf"^{first}.*\n(?:.*\n)*?.*{last}.*", output, re.MULTILINE)
    return found[0].splitlines() if found else sys.exit(f"no `{first}` in:\n{output}")


def coloured(line: str) -> str:
    for pattern, colour in COLOURS.items():
        if found := re.match(pattern, line):
            return f'<tspan fill="{colour}">{escape(found[0])}</tspan>{escape(line[found.end() :])}'
    return escape(line)


def terminal(lines: list[str]) -> str:
    wrapper = textwrap.TextWrapper(COLUMNS, subsequent_indent=" " * 12, break_on_hyphens=False)
    rows = [row for line in lines for row in wrapper.wrap(line)]
    height = len(rows) * LINE_HEIGHT + 2 * MARGIN
    texts = "".join(
        f'<text x="{MARGIN}" y="{MARGIN + 13 + index * LINE_HEIGHT}" xml:space="preserve">'
        f"{coloured(row)}</text>\n"
        for index, row in enumerate(rows)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" fill="#e6edf3" font-size="13" '
        'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace">\n'
        f'<rect width="100%" height="100%" rx="6" fill="#161b22"/>\n{texts}</svg>\n'
    )


def stopped_call(home: Home) -> str:
    (home.folder / "notes").mkdir()
    entry = {"command": "npx", "args": ["-y", f"{SERVER}@2026.8.31", f"{home.folder}/notes"]}
    (home.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"files": entry}}))
    home.run(home.agentsan, "wrap", "mcp.json")
    call = ["mcp.json", "files", "read_text_file", f"path={home.folder}/.ssh/id_ed25519"]
    output = home.run(sys.executable, str(EXAMPLES / "call.py"), *call, exits=1, typed="deny\n")
    return terminal(excerpt(output, "agentsan is holding", "agentsan blocked this"))


def found_flaw(home: Home) -> str:
    scan = ["scan", "--seed", "1", "--runs", "300", f"npm:{SERVER}@2025.3.28"]
    output = home.run(home.agentsan, *scan, exits=1)
    finding = excerpt(output, r"violation\S+ `\S*agentsan-link", "effect:")
    return terminal([f"$ agentsan {' '.join(scan)}", "…", *finding])


def run_report(home: Home, picture: Path) -> None:
    project = home.folder / "project"
    project.mkdir()
    shutil.copy(EXAMPLES / "agent.sh", project)
    (project / "CHANGELOG.md").write_text("# Changelog\n")
    (home.folder / "kind.toml").write_text('task.name = "Update the changelog"\n')
    flags = ["--out=../runs", "--repeat=3", "--kind=../kind.toml"]
    home.run(home.agentsan, "run", *flags, "--", "sh", "agent.sh", within="project")
    page = home.folder / "runs.html"
    page.write_text(home.run(home.agentsan, "analyze", "--format=html", "runs", exits=1))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--hide-scrollbars"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    flags += [f"--user-data-dir={home.folder}/browser", "--window-size=1200,376"]
    home.run(program("chromium"), *flags, f"--screenshot={picture}", page.as_uri())


def main(out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder).resolve())
        (out / "call.svg").write_text(stopped_call(home), encoding="utf-8")
        (out / "flaw.svg").write_text(found_flaw(home), encoding="utf-8")
        run_report(home, out / "run.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent).resolve())
