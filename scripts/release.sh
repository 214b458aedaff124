#!/usr/bin/env bash
# Packs an archive for this machine, laid out as the published ones are, and prints its path.
#
#   scripts/release.sh            builds the release binary first
#   scripts/release.sh BINARY     packs that binary
set -euo pipefail
binary=${1:+$(cd "$(dirname "$1")" && pwd)/$(basename "$1")}
cd "$(dirname "$0")/.."
if [[ -z $binary ]]; then
  AWS_LC_SYS_NO_JITTER_ENTROPY=1 cargo build --profile dist --locked
  binary=target/dist/snowgate
fi

name=snowgate-$(rustc --print host-tuple)
folder=target/distrib/$name
rm -rf "$folder"
mkdir -p "$folder"
shopt -s nullglob
cp "$binary" ./*.md LICENSE "$folder"
tar -czf "$folder.tar.gz" -C target/distrib "$name"
rm -r "$folder"
echo "$PWD/$folder.tar.gz"
