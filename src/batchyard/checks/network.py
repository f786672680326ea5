"""Rules for the network."""

import itertools
from collections.abc import Iterator
from ipaddress import IPv4Network

from batchyard.checks.rule import Problem, Rule, case_clashes
from batchyard.spec import StackSpec

_SMALLEST_PREFIX = 29


def _ranges(spec: StackSpec) -> Iterator[Problem]:
    space = IPv4Network(spec.network.address_space)
    ranges = {name: IPv4Network(cidr) for name, cidr in spec.network.ranges.items()}
    for name, subnet in ranges.items():
        path = f"network.subnets.{name}.cidr" if spec.network.subnets else "network.addressSpace"
        if not subnet.subnet_of(space):
            message = f"This is outside the address space {space}."
            yield Problem(path, str(subnet), message, "Move it inside, or change network.addressSpace.")
        if subnet.prefixlen > _SMALLEST_PREFIX:
            yield Problem(path, str(subnet), f"Azure's smallest subnet is a /{_SMALLEST_PREFIX}.", "Widen it.")
    for (name, subnet), (other_name, other) in itertools.combinations(ranges.items(), 2):
        if subnet.overlaps(other):
            message = f"This overlaps the subnet {name} ({subnet})."
            yield Problem(f"network.subnets.{other_name}.cidr", str(other), message, "Give each its own range.")


def _unplaced_pools(spec: StackSpec) -> Iterator[Problem]:
    for name, pool in spec.pools.items():
        if spec.network.subnet_for(pool.subnet) is None:
            fix = f"Set it to one of: {', '.join(spec.network.ranges)}."
            yield Problem(f"pools.{name}.subnet", None, "There are several subnets, and none is called nodes.", fix)


RULES = (
    Rule("subnet-range", _ranges),
    Rule("subnet-not-chosen", _unplaced_pools, needs=("network",)),
    Rule("name-clash", lambda spec: case_clashes("network.subnets", spec.network.subnets)),
)
