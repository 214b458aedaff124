#!/usr/bin/env bash
# Every figure of docs/operator/performance.md, and the soak, overload and caches of docs/operator/reliability.md.
# Needs Linux, Python 3 with PyJWT and cryptography, curl, openssl and valkey-server.
set -euo pipefail
cd "$(dirname "$0")/.."

# The build that is published. The benchmarks need it too, and are built with it.
export AWS_LC_SYS_NO_JITTER_ENTROPY=1
bench() { cargo bench --quiet --profile dist --workspace --locked "$@"; }
bench --no-run --bench gateway --bench overload --bench soak
bench --bench gateway
for script in cli fairness caches documents; do
  python3 "benches/$script.py" target/dist/snowgate
done
bench --bench overload
bench --bench soak -- 10000
bench --bench soak -- 10000 kill-valkey
