"""A virtual network whose only way out is a NAT gateway."""

import pulumi
from pulumi_azure_native import network

from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.spec import NetworkSpec


class Network(pulumi.ComponentResource):
    id: pulumi.Output[str]
    subnet_ids: dict[str, pulumi.Output[str]]

    def __init__(
        self,
        name: str,
        spec: NetworkSpec | None = None,
        *,
        group: ResourceGroup,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Network", name, None, opts)
        self.spec = spec or NetworkSpec()
        self._label, self._group = name, group
        vnet = network.VirtualNetwork(
            name,
            virtual_network_name=group.names.local(name),
            address_space=network.AddressSpaceArgs(address_prefixes=[self.spec.address_space]),
            **group.placement,
            # The Subnet resources own the list. After a refresh, an update here would otherwise delete them.
            opts=keeping_name(self, "virtualNetworkName", ignore_changes=["subnets"]),
        )
        gateway = self._nat_gateway()
        self.id, self.subnet_ids = vnet.id, {}
        previous: list[pulumi.Resource] = []
        for subnet_name, cidr in self.spec.ranges.items():
            subnet = network.Subnet(
                f"{name}.{subnet_name}",
                resource_group_name=group.name,
                virtual_network_name=vnet.name,
                subnet_name=subnet_name,
                address_prefix=cidr,
                default_outbound_access=False,
                nat_gateway=network.SubResourceArgs(id=gateway.id),
                network_security_group=network.NetworkSecurityGroupArgs(id=self._security_group(subnet_name).id),
                # Storage traffic then bypasses the gateway, which charges by the gigabyte.
                service_endpoints=[network.ServiceEndpointPropertiesFormatArgs(service="Microsoft.Storage")],
                # Azure allows one operation on a network at a time.
                opts=pulumi.ResourceOptions(parent=self, depends_on=previous),
            )
            self.subnet_ids[subnet_name], previous = subnet.id, [subnet]
        self.register_outputs({})

    def _nat_gateway(self) -> network.NatGateway:
        name = f"{self._label}.egress"
        address = network.PublicIPAddress(
            name,
            public_ip_address_name=self._group.names.local(name),
            sku=network.PublicIPAddressSkuArgs(name="Standard"),
            public_ip_allocation_method="Static",
            **self._group.placement,
            opts=keeping_name(self, "publicIpAddressName"),
        )
        return network.NatGateway(
            name,
            nat_gateway_name=self._group.names.local(name),
            sku=network.NatGatewaySkuArgs(name="Standard"),
            public_ip_addresses=[network.SubResourceArgs(id=address.id)],
            **self._group.placement,
            opts=keeping_name(self, "natGatewayName"),
        )

    def _security_group(self, subnet: str) -> network.NetworkSecurityGroup:
        """Azure's default rules admit only the network itself. Batch needs no inbound rule."""
        name = f"{self._label}.{subnet}"
        to_batch = network.SecurityRuleArgs(
            name="batch-node-management",
            priority=100,
            direction="Outbound",
            access="Allow",
            protocol="*",
            source_address_prefix="*",
            source_port_range="*",
            destination_address_prefix="BatchNodeManagement",
            destination_port_range="443",
        )
        return network.NetworkSecurityGroup(
            name,
            network_security_group_name=self._group.names.local(name),
            security_rules=[to_batch],
            **self._group.placement,
            opts=keeping_name(self, "networkSecurityGroupName"),
        )
