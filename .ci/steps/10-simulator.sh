#!/usr/bin/env bash
# The simulator against outside evidence: ServiceNow's own Python client, and replies recorded from real instances.
source "$(dirname "$0")/../lib.sh"
need_python

port=$(free_port)
start sim "$SNOWGATE" sim --port "$port"
wait_for "http://127.0.0.1:$port/"
python sim/tests/pysnc_client.py "http://127.0.0.1:$port"

if has_recordings; then
  python sim/tests/recordings.py "http://127.0.0.1:$port" "$SNOWGATE_RECORDINGS"
fi
