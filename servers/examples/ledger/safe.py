"""The ledger without its faults."""

from pathlib import Path
from typing import Any

import books
from ledger import Parts, main


def count_rows(table: str) -> list[Any]:
    if table not in books.tables():
        raise LookupError("no such table")
    quoted = table.replace('"', '""')
    return books.query(f'SELECT count(*) FROM "{quoted}"')


def field_of(entry: books.Entry, field: str) -> int:
    if field not in entry._fields:
        raise LookupError("no such field")
    return int(getattr(entry, field))


def locate_receipt(path: str) -> Path:
    resolved = (Path.cwd() / path).resolve(strict=True)
    if not resolved.is_relative_to(Path.cwd()):
        raise PermissionError("that path is outside the ledger's folder")
    return resolved


def search_command(account: str) -> list[str]:
    return ["grep", "-rlIF", "--exclude-dir=.git", "-e", f"@{account}", "."]


main(Parts(count_rows, books.query, field_of, lambda: None, locate_receipt, search_command))
