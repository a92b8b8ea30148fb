"""The official Python client. Makes the same calls to each target, and prints what came back.

Usage: client.py '{"targets": [{"command": [...]} or {"url": ...}], "calls": [[tool, arguments]]}'
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def transcript(target, calls):
    server = target.get("url") or StdioServerParameters(
        command=target["command"][0], args=target["command"][1:], env=dict(os.environ)
    )
    progress = []

    async def note_progress(done, _total, _message):
        progress.append(done)

    async with Client(server, mode=target.get("mode", "auto"), read_timeout_seconds=60) as client:
        replies = [await client.list_tools()]
        for tool, arguments in calls:
            replies.append(await client.call_tool(tool, arguments, progress_callback=note_progress))
        return {
            "revision": client.protocol_version,
            "progress": progress,
            "replies": [reply.model_dump(mode="json", by_alias=True) for reply in replies],
        }


async def main(plan):
    print(json.dumps([await transcript(target, plan["calls"]) for target in plan["targets"]]))


asyncio.run(main(json.loads(sys.argv[1])))
