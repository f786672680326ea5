
# shellcheck source=/dev/null
. "$staged/common.sh"
disk=/var/lib/batchyard
# The last configuration that worked. It is on the disk, so that a new VM has it too.
applied=$disk/applied
settings=/etc/batchyard/cluster.json
program=/usr/local/lib/batchyard-slurm.pyz

find_disk() {
  for device in /dev/disk/azure/scsi1/lun0 /dev/disk/azure/data/by-lun/0; do
    if [ -e "$device" ]; then return; fi
  done
  return 1
}

# Before MariaDB is installed, so that it finds the data of an earlier VM.
attach_disk() {
  local status=0
  echo "The state disk is to have $DISK_GIB GiB."
  persevere find_disk
  blkid -p "$device" || status=$?
  # 2 means that the disk is blank.
  if [ "$status" = 2 ]; then mkfs.ext4 -q "$device"; fi
  mkdir -p "$disk"
  mountpoint -q "$disk" || mount "$device" "$disk"
  resize2fs "$device"
  mkdir -p "$disk/mysql"
  printf '%s\n' "UUID=$(blkid -s UUID -o value "$device") $disk ext4 nofail 0 2" \
    "$disk/mysql /var/lib/mysql none bind,nofail 0 0" >>"$staged/fstab"
}

start_database() {
  local password
  mkdir -p /etc/mysql/conf.d
  printf '%s\n' '[mysqld]' 'innodb_buffer_pool_size=1G' 'innodb_lock_wait_timeout=900' >/etc/mysql/conf.d/batchyard.cnf
  install_packages mariadb-server slurmdbd
  wait_for_mounts mariadb /var/lib/mysql
  systemctl enable --now mariadb
  password=$(persevere read_secret "$DATABASE_URL")
  mariadb <<SQL
CREATE USER IF NOT EXISTS slurm@localhost;
ALTER USER slurm@localhost IDENTIFIED BY '$password';
GRANT ALL ON slurm_acct_db.* TO slurm@localhost;
SQL
  install -m 600 -o slurm -g slurm "$staged/slurmdbd.conf" /etc/slurm/slurmdbd.new
  printf 'StoragePass=%s\n' "$password" >>/etc/slurm/slurmdbd.new
  if ! cmp -s /etc/slurm/slurmdbd.new /etc/slurm/slurmdbd.conf || ! systemctl is-active -q slurmdbd; then
    mv /etc/slurm/slurmdbd.new /etc/slurm/slurmdbd.conf
    systemctl restart slurmdbd
  fi
  rm -f /etc/slurm/slurmdbd.new
  systemctl enable slurmdbd
}

# Without its mount, a daemon would start afresh on the system disk. Further arguments are lines for its unit.
wait_for_mounts() {
  mkdir -p "/etc/systemd/system/$1.service.d"
  printf '%s\n' '[Unit]' "RequiresMountsFor=$2" "${@:3}" '[Service]' 'Restart=on-failure' 'RestartSec=10' \
    >"/etc/systemd/system/$1.service.d/batchyard.conf"
  systemctl daemon-reload
}

# Each user gets a key of their own, for SSH from a login VM to the nodes and between those.
publish_users() {
  local name home
  mkdir -p "$SHARED/.batchyard" "$SHARED/home"
  # A new share is open to everyone, who could then put their own list in the place of this one.
  chmod 755 "$SHARED"
  while read -r name _; do
    home=$SHARED/home/$name
    if [ ! -d "$home" ]; then install -d -m 700 -o "$name" -g "$name" "$home"; fi
    # shellcheck disable=SC2016
    setpriv --reuid "$name" --regid "$name" --clear-groups sh -ec 'cd "$1" && umask 077 && mkdir -p .ssh
      [ -e .ssh/id_ed25519 ] || ssh-keygen -q -t ed25519 -N "" -C cluster -f .ssh/id_ed25519
      [ -e .ssh/authorized_keys ] || { cp .ssh/id_ed25519.pub .ssh/authorized_keys && cp -rn /etc/skel/. .; }' sh "$home" </dev/null
  done <"$staged/users"
  cp "$staged/users" "$SHARED/.batchyard/users.new"
  mv "$SHARED/.batchyard/users.new" "$SHARED/.batchyard/users"
}

