#!/usr/bin/env bash
# Every figure of docs/performance.md, and the soak of docs/reliability.md. Needs Linux, Python 3 and curl.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo bench --bench gateway
python3 benches/cli.py target/release/snowgate
python3 benches/fairness.py target/release/snowgate
cargo bench --bench soak
