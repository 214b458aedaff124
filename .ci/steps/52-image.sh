#!/usr/bin/env bash
# The Dockerfile's final stages and the release archive, around the debug binary.
source "$(dirname "$0")/../lib.sh"
need_apt buildah procps

buildah() { command buildah --root "$WORK/images" --runroot "$WORK/run" --storage-driver vfs "$@"; }
export BUILDAH_ISOLATION=chroot

# Stand-ins for what needs the internet: the build stages' output, and a base with only the C library and CA roots.
mkdir -p "$WORK"/{build/out/bin,base,context,away}
strip -o "$WORK/build/out/bin/snowgate" "$SNOWGATE"
ldd "$SNOWGATE" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$WORK/base" /etc/ssl/certs/ca-certificates.crt
printf 'FROM scratch\nCOPY . /\n' >"$WORK/Dockerfile"
buildah bud -q -t base -f "$WORK/Dockerfile" "$WORK/base" >/dev/null
buildah bud -q -t built -f "$WORK/Dockerfile" "$WORK/build" >/dev/null
sed -E 's/^FROM (rust:[^ ]+|source) /FROM localhost\/built /; /^RUN cargo /d' Dockerfile >"$WORK/Dockerfile"

answers() {
  curl -sf "$1/mcp" -H 'Authorization: Bearer demo-agent' \
    -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami"}}' | grep -q user_name
}

sim_port=$(free_port)
start sim "$SNOWGATE" sim --port "$sim_port"
wait_for "http://127.0.0.1:$sim_port"

for target in "" demo; do
  image=$(buildah bud -q --format docker --pull-never --build-arg BASE=localhost/base --target "$target" \
    -f "$WORK/Dockerfile" "$WORK/context" | tail -n 1)
  config() { buildah inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" "$image"; }
  mapfile -t command < <(config Entrypoint && config Cmd)
  mapfile -t health < <(config Healthcheck.Test | tail -n +2)
  port=$(free_port)
  run=(run --env HOST=127.0.0.1 --env "PORT=$port" --env "SERVICENOW_INSTANCE_URL=http://127.0.0.1:$sim_port" "$(buildah from "$image")")
  ! buildah "${run[@]}" "${health[@]}" 2>/dev/null || fail "the health check passed with nothing running"

  start image buildah "${run[@]}" "${command[@]}"
  wait_for "http://127.0.0.1:$port/health" --fail
  pid=${STARTED[image]}
  while child=$(pgrep -nP "$pid"); do pid=$child; done
  # buildah passes no signal on, so the server is ended by its own id.
  STARTED[server]=$pid
  user=$(stat -c %u "/proc/$pid")
  [[ $user == 65532 ]] || fail "it runs as user $user"
  buildah "${run[@]}" "${health[@]}"
  answers "http://127.0.0.1:$port"
  echo "${command[*]}: healthy as user $user"
  stop server
  stop image
done

tar -xzf "$(scripts/release.sh "$WORK/build/out/bin/snowgate")" -C "$WORK/away" --strip-components 1
cd "$WORK/away"
port=$(free_port)
start demo env -i ./snowgate demo --port "$port"
wait_for "http://127.0.0.1:$port/health" --fail
answers "http://127.0.0.1:$port"
echo "the archive runs the demo"
