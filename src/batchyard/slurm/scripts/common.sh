persevere() {
  for _ in $(seq 120); do "$@" && return; sleep 5; done
  echo "batchyard: gave up after ten minutes: $*" >&2
  return 1
}

guard_metadata() {
  local rule=(OUTPUT -d 169.254.169.254 -m owner ! --uid-owner 0 -j REJECT)
  iptables -w -C "${rule[@]}" 2>/dev/null || iptables -w -I "${rule[@]}"
}

json_field() { python3 -c 'import json, sys; sys.stdout.write(json.load(sys.stdin)[sys.argv[1]])' "$1"; }

# The token goes by a pipe, since every user can read command lines.
read_secret() {
  local token reply
  reply=$(curl -sSf -m 30 --noproxy '*' -H Metadata:true "$TOKEN_URL") || return
  token=$(json_field access_token <<<"$reply") || return
  reply=$(printf 'Authorization: Bearer %s\n' "$token" | curl -sSf -m 30 -H @- "$1?api-version=7.4") || return
  json_field value <<<"$reply"
}

install_munge_key() {
  local key
  key=$(persevere read_secret "$MUNGE_URL")
  if [ "$key" != "$(tr -d '\0' </etc/munge/munge.key)" ] || ! munge -n >/dev/null 2>&1; then
    (umask 077 && printf %s "$key" >/etc/munge/munge.key)
    chown munge:munge /etc/munge/munge.key && chmod 600 /etc/munge/munge.key
    systemctl restart munge
  fi
}

# Replaces the lines that batchyard put in a file with those on stdin.
replace_block() {
  local text
  text=$(sed '/^# batchyard begin$/,/^# batchyard end$/d' "$1" && echo '# batchyard begin' && cat && echo '# batchyard end')
  printf '%s\n' "$text" >"$1.new" && chmod 644 "$1.new" && mv "$1.new" "$1"
}

# Names pass from one VM to the next, so their host keys cannot be pinned.
apply_hosts() {
  replace_block /etc/hosts <"$1"
  mkdir -p /etc/ssh/ssh_config.d
  awk '/#/ {print "Host " $2 "\n StrictHostKeyChecking no\n UserKnownHostsFile /dev/null\n LogLevel ERROR"}' "$1" \
    >/etc/ssh/ssh_config.d/batchyard.conf
}

# A user who has left the list keeps their files, and their account expires.
apply_users() {
  local name uid role expires
  mkdir -p /etc/sudoers.d
  while IFS=: read -r name _ uid _ role _; do
    if [ "$role" = batchyard ] && ! grep -qF -e "$name $uid " "$1"; then usermod --expiredate 1 "$name"; fi
  done </etc/passwd
  while read -r name uid role expires; do
    if ! id "$name" >/dev/null 2>&1; then
      groupadd --force --gid "$uid" "$name"
      useradd --no-log-init -M -u "$uid" -g "$name" -c batchyard -p '*' -s /bin/bash -d "$SHARED/home/$name" "$name"
    elif [ "$(id -u "$name")" != "$uid" ]; then
      echo "batchyard: $name already has the uid $(id -u "$name") here. Use another name, or set its uid." >&2
      return 1
    fi
    usermod --expiredate "$expires" "$name"
  done <"$1"
  awk '$3 == "admin" {print "\"" $1 "\" ALL=(ALL) NOPASSWD:ALL"}' "$1" >/etc/sudoers.d/batchyard
}

# Takes over what the controller has published in that folder, if it has changed.
follow_cluster() {
  local name
  mkdir -p /run/batchyard
  for name in "${@:2}"; do
    if [ -e "$1/$name" ] && ! cmp -s "$1/$name" "/run/batchyard/$name"; then
      cp "$1/$name" "/run/batchyard/$name.new"
      "apply_$name" "/run/batchyard/$name.new" && mv "/run/batchyard/$name.new" "/run/batchyard/$name"
    fi
  done
}
