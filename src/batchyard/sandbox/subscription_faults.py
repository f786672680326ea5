"""This part of a fault script has what differs from one subscription to the next. By default nothing is refused."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from batchyard.sandbox.built_in_roles import ROLES
from batchyard.spec.base import Model
from batchyard.spec.values import Count, Guid, Many, Text, any_case, matching


def region_name(text: str) -> str:
    """Returns a region's name in the form `westeurope`. Azure also takes `West Europe`."""
    return text.replace(" ", "").lower()


RoleName = Annotated[str, any_case(*ROLES)]
Region = Annotated[Text, AfterValidator(region_name)]
Lower = Annotated[Text, AfterValidator(str.lower)]


class SubscriptionFaults(Model):
    """The roles, policies and quotas of the sandbox's subscription."""

    roles: Many[RoleName] = ("Owner",)
    """The deployer has these roles on the subscription."""
    group_roles: dict[Lower, Many[RoleName]] = {}
    """The deployer also has these roles on the resource groups that the keys name."""
    principals: dict[Guid, Many[RoleName]] = {}
    """The callers with these object ids have these roles on the subscription."""
    groups: dict[Guid, Many[Guid]] = {}
    """The Entra groups with these object ids have these members, who get the roles that are assigned to them."""
    guarded_vaults: Many[Lower] = ()
    """An identity from outside the sandbox needs a role to use the keys of the vaults with these names. It may use
    those of any other vault without one."""
    denied_actions: Many[Lower] = ()
    """A deny assignment refuses these actions to every caller, whatever its roles."""
    refused_regions: Many[Region] = ()
    """These regions take no new customers."""
    allowed_regions: Many[Region] = ()
    """If any regions are listed here, a policy refuses all others."""
    hidden_policies: bool = False
    """If this is true, the policies that refuse regions are missing from the subscription's list."""
    unregistered_providers: Many[Lower] = ()
    """The subscription is not registered for these namespaces, such as `Microsoft.Batch`."""
    batch_accounts: Count = 100_000
    """Each region allows this many Batch accounts. The default is so high that it is never in the way."""
    missing_sizes: Many[Lower] = ()
    """Neither Batch nor Compute offers these VM sizes."""
    missing_images: Many[Annotated[Lower, matching("[^:]+:[^:]+:[^:]+", "an image as PUBLISHER:OFFER:SKU")]] = ()
    """Neither Batch nor Compute offers these Marketplace images."""
    compute_cores: dict[Lower, Count] = {}
    """Plain VMs, and nodes in user-subscription mode, have these quotas. Each key is a VM family, or `cores` for the
    total, or `lowPriorityCores` for Spot nodes. A quota that is not listed is ample."""
    batch_has_role: bool = True
    """The Batch service has its role on the subscription, which an account in user-subscription mode needs."""
    image_terms: dict[Lower, Literal["accepted", "pending"]] = {}
    """These images, each as PUBLISHER:OFFER:SKU, have marketplace terms. They matter in user-subscription mode."""
