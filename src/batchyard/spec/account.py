"""The resource group and the Batch account."""

from datetime import timedelta
from typing import Annotated

from batchyard.spec.base import Model
from batchyard.spec.values import Guid, Name, Timeout, matching

ResourceGroupName = Annotated[
    str, matching(r"[-\w.()]{0,89}[-\w()]", "1 to 90 letters, digits, -, _, . and brackets, not ending in a full stop")
]


class ResourceGroupSpec(Model):
    name: ResourceGroupName | None = None
    """The name of the group to create. By default it is made from the project and stack names."""


class PrincipalSpec(Model):
    principal_id: Guid
    """The object id of a user, group, service principal or managed identity."""


class AccountSpec(Model):
    deployers: dict[Name, PrincipalSpec] = {}
    """Who runs `pulumi up`. With none, whoever deploys first is recorded and kept."""
    readers: dict[Name, PrincipalSpec] = {}
    """Who runs `pulumi preview` and `pulumi refresh` only."""
    access_timeout: Timeout = timedelta(minutes=10)
    """How long to wait for a new role assignment to take effect."""
