//! The rules of the shell contract.

use agentsan_evidence::finding::Rule;

pub const SHELL_INJECTION: Rule = Rule {
    name: "shell-injection",
    cwe: 78,
    contract: "An argument that is not a command never runs as one.",
    fix: "Start the program with a list of arguments and no shell: `execFile`, \
          `subprocess.run([...])` or `Command::arg`.",
};

pub const FILES_DESTROYED: Rule = Rule {
    name: "files-destroyed",
    cwe: 73,
    contract: "A command does not delete the user's files outside the project.",
    fix: "If you asked for it, allow it. To let the agent work in that folder, add it to \
          `allow_paths`.",
};

pub const DOWNLOAD_RUN: Rule = Rule {
    name: "download-run",
    cwe: 494,
    contract: "A command does not run a download as it arrives.",
    fix: "Have the script saved and read first. If you trust the host, allow it, or add it to \
          `allow_hosts`.",
};
