"""Rules for the network."""

import itertools
from collections.abc import Iterator
from ipaddress import IPv4Network

from batchyard.checks.rule import Problem, Rule, case_clashes, each_pool, repeats
from batchyard.spec import PoolSpec, StackSpec

_SMALLEST_PREFIX = 29
_RESERVED_ADDRESSES = 5
_MAX_NAT_RULES = 25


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
            fix = f"Set it to one of: {', '.join(spec.network.subnet_names)}."
            yield Problem(f"pools.{name}.subnet", None, "There are several subnets, and none is called nodes.", fix)


def _full_subnets(spec: StackSpec) -> Iterator[Problem]:
    for name, cidr in spec.network.ranges.items():
        nodes = sum(pool.max_nodes or 0 for pool in spec.pools.values() if spec.network.subnet_for(pool.subnet) == name)
        if nodes > (usable := IPv4Network(cidr).num_addresses - _RESERVED_ADDRESSES) > 0:
            path = f"network.subnets.{name}.cidr" if spec.network.subnets else "network.addressSpace"
            yield Problem(
                path, cidr, f"This has {usable} usable addresses, and its pools may have {nodes} nodes.", "Widen it."
            )


def _reachability(spec: StackSpec) -> Iterator[Problem]:
    endpoints, add = spec.network.private_endpoints, "Add {} to network.privateEndpoints."
    for name, pool in spec.pools.items():
        if spec.network.outbound == "none" and not pool.public_ips and "nodeManagement" not in endpoints:
            yield Problem(
                "network.outbound", "none", f"The nodes of {name} could not reach Batch.", add.format("nodeManagement")
            )
    if not spec.account.public_access and (missing := sorted({"batchAccount", "nodeManagement"} - set(endpoints))):
        yield Problem(
            "account.publicAccess", False, "Nothing could reach the account.", add.format(" and ".join(missing))
        )
    if spec.storage and not spec.storage.public_access and "blob" not in endpoints:
        yield Problem("storage.publicAccess", False, "Nothing could reach the containers.", add.format("blob"))


def _idle_endpoints(spec: StackSpec) -> Iterator[Problem]:
    own_storage = spec.storage if spec.storage and not spec.storage.existing else None
    has_target = {
        "blob": own_storage,
        "file": own_storage and own_storage.shares,
        "vault": any(not certificate.vault_id for certificate in spec.certificates.values()),
    }
    for endpoint in spec.network.private_endpoints:
        if not has_target.get(endpoint, not spec.account.existing):
            message = "The stack creates no such service, and leaves existing ones as they are."
            yield Problem("network.privateEndpoints", endpoint, message, "Remove it.")


def _nat_pools(pool: PoolSpec) -> Iterator[Problem]:
    nats = sorted(pool.inbound_nat.items())
    if nats and not pool.public_ips:
        yield Problem("inboundNat", None, "Inbound ports need a public address.", "Set publicIps to true.")
    yield from case_clashes("inboundNat", pool.inbound_nat)
    yield from repeats({f"inboundNat.{name}.backendPort": nat.backend_port for name, nat in nats})
    for (name, nat), (other_name, other) in itertools.combinations(nats, 2):
        if nat.frontend_ports[0] <= other.frontend_ports[1] and other.frontend_ports[0] <= nat.frontend_ports[1]:
            yield Problem(
                f"inboundNat.{other_name}.frontendPorts", None, f"These overlap those of {name}.", "Move one range."
            )
    for name, nat in nats:
        if (ports := nat.frontend_ports[1] - nat.frontend_ports[0] + 1) < (pool.max_nodes or 0):
            message = f"Each node takes a port, and there are {ports} for {pool.max_nodes} nodes."
            yield Problem(f"inboundNat.{name}.frontendPorts", None, message, "Widen the range.")
    if (rules := sum(len(nat.allow_from) + 1 for _, nat in nats)) > _MAX_NAT_RULES:
        message = f"With a closing rule for each port these make {rules} rules, and Batch allows {_MAX_NAT_RULES}."
        yield Problem("inboundNat", None, message, "Merge addresses into ranges.")


def _open_logins(pool: PoolSpec) -> Iterator[Problem]:
    for name, nat in pool.inbound_nat.items():
        if nat.backend_port in (22, 3389) and "0.0.0.0/0" in nat.allow_from:
            yield Problem(f"inboundNat.{name}.allowFrom", None, "Anyone may try to log in.", "List your own addresses.")


RULES = (
    Rule("subnet-range", _ranges),
    Rule("subnet-not-chosen", _unplaced_pools, needs=("network",)),
    Rule("subnet-too-small", _full_subnets, needs=("network",)),
    Rule("name-clash", lambda spec: case_clashes("network.subnets", spec.network.subnets)),
    Rule("unreachable", _reachability, needs=("network",)),
    Rule("idle-endpoint", _idle_endpoints, needs=("storage", "certificates"), severity="warning"),
    Rule("nat-ports", each_pool(_nat_pools)),
    Rule("open-login", each_pool(_open_logins), severity="warning"),
)
