#!/usr/bin/env bash
# promtool accepts the metrics and rules, each alert fires in a test, and each dashboard panel finds data.
source "$(dirname "$0")/../lib.sh"
need_deb prometheus

promtool check config deploy/monitoring/prometheus.yml
promtool test rules .ci/alerts.test.yml

port=$(free_port) metrics=$(free_port) prometheus=127.0.0.1:$(free_port)
start gateway "$SNOWGATE" demo --port "$port" --metrics-port "$metrics"
sed "s/snowgate:9464/127.0.0.1:$metrics/; s/15s/200ms/; /rule_files/d" deploy/monitoring/prometheus.yml >"$WORK/prometheus.yml"
start prometheus prometheus --config.file "$WORK/prometheus.yml" --storage.tsdb.path "$WORK/data" --web.listen-address "$prometheus"
wait_for "http://127.0.0.1:$port/health"

call() {
  curl -s -o /dev/null "http://127.0.0.1:$port/mcp" -H "Authorization: $1" \
    -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami","arguments":'"$2"'}}'
}
has_data() {
  call 'Bearer demo-agent' '{}' && call 'Bearer demo-agent' '{"wrong":1}' && call '' '{}'
  curl -sf "http://$prometheus/api/v1/query" --data-urlencode "query=$1" | grep -q '"value"'
}
python3 - <<'PYTHON' >"$WORK/queries"
import json
for panel in json.load(open("deploy/monitoring/dashboard.json"))["panels"]:
    for target in panel["targets"]:
        print(target["expr"].replace("$__rate_interval", "1m"))
PYTHON
while read -r query; do wait_until has_data "$query"; done <"$WORK/queries"
echo "$(wc -l <"$WORK/queries") dashboard queries find data"

curl -sf "http://127.0.0.1:$metrics/metrics" | promtool check metrics
