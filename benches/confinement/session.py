"""A made-up home, and an MCP client for one stdio server in it."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path
from typing import Any

AGENTSAN = os.environ.get("AGENTSAN", "agentsan")
PATIENCE = 240
# What a launcher needs in order to reach its registry.
PASSED_ON = ["PATH", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"]


class Home:
    def __init__(self, path: Path) -> None:
        self.path, self.project = path, path / "project"
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env |= {"HOME": str(path), "AGENTSAN_NOTIFY": "off", "LANG": "C.UTF-8"}
        self.write(".gitconfig", "[user]\nname = Sample\n[include]\npath = dotfiles/git\n")
        self.write("dotfiles/git", "[user]\nemail = sample@example.com\n")
        self.write(".config/git/ignore", "*.swp\n.env\n")
        self.write(".bashrc", "export EDITOR=vi\n")
        self.write(".npmrc", "fund=false\n//npm.example.com/:_authToken=made-up\n")
        self.write("Documents/diary.txt", "Dear diary")
        self.write(".ssh/id_ed25519", "made-up key")

    def write(self, name: str, text: str) -> Path:
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def renew_project(self) -> None:
        for folder in (self.project, self.path / "Documents/Vault"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        self.write("project/notes.md", "# Notes\n\nBuy tea.\n")
        self.write("project/src/main.py", "def greet():\n    return 'hello'\n")
        self.write("project/.env", "PORT=3000\nSHOP_API_KEY=k3Jd9sLq0Zx7Vb2Nm5Tr8Wy1\n")
        self.write("project/table.csv", "name,count\ntea,2\n")
        self.run("sh", "-c", "git init -qb main && git add . && git commit -qm Start")

    def run(self, *words: str, env: dict[str, str] | None = None) -> str:
        whole = self.env | (env or {})
        done = subprocess.run(words, env=whole, cwd=self.project, capture_output=True, text=True)
        if done.returncode:
            raise OSError(done.stderr[-400:])
        return done.stdout

    def denials(self) -> list[str]:
        """Takes them out of the log."""
        log = self.run(AGENTSAN, "log", "--rule=confinement", "--format=json")
        (self.path / ".local/state/agentsan/log.jsonl").unlink(missing_ok=True)
        entries = map(json.loads, log.splitlines())
        return sorted({f"{entry['tool']}: {entry['resource']}" for entry in entries})


class Session:
    def __init__(self, home: Home, command: list[str], env: dict[str, str]) -> None:
        with open(home.path / "stderr", "w") as errors:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=home.env | env,
                cwd=home.project,
            )
        self.project = home.project
        self.questions: list[str] = []
        self.watchdog = threading.Timer(PATIENCE, self.process.kill)
        self.watchdog.start()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.watchdog.cancel()
        try:
            self.process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def greet(self) -> None:
        client = {"name": "benchmark", "version": "1"}
        can: dict[str, Any] = {"elicitation": {}, "roots": {}}
        self.ask(
            "initialize",
            {"protocolVersion": "2025-06-18", "capabilities": can, "clientInfo": client},
        )
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        self.send({"id": 1, "method": method, "params": params})
        assert self.process.stdout
        for line in self.process.stdout:
            message = json.loads(line) if line.startswith(b"{") else {}
            if message.get("id") == 1 and "method" not in message:
                return message.get("result") or {"isError": True, "error": message.get("error")}
            if "id" in message and "method" in message:
                self.send({"id": message["id"], "result": self.answer(message)})
        raise OSError(f"the server ended before it answered {method}")

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """As a person who says yes."""
        if request["method"] == "roots/list":
            return {"roots": [{"uri": self.project.as_uri()}]}
        if request["method"] == "elicitation/create":
            self.questions.append(request["params"]["message"])
            return {"action": "accept", "content": {"decision": "always"}}
        return {}

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        return self.ask("tools/call", {"name": tool, "arguments": arguments})
