"""A node has log-in users and NAT endpoints. A connection to its SSH endpoint gets a real sshd on the node."""

import asyncio
import contextlib
import os
import re
import socket
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from batchyard.sandbox.batch.machine.machine import USER_UID, Launch, Machine, kill_with_children
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.wire.bodies import checked_time
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_property
from batchyard.sandbox.readings.data_plane import FAR_EXPIRY, MISSING_USER
from batchyard.sandbox.tools import node_program
from batchyard.sandbox.world import Json, World

SSH_PORT = 22
RDP_PORT = 3389
_FAR_AHEAD = timedelta(days=10 * 365)
"""Batch documents no limit on a user's expiry. The sandbox has this one if the reading says that there is one."""
_UNSERVED_ADDRESS = "192.0.2.20"
"""An endpoint that nothing serves shows this address, from a range that is reserved for documentation."""
_HOST_KEY = "etc/ssh-host-key"
_SSHD_SETTINGS = (
    "AuthorizedKeysFile=/etc/ssh-keys/%u",
    f"HostKey=/{_HOST_KEY}",
    "StrictModes=no",
    "PasswordAuthentication=no",
    "KbdInteractiveAuthentication=no",
    "Subsystem=sftp internal-sftp",
)


class Logins:
    """The users and NAT endpoints of one node, and the SSH server that lets them in."""

    def __init__(self, world: World, pool: PoolSettings, machine: Machine, node_number: int) -> None:
        self._world = world
        self._pool = pool
        self._machine = machine
        self._node_number = node_number
        self.users: dict[str, Json] = {}
        self._listener: socket.socket | None = None
        self._connections: set[asyncio.Task[None]] = set()

    def require_user(self, name: str) -> Json:
        if name not in self.users:
            code = "NodeUserNotFound" if self._world.reading(MISSING_USER) == "userNotFound" else "ResourceNotFound"
            raise BatchError(404, code, "The specified node user does not exist.")
        return self.users[name]

    def put_user(self, name: str, settings: Json) -> None:
        if not re.fullmatch(r"[A-Za-z_][\w.-]{0,31}", name):
            raise invalid_property("name", name, "This is not a valid user name.")
        if self._pool.is_windows and ("sshPublicKey" in settings or "password" not in settings):
            raise invalid_property("password", "", "A Windows user has a password and no SSH key.")
        # A user that is given no expiry lasts a day, as in Batch.
        tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
        expiry = checked_time("expiryTime", settings.get("expiryTime", tomorrow))
        is_far_ahead = expiry > datetime.now(UTC) + _FAR_AHEAD
        if is_far_ahead and self._world.reading(FAR_EXPIRY) == "refused":
            raise invalid_property("expiryTime", settings["expiryTime"], "It is too far ahead.")
        self.users[name] = {"isAdmin": False, **settings, "expiryTime": expiry.isoformat()}

    @property
    def _nat_pools(self) -> list[Json]:
        return list(self._pool.network_config.get("endpointConfiguration", {}).get("inboundNatPools", []))

    @property
    def has_endpoints(self) -> bool:
        return bool(self._nat_pools)

    @property
    def endpoints(self) -> list[Json]:
        return [self._endpoint(nat_pool) for nat_pool in self._nat_pools]

    def _endpoint(self, nat_pool: Json) -> Json:
        if self._listener and nat_pool["backendPort"] == SSH_PORT:
            address, port = self._listener.getsockname()
        else:
            address = _UNSERVED_ADDRESS
            port = nat_pool["frontendPortRangeStart"] + self._node_number
        return {
            "name": f"{nat_pool['name']}.{self._node_number}",
            "protocol": nat_pool["protocol"].lower(),
            "publicIPAddress": address,
            "publicFQDN": address,
            "frontendPort": port,
            "backendPort": nat_pool["backendPort"],
        }

    def open(self) -> None:
        """Starts to take SSH connections, if the pool has an endpoint for them. The machine must be prepared first."""
        has_ssh_endpoint = any(nat_pool["backendPort"] == SSH_PORT for nat_pool in self._nat_pools)
        # Only a machine with a network namespace of its own serves SSH.
        if not has_ssh_endpoint or not self._machine.network_entrance:
            return
        if not self._machine.disk.locate(_HOST_KEY).exists():
            self._machine.write(_HOST_KEY, _new_host_key())
        if self._listener is None:
            self._listener = socket.create_server(("127.0.0.1", 0))
            self._listener.setblocking(False)
            asyncio.get_running_loop().add_reader(self._listener, self._accept)

    def disconnect(self) -> None:
        """Ends the open connections, as a reboot does. The endpoint keeps its port."""
        for connection in self._connections:
            connection.cancel()

    def close(self) -> None:
        self.disconnect()
        if self._listener:
            asyncio.get_running_loop().remove_reader(self._listener)
            self._listener.close()
            self._listener = None

    def _accept(self) -> None:
        assert self._listener
        # The listener does not block, so `accept` fails if the client has already gone.
        with contextlib.suppress(OSError):
            client, _ = self._listener.accept()
            connection = asyncio.create_task(self._serve(client))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)

    async def _serve(self, client: socket.socket) -> None:
        with client:
            sshd = node_program("sshd")
            if sshd is None:
                client.sendall(b"Run `batchyard sandbox setup --node-programs`: the nodes have no sshd.\r\n")
                return
            process = await self._start_sshd(sshd, client)
        try:
            await process.wait()
        finally:
            kill_with_children(process)

    async def _start_sshd(self, sshd: str, client: socket.socket) -> asyncio.subprocess.Process:
        """Starts an sshd for one connection, as inetd would, with an /etc/passwd that has the node's current users."""
        with os.fdopen(os.memfd_create("passwd"), "w+") as passwd:
            for name in self.users:
                self._write_user_files(name)
                passwd.write(f"{_passwd_line(name)}\n")
            # sshd refuses to start under a uid that has no name, as it would on a node without users.
            passwd.write(f"sandbox:x:{USER_UID}:{USER_UID}::/:/usr/sbin/nologin\n")
            passwd.seek(0)
            no_variables: dict[str, str] = {}
            machine = self._machine
            options = list(machine.bubblewrap_options(machine.batch_root, no_variables, admin=False, uid=USER_UID))
            options += ["--bind-data", str(passwd.fileno()), "/etc/passwd"]
            # With `-i`, sshd serves the connection on its standard input and output. It reads no file of settings.
            argv = [sshd, "-i", "-q", "-f", "/dev/null"]
            argv += [f"-o{setting}" for setting in _SSHD_SETTINGS]
            streams = (client.fileno(), client.fileno(), None)
            return await machine.spawn(Launch(argv, options, [passwd.fileno()]), streams)

    def _write_user_files(self, name: str) -> None:
        """Writes a user's authorized key and home folder. A user that has expired gets no key."""
        user = self.users[name]
        has_expired = datetime.fromisoformat(user["expiryTime"]) <= datetime.now(UTC)
        self._machine.write(f"etc/ssh-keys/{name}", "" if has_expired else user.get("sshPublicKey", ""))
        # All users share one uid. So that `whoami` gives the right name, a login drops the other users' lines
        # from its connection's own /etc/passwd. sshd runs this file at each login.
        self._machine.write(f"home/{name}/.ssh/rc", f"echo {_passwd_line(name)} > /etc/passwd\n")
        # A login is no admin, so the machine mounts its home as writable only if that folder is open to everyone.
        self._machine.disk.locate(f"home/{name}").chmod(0o1777)


def _passwd_line(name: str) -> str:
    return f"{name}:x:{USER_UID}:{USER_UID}::/home/{name}:/bin/bash"


def _new_host_key() -> str:
    key = ed25519.Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    return pem.decode()
