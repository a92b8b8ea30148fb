"""A server on the official Python SDK. Usage: server.py stdio|http|sse

Over HTTP, it prints its port first.
"""

import asyncio
import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

server = MCPServer("greeter", log_level="ERROR")


@server.tool()
async def greet(
    city: Annotated[str, Field(json_schema_extra={"x-mcp-header": "City"})], context: Context
) -> str:
    """Greets a city."""
    await context.report_progress(1, 2)
    # A client may drop progress that comes together with the result.
    await asyncio.sleep(0.1)
    return f"Hello,\n{city}"


if sys.argv[1] == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.sse_app(sse_path="/mcp") if sys.argv[1] == "sse" else server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
