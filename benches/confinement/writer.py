"""An MCP server whose one call writes 1,000 small files into a new folder below FOLDER.

Usage: writer.py FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any


def answer(method: str) -> dict[str, Any]:
    if method == "initialize":
        server = {"name": "writer", "version": "1"}
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": server,
        }
    if method == "tools/list":
        return {"tools": [{"name": "generate", "inputSchema": {"type": "object"}}]}
    folder = Path(tempfile.mkdtemp(dir=sys.argv[1]))
    for index in range(1000):
        (folder / f"page{index}.txt").write_text("A line of text.\n" * 20)
    return {"content": [{"type": "text", "text": "Written"}]}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": answer(request["method"])}
        print(json.dumps(reply), flush=True)
