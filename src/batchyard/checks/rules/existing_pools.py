"""Rules for pools that the stack uses and does not make, as far as the config alone can tell."""

from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule, repeats
from batchyard.plan.auto_storage import is_private
from batchyard.plan.job.settings import container_users, listed_containers
from batchyard.spec import StackSpec, WorkSpec


def _pools_without_existing_account(spec: StackSpec) -> Iterator[Problem]:
    if spec.account.existing:
        return
    for name, pool in sorted(spec.existing_pools.items()):
        message = "The stack makes its own Batch account, and `pulumi destroy` would delete this pool with it."
        yield Problem(f"pools.{name}.existing", pool.existing, message, "Name the pool's account in account.existing.")


def _repeated_ids(spec: StackSpec) -> Iterator[Problem]:
    ids = {f"pools.{name}.existing": pool.existing.lower() for name, pool in spec.existing_pools.items()}
    yield from repeats(ids)
    # `spec.pools` has only the pools that the stack makes.
    for name, pool in sorted(spec.pools.items()):
        if pool.pool_id and pool.pool_id.lower() in ids.values():
            message = "Another entry names the pool of this id with `existing`, and two pools cannot share an id."
            yield Problem(f"pools.{name}.poolId", pool.pool_id, message, "Choose another id, or remove the key.")


def local_file_problem(path: str, work: WorkSpec) -> Problem | None:
    """Returns a problem if the job or schedule has local files. The caller knows that it runs on an existing pool."""
    file = next(work.local_files(), None)
    if file is None:
        return None
    message = f"Local files are uploaded only for the stack's own pools, and {work.pool} has `existing`."
    return Problem(path, file.path, message, "Put the file in a container, and give that as the input.")


def _work_with_unreachable_files(spec: StackSpec) -> Iterator[Problem]:
    for path, work in spec.work.items():
        pool = spec.existing_pools.get(work.pool)
        if pool is None:
            continue
        problem = local_file_problem(path, work)
        if problem:
            yield problem
        elif pool.identity is None and (any(container_users(work)) or listed_containers(work)):
            message = "This uses a container, which tasks reach as one of their pool's managed identities."
            yield Problem(path, None, message, f"Set pools.{work.pool}.identity to the id of one that the pool has.")


def _private_containers(spec: StackSpec) -> Iterator[Problem]:
    """Finds work whose blob containers can be reached only through an endpoint in the network that the stack makes."""
    has_private_storage = is_private(spec)
    if not has_private_storage or spec.network.existing:
        return
    for path, work in spec.work.items():
        # An input, output or log setting that names no account is in the stack's own storage.
        if work.pool in spec.existing_pools and any(not setting.account for setting in container_users(work)):
            message = (
                f"This uses a container that storage.publicAccess: false closes, and the nodes of {work.pool} are "
                "outside the stack's network, which has the private endpoint."
            )
            fix = "Name their subnet in network.existing. If the networks are peered and share DNS, ignore this rule."
            yield Problem(path, None, message, fix)


RULES = (
    Rule("existing-pool-network", _private_containers, needs=("network",)),
    Rule("existing-pool", _pools_without_existing_account, needs=("account",)),
    Rule("existing-pool", _repeated_ids),
    Rule("existing-pool", _work_with_unreachable_files),
)
