"""The two sizes that a pool has: its number of nodes, and the VM size of each."""

import re
from typing import NamedTuple

from batchyard.spec import catalogue


class NodeCounts(NamedTuple):
    """A number of dedicated nodes, and one of Spot nodes."""

    dedicated: int
    spot: int

    def of_kind(self, *, dedicated: bool) -> int:
        return self.dedicated if dedicated else self.spot


def cores_of(vm_size: str) -> int:
    """Returns the number of cores of a VM size.

    A size that the catalogue lacks goes by the first number in its name, which is its cores for most sizes. If
    the name has no number, it counts as one core.
    """
    known = catalogue.vm_sizes().get(vm_size.lower())
    if known:
        return known.cores
    number = re.search(r"\d+", vm_size)
    return int(number[0]) if number else 1


def family_of(vm_size: str) -> str:
    """Returns, in lower case, the family whose quota a VM size counts against, or "" if the catalogue lacks it."""
    known = catalogue.vm_sizes().get(vm_size.lower())
    return known.quota_family.lower() if known else ""
