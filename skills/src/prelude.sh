#!/bin/bash
# Comes before each command of a skill. Its dependencies are installed, and no registry answers.
PATH=$AGENTSAN_PATH$PATH
command -v python > /dev/null || python() { python3 "$@"; }
uv() {
  [[ $1 == run ]] || { command uv "$@"; return; }
  shift
  while [[ $1 == -* ]]; do
    [[ $1 =~ ^--(with|python|project|directory)$ ]] && shift
    shift
  done
  if [[ $1 == *.py ]]; then python3 "$@"; else "$@"; fi
}
