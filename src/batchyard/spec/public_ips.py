"""The type of a pool's `publicIps`, which is a switch or a list of the user's own addresses."""

from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag

from batchyard.spec.resource_ids import PublicIpId
from batchyard.spec.values import Many, scalar_or_list


def _switch_or_ids(value: Any) -> str:
    """Returns the tag of the member of `PublicIps` that pydantic is to read the value as."""
    # A single id stands for a list of one. Any other text, such as "true", is read as the switch.
    if isinstance(value, str) and "/" in value:
        return "<list>"
    return scalar_or_list(value)


PublicIps = Annotated[
    Annotated[bool, Tag("<scalar>")] | Annotated[Many[PublicIpId], Field(min_length=1), Tag("<list>")],
    Discriminator(_switch_or_ids),
]
