"""Inbound NAT pools, which open ports on a pool's nodes, and the subnet rules without which they would admit nobody."""

from collections.abc import Mapping

from batchyard.plan.names import digest
from batchyard.plan.wire import Body
from batchyard.spec import NetworkSpec, PoolSpec

# Priorities must differ across all of a pool's rules, so each NAT pool gets a block of them.
_FIRST_POOL_PRIORITY = 200
_PRIORITIES_PER_NAT_POOL = 100
# A subnet's rules take these, which lie after batchyard's rules of fixed priority and within Azure's limit of 4096.
_SUBNET_PRIORITIES = range(1000, 4000)
# Azure allows a rule's name 80 characters, and a hash follows this stem.
_LONGEST_RULE_STEM = 70


def nat_pools(pool: PoolSpec) -> list[Body]:
    """Returns the NAT pools of a pool's body. Each admits its `allowFrom`, and its last rule denies everyone else."""
    bodies = []
    for index, (name, nat) in enumerate(sorted(pool.inbound_nat.items())):
        first_priority = _FIRST_POOL_PRIORITY + _PRIORITIES_PER_NAT_POOL * index
        last_priority = first_priority + _PRIORITIES_PER_NAT_POOL - 1
        rules = [
            {"priority": priority, "access": "Allow", "sourceAddressPrefix": source}
            for priority, source in enumerate(nat.allow_from, first_priority)
        ]
        rules.append({"priority": last_priority, "access": "Deny", "sourceAddressPrefix": "*"})
        bodies.append(
            {
                "name": name,
                "protocol": nat.protocol.upper(),
                "backendPort": nat.backend_port,
                "frontendPortRangeStart": nat.frontend_ports[0],
                "frontendPortRangeEnd": nat.frontend_ports[1],
                "networkSecurityGroupRules": rules,
            }
        )
    return bodies


def subnet_rules(network: NetworkSpec, subnet: str, pools: Mapping[str, PoolSpec]) -> list[Body]:
    """Returns the rules that let the NAT pools' traffic through the subnet's network security group.

    Batch applies a pool's own rules only at each node's network interface, and traffic must pass both.
    """
    rules: dict[int, Body] = {}
    for pool_name, pool in sorted(pools.items()):
        if network.subnet_for(pool.subnet) != subnet:
            continue
        for nat_name, nat in sorted(pool.inbound_nat.items()):
            # The priority comes from the names and not from the position, so that a new pool renumbers another rule
            # only if the two happen to get the same priority.
            name_hash = digest([pool_name, nat_name], 6)
            priority = _SUBNET_PRIORITIES[int(name_hash, 16) % len(_SUBNET_PRIORITIES)]
            while priority in rules:
                priority += 1
            stem = f"{pool_name}.{nat_name}"[:_LONGEST_RULE_STEM]
            rules[priority] = {
                "name": f"{stem}.{name_hash}",
                "priority": priority,
                "direction": "Inbound",
                "access": "Allow",
                "protocol": nat.protocol.capitalize(),
                "sourceAddressPrefixes": list(nat.allow_from),
                "sourcePortRange": "*",
                "destinationAddressPrefix": "*",
                "destinationPortRange": str(nat.backend_port),
            }
    return list(rules.values())
