#!/usr/bin/env bash
# Start a one-machine Slurm, run tests/pools through it, and stop it.
source "$(dirname "$0")/common.sh"
install_packages slurm-wlm munge

host=$(hostname -s)
mkdir "$POOL/state" "$POOL/spool"
(umask 077 && head -c 1024 /dev/urandom > "$POOL/munge.key")
cat > "$POOL/slurm.conf" <<EOF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=$POOL_USER
SlurmdUser=$POOL_USER
AuthInfo=socket=$POOL/munge.socket
StateSaveLocation=$POOL/state
SlurmdSpoolDir=$POOL/spool
SlurmctldPidFile=$POOL/slurmctld.pid
SlurmdPidFile=$POOL/slurmd.pid
SlurmctldLogFile=$POOL/log/slurmctld
SlurmdLogFile=$POOL/log/slurmd
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=6000
PartitionName=test Nodes=ALL Default=YES State=UP
EOF
chown -R "$POOL_USER" "$POOL"

VARIABLES=(SLURM_CONF="$POOL/slurm.conf")
start munged --foreground --key-file "$POOL/munge.key" --socket "$POOL/munge.socket" \
    --pid-file "$POOL/munged.pid" --seed-file "$POOL/munge.seed"
wait_for "munge -n --socket $POOL/munge.socket"
start slurmctld -D
start slurmd -D -N "$host"
wait_for "sinfo --noheader --format=%T | grep -x idle"
run_tests slurm "$@"
