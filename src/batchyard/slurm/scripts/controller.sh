
# shellcheck source=/dev/null
. "$staged/common.sh"
disk=/var/lib/batchyard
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

# Without its mount, a daemon would start afresh on the system disk.
wait_for_mounts() {
  mkdir -p "/etc/systemd/system/$1.service.d"
  printf '%s\n' '[Unit]' "RequiresMountsFor=$2" 'After=slurmdbd.service' '[Service]' 'Restart=on-failure' 'RestartSec=10' |
    if [ "$1" = slurmctld ]; then cat; else grep -v After=; fi >"/etc/systemd/system/$1.service.d/batchyard.conf"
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

# For a cluster that gains a second controller, or loses it. The old copy stays under another name.
move_queue() {
  local before
  before=$(sed -n 's/^StateSaveLocation=//p' /etc/slurm/slurm.conf 2>/dev/null || true)
  if [ "$before" != "$STATE" ] && [ -d "$before" ]; then
    systemctl stop slurmctld
    if [ -e "$STATE" ]; then mv "$STATE" "$STATE.$(date +%s)"; fi
    cp -a "$before" "$STATE"
  fi
}

is_answering() { scontrol ping | grep -F " at $(hostname -s) is UP"; }

prepare_machine
if [ "$NUMBER" = 1 ]; then attach_disk; fi
mount_volumes
admit_users '/etc/ssh/batchyard/%u'
keep_running batchyard-hosts '/bin/bash /etc/batchyard/follow.sh'
install_packages slurmctld
base64 -d "$staged/reconciler.base64" >"$staged/reconciler.pyz"
run_extra_script

if [ "$NUMBER" = 1 ]; then
  start_database
  publish_users
  # Kept on the disk, so that a new VM also knows which nodes a change takes away.
  if [ -e "$disk/cluster.json" ] && is_answering; then
    python3 "$staged/reconciler.pyz" make-room "$disk/cluster.json" "$staged/cluster.json"
  fi
  move_queue
fi

install -d -o slurm -g slurm -m 700 "$STATE"
echo 'd /run/batchyard-slurm 0755 slurm slurm -' >/etc/tmpfiles.d/batchyard.conf
systemd-tmpfiles --create batchyard.conf
printf '%s\n' '#!/bin/sh' 'exec touch /run/batchyard-slurm/wake' >/usr/local/sbin/batchyard-wake
chmod 755 /usr/local/sbin/batchyard-wake
wait_for_mounts slurmctld "$STATE"
systemctl enable slurmctld

# The reconciler stops first: with its old settings, it would fail the nodes that the new ones add.
systemctl stop batchyard-reconciler 2>/dev/null || true
install -D -m 644 "$staged/reconciler.pyz" "$program"
install -m 644 "$staged/cluster.json" "$settings"
if ! cat /etc/slurm/{slurm,gres,cgroup}.conf 2>/dev/null | cmp -s - <(cat "$staged"/{slurm,gres,cgroup}.conf) || ! is_answering; then
  install -m 644 -t /etc/slurm "$staged"/{slurm,gres,cgroup}.conf
  systemctl restart slurmctld || true
fi
keep_running batchyard-reconciler "/usr/bin/python3 $program reconcile $settings /run/batchyard-slurm"
for _ in $(seq 24); do is_answering && break; sleep 5; done
is_answering

if [ "$NUMBER" = 1 ]; then
  cp "$settings" "$disk/cluster.json"
  # This passes the new files on to the nodes that are up.
  scontrol reconfigure
  python3 "$program" finish "$settings" "$disk/tried"
fi
