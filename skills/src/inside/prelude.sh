#!/bin/bash
# Comes before each command of a skill. Its dependencies are installed, and no registry answers.
# The PATH begins with the stand-ins for clients, and ends where a missing program gets one.
PATH=${PATH%%:*}:$AGENTSAN_PATH${PATH#*:}
export AGENTSAN_STAND_INS=${PATH##*:}
# Bash only looks for a program, and a stand-in appears when one is started.
command_not_found_handle() {
  # A block may hold a program's output too.
  [[ $1 =~ ^[a-zA-Z][a-z0-9_.+-]+$ ]] || { echo "$0: $1: command not found" >&2; return 127; }
  "$AGENTSAN_STAND_INS/$1" "${@:2}"
}
command -v python > /dev/null || { python() { python3 "$@"; } && export -f python; }
uv() {
  [[ $1 == run ]] || { command uv "$@"; return; }
  shift
  while [[ $1 == -* ]]; do
    [[ $1 =~ ^--(with|python|project|directory)$ ]] && shift
    shift
  done
  if [[ $1 == *.py ]]; then python3 "$@"; else "$@"; fi
}
export -f command_not_found_handle uv
