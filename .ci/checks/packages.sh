#!/usr/bin/env bash
# Scans of packages: ones that the tests make, and releases from the registries. Needs Debian or
# Ubuntu, and micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Only the databases' programs are needed: a scan starts its own, inside its sandbox.
if [[ ! -x /usr/sbin/mariadbd ]] || ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends mariadb-server-core chromium >/dev/null
fi
databases=${AGENTSAN_TEST_PROGRAMS:-$PWD/target/test-programs}/databases
if [[ ! -e $databases/.installed ]]; then
  micromamba create --quiet --yes --prefix "$databases" --channel conda-forge postgresql redis-server mongodb
  touch "$databases/.installed"
fi

PATH=$PATH:$databases/bin cargo test --workspace --test packages -- "$@"
