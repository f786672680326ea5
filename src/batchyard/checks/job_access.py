"""Compares the storage that a submitted job needs with what its pool was given under `jobAccess`."""

from collections.abc import Iterator

from batchyard.findings import Finding
from batchyard.plan.job.settings import container_users
from batchyard.spec import InputSpec, JobAccessSpec, JobSpec

RULE = "job-access"
_THEN_DEPLOY = "in the stack's config, and run `pulumi up`."


def missing_access(spec: JobSpec, access: JobAccessSpec, *, has_auto_storage: bool) -> Iterator[Finding]:
    """Yields a finding for each container that the nodes may not use, and one if local files cannot reach them."""
    key = f"pools.{spec.pool}.jobAccess"
    for container, only_reads in uses_of_stack_containers(spec):
        if container in access.write or (only_reads and container in access.read):
            continue
        verb = "read" if only_reads else "write"
        message = f"The nodes of {spec.pool} may not {verb} this container."
        yield Finding(RULE, "container", message, f"Add it to {key}.{verb} {_THEN_DEPLOY}", container)
    if not any(spec.local_files()):
        return
    if not has_auto_storage:
        message = "The stack has account.autoStorage: false, so there is nowhere to upload local files."
        fix = "Put them in a container with `batchyard data upload`, and take them from there."
        yield Finding(RULE, "inputs", message, fix)
    elif not access.local_files:
        yield cannot_fetch_local_files(spec, f"Set {key}.localFiles to true {_THEN_DEPLOY}")


def uses_of_stack_containers(spec: JobSpec) -> list[tuple[str, bool]]:
    """Returns each container of the stack's own storage that the job uses, and whether that use only reads.

    Those are the containers given without an `account`. One that is both read and written is listed twice.
    """
    uses = set()
    for use in container_users(spec):
        if use.container and not use.account:
            uses.add((use.container, isinstance(use, InputSpec)))
    return sorted(uses)


def cannot_fetch_local_files(spec: JobSpec, fix: str) -> Finding:
    return Finding(RULE, "inputs", f"The nodes of {spec.pool} cannot fetch local files.", fix)
