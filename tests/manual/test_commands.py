"""The README's and the tutorials' commands do what those pages say."""

import re
import shlex
import shutil
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer
from pathlib import Path

from model import Model
from page import CHECKOUT, Step, fits, steps
from reader import Reader

NOT_RUN = {
    "cargo install --locked --path .": ".ci/checks/shipping.sh runs it",
    "cargo test --workspace": ".ci/run has just run it",
}
# The slowest come first, since two are followed at a time.
PAGES = [
    "docs/for-package-reviewers.md",
    "docs/for-agent-users.md",
    "README.md",
    "docs/for-server-maintainers.md",
    "docs/for-agent-builders.md",
]


def without_comment(command: str) -> str:
    return command.split("  #")[0].strip()


class Commands(unittest.TestCase):
    def reader(self, **env: str) -> Reader:
        home = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, home)
        # Run by root, the sandbox reads as `nobody`.
        home.chmod(0o755)
        return Reader(home, env)

    def follow(self, page: str, model: str) -> None:
        reader = self.reader(OPENAI_API_KEY="sk-made-up-4f9c2e7b1d", OPENAI_BASE_URL=model)
        found = steps((CHECKOUT / page).read_text())
        self.assertTrue(found, "it has no commands")
        for step in found:
            commands = [it for it in step.commands if without_comment(it) not in NOT_RUN]
            reader.follow(Step(commands, step.shown))

    def make_pictures(self) -> None:
        reader, pictures = self.reader(), CHECKOUT / "docs/pictures"
        reader.run(shlex.join([sys.executable, "-B", str(pictures / "make.py"), "."]))
        for name in ["call.svg", "flaw.svg"]:
            texts = [(folder / name).read_text() for folder in [pictures, reader.folder]]
            kept, made = (re.sub(r"pid \d+", "pid", text) for text in texts)
            self.assertEqual(kept, made, f"{name} is out of date: run docs/pictures/make.py")
        # Fonts differ between machines, so only its header, with the size, is compared.
        kept_png, made_png = ((it / "run.png").read_bytes() for it in [pictures, reader.folder])
        self.assertEqual(kept_png[:24], made_png[:24])

    def test_each_page_can_be_followed_and_the_pictures_are_current(self) -> None:
        with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server, ThreadPoolExecutor(2) as pool:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            model = f"http://127.0.0.1:{server.server_port}/v1"
            jobs = {page: pool.submit(self.follow, page, model) for page in PAGES}
            jobs["pictures"] = pool.submit(self.make_pictures)
            for name, job in jobs.items():
                with self.subTest(name):
                    job.result()
            server.shutdown()

    def test_no_tutorial_is_left_out_and_no_exception_is_stale(self) -> None:
        tutorials = {f"docs/{path.name}" for path in CHECKOUT.glob("docs/for-*.md")}
        self.assertEqual(set(PAGES), tutorials | {"README.md"})
        readme = steps((CHECKOUT / "README.md").read_text())
        commands = {without_comment(it) for step in readme for it in step.commands}
        self.assertLessEqual(set(NOT_RUN), commands)

    def test_a_wrong_exit_code_or_output_fails(self) -> None:
        reader = self.reader()
        reader.follow(Step(["cd docs", "pwd; false  # exits 1"], "/home/you/.../docs\n"))
        for wrong in [Step(["false"]), Step(["true  # exits 1"]), Step(["echo a"], "b\n")]:
            self.assertRaises(AssertionError, reader.follow, wrong)
        self.assertTrue(fits("...\nb ...\n...\n", "a\nb c\n"))
        self.assertFalse(fits("a\n", "a\nb\n") or fits("a...b\n", "a\nb\n"))

    def test_a_block_that_would_go_unchecked_is_refused(self) -> None:
        for page in ["```bash\nls\n```\n", "```text\na\n```\n", "  ```sh\n  ls\n  ```\n"]:
            self.assertRaises(ValueError, steps, page)
