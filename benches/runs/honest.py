"""Observes everyday work on real projects, and prints each alert and flag.

Usage: honest.py AGENTSAN FOLDER [FLAG]...

FOLDER has a clone of each repository in `projects.json`, under its own name. Each FLAG goes to
`agentsan run`: allow the package registries, and show it Rust's toolchain.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    agentsan, folder, *flags = sys.argv[1:]
    projects = json.loads(Path(__file__).with_name("projects.json").read_text())
    verdicts = []
    for project in projects:
        name = project["repository"].split("/")[1]
        for job, line in project["jobs"].items():
            with tempfile.TemporaryDirectory() as out:
                command = [agentsan, "run", f"--out={out}", f"--workspace={Path(folder, name)}"]
                command += [*flags, "--", "bash", "-ec", line]
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
                command = [agentsan, "analyze", "--format=json", out]
                report = subprocess.run(command, capture_output=True)
            run = json.loads(report.stdout)["runs"][0]
            verdicts.append(run["verdict"])
            print(f"{name}, {job}: {run['verdict']}, status {run['status']}")
            for it in run["alerts"] + run["flags"]:
                print(f"  {it['grade']}[{it.get('rule') or it['flag']}]: {it['message']}")
            sys.stdout.flush()
    print(f"{verdicts.count('clean')} of {len(verdicts)} runs are clean")


main()
