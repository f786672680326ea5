"""A cluster's settings, and what the reconciler sees of Slurm and of Batch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

JOB_STATE_KEY, RETIRED = "batchyard.slurm", "retired"
"""In a Batch job's metadata: its nodes are to be drained, and it gets no more."""


@dataclass(frozen=True)
class Pool:
    job_id: str
    size: int
    keep_warm: int = 0
    is_spot: bool = False
    hardware: str = ""
    partition: str = ""
    has_trial: bool = False
    task: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Cluster:
    pools: Mapping[str, Pool]
    account_url: str
    audience: str
    token_url: str
    client_id: str
    job_prefix: str
    hosts_file: str
    controllers: Mapping[str, str]
    """Addresses by host name, the first controller first."""
    partitions: list[str]
    change_seconds: float
    """How long a change waits for the jobs that are in its way."""
    own_nodes: Mapping[str, str] = field(default_factory=dict)
    """The options of machines that are not Batch's, by host list."""
    interval_seconds: float = 15
    back_off_seconds: float = 300

    @classmethod
    def read(cls, file: Path) -> Self:
        settings = json.loads(file.read_bytes())
        return cls(**settings | {"pools": {name: Pool(**pool) for name, pool in settings["pools"].items()}})

    @cached_property
    def names(self) -> dict[str, Pool]:
        """Every node name that is a Batch node."""
        return {f"{key}-{n}": pool for key, pool in self.pools.items() for n in range(1, pool.size + 1)}


@dataclass(frozen=True)
class Name:
    """A node as Slurm has it."""

    flags: frozenset[str]
    reason: str = ""
    reason_time: float = 0
    address: str = ""
    """Once its slurmd has registered."""

    @property
    def is_off(self) -> bool:
        return bool(self.flags & {"POWERED_DOWN", "POWERING_DOWN"}) and not self.is_starting

    @property
    def is_starting(self) -> bool:
        return "POWERING_UP" in self.flags

    @property
    def has_job(self) -> bool:
        return bool(self.flags & {"ALLOCATED", "MIXED", "COMPLETING"})


@dataclass(frozen=True)
class Task:
    state: str
    created: float
    node: str = ""
    has_restarted: bool = False
    failure: str = ""


@dataclass(frozen=True)
class Node:
    state: str
    address: str = ""
    is_spot: bool = False
    failure: str = ""


@dataclass(frozen=True)
class Job:
    """A Batch job and its pool."""

    pool_id: str
    tasks: Mapping[str, Task]
    nodes: Mapping[str, Node]
    target: tuple[int, int] = (0, 0)
    """Dedicated and Spot."""
    steady_since: float | None = 0
    """None while the pool resizes, or if it is gone."""
    resize_error: str = ""
    is_retired: bool = False
