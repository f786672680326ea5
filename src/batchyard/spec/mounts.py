"""File systems that Batch mounts on every node."""

from typing import Annotated

from batchyard.spec.base import Model
from batchyard.spec.values import Text, declared_in


class MountSpec(Model):
    container: Annotated[Text, declared_in("storage.containers")]
    """A blob container, mounted with blobfuse by the pool's identity."""
    read_only: bool = False
    """Mount it read-only."""
