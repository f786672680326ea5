"""Rules for those who use the Batch account.

They cover who is given roles on it, what a roll does to the submitters' work, and whether head tasks can reach it.
"""

from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule, repeats
from batchyard.plan.pool.capacity import overlaps_in_a_roll
from batchyard.spec import StackSpec


def _repeated_principals(spec: StackSpec) -> Iterator[Problem]:
    """Finds a principal that is listed twice, since Azure refuses to assign it the same role again."""
    account = spec.account
    lists = {"deployers": account.deployers, "readers": account.readers, "submitters": account.outside_submitters}
    for key, principals in lists.items():
        ids = {f"account.{key}.{name}.principalId": principal.principal_id for name, principal in principals.items()}
        yield from repeats(ids)
    yield from repeats({f"account.submitters.{name}.pool": pool for name, pool in account.submitting_pools.items()})


def _no_lasting_pool_id(spec: StackSpec) -> Iterator[Problem]:
    """Finds submitters that have no pool or queue whose id survives a roll.

    The config does not say which pools the submitters use, so one pool or queue that lasts is taken to be theirs.
    """
    # Nextflow's pool is known, and has a rule of its own.
    if not spec.account.submitters or spec.nextflow:
        return
    has_fixed_id = any(pool.pool_id for pool in spec.pools.values())
    # A queue is a job that is declared without tasks. A deploy moves it to the new pool, and it keeps its id.
    has_queue = any(not job.tasks for job in spec.jobs.values())
    if has_fixed_id or has_queue:
        return
    # These are the pools to which the submitters might send work by id.
    targets = set(spec.pools)
    if spec.slurm:
        targets -= set(spec.slurm.pools)
    if not spec.account.outside_submitters:
        # A head task learns its own pool's id from Batch, and a roll keeps that pool until the task has ended.
        targets -= set(spec.account.submitting_pools.values())
    if targets:
        message = (
            "No pool has a poolId, so each roll gives a pool a new id. The submitters' jobs do not follow a roll, and "
            "tasks that they add afterwards never run."
        )
        fix = f"Add `poolId` to each pool that they use, such as pools.{min(targets)}, or declare a queue for them."
        yield Problem("account.submitters", None, message, fix)


def _heads_beside_their_tasks(spec: StackSpec) -> Iterator[Problem]:
    """Finds a pool whose head tasks would wait for their own tasks while it rolls.

    A head task is one that submits further tasks. The old pool of a roll starts none of those, and waits for the head
    task to end. Unless the new pool has nodes in the meantime, they have nowhere to run.
    """
    for name in sorted(set(spec.account.submitting_pools.values()) & spec.pools.keys()):
        has_nextflows_head_and_tasks = (
            spec.nextflow is not None and spec.nextflow.pool == spec.nextflow.head_pool == name
        )
        # Without Nextflow, the config shows where the submitted tasks run only if there is no other pool.
        runs_its_own_tasks = has_nextflows_head_and_tasks or len(spec.pools) + len(spec.existing_pools) == 1
        if runs_its_own_tasks and not overlaps_in_a_roll(spec.pools[name]):
            message = (
                "Head tasks share this pool with the tasks that they submit. A roll starts no more tasks on it and "
                "waits for the running ones, so a head task would hold the roll until rollout.drainTimeout."
            )
            yield Problem(f"pools.{name}", None, message, "Give the head tasks a small pool of their own.")


def _heads_without_a_route(spec: StackSpec) -> Iterator[Problem]:
    """Finds a pool whose head tasks could not reach the account to submit their work.

    A head task calls the account's own address, to which the private endpoint for node management does not lead.
    """
    account = spec.account
    if spec.network.has_route_out or "batchAccount" in spec.network.private_endpoints:
        return
    for key, name in account.submitting_pools.items():
        if name not in spec.pools:
            continue
        if not spec.pools[name].public_ips:
            message = "With network.outbound: none, this pool's tasks cannot reach the account to submit their work."
        elif account.is_restricted:
            message = "This pool's tasks call the account from an address that account.allowFrom does not admit."
        else:
            continue
        fix = "Use a NAT gateway."
        if not account.existing:
            fix = "Add batchAccount to network.privateEndpoints, or use a NAT gateway."
        yield Problem(f"account.submitters.{key}.pool", name, message, fix)


RULES = (
    Rule("repeated-principal", _repeated_principals),
    Rule("changing-pool-id", _no_lasting_pool_id, needs=("nextflow", "slurm"), needs_all_of=("pools", "jobs")),
    Rule("shared-head-pool", _heads_beside_their_tasks, needs_all_of=("pools",)),
    Rule("head-pool-route", _heads_without_a_route, needs=("account", "network")),
)
