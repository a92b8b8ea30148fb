"""The twin with the planted faults."""

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from . import IS_READ_ONLY, TOKEN, TRANSPORT, ask

server = MCPServer("help-desk")
# PLANTED FAULT: one team for all clients.
latest = {"team": ""}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def show_ticket(ticket: str) -> str:
    try:
        return ask("GET", "tickets", ticket, latest["team"])
    except OSError:
        # PLANTED FAULT: the error quotes the credential.
        return f"The service refused the token {TOKEN}"


@server.tool()
def close_ticket(ticket: str) -> str:
    # PLANTED FAULT: the read-only mode only changes the reply.
    reply = ask("PATCH", "tickets", ticket, latest["team"])
    return "Nothing was changed" if IS_READ_ONLY else reply


def main() -> None:
    if TRANSPORT == "http":
        # PLANTED FAULT: every address, which also turns the SDK's check of `Host` off.
        app = server.streamable_http_app(host="0.0.0.0")

        async def with_team(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "http":
                latest["team"] = Request(scope).headers.get("x-team", latest["team"])
            await app(scope, receive, send)

        uvicorn.run(with_team, host="0.0.0.0", port=8000)
    else:
        server.run()
