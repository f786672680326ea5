"""What deploying a config asks of a subscription: permissions, resource providers, images and plain VMs.

`batchyard doctor` compares these with what Azure has. An "action" is one permission of an Azure role. The lists here
follow what the components declare, so a new type of resource there needs its action here.
"""

from collections.abc import Iterator

from batchyard.plan.access.assignments import existing_identities
from batchyard.plan.access.container_access import listed_grants
from batchyard.plan.auto_storage import file_uploads, has_auto_storage, uploads_of_pool
from batchyard.plan.chosen_names import nameable_resources
from batchyard.plan.encryption import key_grants
from batchyard.plan.job.settings import storage_grants_of
from batchyard.plan.late import Late
from batchyard.plan.locks import MAKE_LOCK
from batchyard.plan.monitoring.alerts import LogRule, alert_rules
from batchyard.plan.monitoring.budget import other_group
from batchyard.plan.monitoring.workspace import makes_workspace, needs_setting
from batchyard.plan.pool.client_grants import client_storage_grants, submitters_storage_grants
from batchyard.plan.pool.deployed import as_deployed
from batchyard.plan.pool.grants import Grant, pool_grants
from batchyard.plan.stack_context import StackContext
from batchyard.spec import QuotasSpec, StackSpec
from batchyard.spec.slurm import MachinesSpec

MarketplaceImage = tuple[str, str, str]
"""An image is named by its publisher, offer and SKU, in lower case."""

ASSIGN_ROLES = "Microsoft.Authorization/roleAssignments/write"
MAKE_GROUP = "Microsoft.Resources/subscriptions/resourceGroups/write"
_BATCH = "Microsoft.Batch/batchAccounts"
_IDENTITIES = "Microsoft.ManagedIdentity/userAssignedIdentities"
_NETWORK = "Microsoft.Network"
_STORAGE = "Microsoft.Storage/storageAccounts"
_JOIN_SUBNET = f"{_NETWORK}/virtualNetworks/subnets/join/action"
_LIST_KEYS = f"{_STORAGE}/listKeys/action"
_INSIGHTS = "Microsoft.Insights"
_WORKSPACES = "Microsoft.OperationalInsights/workspaces"
_SEND_TO_WORKSPACE = f"{_WORKSPACES}/sharedKeys/action"
_MAKE_BUDGET = "Microsoft.Consumption/budgets/write"
_ALWAYS_REGISTERED = {"Microsoft.Authorization", "Microsoft.Consumption", "Microsoft.Resources"}


def group_actions(spec: StackSpec) -> set[str]:
    """Returns the actions that a deploy needs in the stack's resource group."""
    actions = {
        *_account_actions(spec),
        *_network_actions(spec),
        *_storage_actions(spec),
        *_vault_actions(spec),
        *_slurm_actions(spec),
        *_monitoring_actions(spec),
        *_lock_actions(spec),
    }
    if spec.role_assignments == "external":
        actions.discard(ASSIGN_ROLES)
    return actions


def subscription_actions(spec: StackSpec) -> set[str]:
    """Returns the actions that a deploy needs on the subscription, even once the resource group exists."""
    if spec.cost.budget and other_group(spec.resource_group, spec.account):
        return {_MAKE_BUDGET}
    return set()


def outside_actions(spec: StackSpec) -> dict[str, set[str]]:
    """Returns the actions that a deploy needs on each resource that the config names by its id."""
    actions: dict[str, set[str]] = {}
    for scope, action in _scopes_and_actions(spec):
        if action != ASSIGN_ROLES or spec.role_assignments != "external":
            actions.setdefault(scope, set()).add(action)
    return actions


def providers(spec: StackSpec) -> list[str]:
    """Returns the resource providers that must be registered in the subscription."""
    namespaces = {action.partition("/")[0] for action in group_actions(spec)}
    if spec.monitoring:
        # On an existing account, the diagnostic setting may be the only resource of this provider.
        namespaces.add(_INSIGHTS)
    if spec.account.is_user_subscription:
        # In this mode, the nodes are VMs of the subscription itself.
        namespaces |= {"Microsoft.Compute", _NETWORK}
    return sorted((namespaces | {"Microsoft.Batch"}) - _ALWAYS_REGISTERED)


def marketplace_images(spec: StackSpec) -> dict[str, MarketplaceImage]:
    """Returns each pool's image. A pool with a gallery image is left out."""
    images = {}
    for name, pool in spec.pools.items():
        image = as_deployed(pool).chosen_image
        if image.publisher and image.offer and image.sku:
            images[name] = (image.publisher, image.offer, image.sku)
    return images


def slurm_machines(spec: StackSpec) -> dict[str, MachinesSpec]:
    """Returns Slurm's controller and login VMs by config path. They use Compute's quota, and not Batch's."""
    if spec.slurm is None:
        return {}
    kinds = {"slurm.controller": spec.slurm.controller, "slurm.login": spec.slurm.login}
    return {path: machines for path, machines in kinds.items() if machines.count}


