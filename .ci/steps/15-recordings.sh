#!/usr/bin/env bash
# The client reads replies that were published from real instances. They belong to other projects, so they are not here.
source "$(dirname "$0")/../lib.sh"

if has_recordings; then
  cargo test --workspace --locked --test it -- --ignored recordings::
fi
