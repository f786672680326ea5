"""These functions make and join Linux namespaces. Python has its own calls for that only from version 3.12."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

# These names and values are those of Linux's C headers. `CLONE_NEWNS` stands for a namespace of mounts.
_CLONE_NEWNS = 0x00020000
_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_CAP_NET_ADMIN = 1 << 12
_CAP_SYS_ADMIN = 1 << 21
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_INTERFACE_REQUEST = struct.Struct("16sH22x")
"""This is Linux's `struct ifreq`: an interface's name, its flags, and padding."""


def _call(function: str, *arguments: int | bytes | None) -> None:
    """Calls a function of the C library, and raises OSError if it fails."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")


def is_privileged() -> bool:
    """Says whether this process may make a network namespace without making a user namespace first."""
    status = Path("/proc/self/status").read_bytes()
    capabilities = int(status.partition(b"\nCapEff:")[2].split()[0], 16)
    needed = _CAP_NET_ADMIN | _CAP_SYS_ADMIN
    return capabilities & needed == needed


def make_user_namespace() -> None:
    """Moves this process into a new user namespace.

    The process keeps its ids. It has every capability in the new namespace, until it runs another program.
    """
    user = os.geteuid()
    group = os.getegid()
    _call("unshare", _CLONE_NEWUSER)
    # Linux lets an unprivileged process write `gid_map` only once it has given up changing its groups.
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def make_network_namespace() -> None:
    """Moves the calling thread, and those that it starts later, into a new network namespace with only loopback."""
    _call("unshare", _CLONE_NEWNET)
    # Loopback is down in a new namespace, and this brings it up.
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, _INTERFACE_REQUEST.pack(b"lo", _IFF_UP))


def join(pid: int, kind: str) -> None:
    """Moves this process into a namespace of another. The kind is `user` or `net`."""
    with Path(f"/proc/{pid}/ns/{kind}").open("rb") as namespace:
        # The 0 lets the file be a namespace of any kind.
        _call("setns", namespace.fileno(), 0)


def hide_folder(folder: Path) -> None:
    """Makes a folder look empty to this process and its children.

    Call it only in a user namespace of one's own, from which Linux passes no mount on to the host.
    """
    _call("unshare", _CLONE_NEWNS)
    _call("mount", b"tmpfs", bytes(folder), b"tmpfs", 0, b"mode=755")
