"""Lists a pool's nodes, finds the one that a person means, and reboots or removes nodes."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

from batchyard.client.errors import NoSingleNode, PoolHasNoNodes
from batchyard.client.pools import RunningTasks, deallocation_option
from batchyard.client.workspace import Workspace
from batchyard.dataplane import control
from batchyard.dataplane.pools.pool_state import FAULTY
from batchyard.dataplane.transport.client import any_of, path
from batchyard.dataplane.transport.service import ServiceError
from batchyard.dataplane.view_types import NodeView
from batchyard.dataplane.views import NODE_FIELDS, node_view
from batchyard.errors import BatchyardError

_LONG_NODE_ID = re.compile(r"tvmps_[0-9a-f]{64}_\w")
_SHORT_ID_LENGTH = 14
"""This keeps `tvmps_` and the first eight hex digits."""
_AFTER_EVERY_TIME = "~"
"""As text, this sorts after any timestamp, so a node that has no allocation time comes last."""


def short_node_id(node_id: str) -> str:
    """Shortens a node's id for display.

    Batch's ids have 72 characters. Their start tells nodes apart, and `find_node` accepts it.
    """
    if _LONG_NODE_ID.fullmatch(node_id):
        return node_id[:_SHORT_ID_LENGTH]
    return node_id


@dataclass(frozen=True)
class Node:
    """One node of a pool, as it was when the pool was listed."""

    pool_id: str
    view: NodeView

    @property
    def id(self) -> str:
        return str(self.view["id"])

    @property
    def short_id(self) -> str:
        return short_node_id(self.id)

    @property
    def state(self) -> str:
        return str(self.view["state"])

    @property
    def path(self) -> str:
        """This is the node's place in Batch's API."""
        return path("pools", self.pool_id, "nodes", self.id)


def list_nodes(workspace: Workspace, pool_id: str) -> list[Node]:
    """Lists a pool's nodes. The oldest node comes first, so that no node's index changes when the pool grows."""
    nodes = workspace.batch.list(path("pools", pool_id, "nodes"), select=NODE_FIELDS)
    oldest_first = sorted(nodes, key=lambda node: (node.get("allocationTime") or _AFTER_EVERY_TIME, node["id"]))
    return [Node(pool_id, node_view(index, node)) for index, node in enumerate(oldest_first)]


def find_node(workspace: Workspace, pool: str, wanted: str) -> Node:
    """Returns the pool's node that `wanted` stands for, which is an index, an id, or the start of an id."""
    return choose_node(list_nodes(workspace, workspace.pool_id(pool)), pool, wanted)


def find_nodes(workspace: Workspace, pool: str, wanted: Sequence[str]) -> list[Node]:
    """Finds several nodes as `find_node` does. One that is named twice, perhaps in two ways, is returned once."""
    nodes = list_nodes(workspace, workspace.pool_id(pool))
    chosen = {}
    for name in wanted:
        node = choose_node(nodes, pool, name)
        chosen[node.id] = node
    return list(chosen.values())


def choose_node(nodes: Sequence[Node], pool: str, wanted: str | None, preferred_states: Collection[str] = ()) -> Node:
    """Picks the node that `wanted` stands for, and raises unless there is exactly one.

    Without `wanted`, the choice is the first node in one of the preferred states, or else the first of all.
    """
    if not nodes:
        raise PoolHasNoNodes(pool)
    if wanted is None:
        return next((node for node in nodes if node.state in preferred_states), nodes[0])
    matches = _nodes_called(nodes, wanted)
    if len(matches) != 1:
        raise NoSingleNode(pool, wanted, len(matches), len(nodes))
    return matches[0]


def _nodes_called(nodes: Sequence[Node], name: str) -> list[Node]:
    if not name:
        # Every id would start with it.
        return []
    if name.isdecimal():
        return [node for node in nodes if node.view["index"] == int(name)]
    with_that_id = [node for node in nodes if node.id == name]
    return with_that_id or [node for node in nodes if node.id.startswith(name)]


def failed_replacement(workspace: Workspace, pool: str) -> str | None:
    """Returns the id of the pool that was to replace this one, if its nodes have failed.

    After such a deploy the name still stands for the old pool, but the new one has the logs that explain the failure.
    """
    serving_id = workspace.pool_id(pool)
    for pool_id in workspace.pools_named(pool):
        if pool_id == serving_id or not workspace.owns_pool(pool_id):
            continue
        faulty_nodes = workspace.batch.list(
            path("pools", pool_id, "nodes"), select="id", where=any_of("state", *FAULTY)
        )
        if next(faulty_nodes, None):
            return pool_id
    return None


def node_to_examine(workspace: Workspace, pool: str, pool_id: str, wanted: str | None) -> Node:
    """Returns the node whose logs to show: the wanted one, or else one that has failed, or else the oldest.

    The node is from `pool_id`, which may be a failed replacement. `pool` is only the name that errors use.
    """
    return choose_node(list_nodes(workspace, pool_id), pool, wanted, preferred_states=FAULTY)


@dataclass(frozen=True)
class Reboot:
    """Nodes of one pool that have been told to reboot."""

    pool_id: str
    last_boots: Mapping[str, str | None]
    """This has the time at which each node had last booted. A node is back once Batch shows another."""


def start_reboot(workspace: Workspace, nodes: Sequence[Node], running_tasks: RunningTasks) -> Reboot:
    """Tells the nodes to reboot, and does not wait for them. They must be in one pool."""
    option = deallocation_option(running_tasks)
    last_boots = {}
    for node in nodes:
        with explaining_conflicts(f"reboot {node.short_id}, which is {node.state},"):
            last_boots[node.id] = control.reboot_node(workspace.batch, node.pool_id, node.id, option)
    return Reboot(nodes[0].pool_id, last_boots)


def wait_for_reboot(workspace: Workspace, reboot: Reboot, timeout: timedelta) -> None:
    control.await_reboot(workspace.batch, reboot.pool_id, reboot.last_boots, timeout)


def remove_nodes(
    workspace: Workspace, nodes: Sequence[Node], running_tasks: RunningTasks, timeout: timedelta, *, wait: bool
) -> None:
    """Removes nodes, which must be in one pool. Batch lowers that pool's target by their number."""
    node_ids = [node.id for node in nodes]
    option = deallocation_option(running_tasks)
    control.remove_nodes(workspace.batch, nodes[0].pool_id, node_ids, option, timeout, wait=wait)


@contextlib.contextmanager
def explaining_conflicts(action: str) -> Iterator[None]:
    """Turns Batch's refusal of a request, because of the state that a node is in, into a sentence.

    `action` goes into "Batch cannot ... now", so one that ends in an aside needs its closing comma.
    """
    try:
        yield
    except ServiceError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
        raise BatchyardError(f"Batch cannot {action} now: {error.description}") from None
