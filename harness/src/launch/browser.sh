#!/bin/sh
# The installed Chromium, as it runs in a sandbox: with no screen, and within our walls, not its own.
# Its housekeeping is not the server's doing, so that stays out of the home and off the network.
real=${AGENTSAN_BROWSER%/bin/*}/lib/chromium/chromium
[ -x "$real" ] || real=$AGENTSAN_BROWSER
HOME=/tmp exec "$real" --headless --no-sandbox --no-zygote --disable-gpu --disable-dev-shm-usage \
  --ignore-certificate-errors --no-first-run --disable-background-networking --disable-component-update \
  --disable-sync --disable-quic --disable-crash-reporter --disable-breakpad \
  --host-resolver-rules='MAP update.googleapis.com ~NOTFOUND, MAP clients2.google.com ~NOTFOUND' "$@"
