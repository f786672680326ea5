"""Rules for the Slurm cluster."""

import re
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address, IPv4Network

from batchyard.checks.rules.network import is_open_to_all
from batchyard.checks.rules.rule import Problem, Rule, case_clashes, repeats
from batchyard.plan.slurm.cluster import uid_of
from batchyard.plan.slurm.conf import MANAGED
from batchyard.spec import PoolSpec, StackSpec, catalogue
from batchyard.spec.slurm import SlurmSpec

_NODE_AGENTS = ("batch.node.ubuntu 24.04", "batch.node.ubuntu 24.04-arm64")
_MOST_MOUNTS = 10
# Azure keeps a subnet's first four addresses, and its last.
_RESERVED_AT_START = 4
# Azure limits the size of a script that it runs on a VM, and batchyard's own part of that script takes the rest.
_LONGEST_SCRIPT = 100_000
_SYSTEM_USERS = ("root", "slurm", "munge", "mysql", "batchyard", "daemon", "nobody", "sshd", "backup", "admin", "users")
"""On the cluster's machines, a user or a group has each of these names already."""


def _unfit_settings(pool: PoolSpec, cluster_mounts: int) -> Iterator[Problem]:
    """Reports each setting that a pool cannot have once it belongs to Slurm. The paths start inside the pool.

    :param cluster_mounts: How many volumes the cluster mounts on each of its pools, besides the pool's own.
    """
    if pool.chosen_image.agent not in _NODE_AGENTS:
        message = "Nodes need the controller's Slurm, which is Ubuntu 24.04's."
        yield Problem("image", None, message, "Use ubuntu-hpc-24.04.")
    if pool.size is None:
        message = "Slurm must be told this size's cores and memory, which are not known."
        yield Problem("vmSize", None, message, "Use another.")
    forbidden = {
        "nodes": (pool.nodes, "Slurm sizes this pool."),
        "autoscale": (pool.autoscale, "Slurm sizes this pool."),
        "taskSlots": (pool.slots != 1, "Each node runs one task, its slurmd."),
        "containers": (pool.containers is not None, "slurmd runs on the node itself."),
        "fallbackSizes": (pool.fallback_sizes, "Slurm is told the cores and memory of one size."),
        "osUpgrades": (pool.os_upgrades, "An upgrade waits for a node's tasks, and slurmd never ends."),
        "poolId": (pool.pool_id, "Slurm drains the old pool while the new one serves."),
        "rollout.strategy": (pool.rollout.strategy != "surge", "The new pool grows only as Slurm asks for nodes."),
        "rollout.canary": (pool.rollout.canary, "A new pool is probed on one node before Slurm asks for any."),
        "rollout.maxTotalNodes": (pool.rollout.max_total_nodes, "The new pool grows only as Slurm asks for nodes."),
        "rollout.jobs": (pool.rollout.jobs != "move", "Slurm's jobs always finish on the nodes that they have."),
        "overrides.scaleSettings": ("scaleSettings" in pool.overrides, "Slurm sizes this pool."),
        "startTask.user": (pool.start_task.user, "The start task installs Slurm, as root."),
        "startTask.admin": (pool.start_task.admin is False, "The start task installs Slurm, as root."),
    }
    for key, (is_set, message) in forbidden.items():
        if is_set:
            yield Problem(key, None, message, "Remove it.")
    reserved_names = [name for name in sorted(pool.mounts) if name.startswith(("slurm-", "slurm_"))]
    if reserved_names:
        message = "Names that start with slurm- or slurm_ are kept for the cluster's volumes."
        yield Problem("mounts", None, message, f"Rename {', '.join(reserved_names)}.")
    if len(pool.mounts) + cluster_mounts > _MOST_MOUNTS:
        message = f"Batch allows a pool {_MOST_MOUNTS} mounts, and the cluster's volumes take {cluster_mounts} of them."
        yield Problem("mounts", None, message, "Drop some.")


