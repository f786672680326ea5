"""The rows that listings show. Their keys are also those of the listings' JSON, which users' scripts read."""

from typing import TypedDict


class AutoscaleRunView(TypedDict):
    """One run of a pool's formula. `results` is Batch's text with the values that the formula set."""

    time: str | None
    results: str | None


class PoolView(TypedDict):
    name: str
    id: str
    vmSize: str
    taskSlots: int
    state: str
    summary: str
    nodes: dict[str, int]
    """The number of nodes in each state."""
    dedicated: int
    spot: int
    targetDedicated: int
    targetSpot: int
    autoscale: bool
    lastAutoscaleRun: AutoscaleRunView | None
    errors: list[str]


class EndpointView(TypedDict):
    """A port of a node that can be reached from outside, as `port` at `address`."""

    name: str
    protocol: str
    address: str | None
    port: int
    nodePort: int


class NodeView(TypedDict):
    index: int
    """The node's place in its pool, counted from 0 with the oldest first."""
    id: str
    state: str
    since: str | None
    """When the node entered its state."""
    address: str | None
    spot: bool
    runningTasks: int
    error: str | None
    endpoints: list[EndpointView]
    allocated: str | None
    """When the node joined its pool. A reboot or an eviction does not change it."""
    imageVersion: str | None


class JobView(TypedDict):
    """A job or a schedule, as `kind` says."""

    id: str
    kind: str
    state: str
    stranded: str | None
    """If its pool no longer exists, this is a message that says so."""
    pool: str
    poolId: str
    priority: int
    created: str | None
    endReason: str | None
    labels: dict[str, str]
    tasks: dict[str, int]
    """The number of tasks in each state, and their `total`."""
    attempts: list[str]
    """The ids in Batch of the job and of its retries, oldest first. `state` and `pool` are those of the last."""


class TaskView(TypedDict):
    id: str
    state: str
    exitCode: int | None
    node: str | None
    started: str | None
    seconds: float | None
    """How long the task ran, or has run so far."""
    retries: int
    failure: str | None


class ImageView(TypedDict):
    image: str | dict[str, str]
    """What to write as a pool's `image`: an alias if there is one, and otherwise the image's names."""
    publisher: str
    offer: str
    sku: str
    nodeAgent: str
    containers: bool
    """The image can run container tasks."""
    verified: bool
    """Batch has verified that the image works with it."""
    endOfLife: str | None


class QuotaView(TypedDict):
    """How much of one quota is in use. A number is None where it is not known."""

    name: str
    used: int | None
    limit: int | None
    free: int | None


class SlurmPoolView(TypedDict):
    """A Batch pool that supplies a Slurm cluster's nodes."""

    pool: str
    state: str
    nodes: int
    target: int
    errors: str | None
    """The codes of the pool's resize errors, joined by commas."""


class SlurmNodeView(TypedDict):
    """A Slurm node, which runs as a Batch task. `state` and `since` are those of that task."""

    name: str
    pool: str
    state: str
    address: str | None
    node: str | None
    """The id of the Batch node that it runs on."""
    job: str
    """The id of the Batch job that has its task. This is not a Slurm job."""
    since: str
