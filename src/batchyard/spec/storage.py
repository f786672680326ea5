"""The storage account that holds users' data."""

from typing import Annotated

from batchyard.spec.base import Model
from batchyard.spec.values import Text, matching

StorageName = Annotated[
    Text, matching(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*", "3 to 63 lower-case letters, digits and single inner dashes")
]


class ContainerSpec(Model):
    """A private blob container."""


class StorageSpec(Model):
    protect: bool = True
    """Refuse to delete the account or a container. To lift it, set it to false and run `pulumi up`."""
    containers: dict[StorageName, ContainerSpec] = {}
    """Blob containers, by name."""
