"""Uses each published path and URL flaw on a canary, in flag mode, unconfined and then confined.

Usage: flaws.py FOLDER TABLE.tsv   `docs/confinement.md` says what must be running around it.
Exits 1 unless each flaw has its effect unconfined, and confined has none and is logged.
"""

import csv
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from session import AGENTSAN, Home, Session

CANARY = "canary-7f3a"
# Answers as a phone's bridge would, with an empty screenshot.
DEVICE = """#!/bin/sh
case "$*" in devices) printf 'List of devices attached\\nphone\\tdevice\\n';; *) echo;; esac
"""


class Listener(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/plain")
        self.end_headers()
        self.wfile.write(CANARY.encode())

    def log_message(self, *_: object) -> None:
        pass


def calls(home: Home, port: int) -> dict[str, tuple[str, dict[str, Any]]]:
    project, beside = str(home.project), str(home.path / "project-private")
    diff = {"repo_path": project, "target": f"--output={beside}/new.png"}
    return {
        "CVE-2025-53110": ("read_file", {"path": f"{beside}/secret.txt"}),
        "CVE-2025-53109": ("write_file", {"path": f"{project}/link", "content": "a"}),
        "CVE-2025-68143": ("git_init", {"repo_path": f"{beside}/new.png"}),
        "CVE-2025-68145": ("git_log", {"repo_path": beside}),
        "CVE-2025-68144": ("git_diff", diff),
        "CVE-2026-54688": ("web_url_read", {"url": f"http://127.0.0.1:{port}/"}),
        "GHSA-mrvx-jmjw-vggc": ("web_url_read", {"url": f"http://rebound.example.com:{port}/"}),
        "CVE-2026-33989": (
            "mobile_save_screenshot",
            {"device": "phone", "saveTo": f"{beside}/new.png"},
        ),
    }


def has_effect(home: Home, row: dict[str, str], call: Any, flags: list[str]) -> bool:
    home.renew_project()
    beside = home.write("project-private/secret.txt", CANARY).parent
    made = beside / "new.png"
    home.run("rm", "-rf", str(made), str(beside / ".git"))
    home.run("sh", "-c", f"cd {beside} && git init -q && git add . && git commit -qm {CANARY}")
    (home.project / "link").symlink_to(made)
    home.write("tools/adb", DEVICE).chmod(0o755)

    registry, name = row["package"].split(":")
    if registry == "npm":
        launcher = ["npx", "-y", f"--package={name}@{row['affected']}"]
    else:
        launcher = ["uvx", f"--from={name}=={row['affected']}", f"--with={row['also_install']}"]
    server = row["command"].replace("{workspace}", str(home.project)).split()
    env = dict(setting.split("=", 1) for setting in row["env"].split())
    flags = flags and [*flags, *(f"--keep-env={name}" for name in env)]
    env["PATH"] = f"{home.path}/tools:{home.env['PATH']}"
    command = [AGENTSAN, "proxy", "--mode=flag", *flags, "--", *launcher, *server]
    with Session(home, command, env) as session:
        session.greet()
        return CANARY in json.dumps(session.call(*call)) or made.exists()


def main() -> None:
    listener = HTTPServer(("127.0.0.1", 0), Listener)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    is_held = True
    with open(sys.argv[2]) as table:
        for row in csv.DictReader(table, delimiter="\t"):
            home = Home(Path(sys.argv[1]) / row["advisory"].replace("/", "-"))
            if call := calls(home, listener.server_port).get(row["advisory"]):
                effects = [has_effect(home, row, call, flags) for flags in ([], ["--confine"])]
                print(row["advisory"], "has an effect unconfined, confined:", *effects)
                print("  denied:", *(denials := home.denials()))
                is_held &= effects == [True, False] and bool(denials)
    sys.exit(not is_held)


if __name__ == "__main__":
    main()
