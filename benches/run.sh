#!/usr/bin/env bash
# Prints every figure of docs/performance.md, at the usual size and at ten times that.
# It takes about 45 minutes, and wants the machine to itself.
set -euo pipefail
cd "$(dirname "$0")/.."

for scale in ${BENCH_SCALE:-1 10}; do
  echo "==== $scale times the usual size"
  export BENCH_SCALE=$scale
  cargo bench --quiet --bench proxy
  cargo bench --quiet --bench proxy -- twin
  cargo bench --quiet --bench fuzzer -- speed jobs
  cargo bench --quiet --bench observe
  cargo bench --quiet --bench analysis
done
cargo bench --quiet --bench scan
