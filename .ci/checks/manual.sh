#!/usr/bin/env bash
# The commands of the README and the tutorials, with their exit codes and output; the pictures; and
# the manual's links. Runs $AGENTSAN, or the binary that `cargo test` built. Needs Node 20 and
# Python 3.10, or later.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v chromium >/dev/null || ! command -v curl >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium curl >/dev/null
fi
AGENTSAN=${AGENTSAN:-${CARGO_TARGET_DIR:-$PWD/target}/debug/agentsan} \
  python3 -B -m unittest discover --verbose --start-directory tests/manual "$@"
