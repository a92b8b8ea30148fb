"""Just enough MCP to serve over stdio, with the standard library alone."""

import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

Json = dict[str, Any]
Method = Callable[[Json], Json]

REVISIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]


def initialize(params: Json) -> Json:
    asked = params.get("protocolVersion")
    return {
        "protocolVersion": asked if asked in REVISIONS else REVISIONS[0],
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
        "serverInfo": {"name": "ledger", "version": "1.0.0"},
    }


def reply_to(line: bytes, methods: Mapping[str, Method]) -> Json | None:
    """Gives None for a message that needs no reply."""
    try:
        request = dict(json.loads(line))
    except (ValueError, TypeError, RecursionError):
        return {"id": None, "error": {"code": -32700, "message": "not a JSON-RPC message"}}
    if "id" not in request or "method" not in request:
        return None
    method = methods.get(str(request["method"]))
    if method is None:
        return {"id": request["id"], "error": {"code": -32601, "message": "no such method"}}
    try:
        return {"id": request["id"], "result": method(request.get("params") or {})}
    except Exception as error:
        return {"id": request["id"], "error": {"code": -32602, "message": repr(error)}}


def serve(methods: Mapping[str, Method]) -> None:
    known: dict[str, Method] = {"initialize": initialize, "ping": lambda _: {}, **methods}
    for line in sys.stdin.buffer:
        if reply := reply_to(line, known):
            print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
