"""The virtual network."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from batchyard.spec.base import Model
from batchyard.spec.resource_ids import DnsZoneId, SubnetId
from batchyard.spec.values import Cidr, Many, Name, Text, any_case, declared_in, matching

DEFAULT_SUBNET = "nodes"
SubnetName = Annotated[Name, matching(r".*\w", "a name that does not end in -")]
Endpoint = Annotated[
    Literal["blob", "file", "vault", "batchAccount", "nodeManagement"],
    any_case("blob", "file", "vault", "batchAccount", "nodeManagement"),
]


class SubnetSpec(Model):
    cidr: Cidr
    """The subnet's range. Azure keeps five of its addresses."""


class ExistingNetworkSpec(Model):
    subnets: Annotated[dict[SubnetName, SubnetId], Field(min_length=1)]
    """Subnet ids, by the name that pools call them. They need their own way out."""


class NetworkSpec(Model):
    existing: ExistingNetworkSpec | None = None
    """Subnets to use instead of creating a network."""
    address_space: Cidr = "10.40.0.0/16"
    """The network's range."""
    subnets: dict[SubnetName, SubnetSpec] = {}
    """With none, there is one subnet, `nodes`: the first /20 of the address space, or all of a smaller one."""
    outbound: Annotated[Literal["natGateway", "none"], any_case("natGateway", "none")] = "natGateway"
    """How nodes without public addresses reach Batch, package mirrors and registries."""
    private_endpoints: Many[Endpoint] = ()
    """Which of the stack's own services get a private endpoint and a DNS zone."""
    endpoint_subnet: Annotated[Text, declared_in("network.subnets")] | None = None
    """Where the endpoints go. By default the only subnet, or the one called `nodes`."""
    dns_zones: dict[Endpoint, DnsZoneId] = {}
    """Private DNS zones to use instead of creating them, by endpoint."""

    @model_validator(mode="after")
    def _is_one_network(self) -> Self:
        if self.existing:
            self.forbid(["address_space", "subnets", "outbound"], "on an existing network")
        return self

    @property
    def ranges(self) -> dict[str, str]:
        """Of the subnets to create."""
        if self.subnets or self.existing:
            return {name: subnet.cidr for name, subnet in sorted(self.subnets.items())}
        space = ipaddress.IPv4Network(self.address_space)
        return {DEFAULT_SUBNET: f"{space.network_address}/{max(space.prefixlen, 20)}"}

    @property
    def subnet_names(self) -> list[str]:
        return sorted(self.existing.subnets if self.existing else self.ranges)

    def subnet_for(self, named: str | None) -> str | None:
        """What names no subnet gets the only one, or else `nodes`."""
        names = self.subnet_names
        chosen = named or (names[0] if len(names) == 1 else DEFAULT_SUBNET)
        return chosen if chosen in names else None
