#!/bin/sh
# An MCP server whose one tool gives its argument to a shell. With `tell`, it says how it was started.
if [ "${1-}" = tell ]; then
  echo "told: $* | $PWD | $ORIGIN $ZONE $SHOP_TOKEN ${OUTSIDE-unset} | $(cat ~/.kept) | $(echo /data/*.txt /built*)" >&2
  exit 1
fi
tool='{"name":"greet","inputSchema":{"type":"object","properties":{"who":{"type":"string"}},"required":["who"]}}'
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
    *'"tools/list"'*) result="{\"tools\":[$tool]}" ;;
    *'"tools/call"'*)
      sh -c "echo $(echo "$line" | sed 's/.*"who":"\([^"]*\)".*/\1/')" >/dev/null 2>&1 </dev/null
      result='{"content":[{"type":"text","text":"greeted"}]}'
      ;;
    *) result='{}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
