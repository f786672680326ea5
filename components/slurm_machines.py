"""The VMs of one kind in a Slurm cluster: controllers, or login machines."""

# azure-native loads `compute` on first use. Without this, the annotations would load it for stacks without Slurm too.
from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi_azure_native import compute, network

from batchyard.components.identity import identity_for
from batchyard.components.overrides import arguments
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.plan.slurm.bootstrap import cloud_init
from batchyard.plan.slurm.cluster import ssh_rule
from batchyard.plan.slurm.conf import host_name
from batchyard.spec.slurm import SlurmSpec

_IMAGE = {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest"}
_ADMIN = "batchyard"
_REVISION_TAG = "batchyardRevision"
"""This tag holds the config's `revision`, which a user raises to have the VMs replaced."""
# Azure gives up on a script a little before Pulumi would, so that the error has the end of the script's log.
_SCRIPT_TIMEOUT_SECONDS = 85 * 60
_PULUMI_TIMEOUT = "90m"


class Machines:
    """Declares the VMs of one kind in a Slurm cluster.

    It is not a resource itself. What it declares are children of `parent`.
    """

    def __init__(
        self,
        name: str,
        kind: str,
        slurm: SlurmSpec,
        *,
        group: ResourceGroup,
        subnet_id: pulumi.Input[str],
        admin_key: pulumi.Input[str],
        parent: pulumi.Resource,
    ) -> None:
        """Declares the identity and the placement that the VMs of one kind share.

        :param kind: It is `controller` or `login`.
        :param admin_key: The public SSH key of the VMs' admin. Azure demands one, and it cannot change. People log in
            as the cluster's users instead.
        """
        self.kind = kind
        self._label = f"{name}.{kind}"
        self._slurm = slurm
        self._group = group
        self._parent = parent
        self._spec = slurm.controller if kind == "controller" else slurm.login
        self._subnet_id = subnet_id
        self._admin_key = admin_key
        self.identity = identity_for(self._label, self._spec.identity, group, parent)
        rules: list[Any] = [ssh_rule(self._spec.allow_from)] if self._spec.allow_from else []
        self._security_group = network.NetworkSecurityGroup(
            self._label,
            network_security_group_name=group.names.local(self._label),
            security_rules=rules,
            **group.placement,
            opts=keeping_name(parent, "networkSecurityGroupName"),
        )
        self._availability = None if slurm.zones else self._availability_set()
        self.vms: list[compute.VirtualMachine] = []
        self.hosts: list[pulumi.Output[str]] = []
        """Where each VM is reached: at its public DNS name if it has one, and otherwise at its private address."""

    def add(self, after: Sequence[pulumi.Resource] = (), address: str | None = None, *, protect: bool = False) -> None:
        """Declares the next VM.

        :param after: The VM is made, resized or replaced only after these resources.
        :param address: Its private address. Without one, Azure chooses.
        :param protect: Whether to protect the disk with Slurm's state, which the first controller has.
        """
        number = len(self.vms) + 1
        has_state_disk = self.kind == "controller" and number == 1
        disk = self._state_disk(protect) if has_state_disk else None
        self.vms.append(self._vm(number, self._interface(number, address), disk, after))

    def configure(self, number: int, script: pulumi.Input[str], after: Sequence[pulumi.Resource]) -> pulumi.Resource:
        """Runs a script on a VM, and again whenever it changes. A failure fails the deploy, with the end of its log."""
        return compute.VirtualMachineRunCommandByVirtualMachine(
            f"{self._label}{number}",
            vm_name=self.vms[number - 1].name,
            run_command_name="batchyard",
            source=compute.VirtualMachineRunCommandScriptSourceArgs(script=script),
            async_execution=False,
            treat_failure_as_deployment_failure=True,
            timeout_in_seconds=_SCRIPT_TIMEOUT_SECONDS,
            **self._group.placement,
            opts=pulumi.ResourceOptions(
                parent=self._parent,
                depends_on=list(after),
                # It goes with its VM, and Azure would refuse to delete it from one that is stopped.
                retain_on_delete=True,
                custom_timeouts=pulumi.CustomTimeouts(create=_PULUMI_TIMEOUT, update=_PULUMI_TIMEOUT),
            ),
        )

    def _zones(self, number: int) -> list[str] | None:
        """Returns the zone of the VM with this number, if there are zones. The VMs take them in turn."""
        zones = self._slurm.zones
        return [str(zones[(number - 1) % len(zones)])] if zones else None

    def _availability_set(self) -> compute.AvailabilitySet:
        # Every region has at least two fault domains, and five update domains are Azure's default. Only a set with the
        # SKU `Aligned` takes VMs that have managed disks.
        return compute.AvailabilitySet(
            self._label,
            availability_set_name=self._group.names.local(self._label),
            sku=compute.SkuArgs(name="Aligned"),
            platform_fault_domain_count=2,
            platform_update_domain_count=5,
            **self._group.placement,
            # Azure lists each VM that joins the set, and a refresh would show that as a change.
            opts=keeping_name(self._parent, "availabilitySetName", ignore_changes=["virtualMachines"]),
        )

    def _state_disk(self, protect: bool) -> compute.Disk:
        name = f"{self._label}.state"
        return compute.Disk(
            name,
            disk_name=self._group.names.local(name),
            creation_data=compute.CreationDataArgs(create_option="Empty"),
            disk_size_gb=self._slurm.controller.disk_gib,
            sku=compute.DiskSkuArgs(name="StandardSSD_LRS"),
            zones=self._zones(1),
            **self._group.placement,
            # With `protect=None` and not False, a parent's protection still applies.
            opts=keeping_name(self._parent, "diskName", protect=protect or None),
        )

    def _interface(self, number: int, address: str | None) -> network.NetworkInterface:
        """Declares a VM's network interface, with a public address if `allowFrom` is set, and adds to `hosts`."""
        name = f"{self._label}{number}"
        group = self._group
        public = self._public_address(number) if self._spec.allow_from else None
        configuration = network.NetworkInterfaceIPConfigurationArgs(
            name="primary",
            subnet=network.SubnetArgs(id=self._subnet_id),
            private_ip_allocation_method="Static" if address else "Dynamic",
            private_ip_address=address,
            public_ip_address=network.PublicIPAddressArgs(id=public.id) if public else None,
        )
        interface = network.NetworkInterface(
            name,
            network_interface_name=group.names.local(name),
            ip_configurations=[configuration],
            network_security_group=network.NetworkSecurityGroupArgs(id=self._security_group.id),
            **group.placement,
            opts=keeping_name(self._parent, "networkInterfaceName"),
        )
        if public:
            self.hosts.append(public.dns_settings.apply(_dns_name))
        else:
            self.hosts.append(interface.ip_configurations.apply(_private_address))
        return interface

    def _public_address(self, number: int) -> network.PublicIPAddress:
        name = f"{self._label}{number}"
        group = self._group
        # Azure refuses a public DNS name that has the word "login" in it.
        generated = group.names.local(f"{self.kind.replace('login', 'ssh')}{number}")
        dns_label = f"{self._spec.dns_name}-{number}" if self._spec.dns_name else generated
        return network.PublicIPAddress(
            name,
            public_ip_address_name=group.names.local(name),
            sku=network.PublicIPAddressSkuArgs(name="Standard"),
            public_ip_allocation_method="Static",
            dns_settings=network.PublicIPAddressDnsSettingsArgs(domain_name_label=dns_label),
            **group.placement,
            opts=keeping_name(self._parent, "publicIpAddressName"),
        )

    def _vm(
        self,
        number: int,
        interface: network.NetworkInterface,
        disk: compute.Disk | None,
        after: Sequence[pulumi.Resource],
    ) -> compute.VirtualMachine:
        name = f"{self._label}{number}"
        group = self._group
        key = {"path": f"/home/{_ADMIN}/.ssh/authorized_keys", "keyData": self._admin_key}
        attached = {"lun": 0, "createOption": "Attach", "deleteOption": "Detach", "caching": "None"}
        inputs = {
            **group.camel_placement,
            "vmName": group.names.local(name),
            "tags": {**group.tags, _REVISION_TAG: str(self._spec.revision)},
            "hardwareProfile": {"vmSize": self._spec.vm_size},
            "identity": {"type": "UserAssigned", "userAssignedIdentities": [self.identity.id]},
            "networkProfile": {"networkInterfaces": [{"id": interface.id, "primary": True}]},
            "osProfile": {
                "computerName": host_name(self._slurm, self.kind, number),
                "adminUsername": _ADMIN,
                "customData": base64.b64encode(cloud_init().encode()).decode(),
                "linuxConfiguration": {"disablePasswordAuthentication": True, "ssh": {"publicKeys": [key]}},
            },
            "storageProfile": {
                "imageReference": _IMAGE,
                "osDisk": {
                    "createOption": "FromImage",
                    "deleteOption": "Delete",
                    "managedDisk": {"storageAccountType": "StandardSSD_LRS"},
                },
                "dataDisks": [{**attached, "managedDisk": {"id": disk.id}}] if disk else [],
            },
        }
        if self._availability:
            inputs["availabilitySet"] = {"id": self._availability.id}
        else:
            inputs["zones"] = self._zones(number)
        options = keeping_name(
            self._parent,
            "vmName",
            depends_on=list(after),
            # Azure cannot change these on a VM that exists, so a change reaches only the VMs that are made later.
            ignore_changes=["osProfile.customData", "storageProfile.imageReference"],
            replace_on_changes=["zones", "availabilitySet", f"tags.{_REVISION_TAG}"],
            # The old VM must let go of its network interface and its disk before they can pass to the new one.
            delete_before_replace=True,
        )
        return compute.VirtualMachine(name, **arguments(compute.VirtualMachineArgs, inputs), opts=options)


def _dns_name(settings: network.outputs.PublicIPAddressDnsSettingsResponse | None) -> str:
    """Returns a public address's DNS name. None is only in the SDK's type, as every address here has DNS settings."""
    return str(settings.fqdn if settings else None)


def _private_address(configurations: Sequence[network.outputs.NetworkInterfaceIPConfigurationResponse] | None) -> str:
    """Returns an interface's address. None is only in the SDK's type, as every interface here has a configuration."""
    return str(configurations[0].private_ip_address if configurations else None)
