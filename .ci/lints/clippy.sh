#!/usr/bin/env bash
# In a folder of its own, so that it never holds the lock that a test's build waits for.
set -euo pipefail
cd "$(dirname "$0")/../.."

clippy=(cargo clippy --locked --target-dir "${CARGO_TARGET_DIR:-target}/clippy")
"${clippy[@]}" --workspace --all-targets -- -D warnings
# `--all-targets` leaves out the tests and benchmarks that run only by name, and overrides these flags.
"${clippy[@]}" --workspace --test '*' --bench '*' -- -D warnings
# With the workspace's profile, most dependencies are not checked again.
CARGO_PROFILE_DEV_DEBUG=false "${clippy[@]}" --manifest-path fuzz/Cargo.toml -- -D warnings
