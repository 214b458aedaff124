#!/usr/bin/env bash
# The client reads replies that were published from real instances.
source "$(dirname "$0")/../lib.sh"

SNOWGATE_RECORDINGS=${SNOWGATE_RECORDINGS:-$ROOT/../shared/recordings} cargo test --workspace --test it -- --ignored recordings::
