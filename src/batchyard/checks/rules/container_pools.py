"""Rules for a container pool, from Microsoft's page on container workloads in Batch."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from batchyard.checks.rules.container_tasks import option_problems
from batchyard.checks.rules.jobs import commands_of
from batchyard.checks.rules.network import path_of_range
from batchyard.checks.rules.overridden import each_deployed_pool
from batchyard.checks.rules.rule import Problem, Rule, each_pool
from batchyard.plan.pool.deployed import MACHINE, as_deployed, value_at
from batchyard.spec import PoolSpec, StackSpec

_DOCKER_BRIDGE = IPv4Network("172.17.0.0/16")
"""On Linux, Docker takes this range for the network of a node's containers."""


def _start_task_options(pool: PoolSpec) -> Iterator[Problem]:
    """Finds unsuitable Docker options of the start task. Those of an override replace the config's own."""
    path = "startTask.containerSettings.containerRunOptions"
    options = value_at(pool.overrides, path)
    if isinstance(options, str):
        yield from option_problems(f"overrides.{path}", options.split())
    elif pool.start_task.container:
        yield from option_problems("startTask.container.options", pool.start_task.container.options)


def _missing_type(pool: PoolSpec) -> Iterator[Problem]:
    """Finds an override that leaves the pool's container configuration without a type.

    batchyard sets the type for a pool with `containers`, and an override that does not mention it keeps that one.
    """
    path = f"{MACHINE}.containerConfiguration"
    configuration = value_at(pool.overrides, path)
    if not isinstance(configuration, dict):
        return
    keeps_own_type = pool.containers is not None and "type" not in configuration
    if not keeps_own_type and not configuration.get("type"):
        fix = "Add `containers: {}` to the pool, and leave the type as it is."
        yield Problem(f"overrides.{path}.type", None, "Batch requires a container configuration's type.", fix)


def _windows_users(spec: StackSpec) -> Iterator[Problem]:
    """Finds a Windows container task whose user is no admin.

    Only a task that names a user can be at fault, since batchyard runs any other as an admin.
    """
    for path, work, task in commands_of(spec):
        pool = spec.pools.get(work.pool)
        if pool is None or not pool.is_windows or not task.image or not task.user:
            continue
        account = pool.user_accounts.get(task.user)
        if account and not account.admin:
            fix = f"Remove it, or add `admin: true` to pools.{work.pool}.userAccounts.{task.user}."
            yield Problem(f"{path}.user", task.user, "Batch runs a Windows container only for an admin.", fix)


def _unsuitable_machines(pool: PoolSpec) -> Iterator[Problem]:
    if pool.containers is None or pool.size is None:
        return
    if pool.is_windows and pool.size.cores == 1:
        message = "Microsoft advises more than one core for Windows containers."
        yield Problem("vmSize", pool.vm_size, message, "Choose a size with two or more.")
    if pool.is_windows and pool.size.rdma and pool.inter_node:
        message = "Batch gives InfiniBand only to containers on Linux."
        yield Problem("interNode", True, message, "Use a Linux image, or run the tasks outside containers.")
    if (pool.chosen_image.offer or "").endswith("-rdma") and not pool.size.rdma:
        message = f"This image is only for sizes with InfiniBand, which {pool.vm_size} lacks."
        yield Problem("image", None, message, "Use ubuntu-hpc-24.04.")


def _bridge_overlap(spec: StackSpec) -> Iterator[Problem]:
    """Finds an address range that overlaps Docker's own.

    An existing network is not checked, because its ranges are not in the config.
    """
    pools = {name: as_deployed(pool) for name, pool in spec.pools.items()}
    with_docker = [name for name, pool in pools.items() if pool.containers is not None and not pool.is_windows]
    if not with_docker:
        return
    for name, cidr in spec.network.ranges.items():
        if IPv4Network(cidr).overlaps(_DOCKER_BRIDGE):
            path = path_of_range(spec.network, name)
            message = f"Docker's own network on the nodes of {with_docker[0]} is {_DOCKER_BRIDGE}, which this overlaps."
            yield Problem(path, cidr, message, "Use a range outside it, such as one in 10.40.0.0/16.")


RULES = (
    Rule("container-option", each_pool(_start_task_options)),
    Rule("container-mismatch", each_pool(_missing_type)),
    Rule("container-user", _windows_users),
    Rule("container-machine", each_deployed_pool(_unsuitable_machines)),
    Rule("container-network", _bridge_overlap, needs=("network",)),
)
