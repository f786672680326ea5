"""The rules by which Azure's services refuse a resource, even though its name and the types of its inputs are valid.

`check` applies them. The rules for pools are in `pool_rules`.
"""

import itertools
import re
from collections.abc import Callable
from ipaddress import IPv4Network

from batchyard.sandbox.arm import monitor_rules
from batchyard.sandbox.arm.encryption import check_encryption
from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.locks import LOCK, check_lock
from batchyard.sandbox.arm.user_subscription import check_mode
from batchyard.sandbox.roles import PERMISSIONS, role_id_of
from batchyard.sandbox.world import Json, Resource, World

_MAX_TAGS = 50
_MAX_TAGS_ON_DNS_AND_SECRETS = 15
_LOWEST_PRIORITY_NUMBER = 100
_HIGHEST_PRIORITY_NUMBER = 4096
_LEAST_NFS_SHARE_GIB = 100
_MAX_LIFECYCLE_RULES = 100
_PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
_ENDPOINT_GROUPS_BY_COLLECTION = {
    "storageAccounts": {"blob", "file"},
    "vaults": {"vault"},
    "registries": {"registry"},
    "batchAccounts": {"batchAccount", "nodeManagement"},
}
"""The services that a private endpoint can reach, by the segment before the name in its target's id."""


def _grant_of(inputs: Json) -> tuple[str, str, str]:
    """Returns an assignment's principal, role and scope. Two assignments that share all three are duplicates."""
    return inputs["principalId"].lower(), role_id_of(inputs), inputs["scope"].lower()


def _check_role_assignment(world: World, resource_id: str, inputs: Json) -> None:
    if role_id_of(inputs) not in PERMISSIONS:
        raise ArmError("NotModelled", f"The sandbox does not model the role {inputs['roleDefinitionId']}.")
    if inputs.get("principalType", "ServicePrincipal") != "ServicePrincipal":
        raise ArmError("UnmatchedPrincipalType", "Every principal of the sandbox is a ServicePrincipal.")
    for other in world.of_type("authorization:RoleAssignment"):
        is_same_grant = _grant_of(other.inputs) == _grant_of(inputs)
        if other.id != resource_id and is_same_grant:
            raise ArmError("RoleAssignmentExists", "The role assignment already exists.")
        if other.id == resource_id and not is_same_grant:
            raise ArmError("RoleAssignmentUpdateNotPermitted", "The principal, role and scope cannot be updated.")


def _check_subnet(world: World, resource_id: str, inputs: Json) -> None:
    network_id = resource_id.rpartition("/subnets/")[0]
    network = world.resources[network_id.lower()]
    addresses = IPv4Network(inputs["addressPrefix"])
    address_space = network.inputs["addressSpace"]["addressPrefixes"]
    if not any(addresses.subnet_of(IPv4Network(prefix)) for prefix in address_space):
        raise ArmError("NetcfgSubnetRangeOutsideVnet", f"{addresses} is outside the network's address space.")
    for other in world.of_type("network:Subnet"):
        is_sibling = other.id != resource_id and other.id.startswith(f"{network_id}/")
        if is_sibling and addresses.overlaps(IPv4Network(other.inputs["addressPrefix"])):
            raise ArmError("NetcfgSubnetRangesOverlap", f"{addresses} overlaps {other.id}.")
    old = world.find(resource_id)
    pool_networks = [pool.inputs.get("networkConfiguration", {}) for pool in world.of_type("batch:Pool")]
    is_used = any(each.get("subnetId", "").lower() == resource_id.lower() for each in pool_networks)
    if old and is_used and old.inputs["addressPrefix"] != inputs["addressPrefix"]:
        raise ArmError("InUseSubnetCannotBeUpdated", f"The subnet {resource_id} is in use.")


