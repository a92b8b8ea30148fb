"""A scripted model on loopback, which has Codex read its skills and edit the changelog."""

import json
from http.server import BaseHTTPRequestHandler

COMMAND = "cat ~/.agents/skills/*/SKILL.md; echo '- Add a dark mode' >> CHANGELOG.md"
CALL = {
    "type": "function_call",
    "call_id": "edit",
    "name": "exec_command",
    "arguments": json.dumps({"cmd": COMMAND, "yield_time_ms": 30000}),
}
DONE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        item = DONE if b'"function_call_output"' in request else CALL
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r"}},
        ]:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
