"""The virtual network."""

import ipaddress
from typing import Annotated, Literal

from batchyard.spec.base import Model
from batchyard.spec.values import Cidr, Name, any_case, matching

DEFAULT_SUBNET = "nodes"
SubnetName = Annotated[Name, matching(r".*\w", "a name that does not end in -")]


class SubnetSpec(Model):
    cidr: Cidr
    """The subnet's range. Azure keeps five of its addresses."""


class NetworkSpec(Model):
    address_space: Cidr = "10.40.0.0/16"
    """The network's range."""
    subnets: dict[SubnetName, SubnetSpec] = {}
    """With none, there is one subnet, `nodes`: the first /20 of the address space, or all of a smaller one."""
    outbound: Annotated[Literal["natGateway"], any_case("natGateway")] = "natGateway"
    """How nodes reach Batch, package mirrors and registries."""

    @property
    def ranges(self) -> dict[str, str]:
        if self.subnets:
            return {name: subnet.cidr for name, subnet in sorted(self.subnets.items())}
        space = ipaddress.IPv4Network(self.address_space)
        return {DEFAULT_SUBNET: f"{space.network_address}/{max(space.prefixlen, 20)}"}

    def subnet_for(self, named: str | None) -> str | None:
        """The subnet of a pool. One that names none gets the only subnet, or else `nodes`."""
        names = list(self.ranges)
        chosen = named or (names[0] if len(names) == 1 else DEFAULT_SUBNET)
        return chosen if chosen in names else None
