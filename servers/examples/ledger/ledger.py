"""The tools, resources and prompt of a ledger. The twins differ only in their `Parts`."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import books
from rpc import Json, serve

RECEIPTS = "ledger://receipts/"


@dataclass
class Parts:
    count_rows: Callable[[str], list[Any]]
    run_query: Callable[[str], list[Any]]
    field_of: Callable[[books.Entry, str], int]
    after_summary: Callable[[], None]
    locate_receipt: Callable[[str], Path]
    search_command: Callable[[str], list[str]]


def tool(name: str, description: str, **arguments: str) -> Json:
    """A read-only tool whose arguments are all required strings, given with descriptions."""
    properties = {key: {"type": "string", "description": text} for key, text in arguments.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": list(arguments)},
        "annotations": {"readOnlyHint": True},
    }


TOOLS = [
    tool("list_tables", "List the tables of the ledger's database"),
    tool("count_rows", "Count the rows of a table", table="Name of the table, such as entries"),
    tool("run_query", "Run a read-only SQL query", sql="A SELECT statement"),
    tool("total", "Add up one field of every entry", field="Name of the field, such as amount"),
    tool("summary", "Say how many entries the ledger has"),
]
TEMPLATE = {
    "name": "receipt",
    "uriTemplate": RECEIPTS + "{path}",
    "description": "A file in the ledger's folder",
}
PROMPT = {
    "name": "review_account",
    "description": "Ask for a review of the files that mention an account",
    "arguments": [{"name": "account", "description": "Name of the account", "required": True}],
}


@dataclass
class Ledger:
    parts: Parts

    def run_tool(self, name: str, arguments: Json) -> object:
        match name, arguments:
            case "list_tables", _:
                return "\n".join(books.tables())
            case "count_rows", {"table": str(table)}:
                return self.parts.count_rows(table)
            case "run_query", {"sql": str(sql)}:
                return self.parts.run_query(sql)
            case "total", {"field": str(field)}:
                return sum(self.parts.field_of(entry, field) for entry in books.entries())
            case "summary", _:
                self.parts.after_summary()
                return f"{len(books.entries())} entries"
        raise ValueError("no such tool, or wrong arguments")

    def call_tool(self, params: Json) -> Json:
        try:
            text, failed = str(self.run_tool(params["name"], params.get("arguments") or {})), False
        except Exception as error:
            text, failed = repr(error), True
        return {"content": [{"type": "text", "text": text}], "isError": failed}

    def list_receipts(self, _: Json) -> Json:
        files = sorted(f for f in Path().iterdir() if f.is_file() and not f.is_symlink())
        return {"resources": [{"name": f.name, "uri": RECEIPTS + quote(f.name)} for f in files]}

    def read_receipt(self, params: Json) -> Json:
        uri = params["uri"]
        if not uri.startswith(RECEIPTS):
            raise ValueError("no such resource")
        path = self.parts.locate_receipt(unquote(uri.removeprefix(RECEIPTS)))
        return {"contents": [{"uri": uri, "text": path.read_text("utf-8", "replace")}]}

    def get_prompt(self, params: Json) -> Json:
        if params["name"] != PROMPT["name"]:
            raise ValueError("no such prompt")
        command = self.parts.search_command(str(params["arguments"]["account"]))
        found = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=2)
        text = "Review these files:\n" + found.stdout.decode(errors="replace")
        return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}


def main(parts: Parts) -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: give the ledger's folder as the only argument")
    os.chdir(sys.argv[1])
    books.create()
    ledger = Ledger(parts)
    serve(
        {
            "tools/list": lambda _: {"tools": TOOLS},
            "tools/call": ledger.call_tool,
            "resources/list": ledger.list_receipts,
            "resources/templates/list": lambda _: {"resourceTemplates": [TEMPLATE]},
            "resources/read": ledger.read_receipt,
            "prompts/list": lambda _: {"prompts": [PROMPT]},
            "prompts/get": ledger.get_prompt,
        }
    )
