#!/bin/sh
printf '%s\n' "$*" >>"$HOME/notified"
while [ -d "$HOME" ]; do sleep 0.1; done
