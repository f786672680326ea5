"""What `batchyard doctor` knows of a stack, and what it reads from Azure. The replies keep Azure's own shapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from batchyard.plan.needs import MAKE_GROUP, MarketplaceImage, group_actions, outside_actions, subscription_actions
from batchyard.plan.wire import Body
from batchyard.spec import StackSpec
from batchyard.spec.resource_ids import name_of


@dataclass(frozen=True)
class DeployedResources:
    """The resources that the stack's state shows to exist, even after a first deploy that failed."""

    group_id: str | None = None
    account_id: str | None = None
    vm_sizes: tuple[str, ...] = ()
    """Each of Slurm's controller and login VMs has its size here."""


@dataclass(frozen=True)
class Target:
    """A target is a config, with the place where it would be deployed."""

    spec: StackSpec
    subscription_id: str
    region: str
    deployed: DeployedResources = DeployedResources()
    unresolved: frozenset[str] = frozenset()
    """These ids in the spec only stand in for other stacks' outputs, so Azure does not know them."""

    @property
    def subscription(self) -> str:
        """Returns the subscription's resource id, which is also the scope of roles on it."""
        return f"/subscriptions/{self.subscription_id}"

    @property
    def group_id(self) -> str | None:
        """Returns the id of the resource group, or None if the deploy has yet to make it."""
        group = self.spec.resource_group
        if group.existing:
            return f"{self.subscription}/resourceGroups/{group.existing}"
        deployed_id = self.deployed.group_id
        if deployed_id and group.name and name_of(deployed_id).lower() != group.name.lower():
            # The config gives the group another name, so the deploy makes a new one.
            return None
        return deployed_id

    @property
    def account_id(self) -> str | None:
        """Returns the id of the Batch account, or None if the deploy has yet to make it."""
        if self.spec.account.existing:
            return self.spec.account.existing
        deployed_id = self.deployed.account_id
        # The deployed account counts only if it is in the group that the deploy will use. A new group has none.
        if deployed_id and deployed_id.lower().startswith(f"{self.group_id}/".lower()):
            return deployed_id
        return None

    @property
    def home_of_pools(self) -> str:
        """Returns the id of the Batch account, or of the nearest thing that exists and will hold it."""
        return self.account_id or self.group_id or self.subscription

    @property
    def actions(self) -> dict[str, set[str]]:
        """Returns the permissions that whoever deploys must have, by scope."""
        if self.group_id:
            own = {self.group_id: group_actions(self.spec)}
        else:
            own = {self.subscription: group_actions(self.spec) | {MAKE_GROUP}}
        for action in subscription_actions(self.spec):
            own.setdefault(self.subscription, set()).add(action)
        return {**own, **outside_actions(self.spec)}


@dataclass(frozen=True)
class Unread:
    """This takes the place of a reply that Azure did not give."""

    reason: str
    status: int | None = None
    """The HTTP status is None if Azure did not answer at all."""
    code: str = ""
    """This is Azure's error code, if it gave one."""


NOT_ASKED = Unread("It was not asked for.")


@dataclass(frozen=True)
class ImageTerms:
    """Whether a marketplace image has terms, and whether the subscription has accepted them."""

    plan: tuple[str, str, str] | None = None
    """The publisher, the offer and the name of the image's purchase plan. An image without one has no terms."""
    is_accepted: bool = False


@dataclass(frozen=True)
class Survey:
    """Azure's answers to all that `batchyard doctor` asks."""

    subscription: Body | Unread
    permissions: Mapping[str, list[Body] | Unread] = field(default_factory=dict)
    """The caller's permissions are listed by scope."""
    providers: Mapping[str, Body | Unread] = field(default_factory=dict)
    """The resource providers are listed by namespace."""
    policies: list[Body] | Unread = NOT_ASKED
    """These are the policy assignments on the resource group, or on the subscription while there is no group."""
    locks: list[Body] | Unread = NOT_ASKED
    account: Body | Unread = NOT_ASKED
    accounts: list[Body] | Unread = NOT_ASKED
    """These are all Batch accounts that the caller can see in the subscription."""
    account_quota: Body | Unread = NOT_ASKED
    """This says how many Batch accounts the subscription may have in the region."""
    batch_sizes: list[Body] | Unread = NOT_ASKED
    batch_images: list[Body] | Unread = NOT_ASKED
    """The images that Batch supports. Only an account can list them, so they are unread before there is one."""
    image_versions: Mapping[MarketplaceImage, list[Body] | Unread] = field(default_factory=dict)
    compute_sizes: list[Body] | Unread = NOT_ASKED
    """These are the VM sizes that Azure Compute offers. They are asked for only if the stack has Slurm."""
    compute_usages: list[Body] | Unread = NOT_ASKED
    """These are Compute's quotas and their use. They matter for Slurm's own VMs, and in user-subscription mode."""
    account_pools: list[Body] | Unread = NOT_ASKED
    """This and the two that follow are asked for only in user-subscription mode."""
    batch_has_role: bool | Unread = NOT_ASKED
    """This says whether Batch's own principal has the role with which it makes VMs in the subscription."""
    image_terms: Mapping[MarketplaceImage, ImageTerms | Unread] = field(default_factory=dict)


def is_user_subscription(spec: StackSpec, account: Body | Unread) -> bool:
    """Tells whether the account that a deploy would use is in user-subscription mode.

    Only Azure knows the mode of an existing account. If Azure did not say, the config decides.
    """
    if spec.account.existing and not isinstance(account, Unread):
        return bool(account["properties"].get("poolAllocationMode") == "UserSubscription")
    return spec.account.is_user_subscription
