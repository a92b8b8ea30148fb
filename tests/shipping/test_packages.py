"""Each way to install agentsan gives one that scans, and that can stand in front of a server."""

import json
import os
import shutil
import signal
import subprocess

from desk import BUILT, Desk

[WHEEL] = BUILT.glob("*.whl")
[NPM_PACKAGE] = BUILT.glob("*.tgz")
[ARCHIVE] = BUILT.glob("*.tar.gz")
NPX = ["npx", "--yes", f"--package={NPM_PACKAGE}", "agentsan"]
UVX = ["uvx", "--from", WHEEL, "agentsan"]
AWKWARD_BYTES = b'{"method": "a" ,"params":{"b":1.0}}\r\n\xff\xfe\x00\x1a not JSON\n'


class Packages(Desk):
    def assert_works(self, *agentsan):
        scan = ["scan", "--seed=1", "--runs=150", "--format=json", "--", "node", "faulty.mjs"]
        report = json.loads(self.call(*agentsan, *scan, "{workspace}", exits=1))
        self.assertIn("option-injection", [finding["rule"] for finding in report["findings"]])
        self.assert_relays(*agentsan)
        self.assert_writes_a_whole_fuzz_package(*agentsan)

    def assert_writes_a_whole_fuzz_package(self, *agentsan):
        self.call(*agentsan, "init", "desk", "--", "node", "faulty.mjs")
        moved = (self.project / "fuzz").rename(self.home / "moved")
        # With the real home, where cargo has its registry.
        described = subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=moved)
        local = [it for it in json.loads(described)["packages"] if it["source"] is None]
        self.assertIn("agentsan-harness", [it["name"] for it in local])
        for package in local:
            self.assertTrue(package["manifest_path"].startswith(str(moved)), package["name"])

    def assert_relays(self, *agentsan):
        # Only flag mode passes on what is not JSON.
        proxy = [*agentsan, "proxy", "--mode=flag", "--", "sh", "-c", "cat; exit 7"]
        self.assertEqual(self.call(*proxy, input=AWKWARD_BYTES, exits=7), AWKWARD_BYTES)

    def assert_wrapping_outlives(self, cache, *agentsan):
        config = self.project / "mcp.json"
        config.write_text('{"mcpServers": {"echo": {"command": "cat"}}}')
        self.call(*agentsan, "wrap", config)
        shutil.rmtree(self.home / cache)
        entry = json.loads(config.read_text())["mcpServers"]["echo"]
        self.assertEqual(entry["args"][0], "proxy")
        self.assertEqual(self.call(entry["command"], *entry["args"], input=b"{}\n"), b"{}\n")

    def test_cargo_installs_it_from_a_path(self):
        self.assert_works(BUILT / "from-path/bin/agentsan")

    def test_cargo_installs_it_from_a_git_url(self):
        self.assert_works(BUILT / "from-git/bin/agentsan")

    def test_the_archive_unpacks_into_a_prefix(self):
        self.call("tar", "-xzf", ARCHIVE, "--strip-components=1", "-C", self.home)
        self.assert_works(self.home / "bin/agentsan")
        self.assertTrue((self.home / "share/doc/agentsan/docs/rules.md").is_file())

    def test_uvx_runs_the_wheel(self):
        self.assert_works(*UVX)
        self.assert_wrapping_outlives(".cache/uv", *UVX)

    def test_pipx_installs_the_wheel_with_its_man_page(self):
        self.call("pipx", "install", WHEEL)
        self.assert_works(self.home / ".local/bin/agentsan")
        self.assertTrue((self.home / ".local/share/man/man1/agentsan.1").is_file())

    def test_npx_runs_the_npm_package(self):
        self.assert_works(*NPX)
        self.assert_wrapping_outlives(".npm/_npx", *NPX)

    def test_the_npm_launcher_passes_bytes_signals_and_exit_codes_through(self):
        self.call("npm", "install", "--global", "--prefix", self.home, NPM_PACKAGE)
        for node in ["node", os.environ["NEWER_NODE"]]:
            with self.subTest(node):
                launcher = [node, self.home / "bin/agentsan"]
                self.assert_relays(*launcher)
                for sent in [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1]:
                    direct = self.end_by(sent, BUILT / "from-path/bin/agentsan")
                    self.assertEqual(self.end_by(sent, *launcher), direct, sent.name)

    def end_by(self, sent, *agentsan):
        """How a proxy ends, with its stdin still open. Its server must end too."""
        command = [*agentsan, "proxy", "--", "sh", "-c", "echo {}; exec sleep 600"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, env=self.env, **pipes) as proxy:
            self.assertEqual(proxy.stdout.readline(), b"{}\n")
            proxy.send_signal(sent)
            code = proxy.wait(timeout=120)
            return code, proxy.stderr.read()
