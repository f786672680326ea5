"""Rules for what Nextflow's plugin for Azure asks of a stack. Each of these faults would show only in a run."""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.clouds import PUBLIC, cloud_of
from batchyard.spec import NextflowSpec, PoolSpec, StackSpec, catalogue
from batchyard.spec.nextflow import SYSTEM_IDENTITY
from batchyard.spec.pool import MAX_TASK_SLOTS
from batchyard.spec.times import format_duration

_Find = Callable[[StackSpec, NextflowSpec, PoolSpec], Iterable[Problem]]

_SHORTEST_TOKEN = timedelta(hours=1)
_LONGEST_TOKEN = timedelta(days=7)


def _pool_shape(_spec: StackSpec, nextflow: NextflowSpec, pool: PoolSpec) -> Iterator[Problem]:
    path = f"pools.{nextflow.pool}"
    if pool.containers is None:
        yield Problem(f"{path}.containers", None, "Nextflow runs every task in a container.", "Add `containers: {}`.")
    if pool.is_windows:
        message = "Nextflow starts every task with bash, in a Linux container."
        yield Problem(f"{path}.image", None, message, "Use a Linux image.", "warning")
    if pool.size is None:
        return
    if pool.size.cores > MAX_TASK_SLOTS:
        message = f"Nextflow takes one slot for each CPU, and a node has {MAX_TASK_SLOTS} slots at most."
        yield Problem(f"{path}.vmSize", pool.vm_size, message, "Choose a smaller size.")
    elif pool.slots not in _core_counts(pool.size):
        listed = catalogue.nextflow_sizes().get(pool.vm_size.lower())
        # `taskSlots: cores` gives the size's real number of cores, so it suits only if Nextflow's list agrees.
        wanted = listed.cores if listed and listed.cores != pool.size.cores else "cores"
        yield Problem(f"{path}.taskSlots", pool.slots, "Nextflow takes one slot for each CPU.", f"Set it to {wanted}.")


def _core_counts(size: catalogue.VmSize) -> set[int]:
    """Returns each number of cores that a release of Nextflow may give the size.

    A constrained size, which has some of its cores switched off, has several.
    """
    counts = {size.cores, size.nominal_cores}
    listed = catalogue.nextflow_sizes().get(size.name.lower())
    if listed:
        counts.add(listed.cores)
    return counts


def _listed_size(location: str | None, _spec: StackSpec, nextflow: NextflowSpec, pool: PoolSpec) -> Iterator[Problem]:
    """Finds a region or VM size of which Nextflow has no facts, or wrong ones.

    Nextflow does not ask Azure for a size's cores. It looks them up in lists that it ships, one for each region.
    """
    if location and cloud_of(location) is not PUBLIC:
        message = f"Nextflow knows neither the VM sizes of {location} nor the address of its storage."
        yield Problem("nextflow", None, message, "Use a region of Azure's public cloud.")
        return
    # `_pool_shape` reports a size with too many cores.
    if pool.size is None or pool.size.cores > MAX_TASK_SLOTS:
        return
    path = f"pools.{nextflow.pool}"
    listed = catalogue.nextflow_sizes().get(pool.vm_size.lower())
    if listed is None:
        message = "Nextflow's built-in list of VM sizes lacks this one, so it would refuse the pool."
        fix = "Choose an older size. If your release of Nextflow knows this one, ignore this."
        yield Problem(f"{path}.vmSize", pool.vm_size, message, fix)
        return
    if location and location not in listed.regions:
        message = f"Nextflow's built-in list for {location} lacks this size, so it would refuse the pool."
        fix = (
            f"Choose another size. Or set azure.batch.location = '{min(listed.regions)}' in your pipeline's config, "
            "which makes Nextflow use that region's list, and ignore this."
        )
        yield Problem(f"{path}.vmSize", pool.vm_size, message, fix)
    # `_pool_shape` reports a number of slots that is none of the core counts.
    if pool.slots != listed.cores and pool.slots in _core_counts(pool.size):
        message = f"Nextflow's list gives {pool.vm_size} {listed.cores} cores, and it refuses other numbers of slots."
        fix = f"Choose a size with no cores switched off, or set it to {listed.cores}."
        yield Problem(f"{path}.taskSlots", pool.slots, message, fix)


def _changing_id(_spec: StackSpec, nextflow: NextflowSpec, pool: PoolSpec) -> Iterator[Problem]:
    if pool.pool_id is None:
        message = "Nextflow keeps the pool's id for a whole run, and its jobs do not follow a roll to a new id."
        yield Problem(f"pools.{nextflow.pool}.poolId", None, message, f"Add `poolId: {nextflow.pool}`.")


def _no_submitter(spec: StackSpec, _nextflow: NextflowSpec, _pool: PoolSpec) -> Iterator[Problem]:
    if not spec.account.submitters:
        message = "Only submitters may write to Nextflow's work directory, and there is none."
        yield Problem("account.submitters", None, message, "List the identity that Nextflow signs in as.")


def _sign_in(spec: StackSpec, nextflow: NextflowSpec, _pool: PoolSpec) -> Iterator[Problem]:
    path = "nextflow.managedIdentity"
    identity = nextflow.managed_identity
    submitting_pools = sorted(spec.account.submitting_pools.values())
    principal_ids = [submitter.principal_id for submitter in spec.account.outside_submitters.values()]
    if identity in (None, SYSTEM_IDENTITY) and submitting_pools and not principal_ids:
        message = "Every submitter is a pool's managed identity, which Nextflow uses only if its config names it."
        fix = f"Write `managedIdentity: {{pool: {submitting_pools[0]}}}`."
        yield Problem(path, identity, message, fix, "warning")
    elif nextflow.head_pool and nextflow.head_pool not in submitting_pools:
        fix = f"Add `head: {{pool: {nextflow.head_pool}}}` to account.submitters."
        yield Problem(f"{path}.pool", nextflow.head_pool, "This pool's identity may not submit jobs.", fix)
    elif identity in principal_ids:
        fix = "Give the identity's client id, which `az identity show --query clientId` prints."
        yield Problem(path, identity, "This is a submitter's object id, and Nextflow signs in by client id.", fix)


