"""A forwarder passes connections from a loopback port of one network to the same port of another.

It uses threads, since importing asyncio would delay every command.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Callable

NewSocket = Callable[[socket.AddressFamily], socket.socket]

_LOOPBACK_ADDRESSES = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_CHUNK_BYTES = 2**18
_PAUSE_SECONDS = 0.1


def _do_nothing() -> None:
    pass


class Forwarder:
    """Listens on ports of one network, and passes each connection on to the same port of another."""

    def __init__(
        self, new_near_socket: NewSocket, new_far_socket: NewSocket, before_reply: Callable[[], None] = _do_nothing
    ) -> None:
        """Sets up a forwarder that listens in the near network, and connects in the far one.

        `before_reply` is called before each chunk from the far side is passed back. A reply may tell the client of a
        further port, and this lets that port be opened before the client tries it.
        """
        self._new_near_socket = new_near_socket
        self._new_far_socket = new_far_socket
        self._before_reply = before_reply
        self._listeners: dict[int, socket.socket] = {}
        self._lock = threading.Lock()

    @property
    def ports(self) -> set[int]:
        with self._lock:
            return set(self._listeners)

    def open(self, port: int) -> None:
        """Starts to forward a port.

        Does nothing if the port is forwarded already, and raises OSError if another program has it.
        """
        with self._lock, contextlib.ExitStack() as on_failure:
            if port in self._listeners:
                return
            listener = on_failure.enter_context(self._new_near_socket(socket.AF_INET))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
            listener.listen(socket.SOMAXCONN)
            # Nothing has failed, so the listener must stay open after this block.
            on_failure.pop_all()
            self._listeners[port] = listener
        threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()

    def close(self, port: int) -> None:
        """Stops listening on a port. Connections that are open stay so."""
        with self._lock:
            # This wakes the thread that waits for connections, which then closes the socket.
            self._listeners.pop(port).shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket, port: int) -> None:
        with listener:
            while self._listeners.get(port) is listener:
                try:
                    client, _ = listener.accept()
                except OSError:
                    # Either the port has been closed, or there are too many open files for the moment.
                    time.sleep(_PAUSE_SECONDS)
                    continue
                threading.Thread(target=self._serve, args=(client, port), daemon=True).start()

    def _serve(self, client: socket.socket, port: int) -> None:
        with client:
            server = self._connect(port)
            if server is None:
                return
            with server:
                requests = threading.Thread(target=_pass_on, args=(client, server, _do_nothing), daemon=True)
                requests.start()
                _pass_on(server, client, self._before_reply)
                requests.join()

    def _connect(self, port: int) -> socket.socket | None:
        """Connects to the port in the far network, over IPv4 or else IPv6. Returns None if neither works."""
        for family, address in _LOOPBACK_ADDRESSES.items():
            with contextlib.suppress(OSError):
                server = self._new_far_socket(family)
                if server.connect_ex((address, port)) == 0:
                    return server
                server.close()
        return None


def _pass_on(source: socket.socket, target: socket.socket, before_each_chunk: Callable[[], None]) -> None:
    """Copies bytes from one connection to another, until the source ends.

    A side that has finished sending may still be reading, so only this direction is closed then. After an error, both
    connections are shut down, which also ends the copy in the other direction.
    """
    try:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(_CHUNK_BYTES):
            before_each_chunk()
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for connection in (source, target):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