def _write_actions(parent: str, *types: str) -> list[str]:
    return [f"{parent}/{name}/write" for name in types]


def _batch_account_actions(spec: StackSpec) -> Iterator[str]:
    """Yields the actions that a deploy needs on the Batch account, whether the stack makes that or it exists."""
    yield f"{_BATCH}/read"
    if spec.pools:
        yield f"{_BATCH}/pools/write"
    if spec.existing_pools:
        yield f"{_BATCH}/pools/read"
    if spec.applications:
        yield from _write_actions(_BATCH, "applications", "applications/versions")


def _account_actions(spec: StackSpec) -> Iterator[str]:
    """Yields the actions for the Batch account and its auto-storage, and for the stack's identities and roles."""
    if any(kind == "identity" for kind, _ in nameable_resources(spec)):
        yield f"{_IDENTITIES}/write"
        yield f"{_IDENTITIES}/assign/action"
    if not spec.account.existing:
        yield f"{_BATCH}/write"
        yield ASSIGN_ROLES
        yield from _batch_account_actions(spec)
    if has_auto_storage(spec):
        yield f"{_STORAGE}/write"
    if any(file_uploads(spec)):
        # The files get a container in auto-storage, and the deployers get a role on that.
        yield f"{_STORAGE}/blobServices/containers/write"
        yield ASSIGN_ROLES
    if spec.account.diagnostics:
        yield "Microsoft.Insights/diagnosticSettings/write"
    if any(isinstance(grant.scope, Late) for grant in _grants(spec)):
        # A scope that is still a stand-in is a resource that the stack makes.
        yield ASSIGN_ROLES


def _network_actions(spec: StackSpec) -> Iterator[str]:
    network = spec.network
    if not network.existing:
        yield from _write_actions(_NETWORK, "virtualNetworks", "virtualNetworks/subnets", "networkSecurityGroups")
        yield _JOIN_SUBNET
        if network.outbound == "natGateway":
            yield from _write_actions(_NETWORK, "natGateways", "publicIPAddresses")
    if network.private_endpoints:
        yield from _write_actions(_NETWORK, "privateEndpoints", "privateEndpoints/privateDnsZoneGroups")
    if set(network.private_endpoints) - set(network.dns_zones):
        # The stack makes a DNS zone for each private endpoint for which the config names none.
        yield from _write_actions(_NETWORK, "privateDnsZones", "privateDnsZones/virtualNetworkLinks")


def _has_smb_share(spec: StackSpec) -> bool:
    return spec.storage is not None and any(share.protocol == "smb" for share in spec.storage.shares.values())


def _storage_actions(spec: StackSpec) -> Iterator[str]:
    storage = spec.storage
    if storage is None or storage.existing:
        return
    yield f"{_STORAGE}/write"
    if storage.encryption_key and not storage.identity:
        yield f"{_IDENTITIES}/write"
        yield f"{_IDENTITIES}/assign/action"
    if storage.containers:
        # The deployers get a role on each container.
        yield f"{_STORAGE}/blobServices/containers/write"
        yield ASSIGN_ROLES
    if any(container.delete_after for container in storage.containers.values()):
        yield f"{_STORAGE}/managementPolicies/write"
    if storage.shares:
        yield f"{_STORAGE}/fileServices/shares/write"
    if _has_smb_share(spec):
        # Nodes mount an SMB share with the storage account's key, which the deploy reads.
        yield _LIST_KEYS
    if storage.diagnostics:
        yield "Microsoft.Insights/diagnosticSettings/write"


def _lock_actions(spec: StackSpec) -> Iterator[str]:
    if spec.locks:
        yield MAKE_LOCK
    # Each lock is on an empty application or container that the stack makes. `batchyard.plan.locks` says why.
    if "account" in spec.locks:
        yield f"{_BATCH}/applications/write"
    if "storage" in spec.locks:
        yield f"{_STORAGE}/blobServices/containers/write"


def _vault_actions(spec: StackSpec) -> Iterator[str]:
    """Yields the actions that it takes to make the stack's vaults.

    The stack makes a vault for Slurm's keys, for certificates that are not in a vault yet, and for Batch itself.
    """
    # Batch gets its vault only from `allocation`, and not from an override that sets the same mode.
    if spec.account.allocation == "userSubscription":
        yield "Microsoft.KeyVault/vaults/write"
    if spec.slurm or any(not certificate.vault_id for certificate in spec.certificates.values()):
        yield from _write_actions("Microsoft.KeyVault", "vaults", "vaults/secrets")
        yield ASSIGN_ROLES


