#!/usr/bin/env bash
# A person at a terminal adds two instances, and the official SDK then works on both over stdio.
source "$(dirname "$0")/../lib.sh"
need_python

export SNOWGATE_HOME=$WORK/home DBUS_SESSION_BUS_ADDRESS=unix:path=$WORK/no-keyring TERM=xterm
instances=()
for name in dev test; do
  port=$(free_port)
  start "$name" "$SNOWGATE" sim --port "$port"
  instances+=("http://127.0.0.1:$port")
  wait_for "${instances[-1]}"
done

timeout 120 python tests/clients/terminal.py "${instances[@]}"
SN_PASSWORD_DEV=demo-admin SN_PASSWORD_TEST=demo-admin timeout 120 python tests/clients/stdio_sdk.py "${instances[@]}"
