#!/usr/bin/env bash
# The tests that ServiceNow wrote for its Python client and a real instance, run against the simulator. Only the source
# archive of release 1.0.7 has them.
source "$(dirname "$0")/../lib.sh"
need_venv pytest==8.4.2 requests==2.32.5 requests-oauthlib==2.0.0 six==1.17.0

fetch_pysnc() {
  pip download -q --no-deps --no-binary pysnc --dest "$1" pysnc==1.0.7 &&
    sha256sum --check <<<"c251f557109269af45fcefdaa12cd248cc7927a51be9c65151100568b11a0b5b  $1/pysnc-1.0.7.tar.gz" &&
    tar -xzf "$1/pysnc-1.0.7.tar.gz" -C "$1" --strip-components=1
}
archive=$TOOLS/pysnc-1.0.7
once "$archive" fetch_pysnc "$archive"

port=$(free_port)
start sim "$SNOWGATE" sim --port "$port"
wait_for "http://127.0.0.1:$port/"

# Left out: test_instance and test_proxy name other hosts, test_jwt needs its author's own key, and test_basic_fail
# expects a wording of the 401 that instances have since changed.
export SIMULATOR_URL=http://127.0.0.1:$port OAUTHLIB_INSECURE_TRANSPORT=1 PYTHONDONTWRITEBYTECODE=1
export PYTHONPATH=$ROOT/sim/tests/pysnc_suite:$archive
python sim/tests/pysnc_suite/rows.py
pytest -q -p no:cacheprovider --disable-warnings --rootdir "$archive" "$archive/test" \
  -k 'not (test_instance or test_proxy or test_jwt or test_basic_fail)' | tee "$WORK/pytest.log"
grep -q '^67 passed' "$WORK/pytest.log" || fail "67 of pysnc's tests should have run"
