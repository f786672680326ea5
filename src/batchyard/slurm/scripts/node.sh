name=$AZ_BATCH_TASK_ID
published=$AZ_BATCH_NODE_MOUNTS_DIR/slurm_home/.batchyard

guard_metadata
while read -r volume path; do
  mkdir -p "$path"
  mountpoint -q "$path" || mount --bind "$AZ_BATCH_NODE_MOUNTS_DIR/$volume" "$path"
done <<<"$VOLUMES"
install_munge_key
# This creates the GPUs' device files.
if command -v nvidia-smi >/dev/null; then nvidia-smi >/dev/null || true; fi

# A task that Batch has requeued is never listed, so it cannot pose as the node that was lost.
deadline=$((SECONDS + 900))
until grep -qs " $name # $AZ_BATCH_NODE_ID\$" "$published/hosts"; do
  if [ "$SECONDS" -gt "$deadline" ]; then echo "batchyard: the controller has not admitted $name" >&2 && exit 75; fi
  sleep 1
done
follow_cluster "$published" hosts users
while sleep 2 && kill -0 $$; do follow_cluster "$published" hosts users || true; done &

# The name that this node last had may have left its slurmd, and steps of a job that has since been requeued.
systemctl kill --signal KILL '*slurmstepd.scope' 2>/dev/null || true
systemctl stop slurmd.service batchyard-slurmd.scope '*slurmstepd.scope' 2>/dev/null || true
rm -rf /var/lib/slurm/slurmd/*
ulimit -l unlimited || echo "batchyard: RDMA will not work, since locked memory is limited" >&2

# Under cgroup v2, slurmd needs a delegated scope. Only its jobs see the new host name, which Azure's agent would
# answer by restarting the network.
# shellcheck disable=SC2016
exec systemd-run --quiet --scope --collect --unit batchyard-slurmd --property Delegate=yes \
  unshare --uts sh -c 'hostname "$0" && exec "$@"' "$name" slurmd -D -b -N "$name" --conf-server "$CONTROLLERS"
