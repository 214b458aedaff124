#!/usr/bin/env bash
# The files that only a cloud could run are at least valid: Bicep, the connector, the workflows and compose.
source "$(dirname "$0")/../lib.sh"
need_conda shellcheck
need_conda actionlint docker-compose
need_venv openapi-spec-validator
need_conda bicep

# Bicep reports a misspelt property as a warning and exits 0, so anything on stderr is a failure.
bicep() {
  DOTNET_ROLL_FORWARD=Major DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 \
    micromamba run -p "$CONDA_DIR" bicep "$@" --stdout >/dev/null 2>"$WORK/warnings" || echo "exit $?" >>"$WORK/warnings"
  [[ ! -s $WORK/warnings ]] || fail "bicep $*: $(cat "$WORK/warnings")"
}
bicep build deploy/azure/main.bicep
for parameters in deploy/azure/*.bicepparam; do bicep build-params "$parameters"; done

find deploy/copilot-studio -name '*.swagger.json' -print0 | xargs -0 openapi-spec-validator --schema 2.0
find deploy/copilot-studio -name '*.json' -print0 | xargs -0 -n1 python3 -m json.tool >/dev/null

actionlint
docker-compose --profile '*' config --quiet
