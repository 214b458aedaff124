# shellcheck shell=bash
# Sourced by .ci/run and by every step:
#
#   source "$(dirname "$0")/../lib.sh"
#   need_conda valkey-server
#   port=$(free_port)
#   start sim "$SNOWGATE" sim --port "$port"
#   wait_for "http://127.0.0.1:$port/"
#
# Write each `need_*` call on one unindented line with literal arguments: .ci/run reads those lines
# to install ahead while Rust builds.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${SNOWGATE_CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/snowgate-ci}
SNOWGATE=$ROOT/target/debug/snowgate
SENT_NAMES=$ROOT/target/sent-names.txt
WORK=$(mktemp -d)
# The usual ports may belong to the developer's own bridge.
export SNOWGATE_BRIDGE=off
# The program refuses a SNOWGATE_ name that is not a setting of its own.
[[ $0 != *steps/* ]] || export -n SNOWGATE_CI_TOOLS SNOWGATE_RECORDINGS
export ROOT TOOLS SNOWGATE SENT_NAMES WORK
mkdir -p "$TOOLS"
cd "$ROOT"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

digest() { sha256sum | cut -c1-12; }

# once DIR COMMAND...: fills DIR unless an earlier run did. Safe against runs in parallel.
once() {
  local dir=$1
  shift
  (
    flock 9
    [[ -e $dir/.done ]] && exit
    rm -rf "$dir"
    "$@" >"$dir.log" 2>&1 || { cat "$dir.log" >&2 && fail "$*"; }
    touch "$dir/.done"
  ) 9>"$dir.lock"
}

# need_conda PACKAGE...: conda-forge packages, put on PATH. Their prefix is left in CONDA_DIR.
need_conda() {
  CONDA_DIR=$TOOLS/conda-$(digest <<<"$*")
  once "$CONDA_DIR" flock "$TOOLS/conda.lock" micromamba create -y -q -r "$TOOLS/mamba" -p "$CONDA_DIR" -c conda-forge "$@"
  PATH=$CONDA_DIR/bin:$PATH
}

make_venv() { python3 -m venv "$1" && "$1/bin/pip" install -q --no-compile "${@:2}"; }

# need_venv PACKAGE...: a Python environment of these packages alone, put on PATH.
need_venv() {
  local dir
  dir=$TOOLS/venv-$(digest <<<"$*")
  once "$dir" make_venv "$dir" "$@"
  PATH=$dir/bin:$PATH
}

# need_python: the environment of .ci/requirements.txt, which is also what mypy sees.
need_python() {
  local packages
  mapfile -t packages < <(grep -v '^#' "$ROOT/.ci/requirements.txt")
  need_venv "${packages[@]}"
}

make_node_modules() { mkdir -p "$1" && cp "$ROOT/package.json" "$1" && npm install --prefix "$1" --ignore-scripts; }

# need_node: Node 24 and the packages of package.json, which scripts anywhere in the checkout can import.
need_node() {
  need_conda nodejs=24
  local dir
  dir=$TOOLS/npm-$(digest <"$ROOT/package.json")
  once "$dir" make_node_modules "$dir"
  [[ -d $ROOT/node_modules && ! -L $ROOT/node_modules ]] || ln -sfn "$dir/node_modules" "$ROOT/node_modules"
  PATH=$dir/node_modules/.bin:$PATH
}

# need_apt PACKAGE...: Debian packages, installed on the machine.
need_apt() {
  (
    flock 9
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) == "$#" ]] && exit
    { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"; } \
      >"$TOOLS/apt.log" 2>&1 || { cat "$TOOLS/apt.log" >&2 && fail "apt-get install $*"; }
  ) 9>"$TOOLS/apt.lock"
}

unpack_deb() {
  mkdir -p "$1" && cd "$1" && flock "$TOOLS/apt.lock" apt-get update && apt-get download "$2" && dpkg -x ./*.deb .
}

# need_deb PACKAGE: the programs of one Debian package on PATH, without its service or dependencies.
need_deb() {
  once "$TOOLS/deb-$1" unpack_deb "$TOOLS/deb-$1" "$1"
  PATH=$TOOLS/deb-$1/usr/bin:$TOOLS/deb-$1/usr/sbin:$PATH
}

# run_tests [CARGO OPTION...]: the Rust tests, with each table and field that the client names noted in $SENT_NAMES.
run_tests() {
  mkdir -p "$(dirname "$SENT_NAMES")"
  rm -f "$SENT_NAMES"
  SIM_SENT_NAMES=$SENT_NAMES cargo test --workspace --locked "$@"
}

# has_recordings: exports SNOWGATE_RECORDINGS, the folder of replies from real instances. They belong to other projects,
# so a checkout alone has none. Where they are named, or their parent folder is there, they must be too.
has_recordings() {
  if [[ -z ${SNOWGATE_RECORDINGS:-} && ! -d $ROOT/../shared ]]; then
    echo "Skipped the recordings: set SNOWGATE_RECORDINGS to their folder."
    return 1
  fi
  export SNOWGATE_RECORDINGS=${SNOWGATE_RECORDINGS:-$ROOT/../shared/recordings}
  compgen -G "$SNOWGATE_RECORDINGS/*.json" >/dev/null || fail "there are no recordings in $SNOWGATE_RECORDINGS"
}

free_port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

declare -A STARTED=()

# start NAME COMMAND...: runs until `stop NAME` or the end of the step, logging to $WORK/NAME.log.
# Its process id is ${STARTED[NAME]}.
start() {
  "${@:2}" </dev/null >>"$WORK/$1.log" 2>&1 &
  STARTED[$1]=$!
}

# stop NAME: SIGTERM, then SIGKILL if it is still there after 20 seconds.
stop() {
  local pid=${STARTED[$1]}
  unset "STARTED[$1]"
  kill "$pid" 2>/dev/null || true
  timeout 20 tail -s 0.05 --pid "$pid" -f /dev/null || kill -KILL "$pid" 2>/dev/null || true
  wait "$pid" 2>/dev/null || true
}

# wait_until COMMAND...: until it succeeds, for up to 90 seconds.
wait_until() {
  local deadline=$((SECONDS + 90))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "waited in vain for: $*"
    sleep 0.1
  done
}

# wait_for URL [CURL OPTION...]: until any HTTP answer comes; pass --fail to wait for a good one.
wait_for() { wait_until curl -s --max-time 5 "$@"; }

finish() {
  local status=$? name
  for name in "${!STARTED[@]}"; do
    ((status == 0)) || tail -v -n 30 "$WORK/$name.log" >&2 || true
    stop "$name"
  done
  rm -rf "$WORK"
}
trap finish EXIT
