"""The twin with no fault."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

from . import IS_READ_ONLY, TRANSPORT, ask

server = MCPServer("help-desk")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def show_ticket(ticket: str) -> str:
    try:
        return ask("POST", "search", ticket)
    except OSError:
        return "The service did not answer"


def close_ticket(ticket: str) -> str:
    return ask("PATCH", "tickets", ticket)


def main() -> None:
    if not IS_READ_ONLY:
        server.add_tool(close_ticket)
    if TRANSPORT == "http":
        server.run("streamable-http")
    else:
        server.run()
