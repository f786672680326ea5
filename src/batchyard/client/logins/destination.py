"""The node that someone wants to log in to: how it can be reached, and as which user."""

import getpass
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from batchyard.client.errors import InvalidArgument, NodeHasNoAddress, NoPublicEndpoint, NoUserChosen
from batchyard.client.nodes import Node, choose_node, explaining_conflicts, list_nodes
from batchyard.client.workspace import Workspace
from batchyard.dataplane.pools.live_pool import LivePool
from batchyard.dataplane.pools.pool_state import USABLE
from batchyard.dataplane.pools.users import Login, PoolUser
from batchyard.dataplane.transport.service import Refused
from batchyard.dataplane.view_types import EndpointView
from batchyard.errors import BatchyardError
from batchyard.outputs import UserOutput

SSH_HOST = re.compile(r"[\w\[][\w.@:,\[\]-]*")
"""This matches [USER@]HOST[:PORT], and nothing that ssh would take for an option."""
_USER_NAME = re.compile(r"\w[\w.-]*")
_SSH_PORT = 22
_REMOTE_DESKTOP_PORT = 3389

OnWarning = Callable[[str], None]


class Address(NamedTuple):
    host: str
    port: int


@dataclass(frozen=True)
class RemoteDesktop:
    """What a Remote Desktop client needs in order to log in to a Windows node."""

    address: Address
    user: str
    password_secret: str | None
    """This is the password's name under `batchyard:secrets`, if the stack declares the user."""


def require_user_name(name: str) -> None:
    if not _USER_NAME.fullmatch(name):
        raise InvalidArgument("This is not a user name.", "user")


@dataclass(frozen=True)
class Destination:
    """The node to log in to, and the way to it: by its public endpoint, or by its private address."""

    workspace: Workspace
    pool_name: str
    pool: LivePool
    node: Node
    jump_host: str | None
    uses_private_address: bool

    @classmethod
    def find(
        cls, workspace: Workspace, pool: str, node: str | None, *, jump_host: str | None = None, private: bool = False
    ) -> Self:
        """Chooses a node of the pool.

        Without `node`, the choice is the oldest node that works, or else the oldest of all. A jump host implies the
        private address.
        """
        if jump_host and not SSH_HOST.fullmatch(jump_host):
            raise InvalidArgument("Write it as [USER@]HOST[:PORT].", "jump")
        live_pool = LivePool.read(workspace.batch, workspace.pool_id(pool))
        chosen = choose_node(list_nodes(workspace, live_pool.id), pool, node, preferred_states=USABLE)
        pool_name = workspace.pool_name(live_pool.id)
        return cls(workspace, pool_name, live_pool, chosen, jump_host, private or bool(jump_host))

    def __str__(self) -> str:
        return f"{self.node.short_id} in {self.pool_name}"

    @property
    def is_windows(self) -> bool:
        return self.pool.spec.is_windows

    @property
    def login_port(self) -> int:
        return _REMOTE_DESKTOP_PORT if self.is_windows else _SSH_PORT

    @property
    def private_address(self) -> str | None:
        return self.node.view["address"]

    @property
    def public_endpoint(self) -> EndpointView | None:
        """This is the inbound NAT endpoint that leads to the node's login port, if the pool has one."""
        for endpoint in self.node.view["endpoints"]:
            if endpoint["protocol"] == "tcp" and endpoint["nodePort"] == self.login_port:
                return endpoint
        return None

    @property
    def declared_users(self) -> dict[str, UserOutput]:
        """These are the users that the stack declares for this node's pool, by name."""
        if self.workspace.outputs is None:
            return {}
        return {name: user for name, user in self.workspace.outputs.users.items() if self.pool_name in user.pools}

    def no_public_endpoint(self) -> NoPublicEndpoint:
        """Returns the error to raise if no public endpoint leads to the node's login port."""
        return NoPublicEndpoint(str(self), self.private_address, self.login_port, is_windows=self.is_windows)

    def address(self) -> Address:
        """Returns the host and port to connect to. Raises if the node cannot be reached in the chosen way."""
        if not self.private_address:
            raise NodeHasNoAddress(str(self), self.node.state)
        if self.uses_private_address:
            return Address(self.private_address, self.login_port)
        endpoint = self.public_endpoint
        if endpoint is None or endpoint["address"] is None:
            raise self.no_public_endpoint()
        return Address(endpoint["address"], endpoint["port"])

    def remote_desktop(self, user: str | None, on_warning: OnWarning) -> RemoteDesktop:
        address = self.address()
        name = self.admit(user, on_warning)
        declared = self.declared_users.get(name)
        return RemoteDesktop(address, name, declared.password_secret if declared else None)

    def admit(self, user: str | None, on_warning: OnWarning) -> str:
        """Returns the name to log in with, and tries to make sure that a declared user exists on the node.

        A deploy puts a declared user only on the nodes that exist at the time. So the user is put on this node again,
        in case the node is newer.
        """
        name = user or self._default_user()
        if name not in self.declared_users:
            return name
        declared = self.declared_users[name]
        login = self._login_of(name, declared)
        if login.has_expired:
            raise BatchyardError(
                f"The user {name} expired on {declared.expires:%Y-%m-%d}. Change users.{name}.expires."
            )
        # Without a password or key at hand the user cannot be added, but a deploy may have put it on the node already.
        if login.password or login.ssh_public_key:
            try:
                self.add_user(login)
            except BatchyardError as error:
                cause = "this principal may not add users" if isinstance(error, Refused) else str(error)
                on_warning(f"Could not make sure that {name} exists on the node: {cause}")
        return name

    def add_user(self, login: Login) -> None:
        with explaining_conflicts(f"add a user to {self}, which is {self.node.state},"):
            PoolUser(self.workspace.batch, self.pool.id, login).put(self.node.id)

    def delete_user(self, login: Login) -> None:
        PoolUser(self.workspace.batch, self.pool.id, login).delete(self.node.id)

    def _default_user(self) -> str:
        """Returns the pool's only declared user, or else the declared user who has the caller's own name."""
        names = sorted(self.declared_users)
        if len(names) == 1:
            return names[0]
        own_name = getpass.getuser()
        if own_name not in names:
            raise NoUserChosen(self.pool_name, names, is_windows=self.is_windows)
        return own_name

    def _login_of(self, name: str, user: UserOutput) -> Login:
        if self.is_windows:
            # This is None if the user has no password, or if the workspace was opened without the stack's secrets.
            password = self.workspace.secrets.get(user.password_secret or "")
            return Login(name, user.admin, user.expires, password=password)
        return Login(name, user.admin, user.expires, ssh_public_key=user.ssh_public_key)
