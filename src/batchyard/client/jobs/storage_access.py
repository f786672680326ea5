"""Checks that a pool may use the storage that a submitted job needs.

A deploy assigns the roles that the stack's own jobs need. A submission assigns none, so it can use only what the pool
was given beforehand under `jobAccess`.
"""

from collections.abc import Iterator

from batchyard.checks.job_access import RULE, cannot_fetch_local_files, missing_access, uses_of_stack_containers
from batchyard.dataplane.pools.live_pool import LivePool
from batchyard.findings import Finding
from batchyard.outputs import JobAccessOutput
from batchyard.plan.job.settings import container_users, listed_containers
from batchyard.spec import JobAccessSpec, JobSpec


def check_storage_access(
    spec: JobSpec, pool: LivePool, access: JobAccessOutput | None, how_to_give_stack: str
) -> Iterator[Finding]:
    """Yields a finding for each use of storage that the pool has not been given.

    :param access: The pool's `jobAccess`, from the stack's outputs. It is None if the pool's stack is not known.
    :param how_to_give_stack: A phrase that tells the user how to name that stack. A fix that needs it begins with it.
    """
    nodes_use_storage = any(container_users(spec)) or any(spec.local_files())
    if nodes_use_storage and pool.identity is None:
        yield Finding(RULE, "pool", "This pool has no identity to use storage as.", "Choose another pool.")
    elif access is None:
        yield from _check_without_stack(spec, how_to_give_stack)
    else:
        # The outputs have a URL for uploads only if the pool may fetch local files.
        granted = JobAccessSpec(read=access.read, write=access.write, local_files=bool(access.files_url))
        yield from missing_access(spec, granted, has_auto_storage=access.auto_storage)


def check_existing_pools_access(spec: JobSpec, pool: LivePool) -> Iterator[Finding]:
    """Yields what cannot work on a pool that the stack names with `existing`. Such a pool has no `jobAccess`.

    A sweep over blobs needs no check here, since the submitter lists its container and the stack knows the account.
    """
    if any(container_users(spec)) and pool.identity is None:
        yield Finding(RULE, "pool", "This pool has no identity to use storage as.", "Choose another pool.")
    for container, _ in uses_of_stack_containers(spec):
        message = f"Only jobs that the stack declares can use its containers on the existing pool {spec.pool}."
        yield Finding(RULE, "container", message, "Declare the job in the stack, or choose another pool.", container)
    if any(spec.local_files()):
        yield cannot_fetch_local_files(spec, "Put them in a container that the pool can read.")


def _check_without_stack(spec: JobSpec, how_to_give_stack: str) -> Iterator[Finding]:
    """Yields a finding for each container or local file whose storage account only the pool's stack knows."""
    message = "Only a stack knows whose container this is."
    fix = f"{how_to_give_stack}, or give the storage account's id as `account`."
    for container, _ in uses_of_stack_containers(spec):
        yield Finding(RULE, "container", message, fix, container)
    # A sweep over blobs needs its container's account too, though the submitter lists it and the nodes do not.
    for blobs in listed_containers(spec):
        if not blobs.account:
            yield Finding(RULE, "blobs", message, fix, blobs.container)
    if any(spec.local_files()):
        yield cannot_fetch_local_files(spec, f"{how_to_give_stack}, which knows where to upload them.")
