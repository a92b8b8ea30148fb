#!/usr/bin/env bash
# Real Claude Code, Codex, Copilot CLI, Gemini CLI and opencode, before and after `wrap`. Needs Node 20 or later.
set -euo pipefail
cd "$(dirname "$0")/../.."

cargo test --locked --workspace --test clients -- --test-threads 2
