"""Imports the subnets that nodes are in, their public addresses, and the ports that are open on them.

A "twin" is the config of a new pool, which is made from the definition of an old one. A `Node` is one property of that
definition. Its `to_...` methods return its value, and note for the import's report which key of the config it became.
"""

import ipaddress
from collections.abc import Sequence

from batchyard.importers.config import Commented, Config, present, slug, unique
from batchyard.importers.pools.draft import Draft, Twin
from batchyard.importers.pools.source import Node
from batchyard.spec.resource_ids import name_of
from batchyard.spec.values import FILL_IN

_EVERYONE = ipaddress.IPv4Network("0.0.0.0/0")


def add_subnets(draft: Draft, twins: Sequence[Twin]) -> None:
    """Puts each twin in the subnet of its old pool. If no pool has one, the stack makes a network."""
    subnets: dict[str, str] = {}
    names_by_id: dict[str, str] = {}
    for twin in twins:
        subnet_id = _subnet_of(twin).to_text("network.existing.subnets")
        if subnet_id and subnet_id.lower() not in names_by_id:
            name = unique(slug(name_of(subnet_id)), subnets)
            subnets[name] = subnet_id
            names_by_id[subnet_id.lower()] = name
    if not subnets:
        if twins and all(twin.config.get("publicIps") for twin in twins):
            comment = "The stack makes a network. It needs no NAT gateway while every pool has publicIps."
            draft.sections["network"] = {Commented("outbound", comment): "none"}
        return
    draft.sections["network"] = {"existing": {"subnets": subnets}}
    first = next(iter(subnets))
    for twin in twins:
        source = _subnet_of(twin)
        if not source:
            twin.ask(source, f"The old pool is in no subnet, and a new one must be. Check that {first} suits it.")
        if len(subnets) > 1:
            twin.config["subnet"] = names_by_id.get(source.text.lower(), first)


def _subnet_of(twin: Twin) -> Node:
    return twin.pool["networkConfiguration.subnetId"]


def add_network(twin: Twin) -> None:
    """Gives the twin all the network settings of its old pool, apart from the subnet."""
    network = twin.pool["networkConfiguration"]
    is_accelerated = network["enableAcceleratedNetworking"].to_flag("acceleratedNetworking")
    twin.config.update(present(acceleratedNetworking=is_accelerated, publicIps=_has_public_address(twin)))
    scope = network["dynamicVNetAssignmentScope"]
    is_scoped_to_job = scope.to_choice("overrides", {"job": True})
    if is_scoped_to_job:
        twin.override("networkConfiguration.dynamicVnetAssignmentScope", "job")
    elif scope.text.lower() == "none":
        scope.mapped_to_default()

    nat_pools: Config = {}
    for source in network["endpointConfiguration.inboundNatPools"].items:
        entry = _nat_pool(twin, source)
        if not entry["allowFrom"]:
            twin.leave_out(source, "None of its rules allows an address that batchyard can write.")
            continue
        name = unique(slug(source["name"].to_text("inboundNat")), nat_pools)
        if name != source["name"].text:
            source["name"].changed(f"It is called {name}, which is a valid name.")
        nat_pools[name] = entry
    twin.config.update(present(inboundNat=nat_pools))


def _has_public_address(twin: Twin) -> bool:
    """Tells whether the old pool has a public address. Unlike batchyard, Batch gives one by default.

    It also reports what becomes of the pool's address settings, and asks the user about addresses of their own.
    """
    addresses = twin.pool["networkConfiguration.publicIPAddressConfiguration"]
    provision = addresses.either("provision", "ipAddressProvisioningType")
    kinds = {"BatchManaged": "batch", "UserManaged": "own", "NoPublicIPAddresses": "none"}
    kind = provision.to_choice("publicIps", kinds)
    if kind == "own" or addresses["ipAddressIds"]:
        note = "An address serves one pool, and the old pool has these. Batch makes the new pool's for now."
        provision.changed(note)
        twin.fill_in(addresses["ipAddressIds"], f"{note} To have your own, list others under publicIps.")
    for family in addresses["ipFamilies"].items:
        if family.text.lower() == "ipv4":
            family.mapped_to_default()
    return kind != "none"


def _nat_pool(twin: Twin, source: Node) -> Config:
    # Terraform has the range as one text.
    ports = source["frontendPortRange"].to_text("inboundNat")
    if not ports:
        first = source["frontendPortRangeStart"].to_number("inboundNat")
        last = source["frontendPortRangeEnd"].to_number("inboundNat")
        ports = f"{first}-{last}"
        if first is None or last is None:
            ports = FILL_IN
            twin.ask(source, "Fill in the range of frontendPorts, such as 15000-15099.")
    return {
        **present(
            # TCP is the default, so it is not written.
            protocol=source["protocol"].to_choice("inboundNat", {"TCP": None, "UDP": "udp"}),
            backendPort=source["backendPort"].to_number("inboundNat"),
        ),
        "frontendPorts": ports,
        "allowFrom": _allowed_ranges(twin, source["networkSecurityGroupRules"]),
    }


def _allowed_ranges(twin: Twin, rules: Node) -> list[str]:
    """Returns the ranges that the rules let in. Of the rules that match an address, the first by priority wins."""
    if not rules:
        # Batch opens a port that has no rules to everyone.
        return [str(_EVERYONE)]
    allowed: list[ipaddress.IPv4Network] = []
    denied: list[ipaddress.IPv4Network] = []
    for rule in sorted(rules.items, key=lambda rule: rule["priority"].to_number("inboundNat") or 0):
        rule.changed("`allowFrom` lists the addresses that the rules let in, and all others are denied.")
        addresses = _range_of(rule["sourceAddressPrefix"])
        if rule["access"].text.lower() != "allow":
            # A source that is no IPv4 range, such as a service tag, is taken to deny every address.
            denied.append(addresses or _EVERYONE)
        elif addresses is None:
            twin.leave_out(rule, "`allowFrom` takes IPv4 addresses, and no service tags.")
        else:
            remaining = _without(addresses, denied)
            if not remaining:
                twin.leave_out(rule, "An earlier rule may deny all of these addresses.")
            elif any(ports.text != "*" for ports in rule["sourcePortRanges"].items):
                twin.fill_in(rule["sourcePortRanges"], "`allowFrom` lets these addresses in from any source port.")
            allowed += remaining
    return [str(addresses) for addresses in ipaddress.collapse_addresses(allowed)]


def _range_of(source: Node) -> ipaddress.IPv4Network | None:
    """Returns the addresses that a rule's source stands for, or None for a service tag or an IPv6 range."""
    if source.text.lower() in ("*", "internet"):
        return _EVERYONE
    try:
        return ipaddress.IPv4Network(source.text.strip(), strict=False)
    except ValueError:
        return None


def _without(addresses: ipaddress.IPv4Network, holes: list[ipaddress.IPv4Network]) -> list[ipaddress.IPv4Network]:
    """Returns the ranges that are left of `addresses` once the holes are cut out."""
    parts = [addresses]
    for hole in holes:
        kept = []
        for part in parts:
            if hole.subnet_of(part):
                kept += list(part.address_exclude(hole))
            elif not part.subnet_of(hole):
                kept.append(part)
        parts = kept
    return parts
