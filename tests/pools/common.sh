# Shared by the one-machine pools. Run as root on Debian 12: the scripts install packages, and then run the daemons
# and the tests as one unprivileged user, on loopback only. They stop what they started, however they end.
set -euo pipefail

[ "$(id -u)" = 0 ] || { echo "The pool scripts need root: they install packages and add a user." >&2; exit 1; }
REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
POOL_USER=coffeapu
CACHE=/var/tmp/coffea-pu-pools
POOL=$(mktemp -d /tmp/coffea-pu-pool.XXXXXX)
DAEMONS=()
VARIABLES=()

install_packages() {
    dpkg -s "$@" > /dev/null 2>&1 && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

as_user() {
    setpriv --reuid "$POOL_USER" --regid "$POOL_USER" --init-groups \
        env -i HOME="$POOL" USER="$POOL_USER" LANG=C.UTF-8 PATH="$POOL/bin:/usr/sbin:/usr/bin" "${VARIABLES[@]}" "$@"
}

start() {  # a daemon that stays in the foreground
    (exec setsid setpriv --reuid "$POOL_USER" --regid "$POOL_USER" --init-groups \
        env -i HOME="$POOL" PATH="$POOL/bin:/usr/sbin:/usr/bin" "${VARIABLES[@]}" "$@") >> "$POOL/daemons.log" 2>&1 &
    DAEMONS=("$!" "${DAEMONS[@]}")
}

stop() {
    for pid in "${DAEMONS[@]}"; do
        kill "$pid" 2> /dev/null || true
        wait "$pid" 2> /dev/null || true
    done
    rm -rf "$POOL"
}
trap stop EXIT

wait_for() {
    for _ in $(seq 60); do
        as_user bash -c "$1" > /dev/null 2>&1 && return
        sleep 1
    done
    tail -n 20 "$POOL/daemons.log" "$POOL"/log/* >&2
    echo "The pool did not start: $1" >&2
    exit 1
}

run_tests() {
    # The checkout's environment may hang on a Python that only root can read. Then a copy of it borrows its packages.
    local python="${VIRTUAL_ENV:-$REPO/.venv}/bin/python" base borrowed own
    base=$("$python" -c "import sys; print(sys.base_prefix)")
    if ! as_user test -x "$base/bin/python3"; then
        cp -r "$base/." "$POOL/python"
        base=$POOL/python
    fi
    "$base/bin/python$(cat "$REPO/.python-version")" -m venv --without-pip "$POOL/venv"
    borrowed=$("$python" -c "import site; print(site.getsitepackages()[0])")
    own=$("$POOL/venv/bin/python" -c "import site; print(site.getsitepackages()[0])")
    printf '%s\n' "$REPO" "$borrowed" > "$own/checkout.pth"
    cd "$POOL"
    as_user COFFEA_PU_POOL="$1" "$POOL/venv/bin/python" -m pytest -p no:cacheprovider --basetemp "$POOL/tests" \
        "$REPO/tests/pools" "${@:2}"
}

id "$POOL_USER" > /dev/null 2>&1 || useradd --system --no-create-home "$POOL_USER"
mkdir -p "$POOL/bin" "$POOL/log" "$CACHE"
chmod 755 "$POOL"
