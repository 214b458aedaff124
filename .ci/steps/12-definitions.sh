#!/usr/bin/env bash
# The tables and fields that the simulator and the client believe in, against ServiceNow's own definitions.
source "$(dirname "$0")/../lib.sh"
need_node

# The tests leave a list of the names that they made the client send.
[[ -s $SENT_NAMES ]] || run_tests --test it

port=$(free_port)
start sim "$SNOWGATE" sim --port "$port"
wait_for "http://127.0.0.1:$port/"
node sim/tests/definitions.ts "http://127.0.0.1:$port" \
  "$(git ls-files '*/standard.txt')" "$(git ls-files '*/sources.txt')" "$SENT_NAMES"
