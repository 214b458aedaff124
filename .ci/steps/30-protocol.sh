#!/usr/bin/env bash
# Real MCP clients against the demo: Inspector and the Python SDK in both eras, and the conformance suite.
source "$(dirname "$0")/../lib.sh"
need_node
need_python

port=$(free_port)
url=http://127.0.0.1:$port/mcp
start demo "$SNOWGATE" demo --port "$port"
wait_for "$url"

inspect() {
  HOME=$WORK mcp-inspector --cli "$url" --format json --stored-auth-only --header "Authorization: Bearer demo-agent" "$@"
}
for era in legacy modern; do
  inspect --protocol-era $era --method tools/list --strict >"$WORK/tools"
  grep -q list_incidents "$WORK/tools" || fail "Inspector lists no list_incidents in the $era era"
  inspect --protocol-era $era --method tools/call --tool-name list_incidents --tool-args-json '{"limit":3}' >"$WORK/call"
  grep -q INC00 "$WORK/call" || fail "Inspector got no incident in the $era era"
  echo "Inspector listed and called tools in the $era era"
done

python tests/clients/python_sdk.py "$url"

proxy=$(free_port)
start proxy node tests/clients/add_token.js "$proxy" "$port"
wait_for "http://127.0.0.1:$proxy/health"
conform() {
  (cd "$WORK" && conformance server --url "http://127.0.0.1:$proxy/mcp" --spec-version "$1" --scenario "$2" \
    --expected-failures "$ROOT/tests/clients/conformance_baseline.yml") >"$WORK/report" 2>&1 ||
    { cat "$WORK/report" && fail "conformance scenario $2 at $1"; }
  echo "conformance $1 $2: $(grep -a '^Passed' "$WORK/report")"
}
for scenario in server-initialize ping tools-list prompts-list dns-rebinding-protection; do
  conform 2025-11-25 $scenario
done
for scenario in server-stateless tools-list caching http-header-validation dns-rebinding-protection \
  input-required-result-unsupported-methods; do
  conform 2026-07-28 $scenario
done
