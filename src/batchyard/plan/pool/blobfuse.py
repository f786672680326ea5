"""The options of a blob mount. Batch appends them to `blobfuse2 mount`, and an unknown one fails the node."""

import re

from batchyard.spec.mounts import MountSpec

# Without direct_io the kernel keeps a file's content whatever the timeouts are. Before blobfuse 2.4, direct_io did not
# switch the other caches off. Every release that has direct_io knows all of these.
_NO_CACHE = (
    "-o direct_io",
    "--attr-timeout=0",
    "--entry-timeout=0",
    "--negative-timeout=0",
    "--file-cache-timeout=0",
    "--attr-cache-timeout=0",
)
# blobfuse refuses a cache folder in which a reboot left files. Releases before 2.5 would refuse --cleanup-on-start.
_REUSE_CACHE_FOLDER = "--empty-dir-check=false"

_CACHE_TIMEOUTS = (
    "attr_timeout",
    "entry_timeout",
    "negative_timeout",
    "--attr-timeout",
    "--entry-timeout",
    "--negative-timeout",
    "--attr-cache-timeout",
    "--file-cache-timeout",
    "--file-cache-timeout-in-seconds",
    "--list-cache-timeout",
    "--kernel-list-cache-timeout",
    "--block-cache-disk-timeout",
)
# These are the options that blobfuse2 takes after `-o`. The second line has those that it ignores, for which it looks
# only at how an option starts.
_FUSE_OPTION = re.compile(
    r"(allow_other|allow_root|ro|nonempty|direct_io)(=true)?|(attr_timeout|entry_timeout|negative_timeout|umask|uid|gid)=\d+"
    r"|(default_permissions|rw|delay_connect|(no)?(dev|suid|auto|user|exec)).*"
)


def blobfuse_options(mount: MountSpec) -> str:
    # blobfuse mounts as root, and FUSE keeps everyone else out unless told otherwise.
    flags = ["-o allow_other"]
    if mount.read_only:
        flags.append("-o ro")
    if switches_cache_off(mount):
        flags.extend(_NO_CACHE)
    if reuses_cache_folder(mount):
        flags.append(_REUSE_CACHE_FOLDER)
    if mount.options:
        flags.append(mount.options)
    return " ".join(flags)


def switches_cache_off(mount: MountSpec) -> bool:
    """Tells whether batchyard switches a mount's caches off.

    It does, unless the mount may cache or the user's options already say how it caches.
    """
    if may_cache(mount) or own_cache_timeouts(mount):
        return False
    # With either of these the user has switched caching off. blobfuse would also refuse direct_io beside the second.
    return not _is_on(mount, "direct_io", "--disable-kernel-cache")


def reuses_cache_folder(mount: MountSpec) -> bool:
    """Tells whether batchyard allows a mount's cache folder to have files in it.

    It does, unless the user's options say what to do about such files, or choose a cache other than the file cache.
    """
    if "--empty-dir-check" in _own_options(mount):
        return False
    return not _is_on(mount, "--cleanup-on-start", "--block-cache", "--streaming", "--preload")


def may_cache(mount: MountSpec) -> bool:
    """Tells whether a mount may cache.

    A cache hides what other nodes write, so by default only a mount that is read-only has one.
    """
    if mount.cache is not None:
        return mount.cache
    return mount.read_only or _is_on(mount, "ro", "--read-only", "--preload")


def own_cache_timeouts(mount: MountSpec) -> list[str]:
    """Returns the names of the user's options that keep something cached for longer than zero seconds."""
    options = _own_options(mount)
    return [name for name in _CACHE_TIMEOUTS if name in options and not re.fullmatch("0+", options[name])]


def unknown_fuse_options(mount: MountSpec) -> list[str]:
    """Returns the options after `-o` that blobfuse2 does not know. It takes only a few of FUSE's."""
    option_lists = re.findall(r"(?:^| )-o +(\S+)", mount.options or "")
    words = [word for option_list in option_lists for word in option_list.split(",")]
    # A list may also hold blobfuse's own flags, as in `-o ro,--use-adls=true`. Those are not checked here.
    return [word for word in words if not word.startswith("--") and not _FUSE_OPTION.fullmatch(word)]


def _is_on(mount: MountSpec, *names: str) -> bool:
    """Says whether the user's options switch on any of these."""
    options = _own_options(mount)
    return any(options.get(name, "false").lower() not in ("false", "0") for name in names)


def _own_options(mount: MountSpec) -> dict[str, str]:
    """Returns the user's options by name. A switch has the value `true`."""
    # A number may follow its option after a space, as in `--attr-timeout 5`.
    text = re.sub(r"(--[\w-]+) +(\d+)\b", r"\1=\2", mount.options or "")
    options = {}
    for word in re.findall(r"[^ ,]+", text):
        name, _, value = word.partition("=")
        options[name] = value or "true"
    return options
