name=$AZ_BATCH_TASK_ID
published=$AZ_BATCH_NODE_MOUNTS_DIR/slurm_home/.batchyard

guard_metadata
while read -r volume path; do
  mkdir -p "$path"
  mountpoint -q "$path" || mount --bind "$AZ_BATCH_NODE_MOUNTS_DIR/$volume" "$path"
done <<<"$VOLUMES"
install_munge_key
hostname "$name"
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

# Under cgroup v2, slurmd needs a delegated scope. One may be left from the name that this node last had.
systemctl stop slurmd.service batchyard-slurmd.scope 2>/dev/null || true
exec systemd-run --quiet --scope --collect --unit batchyard-slurmd --property Delegate=yes \
  slurmd -D -b -N "$name" --conf-server "$CONTROLLERS"