def _pools(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    for name in slurm.pools.keys() & spec.pools.keys():
        for problem in _unfit_settings(spec.pools[name], len(slurm.mounts)):
            yield problem.under(f"pools.{name}")
    for path, pool_name, fix in _other_uses_of_pools(spec):
        if pool_name in slurm.pools:
            yield Problem(path, pool_name, "This pool is Slurm's alone.", fix)


def _other_uses_of_pools(spec: StackSpec) -> Iterator[tuple[str, str, str]]:
    """Yields each path outside `slurm` that names a pool, with that name and with the fix if the pool is Slurm's."""
    for path, work in spec.work.items():
        yield f"{path}.pool", work.pool, "Use another pool."
    for name, user in spec.users.items():
        for pool_name in sorted(set(user.pools)):
            yield f"users.{name}.pools", pool_name, "List the user under slurm.login.users."
    for name, pool_name in spec.account.submitting_pools.items():
        yield f"account.submitters.{name}.pool", pool_name, "Use another pool."
    if spec.nextflow:
        yield "nextflow.pool", spec.nextflow.pool, "Use another pool."


def _partitions(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    defaults = sorted(name for name, partition in slurm.partitions.items() if partition.default)
    for name in defaults[1:]:
        yield Problem(f"slurm.partitions.{name}.default", True, "Another partition is the default.", "Keep one.")
    for name, partition in slurm.partitions.items():
        path = f"slurm.partitions.{name}"
        # Several partitions may share a pool. `slurm.pools` holds the pool's settings from a partition that gives
        # `maxNodes`, and any other partition that gives `maxNodes` must agree with those.
        for key, entry in partition.pools.items():
            if slurm.pools[key].max_nodes is None:
                yield Problem(f"{path}.pools.{key}.maxNodes", None, "Slurm needs the pool's size.", "Add `maxNodes`.")
            elif entry.max_nodes and entry != slurm.pools[key]:
                yield Problem(f"{path}.pools.{key}", None, "Another partition sets it otherwise.", "Leave one empty.")
            is_alone = len(partition.pools) + len(partition.nodes) == 1
            if key in spec.pools and _uses_infiniband(spec.pools[key]) and not is_alone:
                message = "InfiniBand links only the nodes of one pool, and a job here could span several."
                yield Problem(f"{path}.pools.{key}", None, message, "Give this pool a partition of its own.")
        for nodes in sorted(set(partition.nodes) - slurm.nodes.keys()):
            yield Problem(f"{path}.nodes", nodes, "This is not declared.", "Add it under slurm.nodes, spelt the same.")


def _uses_infiniband(pool: PoolSpec) -> bool:
    return pool.inter_node and pool.size is not None and pool.size.rdma


def _names(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    for name in slurm.pools:
        if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
            message = "Its nodes' host names start with this."
            yield Problem(f"pools.{name}", None, message, "Use lower-case letters, digits and -.")
    for nodes in slurm.nodes:
        # A pool's nodes are called POOL-1, POOL-2 and so on. So `cpu-1` and `cpu-[1-4]` both clash with a pool `cpu`.
        without_number = re.sub(r"-(\d+|\[.*)$", "", nodes)
        if nodes.upper() in ("ALL", "DEFAULT") or without_number in slurm.pools:
            yield Problem(f"slurm.nodes.{nodes}", None, "Slurm or a pool has this name.", "Rename the machines.")
    yield from case_clashes("slurm.partitions", slurm.partitions)
    for name in slurm.partitions:
        if name.upper() == "DEFAULT":
            yield Problem(f"slurm.partitions.{name}", None, "Slurm takes this for its defaults.", "Rename it.")
    yield from _managed_options(slurm)


def _managed_options(slurm: SlurmSpec) -> Iterator[Problem]:
    """Reports each raw slurm.conf option that batchyard writes itself."""
    options_by_path = {"extraConfig": slurm.extra_config}
    for nodes, options in slurm.nodes.items():
        options_by_path[f"nodes.{nodes}"] = options
    for name, partition in slurm.partitions.items():
        options_by_path[f"partitions.{name}.options"] = partition.options
    managed = {option.lower() for option in MANAGED}
    for path, options in options_by_path.items():
        for option in options:
            if option.lower() in managed:
                yield Problem(f"slurm.{path}.{option}", None, "batchyard sets this.", "Remove it, or use its own key.")


def _users(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    users = {name: spec.users[name] for name in slurm.login.users if name in spec.users}
    for name, user in users.items():
        if not user.ssh_public_key:
            yield Problem(f"users.{name}.sshPublicKey", None, "The cluster takes keys only.", "Add one.")
        if name in _SYSTEM_USERS or not re.fullmatch(r"[a-z][a-z0-9_.-]*", name):
            yield Problem(f"users.{name}", None, "Ubuntu has this name, or does not allow it.", "Choose another.")
    yield from repeats({f"users.{name}.uid": uid_of(name, user) for name, user in users.items()})


def _volumes(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    """Reports a share that is not NFS, a share that has two uses, and two volumes at one path."""
    shares = {f"volumes.{name}.share": volume.share for name, volume in slurm.volumes.items()}
    shares |= {"sharedHome.share": slurm.shared_home.share, "controller.stateShare": slurm.controller.state_share}
    declared = spec.storage.shares if spec.storage else {}
    for path, name in shares.items():
        if name in declared and declared[name].protocol != "nfs":
            yield Problem(f"slurm.{path}", name, "SMB has no Linux owners or modes.", "Use an NFS share.")
    yield from repeats({f"slurm.{path}": name for path, name in shares.items() if name})
    paths = {f"slurm.volumes.{name}.path": volume.path for name, volume in slurm.volumes.items()}
    yield from repeats({"slurm.sharedHome.path": slurm.shared_home.path, **paths})


def _network(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    network = spec.network
    subnet = network.subnet_for(slurm.subnet)
    if subnet is None:
        yield Problem("slurm.subnet", None, "There are several subnets.", f"Choose: {', '.join(network.subnet_names)}.")
    elif network.existing:
        yield from _existing_network(spec, slurm, network.existing.subnets, subnet)
    else:
        yield from _unusable_addresses(slurm, IPv4Network(network.ranges[subnet]))
        if not network.has_route_out:
            yield Problem("network.outbound", "none", "The cluster installs Ubuntu's packages.", "Use a NAT gateway.")


def _existing_network(
    spec: StackSpec, slurm: SlurmSpec, subnet_ids: dict[str, str], controller_subnet: str
) -> Iterator[Problem]:
    if not slurm.controller.addresses:
        message = "Nodes find the controllers by fixed addresses, and this subnet's range is not known."
        yield Problem("slurm.controller.addresses", None, message, "Give each a free address.")
    # A subnet's id is its network's id, followed by /subnets/NAME.
    network_ids = {name: subnet_id.rsplit("/", 2)[0].lower() for name, subnet_id in subnet_ids.items()}
    for name in slurm.pools.keys() & spec.pools.keys():
        pool_subnet = spec.network.subnet_for(spec.pools[name].subnet)
        if pool_subnet and network_ids[pool_subnet] != network_ids[controller_subnet]:
            yield Problem(f"pools.{name}.subnet", None, "This is not in the controller's network.", "Move it there.")


def _unusable_addresses(slurm: SlurmSpec, subnet: IPv4Network) -> Iterator[Problem]:
    for address in slurm.controller.addresses:
        position = int(IPv4Address(address)) - int(subnet.network_address)
        if not _RESERVED_AT_START <= position < subnet.num_addresses - 1:
            yield Problem("slurm.controller.addresses", address, f"This is not usable in {subnet}.", "Choose another.")


def _machines(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    for kind, machines in {"controller": slurm.controller, "login": slurm.login}.items():
        size = catalogue.vm_sizes().get(machines.vm_size.lower())
        if size and (2 not in size.generations or size.architecture != "x64"):
            message = "Ubuntu's image needs a generation 2, x64 size."
            yield Problem(f"slurm.{kind}.vmSize", machines.vm_size, message, "Use one such as Standard_D2ds_v4.")
        if machines.script and len(machines.script.text.encode()) > _LONGEST_SCRIPT:
            yield Problem(f"slurm.{kind}.script", None, "This is over 100 kB.", "Keep its data on a shared volume.")


def _open_logins(spec: StackSpec, slurm: SlurmSpec) -> Iterator[Problem]:
    for kind, machines in {"controller": slurm.controller, "login": slurm.login}.items():
        if is_open_to_all(machines.allow_from):
            yield Problem(f"slurm.{kind}.allowFrom", None, "Anyone may try to log in.", "List your own addresses.")


def _rule(rule_id: str, find: Callable[[StackSpec, SlurmSpec], Iterator[Problem]], needs: tuple[str, ...] = ()) -> Rule:
    """Makes a rule that applies only to a stack with a Slurm cluster."""

    def find_if_there_is_a_cluster(spec: StackSpec) -> Iterator[Problem]:
        if spec.slurm:
            yield from find(spec, spec.slurm)

    return Rule(rule_id, find_if_there_is_a_cluster, needs)


RULES = (
    _rule("slurm-pool", _pools),
    _rule("slurm-partition", _partitions),
    _rule("slurm-name", _names),
    _rule("slurm-user", _users),
    _rule("slurm-volume", _volumes),
    _rule("slurm-network", _network, needs=("network",)),
    _rule("slurm-machine", _machines),
    _rule("open-login", _open_logins),
)