state_of() { sed -n 's/^StateSaveLocation=//p' "$1/slurm.conf"; }

# For a cluster that gains a second controller, or loses it. The old copy stays.
move_queue() {
  local before after
  before=$(state_of "$applied") after=$(state_of "$staged")
  if [ "$before" != "$after" ] && [ -d "$before" ]; then
    systemctl stop slurmctld
    if [ -e "$after" ]; then mv "$after" "$after.$(date +%s)"; fi
    cp -a "$before" "$after"
  fi
}

is_answering() { [ -e /etc/slurm/slurm.conf ] && scontrol ping | grep -F " at $(hostname -s) is UP"; }

# Runs Slurm and the reconciler with the files in that folder, and fails if Slurm does not come up.
activate() {
  local files=("$1"/{slurm,gres,cgroup}.conf)
  # The reconciler stops first: with other settings than Slurm's, it would misjudge the nodes.
  systemctl stop batchyard-reconciler 2>/dev/null || true
  install -D -m 644 "$1/reconciler.pyz" "$program"
  install -m 644 "$1/cluster.json" "$settings"
  install -d -o slurm -g slurm -m 700 "$(state_of "$1")"
  wait_for_mounts slurmctld "$(state_of "$1")" After=slurmdbd.service
  if ! cmp -s <(cat /etc/slurm/{slurm,gres,cgroup}.conf 2>/dev/null) <(cat "${files[@]}") || ! is_answering; then
    install -m 644 -t /etc/slurm "${files[@]}"
    systemctl restart slurmctld || true
  fi
  keep_running batchyard-reconciler "/usr/bin/python3 $program reconcile $settings /run/batchyard-slurm"
  for _ in $(seq 60); do
    if is_answering; then return; fi
    systemctl is-active -q slurmctld || return 1
    sleep 2
  done
  return 1
}

prepare_machine
if [ "$NUMBER" = 1 ]; then attach_disk; fi
mount_volumes
admit_users
keep_running batchyard-hosts '/bin/bash /etc/batchyard/follow.sh'
install_packages slurmctld
base64 -d "$staged/reconciler.base64" >"$staged/reconciler.pyz"
run_extra_script

echo 'd /run/batchyard-slurm 0755 slurm slurm -' >/etc/tmpfiles.d/batchyard.conf
systemd-tmpfiles --create batchyard.conf
printf '%s\n' '#!/bin/sh' 'exec touch /run/batchyard-slurm/wake' >/usr/local/sbin/batchyard-wake
chmod 755 /usr/local/sbin/batchyard-wake
systemctl enable slurmctld
if [ "$NUMBER" != 1 ]; then
  activate "$staged"
  exit
fi

start_database
publish_users
if [ -d "$applied" ] && [ -d "$(state_of "$applied")" ]; then
  # Only a Slurm that runs can say which jobs the change would end.
  if is_answering || activate "$applied"; then
    python3 "$staged/reconciler.pyz" make-room "$applied/cluster.json" "$staged/cluster.json"
  fi
  move_queue
fi
if ! activate "$staged"; then
  if [ -d "$applied" ] && activate "$applied"; then python3 "$program" release "$settings"; fi
  echo "batchyard: Slurm does not start with this configuration. Any earlier one is back in place." >&2
  exit 1
fi
mkdir -p "$applied"
cp -t "$applied" "$staged"/{slurm.conf,gres.conf,cgroup.conf,cluster.json,reconciler.pyz}
# This passes the new files on to the nodes that are up. Slurm may stall on one whose name does not resolve yet.
persevere scontrol reconfigure
persevere is_answering
python3 "$program" release "$settings"
python3 "$program" try-pools "$settings" "$disk/tried"
