"""What a pool has that running work may need, as the stack's `Safeguard` reads it."""

from typing import Any

import pulumi

from batchyard.spec.rollout import RolloutSpec


class PoolInventory:
    """The list of a pool's jobs, roles and files, to which a `Pool` adds as it declares them."""

    items: list[dict[str, Any]]
    """Each has the fields of a `plan.inventory.Item`, which explains them. The first is for the pool itself."""
    resources: list[pulumi.Resource]
    """The resources that must be up to date before anything is removed."""

    def __init__(self, pool: str, hash_: str, rollout: RolloutSpec, identity: pulumi.Input[str]) -> None:
        self.pool = pool
        self._identity = identity
        self.items = []
        self.resources = []
        requeue = rollout.on_timeout == "requeue"
        self._add("pool", hash_, drain_seconds=rollout.drain_timeout.total_seconds(), requeue=requeue)

    def add_work(self, kind: str, name: str, on_delete: str, resource: pulumi.Resource) -> None:
        """Notes a job or a schedule. `kind` is `job` or `schedule`."""
        self._add(kind, name, on_delete=on_delete)
        self.resources.append(resource)

    def add_role(self, container_url: pulumi.Input[str], *, writes: bool, is_job_access: bool) -> None:
        self._add("role", container_url, identity=self._identity, writes=writes, is_job_access=is_job_access)

    def add_submitter_role(self) -> None:
        """Notes the role with which the pool's tasks submit jobs."""
        # Every item needs a name, but this kind is told apart by its identity alone.
        self._add("submitter", "jobs", identity=self._identity, is_job_access=True)

    def add_file(self, url: pulumi.Input[str]) -> None:
        self._add("file", url, identity=self._identity)

    def _add(self, kind: str, name: pulumi.Input[str], **details: Any) -> None:
        self.items.append({"kind": kind, "name": name, "pool": self.pool, **details})
