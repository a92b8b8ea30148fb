"""Runs `pip download` so that it can neither unpack nor build anything.

The first argument is a JSON object: `sources`, the folder that a source archive is handed over in;
`most_bytes`, what the wheels in `wheels` may unpack to; `released`, the name and version of a
release after whose day every file is left out; and `before`, such a day or time. The rest are
pip's.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any, NoReturn

NEEDS_BUILDING = 75
TOO_LARGE = 76
REFUSED = 77
STARTS_A_PROGRAM = {"subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn", "os.system"}
# These give pip a login, or tell it which C library the system has.
ALLOWED = re.compile(r"keyring|ld-musl-.*")
# pip asks these for its user agent, and does without them.
OPTIONAL = {"rustc", "lsb_release", "uname", "dpkg-query"}


def leave(code: int, text: str) -> NoReturn:
    """At once, past pip's own handlers."""
    print(f"\n{text}", file=sys.stderr, flush=True)
    os._exit(code)


def refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in STARTS_A_PROGRAM:
        return
    program = os.path.basename(os.fsdecode(arguments[0]))
    if program in OPTIONAL:
        raise PermissionError(program)
    if not ALLOWED.fullmatch(program):
        leave(REFUSED, program)


def hand_over_sources(folder: str) -> None:
    def hand_over(filename: str, *_: object) -> NoReturn:
        leave(NEEDS_BUILDING, shutil.copy(filename, folder))

    prepare: Any = importlib.import_module("pip._internal.operations.prepare")
    prepare.unpack_file = hand_over


def leave_out_later_files(name: str, version: str) -> None:
    """pip reads the release's own page first, and so its date is known before any other page."""
    own = re.compile(rf"{name.replace('-', '[-_.]')}-{re.escape(version)}(-|\.tar|\.zip)", re.I)
    link: Any = importlib.import_module("pip._internal.models.link").Link
    from_json = getattr(link, "from_json", None)
    days: list[str] = []

    def unless_later(file: dict[str, Any], page: str) -> object:
        day = str(file.get("upload-time") or "")[:10]
        if day and own.match(str(file.get("filename"))):
            days.append(day)
        elif days and day > min(days):
            return None
        return from_json and from_json(file, page)

    link.from_json = staticmethod(unless_later)


def leave_out_files_after(time: str) -> None:
    link: Any = importlib.import_module("pip._internal.models.link").Link
    from_json = link.from_json

    def unless_later(file: dict[str, Any], page: str) -> object:
        uploaded = str(file.get("upload-time") or "~")
        return from_json(file, page) if uploaded[: len(time)] <= time else None

    link.from_json = staticmethod(unless_later)
    # A page in HTML has no dates, so its files can't be known to be early enough.
    link.from_element = staticmethod(lambda *_, **__: None)


def unpacked_bytes(wheel: Path) -> int:
    with zipfile.ZipFile(wheel) as archive:
        return sum(member.file_size for member in archive.infolist())


def main() -> int:
    settings = json.loads(sys.argv[1])
    sys.addaudithook(refuse_programs)
    pip = importlib.import_module("pip._internal.cli.main")
    # As pip itself does, since its modules import each other in a circle.
    importlib.import_module("pip._internal.commands.download")
    hand_over_sources(settings["sources"])
    if settings["released"]:
        leave_out_later_files(*settings["released"])
    if settings["before"]:
        leave_out_files_after(settings["before"])
    code = int(pip.main(["download", "--dest", settings["wheels"], *sys.argv[2:]]))
    if sum(map(unpacked_bytes, Path(settings["wheels"]).glob("*.whl"))) > settings["most_bytes"]:
        return TOO_LARGE
    return code


if __name__ == "__main__":
    sys.exit(main())
