"""The roles that a pool's identity needs, derived from what the pool uses."""

from dataclasses import dataclass

from batchyard.plan.late import Late
from batchyard.plan.roles import Role
from batchyard.spec.pool import PoolSpec


@dataclass(frozen=True)
class Grant:
    role: Role
    scope: Late

    @property
    def label(self) -> str:
        """Part of the role assignment's logical name."""
        return f"{self.role.slug}.{self.scope.kind}.{self.scope.name}"


def pool_grants(pool: PoolSpec) -> list[Grant]:
    # Batch documents Contributor as the role that blobfuse needs, with no exception for a read-only mount.
    grants = {Grant(Role.BLOB_CONTRIBUTOR, Late("container", mount.container)) for mount in pool.mounts.values()}
    return sorted(grants, key=lambda grant: grant.label)
