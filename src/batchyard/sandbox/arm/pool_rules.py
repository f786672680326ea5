"""These are the rules by which Batch refuses a pool's definition, whatever else exists in the subscription."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from batchyard.sandbox.arm.machine_rules import problems_of_machines
from batchyard.sandbox.batch.pools.sizes import cores_of
from batchyard.sandbox.world import Json

_RETIRED_PROPERTIES = ("certificates", "applicationLicenses", "resourceTags", "targetNodeCommunicationMode")
_MAX_SLOTS_PER_CORE = 4
_MAX_SLOTS = 256
_MAX_START_TASK_CHARACTERS = 32_768
_MAX_MOUNTS = 10
_MAX_NAT_POOLS = 5
_LEAST_PORTS_IN_NAT_POOL = 40
_RESERVED_FRONTEND_RANGE = (50_000, 55_000)
_NODE_AGENT_PORTS = [29876, 29877]
_MAX_SECURITY_RULES = 25
_LOWEST_PRIORITY_NUMBER = 150
_HIGHEST_PRIORITY_NUMBER = 4096


def problems_of_pool(config: Json) -> Iterator[str]:
    """Yields each reason for which Azure would refuse a pool.

    A later check may rely on what an earlier one requires, so a caller must stop at the first problem.
    """
    yield from _general_problems(config)
    yield from problems_of_machines(config)
    yield from _start_task_problems(config)
    yield from _network_problems(config.get("networkConfiguration", {}))
    yield from _identity_problems(config)
    yield from _mount_problems(config.get("mountConfiguration", []))


def _general_problems(config: Json) -> Iterator[str]:
    for key in _RETIRED_PROPERTIES:
        if key in config:
            yield f"{key} is retired."
    if not re.fullmatch(r"standard_[a-z]+\d[\w-]*", config.get("vmSize", "").lower()):
        yield "vmSize is not valid."
    if "virtualMachineConfiguration" not in config.get("deploymentConfiguration", {}):
        yield "deploymentConfiguration.virtualMachineConfiguration is required."
    if config.get("taskSlotsPerNode", 1) > min(_MAX_SLOTS_PER_CORE * cores_of(config["vmSize"]), _MAX_SLOTS):
        yield "taskSlotsPerNode is more than four times the cores, or more than 256."
    if len(config.get("scaleSettings", {})) > 1:
        yield "autoScale and fixedScale exclude each other."


def _start_task_problems(config: Json) -> Iterator[str]:
    start_task = config.get("startTask", {})
    user = start_task.get("userIdentity", {}).get("userName")
    pool_users = [account["name"] for account in config.get("userAccounts", [])]
    if user and user not in pool_users:
        yield f"The start task's user {user} is not on the pool."
    if len(str(start_task)) > _MAX_START_TASK_CHARACTERS:
        yield "startTask is longer than 32768 characters."


def _network_problems(network: Json) -> Iterator[str]:
    addresses = network.get("publicIPAddressConfiguration", {})
    if (addresses.get("provision") == "UserManaged") != bool(addresses.get("ipAddressIds")):
        yield "ipAddressIds is required with UserManaged, and allowed only then."
    if addresses.get("provision") == "NoPublicIPAddresses":
        if "subnetId" not in network:
            yield "A pool without public addresses needs a subnet."
        if "endpointConfiguration" in network:
            yield "A pool without public addresses cannot have inbound NAT pools."

    nat_pools = network.get("endpointConfiguration", {}).get("inboundNatPools", [])
    if len(nat_pools) > _MAX_NAT_POOLS or not _are_frontend_ports_valid(nat_pools):
        yield "A pool has at most 5 inbound NAT pools, each with 40 or more ports of its own outside 50000-55000."
    backend_ports = [nat_pool["backendPort"] for nat_pool in nat_pools]
    if _has_duplicates(_NODE_AGENT_PORTS + backend_ports):
        yield "Backend ports are unique, and not 29876 or 29877."
    if not _are_security_rules_valid(nat_pools):
        yield "A pool has at most 25 rules, with unique priorities from 150 to 4096."


def _are_frontend_ports_valid(nat_pools: list[Json]) -> bool:
    """Tells whether each range of ports is wide enough, and overlaps neither another nor the reserved one."""
    ranges = [(nat_pool["frontendPortRangeStart"], nat_pool["frontendPortRangeEnd"]) for nat_pool in nat_pools]
    if any(last - first + 1 < _LEAST_PORTS_IN_NAT_POOL for first, last in ranges):
        return False
    neighbours = itertools.pairwise(sorted([_RESERVED_FRONTEND_RANGE, *ranges]))
    return all(end_of_lower < start_of_higher for (_, end_of_lower), (start_of_higher, _) in neighbours)


def _are_security_rules_valid(nat_pools: list[Json]) -> bool:
    priorities = []
    for nat_pool in nat_pools:
        priorities += [rule["priority"] for rule in nat_pool.get("networkSecurityGroupRules", [])]
    if len(priorities) > _MAX_SECURITY_RULES or _has_duplicates(priorities):
        return False
    return all(_LOWEST_PRIORITY_NUMBER <= priority <= _HIGHEST_PRIORITY_NUMBER for priority in priorities)


def _has_duplicates(numbers: list[int]) -> bool:
    return len(set(numbers)) < len(numbers)


def _identity_problems(config: Json) -> Iterator[str]:
    pool_identities = {identity.lower() for identity in config.get("identity", {}).get("userAssignedIdentities", [])}
    for identity in _identity_references(config):
        if identity.lower() not in pool_identities:
            yield f"{identity} is not on the pool."


def _identity_references(value: Any) -> Iterator[str]:
    """Yields the resource id in every `identityReference`, at any depth of the value."""
    if isinstance(value, dict):
        if "identityReference" in value:
            yield value["identityReference"]["resourceId"]
        for item in value.values():
            yield from _identity_references(item)
    elif isinstance(value, list):
        for item in value:
            yield from _identity_references(item)


def _mount_problems(mounts: list[Json]) -> Iterator[str]:
    if len(mounts) > _MAX_MOUNTS:
        yield "A pool has at most 10 mounts."
    for mount in mounts:
        blob_mount = mount.get("azureBlobFileSystemConfiguration")
        if len(mount) != 1:
            yield "A mount has exactly one configuration."
        elif blob_mount and len(blob_mount.keys() & {"accountKey", "sasKey", "identityReference"}) != 1:
            yield "A blobfuse mount takes exactly one of accountKey, sasKey and identityReference."
