#!/usr/bin/env bash
# The client reads replies that were published from real instances. They belong to other projects, so they are not here.
source "$(dirname "$0")/../lib.sh"

export SNOWGATE_RECORDINGS=${SNOWGATE_RECORDINGS:-$ROOT/../shared/recordings}
if [[ -d $SNOWGATE_RECORDINGS ]]; then
  cargo test --workspace --locked --test it -- --ignored recordings::
else
  echo "Skipped: set SNOWGATE_RECORDINGS to the folder of recordings."
fi
