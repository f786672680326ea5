"""What a Slurm cluster asks of its pools, network and users. The rules for uids and addresses never change."""

from ipaddress import IPv4Network, collapse_addresses

from batchyard.plan.names import digest
from batchyard.plan.pool.deployed import as_deployed, with_deployed_scale
from batchyard.plan.wire import Body
from batchyard.spec import NetworkSpec, PoolSpec, StackSpec, UserSpec
from batchyard.spec.autoscale import AutoscaleSpec
from batchyard.spec.mounts import MountSpec
from batchyard.spec.slurm import SlurmPoolSpec, SlurmSpec

SSH_RULE = "slurm-ssh"
# A node uses iptables to keep all users but root from the metadata service. PMIx is how Slurm starts MPI programs.
_NODE_PACKAGES = ("iptables", "libpmix-dev", "munge", "slurm-client", "slurmd")
# These lie above the ranges that useradd hands out, both to users and to their containers.
_UIDS = range(1_000_000_000, 1_100_000_000)


def uid_of(name: str, user: UserSpec) -> int:
    """Returns a user's uid.

    A uid comes from the name alone, so that users keep theirs, and their files, whoever else comes and goes.
    """
    return user.uid or _UIDS[int(digest(name, 12), 16) % len(_UIDS)]


def controller_addresses(slurm: SlurmSpec, network: NetworkSpec) -> list[str]:
    """Returns each controller's private address.

    By default the controllers take the subnet's last addresses, since Azure gives nodes theirs from its start. Where
    the subnet's range is not known, as in an existing network, the checks require the config to give the addresses.
    """
    if slurm.controller.addresses:
        return list(slurm.controller.addresses)
    subnet = IPv4Network(network.ranges[network.subnet_for(slurm.subnet) or ""])
    last_usable = subnet.broadcast_address - 1
    return [str(last_usable - number) for number in range(slurm.controller.count)]


def fixed_values(slurm: SlurmSpec, addresses: list[str]) -> dict[str, str]:
    """Returns the settings that cannot change once the cluster exists. Each key is what a message calls the setting.

    The cluster's name is in its host names and in the saved queue, the controller's disk cannot leave its zone, and
    running nodes hold the controllers' addresses.
    """
    values = {"slurm.name": slurm.name, "The first controller's zone": str(slurm.zones[0]) if slurm.zones else "none"}
    for number, address in enumerate(addresses, 1):
        values[f"The address of controller {number}"] = address
    return values


def job_prefix(owner: str) -> str:
    """Returns the text that starts the id of each Batch job whose tasks are this stack's Slurm nodes."""
    return f"slurm-{digest(owner, 6)}-"


def for_slurm(pool: PoolSpec, slurm: SlurmSpec) -> PoolSpec:
    """Returns the pool with Slurm's packages and the cluster's shared volumes added."""
    mounts = {name: MountSpec(share=volume.share, nfs=volume.nfs) for name, volume in slurm.mounts.items()}
    start_task = pool.start_task.model_copy(update={"packages": (*pool.start_task.packages, *_NODE_PACKAGES)})
    return pool.model_copy(update={"mounts": {**pool.mounts, **mounts}, "start_task": start_task})


def as_scaled(pool: PoolSpec, entry: SlurmPoolSpec) -> PoolSpec:
    """Returns the pool as if it autoscaled within Slurm's limits. That is only for counting its nodes and cores."""
    autoscale = AutoscaleSpec.model_construct(
        max_nodes=entry.max_nodes or 0,
        min_nodes=entry.keep_warm,
        spot_percent=100 if entry.priority == "spot" else 0,
    )
    return pool.model_copy(update={"autoscale": autoscale, "nodes": None})


def sized_pools(spec: StackSpec) -> dict[str, PoolSpec]:
    """Returns all the stack's pools, each with a size whether its own config or Slurm decides that."""
    pools = dict(spec.pools)
    for name, pool in spec.pools.items():
        if spec.slurm and name in spec.slurm.pools:
            pools[name] = as_scaled(pool, spec.slurm.pools[name])
    return pools


def deployed_pools(spec: StackSpec) -> dict[str, PoolSpec]:
    """Works like `sized_pools`, and also gives each pool the VM size and the node counts of its overrides."""
    pools = {}
    for name, pool in sized_pools(spec).items():
        is_sized_by_slurm = spec.slurm is not None and name in spec.slurm.pools
        sized = pool if is_sized_by_slurm else with_deployed_scale(pool)
        pools[name] = as_deployed(sized or pool)
    return pools


def ssh_rule(sources: tuple[str, ...]) -> Body:
    """Returns the rule of a network security group that admits SSH from these address ranges."""
    # Azure refuses a rule whose ranges overlap.
    ranges = collapse_addresses(IPv4Network(source) for source in sources)
    return {
        "name": SSH_RULE,
        # In a subnet's group, the rules for the pools' `inboundNat` take the priorities from 1000 up.
        "priority": 900,
        "direction": "Inbound",
        "access": "Allow",
        "protocol": "Tcp",
        "sourceAddressPrefixes": [str(address_range) for address_range in ranges],
        "sourcePortRange": "*",
        "destinationAddressPrefix": "*",
        "destinationPortRange": "22",
    }


def subnet_ssh_rules(slurm: SlurmSpec | None, network: NetworkSpec, subnet: str) -> list[Body]:
    """Returns the rules that a subnet needs for SSH to the cluster.

    SSH to the cluster's VMs must pass the subnet's network security group as well as each VM's own.
    """
    if slurm is None or network.subnet_for(slurm.subnet) != subnet:
        return []
    sources = (*slurm.controller.allow_from, *slurm.login.allow_from)
    return [ssh_rule(sources)] if sources else []
