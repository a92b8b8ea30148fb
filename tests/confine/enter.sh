#!/usr/bin/env bash
# Runs a test binary three times, in a network of its own that has no route out: as root, as a user
# with no privileges, and as that user with user namespaces turned off.
set -euo pipefail

if [[ -z ${CONFINE_COPIES:-} ]]; then
  CONFINE_COPIES=$(mktemp -d)
  trap 'rm -rf "$CONFINE_COPIES"' EXIT
  CONFINE_COPIES=$CONFINE_COPIES unshare --net --mount bash "$0" "$@"
  exit
fi

# Addresses that look public, and one that is private, all on this namespace's loopback.
ip link set lo up
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
for address in 11.22.0.1 11.22.0.2 10.9.0.1; do
  ip address add "$address/32" dev lo
done
cat >"$CONFINE_COPIES/hosts" <<HOSTS
127.0.0.1 localhost rebound.example.com
11.22.0.1 api.example.com forecast.example.com
11.22.0.2 other.example.net
10.9.0.1 intranet.example.com
HOSTS
mount --bind "$CONFINE_COPIES/hosts" /etc/hosts

# The checkout may be closed to other users.
cp "$1" "$CONFINE_COPIES/tests"
cp "$(dirname "$1")/../agentsan" "$CONFINE_COPIES/agentsan"
chmod -R a+rX "$CONFINE_COPIES"
shift
cd /
tests=("$CONFINE_COPIES/tests" --include-ignored "$@")
nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
export CONFINE_NETWORK=1 PATH=/usr/local/bin:/usr/bin:/bin

"${tests[@]}"
"${nobody[@]}" "${tests[@]}"
# Only this new namespace's own limit changes. What needs the sandbox can't run there.
"${nobody[@]}" unshare --map-current-user --keep-caps sh -c \
  'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' \
  sh "${tests[@]}" --skip the_sandbox
