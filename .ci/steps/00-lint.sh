#!/usr/bin/env bash
# Formatter, linter and type checker for every language beside Rust.
source "$(dirname "$0")/../lib.sh"
need_conda shellcheck
need_python
need_node

# each PATTERN... -- COMMAND...: runs the command on the matching files, if there are any.
each() {
  local patterns=()
  while [[ $1 != -- ]]; do patterns+=("$1") && shift; done
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 -r "${@:2}"
}

each '*.sh' .ci/run -- shellcheck

each '*.py' -- ruff format --no-cache --check
each '*.py' -- ruff check --no-cache
each '*.py' ':!tests' ':!sim/tests' -- mypy --strict --cache-dir "$TOOLS/mypy"
each 'tests/*.py' 'sim/tests/*.py' -- mypy --check-untyped-defs --cache-dir "$TOOLS/mypy"

each '*.js' '*.mjs' '*.ts' '*.mts' '*.css' -- prettier --check
eslint --max-warnings 0 .
tsc
