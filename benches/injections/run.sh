#!/usr/bin/env bash
# Installs AgentDojo (PyPI, MIT) under target/, and gives its arguments to replay.py.
set -euo pipefail
here=$(dirname "$0")
folder=$here/../../target/agentdojo

[ -x "$folder/bin/python" ] || python3 -m venv "$folder"
"$folder/bin/pip" install --quiet agentdojo==0.1.35
exec "$folder/bin/python" -B "$here/replay.py" "$@"
