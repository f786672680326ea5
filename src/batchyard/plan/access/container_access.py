"""Who, apart from pools, gets which role on each of the stack's blob containers."""

from collections.abc import Collection
from typing import NamedTuple

from batchyard.plan.access.roles import Role
from batchyard.spec import StackSpec, StorageSpec


class ContainerGrant(NamedTuple):
    container: str
    role: Role
    principal_id: str

    @property
    def label(self) -> str:
        """This is part of the role assignment's logical name in users' state, so its form never changes.

        It does not say why the principal has the role. Azure refuses a second assignment of a role, and Pulumi creates
        before it deletes, so the assignment must stay one resource when its reason changes.
        """
        return f"{self.container}.{self.role.slug}.{self.principal_id}"


def listed_grants(storage: StorageSpec) -> list[ContainerGrant]:
    """Returns the roles of the containers' `readers` and `writers`."""
    grants = []
    for name, container in sorted(storage.containers.items()):
        for role, entries in ((Role.BLOB_READER, container.readers), (Role.BLOB_CONTRIBUTOR, container.writers)):
            grants += [ContainerGrant(name, role, entry.principal_id) for entry in entries.values()]
    return grants


def submitters_roles(spec: StackSpec) -> dict[str, Role]:
    """Returns the role that submitters get on each container, which is the widest that any pool's `jobAccess` gives.

    A submitter could use that role anyway, by running a task on the pool. Submitters get none on an existing storage
    account, because another stack may have the same submitters, and Azure refuses to assign a role twice.
    """
    if spec.storage is None or spec.storage.existing:
        return {}
    roles: dict[str, Role] = {}
    for pool in spec.pools.values():
        for container in pool.job_access.read:
            roles.setdefault(container, Role.BLOB_READER)
        for container in pool.job_access.write:
            roles[container] = Role.BLOB_CONTRIBUTOR
    return dict(sorted(roles.items()))


def submitters_grants(spec: StackSpec, deployer_ids: Collection[str]) -> list[ContainerGrant]:
    """Returns the roles of the submitters that are given by their object id.

    A deployer is left out, because it may write to every container already.
    """
    principal_ids = {submitter.principal_id for submitter in spec.account.outside_submitters.values()}
    return [
        ContainerGrant(container, role, principal_id)
        for container, role in submitters_roles(spec).items()
        for principal_id in sorted(principal_ids.difference(deployer_ids))
    ]
