"""Someone who follows a page: a made-up home, a copy of the examples, and a shell."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from page import CHECKOUT, Step, exit_code, fits

# Nothing else gets in, since a variable such as CODEX_HOME would lead `wrap` to a real config.
PASSED_ON = re.compile(r"PATH|LANG|PYENV_\w+|PIP_\w+|SSL_CERT_\w+|\w+_CA_\w+|\w+_proxy", re.I)
MOST_SECONDS = 600


class Reader:
    def __init__(self, home: Path, env: dict[str, str]) -> None:
        self.home, self.folder = home, home / "agentsan"
        for examples in ["docs/examples", "servers/examples/release-desk"]:
            shutil.copytree(CHECKOUT / examples, self.folder / examples)
        (home / "bin").mkdir()
        (home / "bin/agentsan").symlink_to(Path(os.environ["AGENTSAN"]).resolve(strict=True))
        (home / ".cursor").mkdir()
        (home / ".cursor/mcp.json").write_text('{"mcpServers": {"own": {"command": "cat"}}}')
        (home / ".npmrc").write_text(npm_settings())
        self.env = {name: value for name, value in os.environ.items() if PASSED_ON.fullmatch(name)}
        self.env |= {"HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}"}
        self.env |= {"AGENTSAN_NOTIFY": "off", **env}

    def follow(self, step: Step) -> None:
        output = "".join(map(self.run, step.commands))
        if step.shown is not None and not fits(step.shown, output):
            raise AssertionError(f"{step.commands}\nshows:\n{step.shown}\nbut printed:\n{output}")

    def run(self, command: str) -> str:
        # Each command has a shell of its own, which leaves its working folder for the next.
        script = f"set -eo pipefail; trap 'pwd > ~/.folder' EXIT\n{command}"
        log = self.home / ".output"
        with log.open("w") as file:
            shell = subprocess.Popen(
                ["bash", "-c", script],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            code = shell.wait(MOST_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            code = shell.wait()
        output = log.read_text().replace(str(self.home), "/home/you")
        if code != exit_code(command):
            raise AssertionError(f"`{command}` exited {code}:\n{output}")
        self.folder = Path((self.home / ".folder").read_text().strip())
        return output


def npm_settings() -> str:
    """How this machine reaches its registry."""
    ask = ["npm", "config", "get", "registry", "cafile"]
    lines = subprocess.run(ask, check=True, capture_output=True, text=True).stdout.splitlines()
    kept = [line for line in lines if not line.endswith("=null")]
    return "\n".join([*kept, "update-notifier=false", ""])
