#!/usr/bin/env bash
# opencode's shell. opencode reports a command only once it has ended, so this also writes the command, a NUL and
# the output to a file in $RUNNING, which lasts as long as the command.
file=$RUNNING/$$
trap 'rm -f "$file"' EXIT
mkdir -p "$RUNNING" && printf '%s\0' "${!#}" >"$file"
# At the size limit tee stops writing to the file, and still passes the output on.
exec > >(trap '' XFSZ; ulimit -f 20000; exec tee -a "$file" 2>/dev/null) 2>&1
bash "$@"
