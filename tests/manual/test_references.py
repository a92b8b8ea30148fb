"""What the manual points at exists: pages, headings and messages."""

import re
import subprocess
import unittest
from pathlib import Path

from page import CHECKOUT, FENCE


def tracked(*patterns: str) -> list[Path]:
    names = subprocess.check_output(["git", "ls-files", *patterns], cwd=CHECKOUT, text=True)
    return [CHECKOUT / name for name in names.splitlines()]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


class References(unittest.TestCase):
    def test_each_link_leads_to_a_file_and_a_heading(self) -> None:
        for page in tracked(":(glob)*.md", "docs/*.md", "servers/examples/README.md"):
            for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose(page)):
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_each_message_on_the_troubleshooting_page_is_in_the_source(self) -> None:
        source = "".join(path.read_text() for path in tracked("*.rs", ":!*tests/*", ":!benches"))
        source = re.sub(r"\\\n\s*", "", source)
        page = prose(CHECKOUT / "docs/troubleshooting.md")
        messages = re.findall(r"^\| `([^`]*)` \|", page, re.MULTILINE)
        self.assertTrue(messages)
        parts = [part.strip() for message in messages for part in message.split("...")]
        self.assertEqual([part for part in parts if part not in source], [])

    def test_each_place_that_a_message_names_is_in_the_manual(self) -> None:
        source = "".join(path.read_text() for path in tracked("*.rs", ":!*tests/*", ":!benches"))
        places = re.findall(r"(docs/[\w-]+\.md)#([\w-]+)", source)
        self.assertTrue(places)
        self.assertEqual([it for it in places if it[1] not in anchors(CHECKOUT / it[0])], [])