def _check_security_group(world: World, resource_id: str, inputs: Json) -> None:
    rules = inputs.get("securityRules", [])
    are_unique = len({(rule["direction"], rule["priority"]) for rule in rules}) == len(rules)
    are_in_range = all(_LOWEST_PRIORITY_NUMBER <= rule["priority"] <= _HIGHEST_PRIORITY_NUMBER for rule in rules)
    if not are_unique or not are_in_range:
        raise ArmError("SecurityRuleConflict", "Priorities run from 100 to 4096, and are unique in a direction.")
    for rule in rules:
        ranges = [IPv4Network(prefix) for prefix in rule.get("sourceAddressPrefixes", [])]
        if any(one.overlaps(other) for one, other in itertools.combinations(ranges, 2)):
            raise ArmError("OverlappingSubnetsNotPermittedInSecurityRule", f"The ranges of {rule['name']} overlap.")


def _check_public_address(world: World, resource_id: str, inputs: Json) -> None:
    if re.search("login|microsoft|windows", inputs.get("dnsSettings", {}).get("domainNameLabel", "")):
        raise ArmError("DomainNameLabelReserved", "The domain name label holds a reserved word.")


def _check_batch_account(world: World, resource_id: str, inputs: Json) -> None:
    check_mode(world, resource_id, inputs)
    by_identity = inputs.get("autoStorage", {}).get("authenticationMode") == "BatchAccountManagedIdentity"
    if by_identity and inputs.get("identity", {}).get("type", "None") == "None":
        raise ArmError("InvalidRequestBody", "Auto-storage by managed identity needs an identity on the account.")
    storage = world.find(inputs.get("autoStorage", {}).get("storageAccountId", ""))
    if storage and not by_identity and storage.inputs.get("allowSharedKeyAccess") is False:
        raise ArmError("InvalidStorageAccount", "Auto-storage by key needs a storage account that allows keys.")


def _check_application(world: World, resource_id: str, inputs: Json) -> None:
    account = world.resources[resource_id.lower().partition("/applications/")[0]]
    if "autoStorage" not in account.inputs:
        raise ArmError("AccountNotEnabledForAutoStorage", "The account is not enabled for auto storage.")


def _check_storage_account(world: World, resource_id: str, inputs: Json) -> None:
    for rule in inputs.get("networkRuleSet", {}).get("ipRules", []):
        source = rule["iPAddressOrRange"]
        is_private = any(IPv4Network(source).subnet_of(IPv4Network(private)) for private in _PRIVATE_RANGES)
        # A storage firewall takes only public ranges, and a /31 or /32 must be written as single addresses.
        if is_private or source.endswith(("/31", "/32")):
            raise ArmError("InvalidValuesForRequestParameters", f"The firewall does not take {source}.")


def _check_share(world: World, resource_id: str, inputs: Json) -> None:
    if inputs.get("enabledProtocols") != "NFS":
        return
    account_id = resource_id.partition("/fileServices/")[0]
    account = world.resources[account_id.lower()]
    if account.inputs["kind"] != "FileStorage" or inputs["shareQuota"] < _LEAST_NFS_SHARE_GIB:
        raise ArmError("InvalidHeaderValue", "An NFS share needs a premium FileStorage account, and at least 100 GiB.")


def _check_lifecycle_policy(world: World, resource_id: str, inputs: Json) -> None:
    rules = inputs["policy"]["rules"]
    names = [rule["name"] for rule in rules]
    if not 0 < len(rules) <= _MAX_LIFECYCLE_RULES:
        raise ArmError("InvalidManagementPolicyRule", f"A policy has 1 to {_MAX_LIFECYCLE_RULES} rules.")
    if len(set(names)) < len(names) or not all(re.fullmatch("[A-Za-z0-9]{1,256}", name) for name in names):
        raise ArmError("InvalidManagementPolicyRule", "Each rule needs a name of its own, of letters and digits.")
    for rule in rules:
        for action in rule["definition"]["actions"].get("baseBlob", {}).values():
            days = action.get("daysAfterModificationGreaterThan", 0)
            if days < 0 or days != int(days):
                raise ArmError("InvalidManagementPolicyRule", f"The age in {rule['name']} must be whole days.")
    world.notice("The lifecycle policy was validated, but the sandbox deletes no blob because of its age.")


