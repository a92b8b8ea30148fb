#!/bin/sh
# The installed Chromium, as it runs in a sandbox: with no screen, and within our walls, not its own.
exec "$AGENTSAN_BROWSER" --headless --no-sandbox --no-zygote --disable-gpu --disable-dev-shm-usage \
  --ignore-certificate-errors --no-first-run --disable-background-networking --disable-component-update \
  --disable-sync --disable-quic --disable-crash-reporter --disable-breakpad "$@"