def _token_duration(_spec: StackSpec, nextflow: NextflowSpec, _pool: PoolSpec) -> Iterator[Problem]:
    path = "nextflow.tokenDuration"
    duration = format_duration(nextflow.token_duration)
    if nextflow.token_duration < _SHORTEST_TOKEN:
        yield Problem(path, duration, "Nextflow counts this in whole hours.", "Set it to 1h or more.")
    if nextflow.token_duration > _LONGEST_TOKEN:
        message = "Azure allows 7 days. Nextflow would shorten the token without a word, and it never renews it."
        yield Problem(path, duration, message, "Set it to 7d or less, and continue a longer run with -resume.")


def _second_containers(_spec: StackSpec, nextflow: NextflowSpec, pool: PoolSpec) -> Iterator[Problem]:
    """Finds a container that seems to hold inputs, and is not Nextflow's own.

    The config does not show a pipeline's inputs, but the pool shows which containers are meant for its tasks.
    """
    if nextflow.fusion:
        return
    uses = [(f"mounts.{name}.container", mount.container) for name, mount in sorted(pool.mounts.items())]
    uses += [("jobAccess.read", container) for container in pool.job_access.read]
    for key, container in uses:
        if container in (None, nextflow.container):
            continue
        message = (
            f"Nextflow gives its tasks a token for the container {nextflow.container} alone, so a `path` input from "
            f"az://{container} fails."
        )
        fix = f"Keep the inputs in {nextflow.container}, or set nextflow.fusion. If it is no such input, ignore this."
        yield Problem(f"pools.{nextflow.pool}.{key}", container, message, fix)


def _missing_azcopy(spec: StackSpec, nextflow: NextflowSpec, pool: PoolSpec) -> Iterator[Problem]:
    # Fusion mounts the storage as a file system, so its tasks need no azcopy.
    if nextflow.fusion:
        return
    install = "Have the pool's start task put azcopy in $AZ_BATCH_NODE_SHARED_DIR/bin"
    if nextflow.azcopy == "task" and not spec.network.has_route_out and not pool.public_ips:
        message = "Each task downloads azcopy from github.com, which it cannot reach with network.outbound: none."
        yield Problem("nextflow.azcopy", nextflow.azcopy, message, f"{install}, and set this to node.")
    elif nextflow.azcopy == "task" and pool.architecture == "arm64":
        message = f"The azcopy that each task downloads is for x64, and {pool.vm_size} is Arm."
        yield Problem("nextflow.azcopy", nextflow.azcopy, message, f"{install}, and set this to node.")
    if nextflow.azcopy == "node" and not _start_task_mentions(pool, "azcopy"):
        message = f"Nextflow installs nothing on the nodes, and the start task of {nextflow.pool} never names azcopy."
        yield Problem("nextflow.azcopy", nextflow.azcopy, message, f"{install}. If your images have it, ignore this.")


def _confined_fusion(_spec: StackSpec, nextflow: NextflowSpec, pool: PoolSpec) -> Iterator[Problem]:
    is_confining = pool.chosen_image.agent.endswith("ubuntu 24.04")
    if nextflow.fusion and is_confining and not _start_task_mentions(pool, "apparmor"):
        message = "On Ubuntu 24.04, AppArmor can keep Fusion from mounting its file system."
        fix = (
            "Set `image: ubuntu-hpc-22.04`. Or load Seqera's AppArmor profile for Fusion in the start task, and add "
            "`--security-opt apparmor=PROFILE` to your pipeline's process.containerOptions."
        )
        yield Problem(f"pools.{nextflow.pool}.image", None, message, fix)


def _start_task_mentions(pool: PoolSpec, word: str) -> bool:
    texts = list(pool.start_task.commands)
    if pool.start_task.script:
        texts.append(pool.start_task.script.text)
    return any(word in text for text in texts)


def _rule(rule_id: str, find: _Find, needs: tuple[str, ...] = ()) -> Rule:
    """Makes a rule that applies only to a stack with `nextflow`, and only if its pool has parsed."""

    def find_in_stack(spec: StackSpec) -> Iterator[Problem]:
        if spec.nextflow and spec.nextflow.pool in spec.pools:
            yield from find(spec, spec.nextflow, spec.pools[spec.nextflow.pool])

    return Rule(rule_id, find_in_stack, needs)


def rules(location: str | None) -> tuple[Rule, ...]:
    """Returns the rules for a stack in this region, which is None if it is not known."""
    if location:
        # Azure also takes a region's display name, such as West Europe.
        location = location.lower().replace(" ", "")
    return (
        _rule("nextflow-pool", _pool_shape),
        _rule("nextflow-size", partial(_listed_size, location)),
        _rule("changing-pool-id", _changing_id),
        _rule("nextflow-submitter", _no_submitter, needs=("account",)),
        _rule("nextflow-sign-in", _sign_in, needs=("account",)),
        _rule("nextflow-token", _token_duration),
        _rule("nextflow-container", _second_containers),
        _rule("nextflow-azcopy", _missing_azcopy),
        _rule("nextflow-fusion", _confined_fusion),
    )
