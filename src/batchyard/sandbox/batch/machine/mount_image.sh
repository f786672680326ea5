# The script's arguments are an empty folder to work in, the folder of the image's files, and the command to run next.
# It exits with 125 if it fails, as `docker run` does when it cannot start a container.
# The overlay's folders are given by relative paths, since its options have no way to quote a comma or a colon.
mount -t tmpfs container "$1" && cd "$1" && mkdir image changes work root && mount --bind "$2" image &&
mount -t overlay -o userxattr,lowerdir=image,upperdir=changes,workdir=work container root ||
{ echo "sandbox: a container needs Linux 5.11 or later, for an overlay mount without privileges." >&2; exit 125; }
shift 2
exec "$@"