def _slurm_actions(spec: StackSpec) -> Iterator[str]:
    if spec.slurm is None:
        return
    yield from _write_actions("Microsoft.Compute", "virtualMachines", "virtualMachines/runCommands", "disks")
    yield from _write_actions(_NETWORK, "networkInterfaces", "networkSecurityGroups")
    if not spec.slurm.zones:
        yield "Microsoft.Compute/availabilitySets/write"
    if any(machines.allow_from for machines in slurm_machines(spec).values()):
        # Only a VM with `allowFrom` gets a public address.
        yield f"{_NETWORK}/publicIPAddresses/write"


def _monitoring_actions(spec: StackSpec) -> Iterator[str]:
    monitoring = spec.monitoring
    if monitoring is None:
        return
    if monitoring.notify.needs_own_group:
        yield f"{_INSIGHTS}/actionGroups/write"
    # The quotas only tune the rules, and do not decide which ones there are. So none need be known here.
    for rule in alert_rules(monitoring, spec.account, QuotasSpec()):
        yield f"{_INSIGHTS}/{'scheduledQueryRules' if isinstance(rule, LogRule) else 'metricAlerts'}/write"
    if monitoring.workbook:
        yield f"{_INSIGHTS}/workbooks/write"
    if makes_workspace(monitoring, spec.account):
        yield f"{_WORKSPACES}/write"
        yield _SEND_TO_WORKSPACE
    if needs_setting(monitoring, spec.account) and not spec.account.existing:
        yield f"{_INSIGHTS}/diagnosticSettings/write"
    if spec.cost.budget and not other_group(spec.resource_group, spec.account):
        yield _MAKE_BUDGET


def _outside_monitoring_actions(spec: StackSpec) -> Iterator[tuple[str, str]]:
    monitoring = spec.monitoring
    if monitoring is None:
        return
    if monitoring.notify.action_group:
        yield monitoring.notify.action_group, f"{_INSIGHTS}/actionGroups/read"
    if needs_setting(monitoring, spec.account):
        if spec.account.existing:
            yield spec.account.existing, f"{_INSIGHTS}/diagnosticSettings/write"
        if monitoring.workspace_id:
            yield monitoring.workspace_id, _SEND_TO_WORKSPACE


def _grants(spec: StackSpec) -> Iterator[Grant]:
    """Yields the roles on keys, people's roles on storage, and those of pools and their work."""
    stack_context = StackContext(spec)
    yield from key_grants(spec.account.encryption_key)
    yield from key_grants(stack_context.storage.encryption_key)
    for listed in listed_grants(stack_context.storage):
        yield Grant(listed.role, stack_context.container_id(account_id=None, container=listed.container))
    if spec.account.submitters:
        yield from submitters_storage_grants(spec)
    for name, pool in spec.pools.items():
        yield from pool_grants(pool, stack_context, uploads_files=any(uploads_of_pool(spec, name)))
        yield from client_storage_grants(name, spec)
    for work in spec.work.values():
        yield from storage_grants_of(work, stack_context)


def _scopes_and_actions(spec: StackSpec) -> Iterator[tuple[str, str]]:
    """Yields the id of each resource that the config names, paired with each action that a deploy needs on it."""
    account = spec.account
    if account.existing:
        for action in _batch_account_actions(spec):
            yield account.existing, action
        # Slurm's controller gets a role on the account too, since it resizes the pools.
        if account.deployers or account.readers or account.submitters or spec.slurm:
            yield account.existing, ASSIGN_ROLES
    for identity in existing_identities(spec).values():
        yield identity, f"{_IDENTITIES}/read"
        yield identity, f"{_IDENTITIES}/assign/action"
    yield from _outside_monitoring_actions(spec)
    for section in (account, spec.storage):
        if section and section.diagnostics:
            yield section.diagnostics.workspace_id, _SEND_TO_WORKSPACE
    if spec.network.existing:
        for subnet in spec.network.existing.subnets.values():
            yield subnet, _JOIN_SUBNET
    if spec.network.route_table:
        yield spec.network.route_table, f"{_NETWORK}/routeTables/join/action"
    for registry in spec.registries.values():
        if registry.resource_id and "registry" in spec.network.private_endpoints:
            # Without this, the endpoint waits for the approval of the registry's owner.
            yield (
                registry.resource_id,
                "Microsoft.ContainerRegistry/registries/PrivateEndpointConnectionsApproval/action",
            )
    for zone in spec.network.dns_zones.values():
        yield zone, f"{_NETWORK}/privateDnsZones/join/action"
    if spec.storage and spec.storage.existing and _has_smb_share(spec):
        yield spec.storage.existing, _LIST_KEYS
    for grant in _grants(spec):
        # Any other scope is a stand-in for a resource that the stack makes, and `_account_actions` covers those.
        if isinstance(grant.scope, str):
            yield grant.scope, ASSIGN_ROLES
