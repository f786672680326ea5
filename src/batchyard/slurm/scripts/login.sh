
# shellcheck source=/dev/null
. "$staged/common.sh"
prepare_machine
mount_volumes
admit_users
keep_running batchyard-hosts '/bin/bash /etc/batchyard/follow.sh'
install -m 644 -t /etc/slurm "$staged"/{slurm,gres,cgroup}.conf
run_extra_script
persevere sinfo
