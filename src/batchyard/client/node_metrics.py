"""Reads the samples that the nodes of a pool with `nodeMetrics` keep, with a bounded number of requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from batchyard.client.nodes import Node, list_nodes
from batchyard.client.workspace import Workspace
from batchyard.dataplane.transport.client import path
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.service import ServiceError
from batchyard.plan.pool.node_services import METRICS_FILE

MOST_NODES_READ = 50
STALE_AFTER = timedelta(minutes=3)
_MOST_BYTES = 64 * 1024
"""Only this much of a file's end is read. All the samples fit, but a task could have made the file any size."""
_UP_STATES = ("idle", "running", "offline")
"""An `offline` node still runs. It has only been told to take no new tasks."""

Percent = Annotated[float, Field(ge=0, le=100)] | None
"""None stands for a figure that the node could not measure."""
Freshness = Literal["fresh", "stale", "missing", "unreadable"]
"""A file is `missing` if it is absent or empty, and `unreadable` if reading it failed or it has no valid sample."""


class Sample(BaseModel):
    """One line of a node's file. The lists have an item for each GPU."""

    model_config = ConfigDict(frozen=True)

    time: Annotated[int, Field(ge=0, le=2**32)]
    """Seconds since 1970. The upper limit, in the year 2106, keeps out numbers that `datetime` cannot hold."""
    cpu: Percent
    memory: Percent
    disk: Percent
    gpu: tuple[Percent, ...]
    gpu_memory: tuple[Percent, ...] = Field(alias="gpuMemory")

    @property
    def taken_at(self) -> datetime:
        return datetime.fromtimestamp(self.time, UTC)


@dataclass(frozen=True)
class NodeLoad:
    """A node and its samples, oldest first."""

    node: Node
    freshness: Freshness
    samples: Sequence[Sample] = ()
    has_gpus: bool = False
    """The node's size has GPUs, whether or not the samples show any. It is left False for a node without samples."""


@dataclass(frozen=True)
class PoolLoad:
    """The load of a pool's nodes, or of some of them if it has many."""

    pool_id: str
    nodes: int
    nodes_up: int
    """This many of the nodes have started, and have not failed or begun to leave."""
    loads: Sequence[NodeLoad]

    @property
    def is_partial(self) -> bool:
        return len(self.loads) < self.nodes_up


def read_pool_load(workspace: Workspace, pool: str) -> PoolLoad:
    pool_id = workspace.pool_id(pool)
    nodes = list_nodes(workspace, pool_id)
    up = [node for node in nodes if node.state in _UP_STATES]
    # All sizes with GPUs are of the N series.
    has_gpus = workspace.batch.get(path("pools", pool_id), "vmSize")["vmSize"].lower().startswith("standard_n")
    loads = list(in_order(lambda node: _read_node(workspace, node, has_gpus), _pick_evenly(up)))
    return PoolLoad(pool_id, len(nodes), len(up), loads)


def _pick_evenly(nodes: Sequence[Node]) -> Sequence[Node]:
    """Picks nodes evenly from the oldest to the newest, since a pool that packs its tasks does not load them alike."""
    if len(nodes) <= MOST_NODES_READ:
        return nodes
    return [nodes[step * len(nodes) // MOST_NODES_READ] for step in range(MOST_NODES_READ)]


def _read_node(workspace: Workspace, node: Node, has_gpus: bool) -> NodeLoad:
    file = f"{node.path}/files{path(f'shared/{METRICS_FILE}')}"
    try:
        text = workspace.batch.tail(file, _MOST_BYTES)
    except ServiceError:
        # One node's error must not hide the others' samples. A lack of access raises `Refused`, which is not caught.
        return NodeLoad(node, "unreadable")
    samples = parse_samples(text)
    if not samples:
        return NodeLoad(node, "unreadable" if text else "missing")
    is_stale = datetime.now(UTC) - samples[-1].taken_at > STALE_AFTER
    return NodeLoad(node, "stale" if is_stale else "fresh", samples, has_gpus)


def parse_samples(text: str) -> list[Sample]:
    """Parses a node's file, and skips each line that is no valid sample.

    The file may have been replaced while it was read, or a task may have written to it.
    """
    samples = []
    for line in text.splitlines():
        try:
            samples.append(Sample.model_validate_json(line))
        except ValidationError:
            continue
    return samples
