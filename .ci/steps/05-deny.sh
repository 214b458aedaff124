#!/usr/bin/env bash
# Licences, sources and duplicate versions of the crates. Advisories need the internet, and are not checked here.
source "$(dirname "$0")/../lib.sh"
need_conda cargo-deny

cargo-deny --locked --workspace check --hide-inclusion-graph licenses sources bans
