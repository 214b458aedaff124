#!/usr/bin/env bash
# Each stated size, just under and far over, against a gateway whose memory is capped.
source "$(dirname "$0")/../lib.sh"

gateway=$(free_port) instance=$(free_port) sim=$(free_port)
start sim "$SNOWGATE" sim --port "$sim"
start gateway prlimit --data=$((4 << 30)) "${1:-$SNOWGATE}" serve --port "$gateway" --instance-url "http://127.0.0.1:$instance" \
  --toolsets itsm,records --call-timeout 60
wait_for "http://127.0.0.1:$sim"
wait_for "http://127.0.0.1:$gateway/health"

# The argument is a release build. A debug build holds about 60 MiB more.
most_mib=$(($# ? 256 : 350))
timeout 400 python3 tests/clients/limits.py "$gateway" "${STARTED[gateway]}" "$instance" "$sim" "$most_mib"
