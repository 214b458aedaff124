#!/usr/bin/env bash
# The searches keep their quality on the start of each public set. The data belongs to others, so it is not here.
source "$(dirname "$0")/../lib.sh"

shared=$ROOT/../shared
if [[ ! -d $shared ]]; then
  echo "Skipped the search scores: there is no ../shared with the data."
  exit 0
fi

export SNOWGATE
python3 benches/search.py "$shared" bugs-hadoop --first 30 --least 0.64
python3 benches/search.py "$shared" bugs-firefox-ci --first 40 --least 0.86
python3 benches/search.py "$shared" kb-techqa --first 40 --least 0.80
