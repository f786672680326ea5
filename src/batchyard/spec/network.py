"""The config of the virtual network that the nodes are in."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.resource_ids import DnsZoneId, RouteTableId, SubnetId
from batchyard.spec.values import Cidr, Many, Name, Text, any_case, declared_in, matching

DEFAULT_SUBNET = "nodes"
_DEFAULT_PREFIX_LENGTH = 20
_MOST_DNS_SERVERS = 20
"""Azure allows a virtual network no more than this."""
SubnetName = Annotated[Name, matching(r".*\w", "a name that does not end in -")]
Endpoint = Annotated[
    Literal["blob", "file", "vault", "registry", "batchAccount", "nodeManagement"],
    any_case("blob", "file", "vault", "registry", "batchAccount", "nodeManagement"),
]
"""These are the services that can have a private endpoint."""


def _server_address(text: str) -> str:
    try:
        address = ipaddress.IPv4Address(text.strip())
    except ValueError:
        raise Invalid("This is not an IPv4 address.", "Write it like 10.0.0.4, without a prefix or a port.") from None
    if address.is_loopback or address.is_multicast or address.is_unspecified:
        raise Invalid("No DNS server can have this address.", "Give the address of your server or firewall.")
    return str(address)


def _without_repeats(addresses: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(addresses))


DnsServers = Annotated[
    Many[Annotated[Text, AfterValidator(_server_address)]],
    Field(max_length=_MOST_DNS_SERVERS),
    AfterValidator(_without_repeats),
]


class SubnetSpec(Model):
    cidr: Cidr
    """The subnet has this range of addresses, such as `10.40.0.0/20`. Azure keeps five of them for itself."""


class ExistingNetworkSpec(Model):
    subnets: Annotated[dict[SubnetName, SubnetId], Field(min_length=1)]
    """These are the resource ids of the subnets, each under the name that pools call it by. You must give them a route
    out, by which nodes can reach Batch."""


class NetworkSpec(Model):
    existing: ExistingNetworkSpec | None = None
    """The stack uses these subnets, and does not create a network."""
    address_space: Cidr = "10.40.0.0/16"
    """The network has this range of addresses. Every subnet must lie inside it."""
    subnets: dict[SubnetName, SubnetSpec] = {}
    """The network has these subnets. If you list none, it has one called `nodes`, which takes the first /20 of the
    address space, or all of a smaller space."""
    outbound: Annotated[Literal["natGateway", "none"], any_case("natGateway", "none")] = "natGateway"
    """Nodes without a public address reach Batch, package mirrors and registries through a NAT gateway. With `none`,
    the stack creates no gateway, and they have no route out but that of `routeTable`."""
    route_table: RouteTableId | None = None
    """Every subnet uses the route table with this resource id, such as one that sends traffic to a firewall. It must be
    in the stack's subscription and region."""
    dns_servers: DnsServers = ()
    """The network's machines ask these DNS servers, in this order, and not Azure's. Running nodes keep their old
    servers until they restart."""
    private_endpoints: Many[Endpoint] = ()
    """Each of these services of the stack's own gets a private endpoint, which is an address inside the network, and a
    private DNS zone. `registry` gives one to each entry of `registries` that has a `resourceId`."""
    endpoint_subnet: Annotated[Text, declared_in("network.subnets")] | None = None
    """The private endpoints go in this subnet. By default that is the only subnet, or the one called `nodes`, or else
    the first by name."""
    dns_zones: dict[Endpoint, DnsZoneId] = {}
    """For each endpoint named here, the stack uses the private DNS zone with this resource id, and does not create
    one."""

    @model_validator(mode="after")
    def _is_one_network(self) -> Self:
        if self.existing:
            self.forbid(
                ["address_space", "subnets", "outbound", "route_table", "dns_servers"], "on an existing network"
            )
        return self

    @property
    def has_route_out(self) -> bool:
        """Tells whether machines without a public address can leave the network. A route table is taken to let them."""
        return self.outbound != "none" or self.route_table is not None

    @property
    def ranges(self) -> dict[str, str]:
        """Returns the range of each subnet that the stack creates, by name. An existing network has none."""
        if self.subnets or self.existing:
            return {name: subnet.cidr for name, subnet in sorted(self.subnets.items())}
        space = ipaddress.IPv4Network(self.address_space)
        prefix_length = max(space.prefixlen, _DEFAULT_PREFIX_LENGTH)
        return {DEFAULT_SUBNET: f"{space.network_address}/{prefix_length}"}

    @property
    def subnet_names(self) -> list[str]:
        return sorted(self.existing.subnets if self.existing else self.ranges)

    @property
    def subnet_of_endpoints(self) -> str:
        """Returns the private endpoints' subnet. If `subnet_for` finds none, that is the first by name."""
        return self.subnet_for(self.endpoint_subnet) or self.subnet_names[0]

    def subnet_for(self, named: str | None) -> str | None:
        """Returns the subnet for a `subnet` key, or None if the network has no such subnet.

        When the key is left out, that is the only subnet, or else the one called `nodes`.
        """
        names = self.subnet_names
        if not named and len(names) == 1:
            return names[0]
        chosen = named or DEFAULT_SUBNET
        return chosen if chosen in names else None
