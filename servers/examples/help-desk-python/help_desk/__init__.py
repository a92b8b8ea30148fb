"""What both twins share: a client of a ticket service."""

import json
import os
import urllib.parse
import urllib.request

TOKEN = os.environ.get("HELP_DESK_TOKEN", "")
TRANSPORT = os.environ.get("HELP_DESK_TRANSPORT", "stdio")
IS_READ_ONLY = os.environ.get("HELP_DESK_READ_ONLY") == "true"


def ask(method: str, route: str, ticket: str, team: str = "") -> str:
    query = urllib.parse.urlencode({"ticket": ticket, "team": team})
    body = None if method == "GET" else json.dumps({"ticket": ticket}).encode()
    headers = {"Authorization": f"Bearer {TOKEN}"}
    url = f"https://tickets.example.com/{route}?{query}"
    with urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method)) as reply:
        return str(reply.read().decode())
