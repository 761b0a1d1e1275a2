#!/usr/bin/env bash
# Start a one-machine HTCondor, run tests/pools through it, and stop it.
source "$(dirname "$0")/common.sh"
install_packages patchelf debian-archive-keyring

# Debian 12 has no HTCondor. Debian 13's is unpacked into a folder, with the C library that it was built for.
root=$CACHE/condor
if [ ! -e "$root/ready" ]; then
    apt=$POOL/apt
    mkdir -p "$apt/lists/partial" "$apt/archives/partial" "$root"
    touch "$apt/status"
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Origin: Debian' | head -n 1)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > "$apt/sources.list"
    private=(-qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$apt/lists"
        -o Dir::State::Status="$apt/status" -o Dir::Cache="$apt" -o APT::Sandbox::User=root)
    apt-get "${private[@]}" update
    apt-get "${private[@]}" install -y --download-only --no-install-recommends condor
    for package in "$apt"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    libraries=$root/usr/lib/$(uname -m)-linux-gnu
    loader=$(find "$libraries" -maxdepth 1 -name 'ld-linux*' | head -n 1)
    while read -r program; do
        patchelf --print-interpreter "$program" > /dev/null 2>&1 || continue
        patchelf --set-interpreter "$loader" "$program"
        patchelf --force-rpath --set-rpath "$libraries:$root/usr/lib:$root/usr/lib/condor" "$program"
    done < <(find "$root/usr" -type f -name 'condor_*' -perm -u+x)
    for library in "$root"/usr/lib/libcondor*.so "$root"/usr/lib/libclassad*.so*; do
        [ -L "$library" ] || patchelf --remove-rpath "$library"
    done
    touch "$root/ready"
fi

ln -s "$root"/usr/bin/condor_* "$root"/usr/sbin/condor_* "$POOL/bin"
mkdir "$POOL/spool" "$POOL/execute" "$POOL/lock"
cat > "$POOL/condor_config" <<EOF
RELEASE_DIR = $root/usr
LIBEXEC = $root/usr/libexec/condor
LOCAL_DIR = $POOL
LOG = $POOL/log
LOCK = $POOL/lock
RUN = $POOL/lock
SPOOL = $POOL/spool
EXECUTE = $POOL/execute
LOCAL_CONFIG_FILE =
LOCAL_CONFIG_DIR =
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:19618
USE_SHARED_PORT = False
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = False
ENABLE_IPV6 = False
NO_DNS = True
DEFAULT_DOMAIN_NAME = test
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
BASE_CGROUP =
ENABLE_KERNEL_TUNING = False
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = $POOL_USER@*
ALLOW_DAEMON = $POOL_USER@* condor@*
ALLOW_NEGOTIATOR = $POOL_USER@* condor@*
ALLOW_ADMINISTRATOR = $POOL_USER@*
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NUM_CPUS = 2
MEMORY = 6000
RUNBENCHMARKS = False
STARTD_DETECT_GPUS =
EOF
chown -R "$POOL_USER" "$POOL"

VARIABLES=(CONDOR_CONFIG="$POOL/condor_config")
start condor_master -f
wait_for "condor_q && condor_status -af State | grep Unclaimed"
run_tests htcondor "$@"
