"""The changes to a network that Azure would refuse halfway through a deploy.

Pulumi updates the network, then makes and updates subnets, and deletes the old ones last. So each change must fit
beside the subnets that there are now.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network

from batchyard.spec import NetworkSpec, PoolSpec
from batchyard.spec.slurm import SlurmSpec

_HOW_TO_MOVE = (
    "Keep `{name}: {{cidr: {cidr}}}` in network.subnets, add a subnet with another name and range, and point what "
    "uses {name} at it. Remove {name} in a later `up`."
)


@dataclass(frozen=True)
class Layout:
    """A layout is a network's address spaces and subnets, before or after a deploy."""

    spaces: Sequence[str]
    ranges: Mapping[str, str]
    """Each subnet's name gives its address range."""
    users: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each subnet's name gives what has addresses in it, in words such as "the pool cpu"."""


def layout_of(network: NetworkSpec, pools: Mapping[str, PoolSpec], slurm: SlurmSpec | None) -> Layout:
    subnet_by_user = {f"the pool {name}": network.subnet_for(pool.subnet) for name, pool in sorted(pools.items())}
    if network.private_endpoints:
        subnet_by_user["the private endpoints"] = network.subnet_of_endpoints
    if slurm:
        subnet_by_user["Slurm's machines"] = network.subnet_for(slurm.subnet)
    users = {name: [user for user, subnet in subnet_by_user.items() if subnet == name] for name in network.ranges}
    return Layout([network.address_space], network.ranges, users)


def refusals(old: Layout, new: Layout, leaving_users: Sequence[str] = ()) -> list[str]:
    """Returns the reasons why a deploy cannot go from `old` to `new`, at most one for each subnet that exists now.

    :param leaving_users: The users of subnets, worded as in `Layout.users`, that this deploy deletes. Pulumi deletes
        them before their subnets, so they do not keep a subnet from going.
    """
    messages = []
    for name in sorted(old.ranges):
        first_reason = next(_reasons(name, old, new, leaving_users), None)
        if first_reason:
            messages.append(first_reason)
    return messages


def _reasons(name: str, old: Layout, new: Layout, leaving_users: Sequence[str]) -> Iterator[str]:
    """Yields each way in which the new layout clashes with the existing subnet of this name."""
    cidr = old.ranges[name]
    users = old.users.get(name, [])
    in_use = f"The subnet {name} ({cidr}) is in use by {' and '.join(users)}"
    how_to_move = _HOW_TO_MOVE.format(name=name, cidr=cidr)
    way_out = how_to_move if users else f"Remove {name} in one `up`, and make this change in the next."

    # The new layout comes from the config, which has one address space. A network in Azure may have several.
    (space,) = new.spaces
    if space not in old.spaces and not IPv4Network(cidr).subnet_of(IPv4Network(space)):
        both = _common_supernet(IPv4Network(cidr), IPv4Network(space))
        yield (
            f"The address space {space} does not hold the subnet {name} ({cidr}), and Azure refuses that while the "
            f"subnet exists. Set network.addressSpace to one that holds both, such as {both}. {how_to_move} "
            "Narrow the address space after that."
        )
    if users and new.ranges.get(name, cidr) != cidr:
        yield f"{in_use}, so Azure refuses to change its range to {new.ranges[name]}. {how_to_move}"
    for other, other_cidr in new.ranges.items():
        is_unchanged = old.ranges.get(other) == other_cidr
        if other == name or is_unchanged:
            continue
        if other.lower() == name.lower():
            yield f"Azure compares names without case, so the new subnet {other} is the same as {name}. {way_out}"
        if IPv4Network(other_cidr).overlaps(IPv4Network(cidr)):
            yield f"The subnet {other} ({other_cidr}) would overlap {name} ({cidr}), which still exists then. {way_out}"
    if name not in new.ranges and any(user not in leaving_users for user in users):
        # Running tasks would lose their NFS shares and private endpoints before the old nodes have drained.
        yield f"{in_use}, so it cannot go in the same deploy that moves them. {how_to_move}"


def _common_supernet(one: IPv4Network, other: IPv4Network) -> IPv4Network:
    while not other.subnet_of(one):
        one = one.supernet()
    return one
