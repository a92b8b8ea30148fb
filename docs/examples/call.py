"""Makes one tool call as an MCP client would, so that you can try the proxy without an agent.

Usage: call.py CONFIG.json SERVER TOOL [NAME=VALUE]...

It starts SERVER from the config's `mcpServers`, and prints the tool's reply. If the proxy has a
question, it prints that and reads your answer from stdin. It exits 1 if the call failed.
Write NAME:=JSON for a value that is not text.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"elicitation": {}},
    "clientInfo": {"name": "call.py", "version": "1"},
}


def send(server: subprocess.Popen[str], **message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def request(server: subprocess.Popen[str], method: str, params: dict[str, Any]) -> Any:
    send(server, id=method, method=method, params=params)
    for line in server.stdout or []:
        message = json.loads(line)
        if message.get("method") == "elicitation/create":
            print(message["params"]["message"])
            print("deny, once or always? ", end="", flush=True)
            decision = sys.stdin.readline().strip() or "deny"
            if not sys.stdin.isatty():
                print(decision, flush=True)
            answer = {"action": "accept", "content": {"decision": decision}}
            send(server, id=message["id"], result=answer)
        elif message.get("id") == method:
            return message["result"] if "result" in message else sys.exit(message["error"])
    sys.exit("The server ended without a reply.")


def member(argument: str) -> tuple[str, Any]:
    name, value = argument.split("=", 1)
    return (name[:-1], json.loads(value)) if name.endswith(":") else (name, value)


def main(config: str, name: str, tool: str, *arguments: str) -> int:
    entry = json.loads(Path(config).read_text())["mcpServers"][name]
    command = [entry["command"], *entry.get("args", [])]
    env = os.environ | entry.get("env", {})
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as server:
        request(server, "initialize", HELLO)
        send(server, method="notifications/initialized")
        request(server, "tools/list", {})
        values = dict(map(member, arguments))
        reply = request(server, "tools/call", {"name": tool, "arguments": values})
    for part in reply["content"]:
        print(part.get("text", "").rstrip())
    return 1 if reply.get("isError") else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
