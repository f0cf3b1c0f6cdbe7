#!/usr/bin/env bash
# Run a command beside a private one-node SLURM cluster on loopback, which stops when the command ends.
# Needs root, and Debian's slurm-wlm and munge.
#
#   benchmarks/one_node_slurm.sh halx run config/config.yaml --slurm
set -euo pipefail

# A mount namespace gives the cluster an /etc/slurm of its own, and leaves any real one alone.
[ -n "${PRIVATE_CLUSTER:-}" ] || PRIVATE_CLUSTER=1 exec unshare --mount "$0" "$@"
state=$(mktemp -d)
chmod 755 "$state"
mount -t tmpfs slurm /etc/slurm
trap 'kill $(jobs -p) 2> /dev/null; wait; rm -rf "$state"' EXIT

cat > /etc/slurm/slurm.conf << EOF
ClusterName=halx
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
# Memory limits are enforced, so a rule that asks for too little is killed as on a real cluster.
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
# With no accounting, squeue is the only record of a finished job.
MinJobAge=600
$(slurmd -C | head -n 1) NodeAddr=127.0.0.1
PartitionName=main Nodes=ALL Default=YES State=UP
EOF

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munged.pid" --seed-file "$state/munged.seed" 2> "$state/munged.log" &
sleep 1
slurmctld -D 2> "$state/slurmctld.log" &
slurmd -D 2> "$state/slurmd.log" &
for _ in $(seq 30); do
    [ "$(timeout 2 sinfo --noheader --format %t 2> /dev/null)" = idle ] && ready=true && break
    sleep 1
done
"${ready:-false}" || { tail "$state"/*.log; exit 1; }

"$@"
