"""The Batch account, its auto-storage, and who may use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pulumi
from pulumi_azure_native import batch, storage

from batchyard.components.access import Principals, known_or
from batchyard.components.account_firewall import AccountBeforeAddress, Declare, network_profile
from batchyard.components.auto_storage import AutoStorage, without_link
from batchyard.components.batch_vault import BatchVault
from batchyard.components.dependencies import together
from batchyard.components.diagnostics import send_diagnostics
from batchyard.components.encryption import CustomerKey, Encryption
from batchyard.components.identity import assign_role, create_identity, identity_for
from batchyard.components.network import Network
from batchyard.components.overrides import arguments, require_valid
from batchyard.components.quota import QuotaCheck
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.components.role_ledger import Assignment
from batchyard.dynamic import AccountAccess, AccountGuard
from batchyard.plan.access import stack_grants
from batchyard.plan.auto_storage import EVERY_ADDRESS
from batchyard.plan.wire import Body
from batchyard.spec import AccountSpec, ChecksSpec
from batchyard.spec.resource_ids import group_of, name_of, subscription_of

_FILES_CONTAINER = "batchyard-files"


@dataclass(frozen=True)
class FileStore:
    """This is the container that local files are uploaded to."""

    id: pulumi.Output[str]
    url: pulumi.Output[str]
    grants: list[pulumi.Resource]
    """The role assignments that let the deployers upload."""


class Account(pulumi.ComponentResource):
    """Makes a Batch account, or looks up the one that the spec names as `existing`."""

    id: pulumi.Output[str]
    early_id: pulumi.Output[str]
    """The same id, without waiting until the firewall admits the egress address. That address may itself be waiting
    for the check of the quotas, which needs the id."""
    name: pulumi.Output[str]
    planned_name: str
    """The name that the account gets if it is made now, or the name of the existing one."""
    url: pulumi.Output[str]
    resource_group_name: pulumi.Output[str]
    access: AccountAccess
    """What the dynamic resources take as `account`."""
    node_reader_id: pulumi.Input[str] | None
    """The identity that nodes fetch application packages as. None if the account needs none."""
    quotas: QuotaCheck

    def __init__(
        self,
        name: str,
        spec: AccountSpec | None = None,
        *,
        group: ResourceGroup,
        network: Network | None = None,
        before_network: bool = False,
        checks: ChecksSpec | None = None,
        uploads_from: Sequence[str] = (EVERY_ADDRESS,),
        opts: pulumi.ResourceOptions | None = None,
        storage_key: CustomerKey | None = None,
    ) -> None:
        """Declares the account, or refers to one that exists.

        :param network: The network of its private endpoints, whose egress address `allowFrom` also admits.
        :param before_network: Set it if the network waits for this account's quotas.
        :param checks: Its `ignore` lists the rules that the check of the quotas leaves out.
        :param uploads_from: The public address ranges that may reach auto-storage. Unless that is every address, nodes
            reach it through the network's `blob` endpoint, and it can hold no packages.
        :param storage_key: The `key` of a `Storage`. Auto-storage is encrypted with it, unless the spec has its own.
        """
        super().__init__("batchyard:index:Account", name, None, opts)
        self.spec = spec or AccountSpec()
        require_valid("account", self.spec.overrides)
        self._label = name
        self._group = group
        self._network = network
        self._uploads_from = uploads_from
        self._storage_key = storage_key
        self._key: CustomerKey | None = None
        # This is the name that the account has in Azure. It stays None for an account that the stack does not make.
        self._deployed_name: pulumi.Output[str] | None = None
        self._name_before_overrides = group.chosen_name("account", name) or group.names.account(name)
        self.principals = Principals(self.spec, group, self)
        # Whatever calls the account waits for these.
        prerequisites: list[pulumi.Resource] = []
        if self.spec.existing:
            self._look_up(self.spec.existing)
        else:
            self._create(before_network)
            prerequisites += self._connect_privately()
        for grant in stack_grants.deployers_on_account(self.spec):
            prerequisites += self.principals.grant_deployers(name, grant.role, self.id, self)
        if group.roles.check:
            prerequisites.append(group.roles.check)
        self.principals.grant_readers(name, stack_grants.READERS.role, self.id, self)
        self.principals.grant_submitters(name, stack_grants.SUBMITTERS.role, self.id, self)
        self.access = AccountAccess(self.id, self.url, self.spec.access_timeout, prerequisites)
        self.quotas = QuotaCheck(self, self.early_id, checks or ChecksSpec(), group, self.spec)
        self.register_outputs({})

    @property
    def label(self) -> str:
        """Returns the component's logical name."""
        return self._label

    @property
    def free_cores(self) -> pulumi.Output[dict[str, int]] | None:
        """Returns what the pools declared so far leave of each quota. It is None until there is a pool."""
        return self.quotas.free_cores

    @property
    def takes_packages(self) -> bool:
        """Tells whether the account can have applications, which need auto-storage that has no firewall.

        An existing account's auto-storage is not the stack's, and is taken to be fit for them.
        """
        return bool(self.spec.existing) or (self.spec.auto_storage and EVERY_ADDRESS in self._uploads_from)

    @cached_property
    def package_grants(self) -> list[Assignment]:
        """Returns the role assignments that let nodes read application packages.

        They are declared when a pool first needs them. An existing account has its own auto-storage and node identity,
        and the stack assigns no role between those.
        """
        if self.spec.existing:
            return []
        name = f"{self._label}.node-reader.auto-storage"
        child = pulumi.ResourceOptions(parent=self)
        role = stack_grants.NODE_READERS.role
        return [assign_role(name, role, self._auto_storage.id, self._node_reader, self._group, child)]

    @cached_property
    def files(self) -> FileStore:
        """Returns the container for uploaded files. It is declared when a pool first needs it."""
        name = f"{self._label}.files"
        account = self._auto_storage.account
        container = storage.BlobContainer(
            name,
            resource_group_name=self._group.name,
            account_name=account.name,
            container_name=_FILES_CONTAINER,
            opts=pulumi.ResourceOptions(parent=self, depends_on=self._auto_storage.endpoint),
        )
        grants = self.principals.grant_deployers(name, stack_grants.DEPLOYERS_ON_FILES.role, container.id, self)
        return FileStore(container.id, pulumi.Output.concat(account.primary_endpoints.blob, _FILES_CONTAINER), grants)

    @cached_property
    def _encryption(self) -> Encryption:
        """Returns the encryption of the account and its auto-storage. `_create` sets `_key` before this is read."""
        return Encryption(f"{self._label}.encryption", self, batch=self._key, storage=self._key or self._storage_key)

    @cached_property
    def _auto_storage(self) -> AutoStorage:
        """Declares the storage account that holds packages and uploaded files.

        Beside an existing Batch account, it holds only the files.
        """
        if not self.spec.auto_storage:
            raise pulumi.RunError(
                f"A pool or job has local files to upload, and the account {self._label} has autoStorage: false. "
                "Remove that key, or put the files in a container."
            )
        return AutoStorage(
            f"{self._label}.auto-storage",
            admitted=self._uploads_from,
            group=self._group,
            network=self._network,
            batch_account_name=self._deployed_name,
            encryption=self._encryption,
            parent=self,
        )

    def _look_up(self, account_id: str) -> None:
        if subscription_of(account_id) != self._group.caller.subscription_id.lower():
            raise pulumi.RunError(
                f"account.existing is in the subscription {subscription_of(account_id)}, and pools can be made only "
                "in the provider's own. Set azure-native:subscriptionId to it."
            )
        group_name = group_of(account_id)
        account = batch.get_batch_account(name_of(account_id), group_name, pulumi.InvokeOptions(parent=self))
        if account.location and account.location != self._group.location:
            raise pulumi.RunError(
                f"account.existing is in {account.location}. Set azure-native:location to that region."
            )
        self.id = pulumi.Output.from_input(account.id)
        self.early_id = self.id
        self.planned_name = account.name
        self.name = pulumi.Output.from_input(account.name)
        self.resource_group_name = pulumi.Output.from_input(group_name)
        self.url = pulumi.Output.from_input(f"https://{account.account_endpoint}")
        self.node_reader_id = None
        if account.auto_storage and account.auto_storage.node_identity_reference:
            self.node_reader_id = account.auto_storage.node_identity_reference.resource_id

    def _create(self, before_network: bool) -> None:
        name = self._label
        group = self._group
        self.planned_name = self.spec.overrides.get("accountName") or self._name_before_overrides
        guard = self._guard()
        # The guard's id is the name that the account was made with, which a renamed stack would no longer generate. If
        # the config's `names` chooses the name, that record is not needed: the deploy fails if the account has another.
        recorded_name = None if group.chosen_names.account else guard.id
        self._deployed_name = known_or(recorded_name, self.planned_name)
        # The account's identity is user-assigned, so that it has its role before the account first uses it.
        identity = identity_for(f"{name}.service", self.spec.identity, group, self)
        if self.spec.encryption_key:
            self._key = CustomerKey(f"{name}.service", self.spec.encryption_key, identity, group, self)
        inputs = self._inputs(identity.id)
        needed: list[pulumi.Resource] = [guard]
        if self.spec.allocation == "userSubscription":
            vault = BatchVault(name, self.spec, group, guard, self)
            inputs["keyVaultReference"] = vault.reference
            needed += vault.prerequisites
        self.node_reader_id = None
        if self.spec.auto_storage:
            scope = self._auto_storage.id
            child = pulumi.ResourceOptions(parent=self)
            needed.append(
                assign_role(
                    f"{name}.service.auto-storage",
                    stack_grants.ACCOUNT_ON_AUTO_STORAGE.role,
                    scope,
                    identity,
                    group,
                    child,
                )
            )
            self._node_reader = create_identity(f"{name}.node-reader", group, self)
            self.node_reader_id = self._node_reader.id
            inputs["autoStorage"] = {
                "storageAccountId": scope,
                "authenticationMode": "BatchAccountManagedIdentity",
                "nodeIdentityReference": {"resourceId": self._node_reader.id},
            }

        prerequisites = together(needed, self._encryption.prerequisites)

        def declare(profile: Body, ignored_inputs: list[str]) -> batch.BatchAccount:
            return batch.BatchAccount(
                name,
                **arguments(batch.BatchAccountArgs, {**inputs, "networkProfile": profile}, self.spec.overrides),
                opts=keeping_name(self, "accountName", depends_on=prerequisites, ignore_changes=ignored_inputs),
            )

        account = self._behind_firewall(declare, before_network)
        if not self.spec.auto_storage:
            # An account that once had auto-storage may stay linked to it when an update only leaves it out.
            account = account.apply(lambda resource: without_link(resource, group))
        self.id = account.apply(lambda resource: resource.id)
        self.name = account.apply(lambda resource: resource.name)
        self.url = account.apply(lambda resource: pulumi.Output.concat("https://", resource.account_endpoint))
        self.resource_group_name = group.name
        if self.spec.diagnostics:
            send_diagnostics(name, self.spec.diagnostics, self.id, "AllMetrics", self)

    def _guard(self) -> AccountGuard:
        return AccountGuard(
            self._label,
            group_id=self._group.id,
            account_name=self.planned_name,
            location=self._group.location,
            allocation_mode=self.spec.allocation_mode,
            auto_storage=self.spec.auto_storage,
            has_key=self.spec.encryption_key is not None,
            opts=pulumi.ResourceOptions(parent=self),
        )

    def _inputs(self, identity_id: pulumi.Output[str]) -> Body:
        return {
            "accountName": self._name_before_overrides,
            "poolAllocationMode": self.spec.allocation_mode,
            "allowedAuthenticationModes": ["AAD"],
            "identity": {"type": "UserAssigned", "userAssignedIdentities": [identity_id]},
            "publicNetworkAccess": "Enabled" if self.spec.public_access else "Disabled",
            **self._encryption.batch_inputs,
            **self._group.camel_placement,
        }

    def _behind_firewall(self, declare: Declare, before_network: bool) -> pulumi.Output[batch.BatchAccount]:
        """Declares the account and sets `early_id`. The result resolves once the firewall admits the egress address."""
        egress_address = self._network.egress_address if self._network else None
        if before_network and self.spec.is_restricted:
            # The firewall needs the address, which waits for the quotas, which need the account. This breaks the cycle.
            early = AccountBeforeAddress(
                self.spec,
                self._group,
                name=known_or(self._deployed_name, self.planned_name),
                auto_storage_id=self._auto_storage.id if self.spec.auto_storage else None,
                egress_address=egress_address,
                declare=declare,
            )
            self.early_id = early.early_id
            return early.account
        ignored_inputs: list[str] = []
        account = declare(network_profile(self.spec, egress_address), ignored_inputs)
        self.early_id = account.id
        return pulumi.Output.from_input(account)

    def _connect_privately(self) -> list[pulumi.Resource]:
        """Declares the private endpoints that the network's spec asks for, and returns what callers must wait for."""
        resources = []
        if self._network:
            for endpoint in ("batchAccount", "nodeManagement"):
                resources += self._network.connect(endpoint, self._label, self.id, self)
        return resources
