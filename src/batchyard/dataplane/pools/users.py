"""A log-in user on a pool's nodes. Batch keeps users by node, and has no call that lists them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from batchyard.dataplane.pools.pool_state import USABLE
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.concurrency import concurrently
from batchyard.dataplane.transport.service import Refused, ServiceError, ignoring
from batchyard.dataplane.transport.waiting import polls
from batchyard.plan.names import digest
from batchyard.plan.wire import Body, compact, iso_time

_NEVER = datetime(2099, 12, 31, tzinfo=UTC)
"""The expiry of a user who has none in the config. Batch's own default is one day."""
_SURELY_TAKEN = timedelta(days=365)
"""The lifetime that is asked for if Batch refuses a later expiry. It documents no latest one."""
_RETURNING = ("rebooting", "starting", "waitingforstarttask", "upgradingos")
"""A node in one of these states should soon be usable, and is worth waiting for."""
_LOSING_USERS = ("leavingpool", "reimaging", "preempted")
"""A node in one of these states loses all its users, so a change that does not reach it has missed nothing."""
_RETURN_TIMEOUT = timedelta(minutes=10)
_TRIES_WHEN_REFUSED = 20
"""After this many rounds, a 404 or 409 from a node that is listed as usable is raised as an error."""


@dataclass(frozen=True)
class Login:
    """A user's name, rights, expiry and credentials."""

    name: str
    admin: bool = False
    expires: datetime | None = None
    ssh_public_key: str | None = None
    password: str | None = field(default=None, repr=False)

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    @property
    def settings(self) -> Body:
        """Returns the user's expiry and credentials, in full, since Batch clears what an update leaves out."""
        expiry = iso_time(min(self.expires or _NEVER, _NEVER))
        return compact({"expiryTime": expiry, "sshPublicKey": self.ssh_public_key, "password": self.password})


def node_mark(node_id: str) -> str:
    """Returns a short hash of a node's id, which the state keeps in its place."""
    return digest(node_id, 8)


def _is_missing_user(error: ServiceError) -> bool:
    return error.status == 404 and error.code not in ("NodeNotFound", "PoolNotFound")


@dataclass(frozen=True)
class Reach:
    """The nodes that a change reached and those that it missed, each by its `node_mark`."""

    done: list[str]
    missed: list[str]
    """The nodes that had the user, and that Batch would not change."""


@dataclass(frozen=True)
class PoolUser:
    """Creates, updates and deletes one user on the nodes of one pool."""

    batch: Batch
    pool_id: str
    login: Login

    def put(self, node_id: str, *, anew: bool = False) -> None:
        """Creates or updates the user. An update cannot change `admin`, so for that the user is made `anew`."""
        if anew:
            self.delete(node_id)
        try:
            users = path("pools", self.pool_id, "nodes", node_id, "users")
            self._send_settings(self.batch, "POST", users, {"name": self.login.name, "isAdmin": self.login.admin})
        except ServiceError as error:
            if error.code != "NodeUserExists":
                raise
            self._send_settings(self.batch, "PUT", self._path(node_id), {})

    def delete(self, node_id: str) -> None:
        try:
            self.batch.send("DELETE", self._path(node_id))
        except ServiceError as error:
            if not _is_missing_user(error):
                raise

    def _send_settings(self, batch: Batch, method: str, resource: str, other_fields: Body) -> None:
        """Sends the login's settings. If Batch refuses a request with a far expiry, it tries a nearer one."""
        body = {**other_fields, **self.login.settings}
        try:
            batch.send(method, resource, body)
        except ServiceError as error:
            sooner = datetime.now(UTC) + _SURELY_TAKEN
            if error.status != 400 or (self.login.expires or _NEVER) <= sooner:
                raise
            batch.send(method, resource, {**body, "expiryTime": iso_time(sooner)})
            batch.progress(f"user {self.login.name}: Batch refused its expiry, so it lasts until {sooner:%Y-%m-%d}")

    def put_everywhere(self, known: Collection[str] = (), *, anew: bool = False) -> Reach:
        """Puts the user on every usable node. `known` has the marks of the nodes that had the user.

        A user who has expired is deleted instead, and no node then counts as done.
        """
        if self.login.has_expired:
            return Reach([], self.delete_everywhere(known).missed)
        return self._on_each_node(lambda node_id: self.put(node_id, anew=anew), known)

    def delete_everywhere(self, known: Collection[str] = ()) -> Reach:
        return self._on_each_node(self.delete, known)

    def nodes_without(self, known: Collection[str], *, counts_new_nodes: bool) -> int | None:
        """Counts the nodes that lack the user. Returns None if the pool is gone.

        The nodes whose marks are `known` had the user. The others count only with `counts_new_nodes`, which is for a
        pool of a fixed size, since a node that autoscale adds is expected to lack users. An expired user is not missed.

        Writing the same settings again is the only way to ask a node whether it has a user.
        """
        nodes = self._nodes()
        if nodes is None:
            return None
        if self.login.has_expired:
            return 0
        usable = [node_id for node_id, state in nodes.items() if state in USABLE]
        expected = [node_id for node_id in usable if counts_new_nodes or node_mark(node_id) in known]
        lacking: list[str] = []

        def ask(node_id: str) -> None:
            try:
                self._send_settings(self.batch.without_waiting(), "PUT", self._path(node_id), {})
            except Refused:
                # A caller who may only read has to go by what the state has recorded.
                if node_mark(node_id) not in known:
                    lacking.append(node_id)
            except ServiceError as error:
                # A node that has gone (404) or cannot be changed now (409) gives no answer, and is not counted.
                if error.status not in (404, 409):
                    raise
                if _is_missing_user(error):
                    lacking.append(node_id)

        concurrently(ask, expected)
        return len(lacking)

    def _path(self, node_id: str) -> str:
        return path("pools", self.pool_id, "nodes", node_id, "users", self.login.name)

    def _nodes(self) -> dict[str, str] | None:
        with ignoring("PoolNotFound"):
            nodes = self.batch.list(path("pools", self.pool_id, "nodes"), select="id,state")
            return {node["id"]: node["state"].lower() for node in nodes}
        return None

    def _on_each_node(self, action: Callable[[str], None], known: Collection[str]) -> Reach:
        """Applies an action to each node, and returns which nodes it reached.

        Batch changes users only on idle and running nodes. One that had the user and is restarting is waited for.
        """
        done: set[str] = set()
        refusals: dict[str, ServiceError] = {}

        def attempt(node_id: str) -> None:
            try:
                action(node_id)
                done.add(node_id)
            except ServiceError as error:
                # The node has moved on since it was listed, which the next list shows.
                if error.status not in (404, 409):
                    raise
                refusals[node_id] = error

        for tries, _ in enumerate(polls(_RETURN_TIMEOUT)):
            refusals.clear()
            nodes = {node_id: state for node_id, state in (self._nodes() or {}).items() if node_id not in done}
            concurrently(attempt, [node_id for node_id, state in nodes.items() if state in USABLE])
            left = {
                node_id: state
                for node_id, state in nodes.items()
                if node_id not in done and node_mark(node_id) in known and state not in _LOSING_USERS
            }
            if refusals and tries >= _TRIES_WHEN_REFUSED:
                raise next(iter(refusals.values()))
            if not refusals and not any(state in _RETURNING for state in left.values()):
                break
            self.batch.progress(f"user {self.login.name}: waiting for nodes of {self.pool_id}")
        for node_id, state in left.items():
            self.batch.progress(f"user {self.login.name}: left as it was on {node_id}, which is {state}")
        return Reach(sorted(map(node_mark, done)), sorted(map(node_mark, left)))
