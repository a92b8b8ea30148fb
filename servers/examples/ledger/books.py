"""The ledger's SQLite database, in the working folder."""

import sqlite3
from contextlib import closing
from typing import Any, NamedTuple

FILE = "ledger.db"
MOST_ROWS = 100
MOST_STEPS = 1_000_000
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


class Entry(NamedTuple):
    amount: int
    tax: int


def create() -> None:
    with closing(sqlite3.connect(FILE, isolation_level=None)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS entries (account PRIMARY KEY, amount, tax)")
        database.execute("INSERT OR IGNORE INTO entries VALUES ('rent', 900, 0), ('food', 120, 8)")


def query(statement: str, *, may_write: bool = False) -> list[Any]:
    address = f"file:{FILE}?mode={'rw' if may_write else 'ro'}"
    with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as database:
        database.set_progress_handler(lambda: 1, MOST_STEPS)
        if not may_write:
            # A read-only connection could still ATTACH or VACUUM INTO another file.
            database.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
            )
        return database.execute(statement).fetchmany(MOST_ROWS)


def entries() -> list[Entry]:
    return [Entry(*row) for row in query("SELECT amount, tax FROM entries")]


def tables() -> list[str]:
    return [name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table'")]
