#cloud-config
ssh_pwauth: false
disable_root: true
# On every boot. Whoever can reach the metadata service can fetch the munge key, and then act as any user.
bootcmd:
  - [sh, -c, "iptables -I OUTPUT -d 169.254.169.254 -m owner ! --uid-owner 0 -j REJECT"]
