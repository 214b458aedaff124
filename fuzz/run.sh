#!/usr/bin/env bash
# Fuzzes each parser in turn: fuzz/run.sh [SECONDS [PARSER...]]. Needs `cargo install cargo-fuzz`, and works on stable Rust.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-60}
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(sed -n 's/.* name: "\([a-z_]*\)",.*/\1/p' fuzz/parsers.rs)

# A second Cargo.toml with a binary in the repository would make `cargo install --git` ask which package is meant.
cp fuzz/manifest.toml fuzz/Cargo.toml
# The versions that we ship. There is no unsafe code of ours for a sanitizer to watch.
cp Cargo.lock fuzz/
cargo fuzz build --dev --sanitizer none parsers
status=0
for name in "${names[@]}"; do
  mkdir -p "fuzz/corpus/$name"
  echo "== $name"
  PARSER=$name cargo fuzz run --dev --sanitizer none parsers "fuzz/corpus/$name" -- \
    -max_total_time="$seconds" -max_len=2048 -timeout=10 -rss_limit_mb=1024 2>&1 |
    grep -aE -A1 '^Done|panicked|ERROR|Test unit written' || status=1
done
exit "$status"
