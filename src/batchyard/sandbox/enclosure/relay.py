"""This program makes a command's network: `python -m batchyard.sandbox.enclosure.relay PID FOLDER PORT...`.

From that network, the command can reach each PORT of the host, and the nodes' login ports. The sandbox announces each
of those by making a file in FOLDER that is named after the port.

The relay answers with one line, which is its own process id or the reason why it failed. The command's process, PID,
then joins the relay's namespaces and closes the relay's input. The relay ends when no other process is left in the
network.
"""

import contextlib
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from batchyard.sandbox.enclosure import namespaces
from batchyard.sandbox.enclosure.forwarding import Forwarder, NewSocket

_POLL_SECONDS = 0.5
_LISTENING_STATE = "0A"
"""This is how the tables of TCP sockets in /proc show one that listens."""


class _Relay:
    """Keeps the right ports forwarded between a command's network and the host's."""

    def __init__(self, new_host_socket: NewSocket, ports: set[int], login_ports_folder: Path) -> None:
        self._login_ports_folder = login_ports_folder
        # A client learns a node's port from a reply, so the port is opened before that reply is passed on.
        self._to_host = Forwarder(socket.socket, new_host_socket, before_reply=self._open_login_ports)
        self._from_host = Forwarder(new_host_socket, socket.socket)
        self._ports_warned_of: set[int] = set()
        for port in ports:
            self._to_host.open(port)
        self._open_login_ports()

    def _open_login_ports(self) -> None:
        # The folder may not exist yet, or any more.
        with contextlib.suppress(FileNotFoundError):
            for file in self._login_ports_folder.iterdir():
                # The command may listen on that port itself. The next call tries again.
                with contextlib.suppress(OSError):
                    self._to_host.open(int(file.name))

    def update(self) -> None:
        """Opens new login ports, and lets the host reach each port that the command listens on, such as a tunnel's."""
        self._open_login_ports()
        # The relay's own listeners are in this network too.
        wanted = _listening_ports() - self._to_host.ports
        for port in self._from_host.ports - wanted:
            self._from_host.close(port)
        for port in wanted:
            try:
                self._from_host.open(port)
            except OSError as error:
                self._warn_once(port, error)

    def _warn_once(self, port: int, error: OSError) -> None:
        if port not in self._ports_warned_of:
            self._ports_warned_of.add(port)
            with contextlib.suppress(OSError):
                sys.stderr.write(f"warning: Only the command itself can reach its port {port}: {error.strerror}.\n")


def _listening_ports() -> set[int]:
    ports = set()
    for table in Path("/proc/self/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            _, local_address, _, state, *_ = row.split()
            if state == _LISTENING_STATE:
                ports.add(int(local_address.rpartition(":")[2], 16))
    return ports


def _is_in_this_network(thread: Path) -> bool:
    try:
        return (thread / "ns/net").readlink() == Path("/proc/self/ns/net").readlink()
    except OSError:
        return False


def _find_resident(last_found: Path) -> Path | None:
    """Returns the /proc folder of a thread, other than the relay's, that is in the network, or None if none is left.

    The command's own end is not enough to go by, since it may leave processes in the background.
    """
    if _is_in_this_network(last_found):
        return last_found
    for process in Path("/proc").iterdir():
        if process.name.isdecimal() and int(process.name) != os.getpid():
            with contextlib.suppress(OSError):
                for thread in (process / "task").iterdir():
                    if _is_in_this_network(thread):
                        return thread
    return None


def _make_network() -> NewSocket:
    """Moves into a new network, and returns a function that still makes sockets of the host's."""
    if not namespaces.is_privileged():
        namespaces.make_user_namespace()
    # A socket belongs to the network of the thread that made it. The first call starts a thread that stays behind.
    host_thread = ThreadPoolExecutor(max_workers=1)
    host_thread.submit(os.getpid).result()
    namespaces.make_network_namespace()
    return lambda family: host_thread.submit(socket.socket, family).result()


def main(command_pid: int, login_ports_folder: Path, ports: set[int]) -> None:
    # A command must not find a child that it did not start, so the relay makes itself an orphan.
    if os.fork() != 0:
        os._exit(0)
    try:
        new_host_socket = _make_network()
    except OSError as error:
        sys.stdout.write(f"{error.strerror}\n")
        return
    relay = _Relay(new_host_socket, ports, login_ports_folder)
    sys.stdout.write(f"{os.getpid()}\n")
    sys.stdout.flush()
    # This returns once the command has joined the network.
    sys.stdin.read()

    resident: Path | None = Path(f"/proc/{command_pid}")
    while resident:
        time.sleep(_POLL_SECONDS)
        relay.update()
        resident = _find_resident(resident)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), {int(port) for port in sys.argv[3:]})
