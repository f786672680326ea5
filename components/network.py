"""A virtual network, or subnets of someone else's, and private endpoints in it."""

from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi_azure_native import network, privatedns

from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.dynamic import NetworkGuard
from batchyard.plan.network.subnet_changes import layout_of
from batchyard.plan.pool.inbound_nat import subnet_rules
from batchyard.plan.slurm.cluster import subnet_ssh_rules
from batchyard.spec import NetworkSpec, PoolSpec, RegistrySpec
from batchyard.spec.resource_ids import name_of, subscription_of
from batchyard.spec.slurm import SlurmSpec

# This is the only rule that Batch needs. It needs none for inbound traffic, so there Azure's default rules apply,
# which admit only the network itself.
_OUTBOUND_TO_BATCH = {
    "name": "batch-node-management",
    "priority": 100,
    "direction": "Outbound",
    "access": "Allow",
    "protocol": "*",
    "sourceAddressPrefix": "*",
    "sourcePortRange": "*",
    "destinationAddressPrefix": "BatchNodeManagement",
    "destinationPortRange": "443",
}


class Network(pulumi.ComponentResource):
    """Makes a virtual network and its subnets, or refers to the one that the spec names as `existing`."""

    id: pulumi.Output[str]
    subnet_ids: dict[str, pulumi.Output[str]]
    egress_address: pulumi.Output[str | None] | None
    """Where the NAT gateway's traffic comes from."""

    def __init__(
        self,
        name: str,
        spec: NetworkSpec | None = None,
        *,
        group: ResourceGroup,
        pools: Mapping[str, PoolSpec] | None = None,
        slurm: SlurmSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the network, or refers to one that exists.

        The subnets must also admit the `inboundNat` ports of `pools`, and SSH to the public VMs of `slurm`.
        """
        super().__init__("batchyard:index:Network", name, None, opts)
        self.spec = spec or NetworkSpec()
        self.pools = dict(pools or {})
        self._label = name
        self._group = group
        self.egress_address = None
        self._slurm = slurm
        # For each domain whose DNS zone the stack makes, this has the zone's id and its link to the network.
        self._zones: dict[str, tuple[pulumi.Output[str], pulumi.Resource]] = {}
        # Azure allows one operation on a network at a time, so each subnet and endpoint waits for the one before it.
        self._last_change: list[pulumi.Resource] = []
        self._registry_endpoints: dict[str, list[pulumi.Resource]] = {}
        existing = self.spec.existing
        if existing:
            self.subnet_ids = {key: pulumi.Output.from_input(value) for key, value in existing.subnets.items()}
            # A subnet's id is its network's, followed by `/subnets/NAME`.
            first_subnet_id = existing.subnets[self.spec.subnet_names[0]]
            self.id = pulumi.Output.from_input(first_subnet_id.rsplit("/", 2)[0])
        else:
            self._create()
        self.register_outputs({})

    def connect(
        self, endpoint: str, name: str, target: pulumi.Input[str], parent: pulumi.Resource
    ) -> list[pulumi.Resource]:
        """Gives `target` a private endpoint if the spec asks for that kind. Returns what its users must wait for.

        :param endpoint: The kind of endpoint as `privateEndpoints` lists it, such as `blob` or `registry`.
        :param target: The id of the resource that answers at the endpoint.
        """
        if endpoint not in self.spec.private_endpoints:
            return []
        name = f"{name}.{endpoint}"
        group = self._group
        subnet = self.subnet_ids[self.spec.subnet_of_endpoints]
        connection = network.PrivateLinkServiceConnectionArgs(
            name=endpoint, private_link_service_id=target, group_ids=[endpoint]
        )
        private_endpoint = network.PrivateEndpoint(
            name,
            private_endpoint_name=group.names.local(name),
            subnet=network.SubnetArgs(id=subnet),
            private_link_service_connections=[connection],
            **group.placement,
            # Azure fills in `customDnsConfigs`, and a refresh would show that as a change.
            opts=keeping_name(
                parent, "privateEndpointName", ignore_changes=["customDnsConfigs"], depends_on=self._last_change
            ),
        )
        self._last_change = [private_endpoint]
        zone_id, links = self._zone(endpoint)
        records = network.PrivateDnsZoneGroup(
            name,
            resource_group_name=group.name,
            private_endpoint_name=private_endpoint.name,
            private_dns_zone_group_name="default",
            private_dns_zone_configs=[network.PrivateDnsZoneConfigArgs(name=endpoint, private_dns_zone_id=zone_id)],
            opts=pulumi.ResourceOptions(parent=parent),
        )
        return [records, *links]

    def connect_registry(self, registry: RegistrySpec) -> list[pulumi.Resource]:
        """Gives an Azure Container Registry one private endpoint, if the spec asks for that, however many use it."""
        if not registry.resource_id:
            return []
        name = name_of(registry.resource_id).lower()
        if name not in self._registry_endpoints:
            self._registry_endpoints[name] = self.connect(
                "registry", f"{self._label}.{name}", registry.resource_id, self
            )
        return self._registry_endpoints[name]

    def _zone(self, endpoint: str) -> tuple[pulumi.Input[str], list[pulumi.Resource]]:
        """Returns the id of an endpoint's private DNS zone, and the link to wait for if the stack makes the zone.

        Both of Batch's endpoints share one zone. So zones are matched by their domain, and one that the spec gives for
        either endpoint serves both.
        """
        cloud = self._group.cloud
        group = self._group
        domain = cloud.private_zone(endpoint)
        for kind, given_id in sorted(self.spec.dns_zones.items()):
            if cloud.private_zone(kind) == domain:
                return given_id, []
        if domain not in self._zones:
            name = f"{self._label}.{domain}"
            child = pulumi.ResourceOptions(parent=self)
            # Private DNS belongs to no region, and takes fewer tags than other resources.
            placement = {**group.placement, "location": "global", "tags": group.few_tags}
            zone = privatedns.PrivateZone(name, private_zone_name=domain, **placement, opts=child)
            link = privatedns.VirtualNetworkLink(
                name,
                private_zone_name=zone.name,
                virtual_network_link_name="batchyard",
                virtual_network=privatedns.SubResourceArgs(id=self.id),
                registration_enabled=False,
                **placement,
                opts=child,
            )
            self._zones[domain] = zone.id, link
        zone_id, zone_link = self._zones[domain]
        return zone_id, [zone_link]

    def _create(self) -> None:
        name = self._label
        group = self._group
        route_table = self.spec.route_table
        if route_table and subscription_of(route_table) != group.caller.subscription_id.lower():
            raise pulumi.RunError(
                f"network.routeTable is in the subscription {subscription_of(route_table)}, and a subnet can use only "
                "a table of its own subscription. Give one from the stack's."
            )
        dns_servers = list(self.spec.dns_servers)
        # The guard refuses a change that Azure would refuse, so the network and its security groups wait for it.
        guard = NetworkGuard(
            name,
            layout_of(self.spec, self.pools, self._slurm),
            group_id=group.id,
            network_name=group.names.local(name),
            location=group.location,
            opts=pulumi.ResourceOptions(parent=self),
        )
        vnet = network.VirtualNetwork(
            name,
            virtual_network_name=group.names.local(name),
            address_space=network.AddressSpaceArgs(address_prefixes=[self.spec.address_space]),
            dhcp_options=network.DhcpOptionsArgs(dns_servers=dns_servers) if dns_servers else None,
            **group.placement,
            # The input `subnets` is left out, so that an update keeps the subnets that are declared below.
            opts=keeping_name(self, "virtualNetworkName", depends_on=[guard]),
        )
        gateway = self._nat_gateway() if self.spec.outbound == "natGateway" else None
        self.id = vnet.id
        self.subnet_ids = {}
        for subnet_name, cidr in self.spec.ranges.items():
            subnet = network.Subnet(
                f"{name}.{subnet_name}",
                resource_group_name=group.name,
                virtual_network_name=vnet.name,
                subnet_name=subnet_name,
                address_prefix=cidr,
                default_outbound_access=False,
                nat_gateway=network.SubResourceArgs(id=gateway.id) if gateway else None,
                route_table=network.RouteTableArgs(id=route_table) if route_table else None,
                network_security_group=network.NetworkSecurityGroupArgs(id=self._security_group(subnet_name, guard).id),
                # NFS shares need it, and storage traffic then bypasses the gateway, which charges by the gigabyte.
                service_endpoints=[network.ServiceEndpointPropertiesFormatArgs(service="Microsoft.Storage")],
                opts=pulumi.ResourceOptions(parent=self, depends_on=self._last_change),
            )
            self.subnet_ids[subnet_name] = subnet.id
            self._last_change = [subnet]

    def _nat_gateway(self) -> network.NatGateway:
        name = f"{self._label}.egress"
        address = network.PublicIPAddress(
            name,
            public_ip_address_name=self._group.names.local(name),
            sku=network.PublicIPAddressSkuArgs(name="Standard"),
            public_ip_allocation_method="Static",
            **self._group.placement,
            # Azure fills this in when the gateway takes the address, and a refresh would show that as a change.
            opts=keeping_name(self, "publicIpAddressName", ignore_changes=["natGateway"]),
        )
        self.egress_address = address.ip_address
        return network.NatGateway(
            name,
            nat_gateway_name=self._group.names.local(name),
            sku=network.NatGatewaySkuArgs(name="Standard"),
            public_ip_addresses=[network.SubResourceArgs(id=address.id)],
            **self._group.placement,
            opts=keeping_name(self, "natGatewayName"),
        )

    def _security_group(self, subnet: str, guard: NetworkGuard) -> network.NetworkSecurityGroup:
        name = f"{self._label}.{subnet}"
        rules: list[Any] = [_OUTBOUND_TO_BATCH, *subnet_rules(self.spec, subnet, self.pools)]
        rules += subnet_ssh_rules(self._slurm, self.spec, subnet)
        return network.NetworkSecurityGroup(
            name,
            network_security_group_name=self._group.names.local(name),
            security_rules=rules,
            **self._group.placement,
            opts=keeping_name(self, "networkSecurityGroupName", depends_on=[guard]),
        )
