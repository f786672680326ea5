# Azure reports the end of stderr, so the log goes there if a step fails.
log=/var/log/batchyard-bootstrap.log
exec 3>&2 >"$log" 2>&1
finish() {
  local status=$?
  if [ "$status" != 0 ]; then
    journalctl --no-pager -q -o cat -p warning -n 8 -u slurmctld -u slurmdbd -u munge | cut -c-200 >&3 || true
    tail -c 2000 "$log" >&3
  fi
}
set -E
trap finish EXIT
trap 'echo "batchyard: this failed: $BASH_COMMAND" >&2' ERR
umask 022
export DEBIAN_FRONTEND=noninteractive

staged=/etc/batchyard/staged
rm -rf "$staged" && mkdir -p "$staged"
stage() { printf %s "$2" >"$staged/$1"; }

install_packages() {
  if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
    persevere apt-get update -q
    apt-get -o DPkg::Lock::Timeout=600 install -y -q --no-install-recommends "$@"
  fi
}

mount_volumes() {
  local path
  replace_block /etc/fstab <"$staged/fstab"
  systemctl daemon-reload
  while read -r _ path _; do
    mkdir -p "$path"
    mountpoint -q "$path" || persevere mount "$path"
  done <"$staged/fstab"
}

# Keys are kept outside the homes, so that one that leaves the config stops working.
admit_users() {
  local name key
  apply_users "$staged/users"
  rm -rf /etc/ssh/batchyard.new && mkdir /etc/ssh/batchyard.new
  while read -r name key; do printf '%s\n' "$key" >"/etc/ssh/batchyard.new/$name"; done <"$staged/keys"
  rm -rf /etc/ssh/batchyard && mv /etc/ssh/batchyard.new /etc/ssh/batchyard
  printf '%s\n' 'PasswordAuthentication no' 'AuthorizedKeysFile /etc/ssh/batchyard/%u' >/etc/ssh/sshd_config.d/10-batchyard.conf
  systemctl try-reload-or-restart ssh
}

# Runs that command for as long as the machine is up.
keep_running() {
  printf '%s\n' '[Unit]' "RequiresMountsFor=$SHARED" '[Service]' "ExecStart=$2" 'Restart=always' 'RestartSec=5' \
    '[Install]' 'WantedBy=multi-user.target' >"/etc/systemd/system/$1.service"
  systemctl daemon-reload
  systemctl enable "$1"
  systemctl restart "$1"
}

prepare_machine() {
  cloud-init status --wait || true
  install_packages iptables libpmix-dev munge nfs-common slurm-client
  guard_metadata
  install_munge_key
  cp "$staged/common.sh" /etc/batchyard/common.sh
  printf '%s\n' '. /etc/batchyard/common.sh' "while sleep 2; do follow_cluster $SHARED/.batchyard hosts; done" \
    >/etc/batchyard/follow.sh
}

run_extra_script() {
  if [ -e "$staged/extra" ]; then
    chmod 700 "$staged/extra"
    "$staged/extra"
  fi
}
