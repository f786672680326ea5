"""Judges a pool that the stack names with `existing`, and the work on it, by what Azure shows of that pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from batchyard.checks import check_jobs
from batchyard.checks.rules.existing_pools import local_file_problem
from batchyard.findings import Finding
from batchyard.spec import ExistingPoolSpec, JobSpec, PoolSpec, StackSpec, WorkSpec

_RULE = "existing-pool"


@dataclass(frozen=True)
class FoundPool:
    """What Azure shows of an existing pool."""

    spec: PoolSpec
    """This has only the fields that bear on a job."""
    owner: str | None
    """This is the batchyard stack that made the pool, if one did."""
    is_deleting: bool
    identities: Sequence[str]
    """These are the ids of its managed identities."""


def check_found_pool(name: str, declared: ExistingPoolSpec, found: FoundPool) -> Iterator[Finding]:
    path = f"pools.{name}.existing"
    if found.is_deleting:
        yield Finding(_RULE, path, "Azure is deleting this pool.", "Name another pool.", declared.existing)
    if found.owner:
        message = f"The batchyard stack {found.owner} made this pool, and deletes it in a roll or when it is removed."
        fix = "Declare the jobs in that stack, or take the pool's id from that stack's outputs in a program."
        yield Finding(_RULE, path, message, fix, declared.existing)
    if declared.identity and declared.identity.lower() not in map(str.lower, found.identities):
        fix = f"Use one of: {', '.join(found.identities)}." if found.identities else "Remove the key."
        yield Finding(_RULE, f"pools.{name}.identity", "The pool does not have this identity.", fix, declared.identity)
    if found.spec.autoscale is None and not found.spec.max_nodes:
        message = "This pool asks for no nodes and has no formula, so tasks will wait."
        yield Finding(
            "existing-pool-empty", path, message, "Resize it where it is managed.", declared.existing, "warning"
        )


def check_work_on(pool: PoolSpec, name: str, work: WorkSpec) -> list[Finding]:
    """Applies the rules about jobs to one job or schedule on this pool."""
    section = "jobs" if isinstance(work, JobSpec) else "schedules"
    stack_of_this_work = StackSpec().model_copy(update={"pools": {work.pool: pool}, section: {name: work}})
    findings = check_jobs(stack_of_this_work)
    # Work on an existing pool cannot have local files. A config's own rules find that too, but they do not run for a
    # program that declares its work in Python.
    problem = local_file_problem(f"{section}.{name}", work)
    if problem:
        findings.append(Finding(_RULE, problem.path, problem.message, problem.fix, problem.value))
    return findings
