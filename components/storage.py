"""The storage accounts for users' data: one for containers, and one for each protocol of share."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pulumi
from pulumi_azure_native import storage

from batchyard.components.dependencies import together
from batchyard.components.diagnostics import send_diagnostics
from batchyard.components.encryption import CustomerKey, Encryption
from batchyard.components.identity import assign_role, identity_for
from batchyard.components.network import Network
from batchyard.components.overrides import arguments, require_valid
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.plan.access.container_access import ContainerGrant, listed_grants
from batchyard.plan.access.stack_grants import deployers_on_container
from batchyard.plan.lifecycle import lifecycle_rules
from batchyard.plan.names import digest
from batchyard.plan.wire import Body
from batchyard.spec import StorageSpec
from batchyard.spec.resource_ids import group_of, name_of

_KEYLESS_DEFAULTS = {
    "kind": "StorageV2",
    "sku": {"name": "Standard_LRS"},
    "allowSharedKeyAccess": False,
    "allowBlobPublicAccess": False,
    "defaultToOAuthAuthentication": True,
    "enableHttpsTrafficOnly": True,
    "minimumTlsVersion": "TLS1_2",
}


def storage_account(
    name: str,
    group: ResourceGroup,
    parent: pulumi.Resource,
    changes: Mapping[str, Any],
    *,
    protect: bool,
    encryption: Encryption,
    depends_on: pulumi.Input[list[pulumi.Resource]] | None = None,
) -> storage.StorageAccount:
    """Declares a storage account that takes no keys, unless `changes` says otherwise."""
    inputs = {**_KEYLESS_DEFAULTS, "accountName": group.names.account(name), **group.camel_placement}
    inputs |= encryption.storage_inputs
    prerequisites = together(depends_on or [], encryption.prerequisites)
    # With `protect=None` and not False, a parent's protection still applies.
    return storage.StorageAccount(
        name,
        **arguments(storage.StorageAccountArgs, inputs, changes),
        opts=keeping_name(parent, "accountName", protect=protect or None, depends_on=prerequisites),
    )


class Storage(pulumi.ComponentResource):
    """The blob containers and file shares of a stack, with their accounts and the roles on the containers."""

    id: pulumi.Output[str]
    """This, `name` and `blob_endpoint` belong to the account that holds the containers."""
    name: pulumi.Output[str]
    blob_endpoint: pulumi.Output[str]
    container_ids: dict[str, pulumi.Output[str]]
    """The ids of the containers that this component made, by name."""
    share_accounts: dict[str, pulumi.Output[str]]
    """The name of the account that holds the shares, by protocol."""
    share_ids: dict[str, pulumi.Output[str]]
    """The ids of the shares that this component made, by name."""
    key: CustomerKey | None
    """The key that its accounts are encrypted with, if it is the user's own."""
    prerequisites: list[pulumi.Resource]
    """What must exist before nodes mount anything."""

    def __init__(
        self,
        name: str,
        spec: StorageSpec,
        *,
        group: ResourceGroup,
        network: Network | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the accounts, containers and shares. With `spec.existing`, it only assigns roles.

        :param network: The network of its private endpoints, whose subnets may also reach its NFS shares.
        """
        super().__init__("batchyard:index:Storage", name, None, opts)
        require_valid("storage", spec.overrides)
        self.spec = spec
        self._label = name
        self._group = group
        self._network = network
        self.container_ids = {}
        self.share_ids = {}
        self.key = None
        self.prerequisites = []
        self._assignments: dict[ContainerGrant, pulumi.Resource] = {}
        protocols = sorted({share.protocol for share in spec.shares.values()})
        if spec.existing:
            account_name = name_of(spec.existing).lower()
            self.id = pulumi.Output.from_input(spec.existing)
            self.name = pulumi.Output.from_input(account_name)
            self.blob_endpoint = pulumi.Output.from_input(f"https://{account_name}.blob.{group.cloud.storage_suffix}/")
            self.share_accounts = dict.fromkeys(protocols, self.name)
            self._smb_account_id = self.id
        else:
            self._encryption = self._declare_encryption()
            self._create_containers()
            accounts = {protocol: self._create_shares(protocol) for protocol in protocols}
            self.share_accounts = {protocol: account.name for protocol, account in accounts.items()}
            # Only the mount of an SMB share reads this, so without one any id will do.
            self._smb_account_id = accounts["smb"].id if "smb" in accounts else self.id
        self.grant(listed_grants(spec))
        self.register_outputs({})

    def grant(self, grants: Iterable[ContainerGrant]) -> list[pulumi.Resource]:
        """Assigns roles on the containers. Each is assigned once, however many reasons there are for it."""
        assignments = []
        for grant in grants:
            if grant not in self._assignments:
                self._assignments[grant] = self._assign(grant)
            assignments.append(self._assignments[grant])
        return assignments

    def grant_deployers(self, container: str, deployer_ids: pulumi.Output[list[str]]) -> pulumi.Output[list[Any]]:
        """Lets the deployers use a container that this component made. The result has the role assignments."""
        role = deployers_on_container(container).role
        return deployer_ids.apply(lambda ids: self.grant(ContainerGrant(container, role, deployer) for deployer in ids))

    def _assign(self, grant: ContainerGrant) -> pulumi.Resource:
        name = f"{self._label}.{grant.label}"
        options = pulumi.ResourceOptions(parent=self)
        scope: pulumi.Input[str]
        if self.spec.existing:
            scope = f"{self.spec.existing}/blobServices/default/containers/{grant.container}"
            # Another account needs another assignment. Another spelling of the same id must not make a second one.
            name += f".{digest(scope.lower(), 8)}"
            options.ignore_changes = ["scope", "roleDefinitionId"]
        else:
            scope = self.container_ids[grant.container]
        return assign_role(name, grant.role, scope, grant.principal_id, self._group, options)

    @cached_property
    def share_key(self) -> pulumi.Output[str]:
        """This is the active key of the account that holds the SMB shares."""
        keys = storage.list_storage_account_keys_output(
            account_name=self._smb_account_id.apply(name_of),
            resource_group_name=self._smb_account_id.apply(group_of),
            opts=pulumi.InvokeOutputOptions(parent=self),
        )
        by_name = keys.apply(lambda result: {key.key_name.lower(): key.value for key in result.keys})
        # Pulumi does not mark what an invoke returns as secret.
        return pulumi.Output.secret(by_name[self.spec.active_key])

    @property
    def shares(self) -> dict[str, dict[str, pulumi.Input[str]]]:
        """This has the `host` and `path` by which each share is mounted, by the share's name."""
        described: dict[str, dict[str, pulumi.Input[str]]] = {}
        for name, share in self.spec.shares.items():
            account = self.share_accounts[share.protocol]
            described[name] = {
                "host": pulumi.Output.concat(account, f".file.{self._group.cloud.storage_suffix}"),
                "path": pulumi.Output.concat("/", account, f"/{name}") if share.protocol == "nfs" else f"/{name}",
            }
        return described

    def _declare_encryption(self) -> Encryption:
        """Returns how the accounts are encrypted. If the spec has a key of the user's own, this sets `self.key`."""
        name = f"{self._label}.encryption"
        if self.spec.encryption_key:
            identity = identity_for(name, self.spec.identity, self._group, self)
            self.key = CustomerKey(name, self.spec.encryption_key, identity, self._group, self)
        return Encryption(name, self, storage=self.key)

    def _connect(self, endpoint: str, name: str, account: storage.StorageAccount) -> None:
        """Gives the account a private endpoint, if the network asks for one. `endpoint` is "blob" or "file"."""
        if self._network:
            self.prerequisites += self._network.connect(endpoint, name, account.id, self)

    def _create_containers(self) -> None:
        """Declares the account for blobs, with its containers and its lifecycle policy."""
        name = self._label
        spec = self.spec
        # Azure keeps a storage setting that is left out, so this one is sent even when it has its default.
        changes = {"publicNetworkAccess": "Enabled" if spec.public_access else "Disabled", **spec.overrides}
        account = storage_account(name, self._group, self, changes, protect=spec.protect, encryption=self._encryption)
        self.id = account.id
        self.name = account.name
        self.blob_endpoint = account.primary_endpoints.blob
        self._connect("blob", name, account)
        if spec.diagnostics:
            blob_service = pulumi.Output.concat(account.id, "/blobServices/default")
            send_diagnostics(name, spec.diagnostics, blob_service, metrics="Transaction", parent=self)
        for container in sorted(spec.containers):
            self.container_ids[container] = storage.BlobContainer(
                f"{name}.{container}",
                resource_group_name=self._group.name,
                account_name=account.name,
                container_name=container,
                opts=pulumi.ResourceOptions(parent=self, protect=spec.protect or None),
            ).id
        rules = lifecycle_rules(spec)
        if rules:
            inputs = {
                "resourceGroupName": self._group.name,
                "accountName": account.name,
                # An account has one policy, and Azure takes no other name for it.
                "managementPolicyName": "default",
                "policy": {"rules": rules},
            }
            storage.ManagementPolicy(
                f"{name}.lifecycle",
                **arguments(storage.ManagementPolicyArgs, inputs),
                opts=pulumi.ResourceOptions(parent=self),
            )

    def _create_shares(self, protocol: str) -> storage.StorageAccount:
        """Declares the shares of one protocol, and returns the account that is made for them."""
        name = f"{self._label}.{protocol}"
        # Batch can mount an SMB share only with the account's key.
        changes = self._nfs_settings() if protocol == "nfs" else {"allowSharedKeyAccess": True}
        account = storage_account(
            name, self._group, self, changes, protect=self.spec.protect, encryption=self._encryption
        )
        self._connect("file", name, account)
        for share_name, share in sorted(self.spec.shares.items()):
            if share.protocol != protocol:
                continue
            made = storage.FileShare(
                f"{self._label}.{share_name}",
                resource_group_name=self._group.name,
                account_name=account.name,
                share_name=share_name,
                share_quota=share.size_gib,
                enabled_protocols=protocol.upper(),
                # A node's root user is root on an NFS share too. SMB has no such setting.
                root_squash="NoRootSquash" if protocol == "nfs" else None,
                opts=pulumi.ResourceOptions(parent=self, protect=self.spec.protect or None),
            )
            self.prerequisites.append(made)
            self.share_ids[share_name] = made.id
        return account

    def _nfs_settings(self) -> Body:
        """Returns the settings of the account for NFS shares.

        NFS has neither sign-in nor TLS, so the network is its only protection.
        """
        if self._network is None:
            raise pulumi.RunError(
                f"The storage {self._label} has an NFS share. Pass it the `network` that may reach it."
            )
        # The firewall admits subnets by rules, and such a rule works only if its subnet has a service endpoint.
        # An existing network may have none, so with a private endpoint it gets no rules. The stack's own network always
        # gets them, because a share that was mounted before the private endpoint came still uses the public address.
        network = self._network.spec
        is_private_only = network.existing and "file" in network.private_endpoints
        subnets = {} if is_private_only else self._network.subnet_ids
        rules = [{"virtualNetworkResourceId": subnet, "action": "Allow"} for _, subnet in sorted(subnets.items())]
        return {
            "kind": "FileStorage",
            "sku": {"name": "Premium_LRS"},
            "enableHttpsTrafficOnly": False,
            "networkRuleSet": {"defaultAction": "Deny", "bypass": "None", "virtualNetworkRules": rules},
        }
