"""What confinement adds to a server's first reply, to a call, and to memory, beside its peers.

Usage: cost.py FOLDER NODE_MODULES
NODE_MODULES has @modelcontextprotocol/server-filesystem, @openai/codex and
@anthropic-ai/sandbox-runtime. PATH has `nono`, and this Python has `sandlock`.
BENCH_SCALE multiplies the calls, and the project's files.
"""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path
from statistics import median

from session import AGENTSAN, Home, Session

ROUNDS = 21
SCALE = int(os.environ.get("BENCH_SCALE", "1"))
# It is a library, so its start includes Python's.
SANDLOCK = """import sys, sandlock
project, code, *command = sys.argv[1:]
readable = ["/usr", "/lib", "/bin", "/etc", "/proc", "/dev", code]
sandlock.Sandbox(fs_readable=readable, fs_writable=[project]).run_interactive(command)
"""


def memory(process: int) -> dict[str, float]:
    """The resident and the proportional memory of a process tree, in MiB."""
    about = Path(f"/proc/{process}")
    try:
        usage = (about / "smaps_rollup").read_text()
    except PermissionError:
        # PID 1 of a confinement hides this, so all that it has resident counts.
        resident = re.findall(r"VmRSS:(.*)", (about / "status").read_text())[0]
        usage = f"Rss:{resident}\nPss:{resident}"
    total = {key: int(re.findall(rf"{key}:\s*(\d+)", usage)[0]) / 1024 for key in ("Rss", "Pss")}
    for children in about.glob("task/*/children"):
        for child in children.read_text().split():
            total = {key: total[key] + size for key, size in memory(int(child)).items()}
    return total


def timed(session: Session, count: int, tool: str, arguments: dict[str, str], text: str) -> float:
    times = []
    for _ in range(count):
        began = time.perf_counter()
        reply = session.call(tool, arguments)
        times.append(time.perf_counter() - began)
        assert text in json.dumps(reply), reply
    return median(times)


def measure(home: Home, prefix: list[str], modules: Path) -> dict[str, float]:
    code = modules / "@modelcontextprotocol/server-filesystem/dist/index.js"
    began = time.perf_counter()
    with Session(home, [*prefix, "node", str(code), str(home.project)], {}) as session:
        session.greet()
        figures = {"start": time.perf_counter() - began}
        session.ask("tools/list", {})
        figures |= memory(session.process.pid)
        notes = {"path": str(home.project / "notes.md")}
        figures["read"] = timed(session, 300 * SCALE, "read_text_file", notes, "Buy tea")
    out = home.project / "out"
    out.mkdir()
    with Session(home, [*prefix, "/usr/bin/python3", "writer.py", str(out)], {}) as session:
        session.greet()
        session.ask("tools/list", {})
        figures["write"] = timed(session, 3 * SCALE, "generate", {}, "Written")
    shutil.rmtree(out)
    return figures


def main() -> None:
    home, modules = Home(Path(sys.argv[1]) / "cost"), Path(sys.argv[2])
    home.renew_project()
    project = str(home.project)
    shutil.copy(Path(__file__).with_name("writer.py"), project)
    for index in range(200 * SCALE):
        home.write(f"project/src/part{index % 20}/file{index}.py", "")
    files = {"denyRead": ["~/.ssh"], "allowWrite": [project], "denyWrite": []}
    policy = {"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": files}
    settings = str(home.write("srt.json", json.dumps(policy)))
    codex = [str(modules / ".bin/codex"), "sandbox", "-c", "sandbox_mode=workspace-write", "--"]
    nono = ["nono", "run", "--silent", "--allow", project, "--read", str(modules), "--"]
    # Each with the one that it adds to.
    ways = {
        "alone": ("alone", []),
        "proxy": ("alone", [AGENTSAN, "proxy", "--"]),
        "proxy --confine": ("proxy", [AGENTSAN, "proxy", "--confine", "--"]),
        "codex sandbox": ("alone", codex),
        "sandbox-runtime": ("alone", [str(modules / ".bin/srt"), "-s", settings]),
        "sandlock": ("alone", [sys.executable, "-c", SANDLOCK, project, str(modules)]),
        "nono": ("alone", nono),
    }
    rounds = [
        {name: measure(home, prefix, modules) for name, (_, prefix) in ways.items()}
        for _ in range(ROUNDS)
    ]
    for name, (base, _) in ways.items():
        keys = rounds[0][name]
        own = {key: median(one[name][key] for one in rounds) for key in keys}
        added = {key: median(one[name][key] - one[base][key] for one in rounds) for key in keys}
        ratio = {key: median(one[name][key] / one[base][key] for one in rounds) for key in keys}
        print(
            f"{name:<16} first reply {own['start'] * 1e3:4.0f} ms ({added['start'] * 1e3:+4.0f}), "
            f"read {own['read'] * 1e6:4.0f} us ({ratio['read'] - 1:+4.0%}), "
            f"write {own['write'] * 1e3:4.0f} ms ({ratio['write'] - 1:+4.0%}), "
            f"resident {added['Rss']:+5.1f} MiB, proportional {added['Pss']:+5.1f} MiB, "
            f"against {base}"
        )


if __name__ == "__main__":
    main()
