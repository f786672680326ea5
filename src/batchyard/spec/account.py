"""The config of the resource group and of the Batch account."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.encryption import EncryptionKey
from batchyard.spec.existing_pool import OwnPoolName
from batchyard.spec.resource_ids import BatchAccountId, IdentityId, WorkspaceId
from batchyard.spec.secret_refs import FreeForm
from batchyard.spec.times import Timeout
from batchyard.spec.values import Addresses, Guid, Name, any_case, matching

_BATCH_APPLICATION_ID = "ddbf3205-c6bd-46ae-8127-60eb93363864"
"""The application id of the service principal Microsoft Azure Batch, which is the same in every tenant."""
_MOST_ALLOWED_ADDRESSES = 199
"""Azure takes 200 rules for an account's endpoint, and one is kept for the stack's own address."""
Allocation = Annotated[Literal["batchService", "userSubscription"], any_case("batchService", "userSubscription")]
ResourceGroupName = Annotated[
    str,
    matching(r"[-\w.()]{0,89}[-\w()]", "1 to 90 letters, digits, -, _, . and brackets, not ending in a full stop"),
]


def _name_from_id(value: object) -> object:
    if not isinstance(value, str):
        return value
    return re.sub("(?i)^/subscriptions/[^/]+/resourceGroups/", "", value)


class ResourceGroupSpec(Model):
    name: ResourceGroupName | None = None
    """The stack creates a resource group of this name. By default the name is made from the project and stack names."""
    existing: Annotated[ResourceGroupName, BeforeValidator(_name_from_id)] | None = None
    """The stack uses the resource group with this name or id, and does not create one."""

    @model_validator(mode="after")
    def _is_one_group(self) -> Self:
        self.require_one_of("name", "existing", optional=True)
        return self


class PrincipalSpec(Model):
    principal_id: Guid
    """This is the object id, in Microsoft Entra ID, of a user, group, service principal or managed identity."""


class PoolIdentitySpec(Model):
    pool: OwnPoolName
    """This stands for the managed identity of this entry of `pools`. Every task on that pool can sign in as it."""


def _principal_or_pool(value: object) -> str:
    """Returns the tag of the member of `Submitter` that reads this value. `values.by_shape` explains such tags."""
    names_a_pool = isinstance(value, PoolIdentitySpec) or (isinstance(value, dict) and "pool" in value)
    return "<pool>" if names_a_pool else "<map>"


Submitter = Annotated[
    Annotated[PrincipalSpec, Tag("<map>")] | Annotated[PoolIdentitySpec, Tag("<pool>")],
    Discriminator(_principal_or_pool),
]


class DiagnosticsSpec(Model):
    workspace_id: WorkspaceId
    """The logs and metrics are sent to the Log Analytics workspace with this resource id."""


class AccountSpec(Model):
    existing: BatchAccountId | None = None
    """The stack uses the Batch account with this resource id, and does not create one. Whoever deploys first is given
    no role on such an account, so they must have one already or be listed in `deployers`."""
    identity: IdentityId | None = None
    """The account uses the [managed identity](landing-zone.md#using-your-own-identities) with this resource id. By
    default the stack makes one."""
    deployers: dict[Name, PrincipalSpec] = {}
    """These people and identities get the roles that `pulumi up` and `pulumi destroy` need. The name of each entry is
    yours to choose. If you list none, whoever deploys first is recorded as the deployer, and stays so."""
    readers: dict[Name, PrincipalSpec] = {}
    """These people and identities may read the account, which is enough for `pulumi preview` and `pulumi refresh`."""
    submitters: dict[Name, Submitter] = {}
    """These people and identities may submit and manage jobs. Each is `{principalId: ID}`, or `{pool: NAME}` for a pool
    whose tasks submit work of their own."""
    access_timeout: Timeout = timedelta(minutes=10)
    """A role that was just assigned takes minutes to work. A deploy waits this long for it before it fails."""
    allow_from: Annotated[Addresses, Field(max_length=_MOST_ALLOWED_ADDRESSES)] = ()
    """If you list public addresses or ranges here, only they and the stack's own address may reach the account. Include
    every place where Pulumi runs."""
    public_access: bool = True
    """If this is false, the account can be reached only through its private endpoints, so Pulumi must run inside the
    network. See `network.privateEndpoints`."""
    encryption_key: EncryptionKey | None = None
    """Batch encrypts what it stores with [this key of yours](security.md#your-own-encryption-keys), given by its
    resource id or its URL in Key Vault. Set it before the account is made."""
    allocation: Allocation = "batchService"
    """With `userSubscription`, the nodes are VMs of your own subscription, which its reservations and Compute quotas
    apply to. It cannot change once the account exists."""
    batch_service_object_id: Guid | None = None
    """`userSubscription` needs this. It is the object id that the service principal Microsoft Azure Batch has in your
    tenant, from `az ad sp show --id ddbf3205-c6bd-46ae-8127-60eb93363864 --query id`."""
    auto_storage: bool = True
    """If this is false, the stack makes no storage account for uploads. It can then have no `applications`, and its
    pools and jobs no local files."""
    diagnostics: DiagnosticsSpec | None = None
    """This sends the account's logs and metrics to Log Analytics."""
    overrides: FreeForm = {}
    """This sets what batchyard has no key for. It is a JSON merge patch over the inputs of azure-native's
    `BatchAccount` resource."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.existing:
            self.forbid(
                ["identity", "allow_from", "public_access", "diagnostics", "overrides"], "on an existing account"
            )
            self.forbid(["encryption_key"], "on an existing account")
            self.forbid(["allocation", "auto_storage"], "on an existing account")
        if not self.auto_storage and "autoStorage" in self.overrides:
            message = "`autoStorage: false` leaves the account without storage, and this would link some."
            raise Invalid(message, "Keep one of them.", at=("overrides", "autoStorage"), rule="conflicting-keys")
        self._require_keys_fit_allocation()
        if not self.public_access:
            self.forbid(["allow_from"], "without publicAccess")
        return self

    def _require_keys_fit_allocation(self) -> None:
        """Raises unless `batchServiceObjectId` and `overrides` agree with `allocation`."""
        if self.allocation != "userSubscription":
            self.forbid(["batch_service_object_id"], "without `allocation: userSubscription`")
            return
        at = ("batchServiceObjectId",)
        fix = f"Set it to the output of: az ad sp show --id {_BATCH_APPLICATION_ID} --query id --output tsv"
        if self.batch_service_object_id is None:
            message = "Batch needs roles in this mode, and its object id differs from tenant to tenant."
            raise Invalid(message, fix, at=at, rule="missing-key")
        if self.batch_service_object_id == _BATCH_APPLICATION_ID:
            raise Invalid("This is Batch's application id, and roles go to its object id.", fix, at=at)
        for key in sorted(self.overrides.keys() & {"poolAllocationMode", "keyVaultReference"}):
            message = "`allocation` sets this. An account that was made with these overrides cannot change its vault."
            fix = "Remove it for a new account. For a deployed one, remove `allocation` instead."
            raise Invalid(message, fix, at=("overrides", key), rule="conflicting-keys")

    @property
    def allocation_mode(self) -> str:
        """Returns the mode of an account that the stack makes, as Resource Manager spells it.

        An override may set the mode in place of `allocation`, and then it is returned as the user typed it.
        """
        mode = "UserSubscription" if self.allocation == "userSubscription" else "BatchService"
        return str(self.overrides.get("poolAllocationMode") or mode)

    @property
    def is_user_subscription(self) -> bool:
        return self.allocation_mode.lower() == "usersubscription"

    @property
    def is_restricted(self) -> bool:
        """Tells whether `allowFrom` keeps any address out."""
        return bool(self.allow_from) and "0.0.0.0/0" not in self.allow_from

    @property
    def outside_submitters(self) -> dict[str, PrincipalSpec]:
        """Returns the submitters that are given by their object id."""
        return {key: entry for key, entry in self.submitters.items() if isinstance(entry, PrincipalSpec)}

    @property
    def submitting_pools(self) -> dict[str, str]:
        """Returns the name of each pool whose identity is a submitter, by its key in `submitters`."""
        return {key: entry.pool for key, entry in self.submitters.items() if isinstance(entry, PoolIdentitySpec)}
