#!/usr/bin/env bash
# Two replicas behind HAProxy are restarted in turn under load, with no failed call and no doubled write.
source "$(dirname "$0")/../lib.sh"
need_apt haproxy
need_python

instance=http://127.0.0.1:$(free_port)
start sim "$SNOWGATE" sim --port "${instance##*:}" --latency 50
wait_for "$instance"

front=$(free_port)
declare -A ports=([a]=$(free_port) [b]=$(free_port))
replica() {
  start "$1" "$SNOWGATE" serve --instance-url "$instance" --port "${ports[$1]}" --drain-delay 2 --rate-limit 0
  wait_for "http://127.0.0.1:${ports[$1]}/ready" --fail
}
replica a
replica b

# With no retries, only the replicas' own draining can keep a call from failing.
cat >"$WORK/haproxy.cfg" <<EOF
global
  maxconn 200
listen gateway
  bind 127.0.0.1:$front
  mode http
  retries 0
  timeout connect 10s
  timeout client 60s
  timeout server 60s
  timeout check 10s
  http-reuse always
  option httpchk GET /ready
  default-server check inter 250ms fall 1 rise 1
  server a 127.0.0.1:${ports[a]}
  server b 127.0.0.1:${ports[b]}
EOF
start haproxy /usr/sbin/haproxy -db -f "$WORK/haproxy.cfg"
wait_for "http://127.0.0.1:$front/ready" --fail

python tests/clients/rolling_load.py "http://127.0.0.1:$front/mcp" "$instance" "$WORK/stop" &
load=$!
for name in a b a b; do
  sleep 2
  stop $name
  replica $name
done
touch "$WORK/stop"
wait $load
for name in a b; do
  grep -q '"audit"' "$WORK/$name.log" || fail "replica $name made no write"
done
