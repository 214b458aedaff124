#!/usr/bin/env bash
# The simulator against outside evidence: ServiceNow's own Python client, and replies recorded from real instances.
source "$(dirname "$0")/../lib.sh"
need_python

port=$(free_port)
start sim "$SNOWGATE" sim --port "$port"
wait_for "http://127.0.0.1:$port/"
python sim/tests/pysnc_client.py "http://127.0.0.1:$port"

# The recordings belong to other projects, so they are not part of this repository.
recordings=${SNOWGATE_RECORDINGS:-$ROOT/../shared/recordings}
if [[ -d $recordings ]]; then
  python sim/tests/recordings.py "http://127.0.0.1:$port" "$recordings"
else
  echo "Skipped the comparison with recordings: set SNOWGATE_RECORDINGS to their folder."
fi
