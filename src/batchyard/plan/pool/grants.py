"""The roles that a pool's identity needs, derived from what the pool uses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from batchyard.plan.access.roles import Role
from batchyard.plan.late import Late
from batchyard.plan.names import digest
from batchyard.plan.stack_context import StackContext
from batchyard.spec.pool import PoolSpec
from batchyard.spec.resource_ids import name_of


@dataclass(frozen=True)
class Grant:
    """A role that someone needs on the resource whose id is `scope`."""

    role: Role
    scope: str | Late
    why: str = field(default="", compare=False)
    """A sentence for whoever must approve the role."""

    @property
    def label(self) -> str:
        """Returns the grant's part of a role assignment's logical name. It is in users' state, so it never changes."""
        if isinstance(self.scope, Late):
            # A stand-in such as `Late("files")` has no name, which would leave a dot at the end.
            return f"{self.role.slug}.{self.scope.kind}.{self.scope.name}".rstrip(".")
        # The digest tells apart resources of the same name, such as containers of two accounts.
        return f"{self.role.slug}.{name_of(self.scope).lower()}.{digest(self.scope.lower(), 8)}"


def pool_grants(pool: PoolSpec, stack_context: StackContext, *, uploads_files: bool) -> list[Grant]:
    return without_redundant(_needed_grants(pool, stack_context, uploads_files))


def without_redundant(grants: Iterable[Grant]) -> list[Grant]:
    """Drops repeated grants, and the reader's role on a container where the contributor's role is granted too."""
    by_label = {grant.label: grant for grant in grants}
    kept = []
    for _, grant in sorted(by_label.items()):
        can_write_too = Grant(Role.BLOB_CONTRIBUTOR, grant.scope).label in by_label
        if grant.role is Role.BLOB_READER and can_write_too:
            continue
        kept.append(grant)
    return kept


def job_access_grants(pool: PoolSpec, stack_context: StackContext) -> list[Grant]:
    """Returns the roles that the pool's `jobAccess` asks for, on behalf of jobs that are submitted by hand.

    `jobAccess` names only containers of the stack's own storage.
    """
    grants = []
    for role, names in ((Role.BLOB_READER, pool.job_access.read), (Role.BLOB_CONTRIBUTOR, pool.job_access.write)):
        for name in names:
            scope = stack_context.container_id(account_id=None, container=name)
            grants.append(Grant(role, scope, "Its jobAccess lists it."))
    return grants


def blob_url_of(grant: Grant, stack_context: StackContext) -> str | Late | None:
    """Returns the URL of the container or storage account that a role is on, or None for a role of another kind."""
    if grant.role not in (Role.BLOB_READER, Role.BLOB_CONTRIBUTOR):
        return None
    if grant.scope == Late("files"):
        # This is the container to which local files are uploaded.
        return Late("filesUrl")
    if grant.scope in (Late("storage"), stack_context.storage.existing):
        # The role is on the stack's whole storage account, whether the stack makes that account or only uses it.
        return Late("storageUrl")
    if isinstance(grant.scope, Late):
        # Any other stand-in is for a container of the stack's storage account.
        return stack_context.container_url(account_id=None, container=grant.scope.name)
    account_id, _, container = grant.scope.partition("/blobServices/default/containers/")
    return stack_context.container_url(account_id, container)


def _needed_grants(pool: PoolSpec, stack_context: StackContext, uploads_files: bool) -> Iterator[Grant]:
    for mount in pool.mounts.values():
        if mount.container and not (mount.key or mount.sas):
            # Batch documents Contributor as the role that blobfuse needs, with no exception for a read-only mount.
            scope = stack_context.container_id(mount.account, mount.container)
            yield Grant(Role.BLOB_CONTRIBUTOR, scope, "Its nodes mount it.")
    for source in pool.start_task.inputs:
        if source.container:
            scope = stack_context.container_id(source.account, source.container)
            yield Grant(Role.BLOB_READER, scope, "Its start task has inputs there.")
    yield from job_access_grants(pool, stack_context)
    if uploads_files or pool.job_access.local_files:
        yield Grant(Role.BLOB_READER, Late("files"), "Its nodes fetch uploaded local files.")
    for registry in stack_context.registries(pool):
        if registry.resource_id:
            # A registry with attribute-based access control ignores the role AcrPull.
            role = Role.REPOSITORY_READER if registry.abac else Role.ACR_PULL
            yield Grant(role, registry.resource_id, "Its nodes pull images.")
    for name in pool.certificates:
        yield Grant(Role.SECRETS_USER, stack_context.certificate_id(name), f"Its nodes get the certificate {name}.")