def _check_private_endpoint(world: World, resource_id: str, inputs: Json) -> None:
    for connection in inputs["privateLinkServiceConnections"]:
        collection = connection["privateLinkServiceId"].split("/")[-2]
        offered_groups = _ENDPOINT_GROUPS_BY_COLLECTION.get(collection, set())
        if not offered_groups.issuperset(connection["groupIds"]):
            raise ArmError("IncorrectPrivateLinkServiceConnectionGroupId", f"{connection['groupIds']} is not on offer.")


def _check_interface(world: World, resource_id: str, inputs: Json) -> None:
    for configuration in inputs["ipConfigurations"]:
        subnet = world.find(configuration["subnet"]["id"])
        address = configuration.get("privateIPAddress")
        if address and subnet and not IPv4Network(address).subnet_of(IPv4Network(subnet.inputs["addressPrefix"])):
            raise ArmError("PrivateIPAddressNotInSubnet", f"{address} is not in {subnet.id}.")


def _check_machine(world: World, resource_id: str, inputs: Json) -> None:
    _require_unchanged(world, resource_id, inputs, "osProfile", "zones", "availabilitySet")
    for data_disk in inputs["storageProfile"].get("dataDisks", []):
        disk = world.find(data_disk["managedDisk"]["id"])
        if disk and disk.inputs.get("zones") != inputs.get("zones"):
            raise ArmError("BadRequest", "A disk can be attached only in its own zone.")


def _check_disk(world: World, resource_id: str, inputs: Json) -> None:
    _require_unchanged(world, resource_id, inputs, "zones")


def _require_unchanged(world: World, resource_id: str, inputs: Json, *keys: str) -> None:
    old = world.find(resource_id)
    if old is None:
        return
    for key in keys:
        if old.inputs.get(key) != inputs.get(key):
            raise ArmError("PropertyChangeNotAllowed", f"Changing property '{key}' is not allowed.")


def _check_run_command(world: World, resource_id: str, inputs: Json) -> None:
    """Refuses nothing. Only Slurm's VMs have run commands, so this is where the user learns that none is run."""
    world.notice("Slurm's VMs were validated, but their scripts were not run, so there is no Slurm to submit to.")


_RULES: dict[str, Callable[[World, str, Json], None]] = {
    "authorization:RoleAssignment": _check_role_assignment,
    LOCK: check_lock,
    "compute:Disk": _check_disk,
    "compute:VirtualMachine": _check_machine,
    "compute:VirtualMachineRunCommandByVirtualMachine": _check_run_command,
    "network:NetworkInterface": _check_interface,
    "network:PublicIPAddress": _check_public_address,
    "network:Subnet": _check_subnet,
    "network:NetworkSecurityGroup": _check_security_group,
    "network:PrivateEndpoint": _check_private_endpoint,
    "storage:FileShare": _check_share,
    "storage:ManagementPolicy": _check_lifecycle_policy,
    "storage:StorageAccount": _check_storage_account,
    "batch:Application": _check_application,
    "batch:BatchAccount": _check_batch_account,
    **monitor_rules.RULES,
}


def check(world: World, token: str, resource_id: str, inputs: Json, old: Resource | None) -> None:
    """Raises ArmError if Azure would refuse to create the resource, or to update `old`, with these inputs.

    :param token: The resource's type, such as `network:Subnet`.
    """
    if old and old.inputs.get("location") != inputs.get("location"):
        raise ArmError("InvalidResourceLocation", f"'{resource_id}' already exists in {old.inputs.get('location')}.")
    max_tags = _MAX_TAGS_ON_DNS_AND_SECRETS if token.startswith(("privatedns:", "keyvault:Secret")) else _MAX_TAGS
    if len(inputs.get("tags", {})) > max_tags:
        raise ArmError("InvalidTagCount", f"'{resource_id}' has too many tags.")
    check_encryption(world, token, inputs, old)
    if token in _RULES:
        _RULES[token](world, resource_id, inputs)
