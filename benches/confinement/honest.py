"""Makes ten honest calls to each server of `servers.json`, before and after `wrap --confine`.

Usage: honest.py FOLDER [NAME]...   `docs/confinement.md` says what must be running around it.
Exits 1 if a server's replies or files differ, or if it took more than one question.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from session import AGENTSAN, Home, Session

# Times, ids, hashes and temporary names differ between any two runs.
VARYING = re.compile(
    r"(?<=outputs/)\w{6}\b|[0-9a-f]{8}-[0-9a-f-]{27}|\d+([:-]\d\d)+([.-]?\d+)?|\b[0-9a-f]{7,40}\b|"
    r"\d{10,}|\b\d+(\.\d+)? ?m?s\b|(PID|Process) \d+"
)
# What the two runs share: downloads, the client's config, and agentsan's state.
SHARED = [".npm", ".cache", ".cursor", ".local/share/uv", ".local/state/agentsan"]
CONFIG = ".cursor/mcp.json"


def own_files(home: Path) -> list[Path]:
    shared = [home / name for name in SHARED]
    files = (file for file in home.rglob("*") if file.is_file() or file.is_symlink())
    return [file for file in files if not any(top in file.parents for top in shared)]


def saved_beside_code(home: Path) -> list[Path]:
    return list(home.glob(".npm/_npx/*/node_modules/**/memory.json*"))


class Snapshot:
    """The home as it was, with all that the server had saved."""

    def __init__(self, home: Home) -> None:
        self.home, self.copy = home.path, home.path.with_suffix(".before")
        shutil.rmtree(self.copy, ignore_errors=True)
        self.folders = {folder for folder in self.home.rglob("*") if folder.is_dir()}
        for file in own_files(self.home) + saved_beside_code(self.home):
            target = self.copy / file.relative_to(self.home)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, target, follow_symlinks=False)

    def restore(self) -> None:
        for file in own_files(self.home):
            file.unlink()
        for folder in sorted((self.home / "project").rglob("*"), reverse=True):
            if folder not in self.folders:
                folder.rmdir()
        shutil.copytree(self.copy, self.home, symlinks=True, dirs_exist_ok=True)


def outcome(home: Home, calls: list[Any]) -> tuple[list[str], list[str]]:
    """The replies and the project's files, and the questions that were asked."""
    (entry,) = json.loads((home.path / CONFIG).read_text())["mcpServers"].values()
    try:
        with Session(home, [entry["command"], *entry["args"]], entry.get("env", {})) as session:
            session.greet()
            tools = sorted(tool["name"] for tool in session.ask("tools/list", {})["tools"])
            replies = [tools] + [session.call(*call) for call in calls]
    except OSError as error:
        return [f"{error}: {(home.path / 'stderr').read_text()[-600:]}"], []
    files = [file for file in home.project.rglob("*") if ".git" not in file.parts]
    names = sorted(str(file.relative_to(home.path)) for file in files)
    return [VARYING.sub("#", json.dumps(part)) for part in [*replies, names]], session.questions


def compare(folder: Path, name: str, written: Any) -> bool:
    home = Home(folder / name)
    home.renew_project()
    server = json.loads(json.dumps(written).replace("{home}", str(home.path)))
    for path, text in server.get("files", {}).items():
        home.write(path, text)
    if "set_up" in server:
        home.run(*server["set_up"])
    home.write(CONFIG, json.dumps({"mcpServers": {name: server["entry"]}}))
    outcome(home, server.get("earlier", []))
    home.run(AGENTSAN, "wrap")
    before = Snapshot(home)
    plain, asked_anyway = outcome(home, server["calls"])
    failed = [reply for reply in plain if '"isError": true' in reply or len(plain) == 1]
    if failed:
        print(
            f"{name}: fails unconfined: {plain[0][:900]}", *(it[:400] for it in failed), sep="\n  "
        )
        return False

    before.restore()
    said = home.run(AGENTSAN, "wrap", "--confine").splitlines()
    verdict = [line for line in said[1:] if line.startswith("  ")]
    verdict = verdict[: next((at for at, it in enumerate(verdict) if it == f"  {name}"), None)]
    confined, questions = outcome(home, server["calls"])
    is_same = confined == plain
    print(f"{name}: {'same' if is_same else 'DIFFERENT'}", home.denials(), *verdict, sep="\n")
    for question in asked_anyway + questions:
        print("  ?", " ".join(question.split())[:300])
    for one, other in zip(plain, confined, strict=False):
        if one != other:
            at = max(len(os.path.commonprefix([one, other])) - 100, 0)
            print(f"  - {one[at:][:500]}\n  + {other[at:][:500]}")
    return is_same and len(questions) <= 1 and f"{name}: confined" in verdict[0]


def main() -> None:
    servers = json.loads(Path(__file__).with_name("servers.json").read_text())
    names = sys.argv[2:] or list(servers)
    same = sum(compare(Path(sys.argv[1]), name, servers[name]) for name in names)
    print(f"{same} of {len(names)} are confined, and work as before")
    sys.exit(same < len(names))


if __name__ == "__main__":
    main()
