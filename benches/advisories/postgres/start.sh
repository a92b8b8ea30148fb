#!/bin/sh
# Starts Debian's PostgreSQL in the sandbox, and a mock of the cloud service that describes it.
set -eu
for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
initdb --no-sync --auth=trust --username=sample --locale=C /tmp/database >/dev/null
pg_ctl --pgdata=/tmp/database --log=/tmp/database.log --options='-k /tmp -F' --wait start >/dev/null
python3 "$(dirname "$0")/cloud.py"
