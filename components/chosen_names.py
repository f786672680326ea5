"""Gives resources the names that the config chooses, and refuses to rename those that cannot be replaced."""

import copy
from typing import Any, NamedTuple

import pulumi
from pydantic.alias_generators import to_snake

from batchyard.plan.chosen_names import KINDS, STORAGE_KINDS, Choice, chosen_name
from batchyard.spec import NamesSpec
from batchyard.spec.resource_ids import name_of


class _Naming(NamedTuple):
    """How a Pulumi type is named: its kind in the config's `names`, and the input that holds its name in Azure."""

    kind: str
    name_input: str


_DYNAMIC = "pulumi-python:dynamic/batchyard:"
_NETWORK_GUARD = f"{_DYNAMIC}NetworkGuard"
_STORAGE_ACCOUNT = "azure-native:storage:StorageAccount"
_TYPES = {
    "azure-native:batch:BatchAccount": _Naming("account", "accountName"),
    _STORAGE_ACCOUNT: _Naming("storage", "accountName"),
    "azure-native:managedidentity:UserAssignedIdentity": _Naming("identity", "resourceName"),
    "azure-native:network:VirtualNetwork": _Naming("network", "virtualNetworkName"),
    # The guard has the network's logical name, and looks the network up by its name in Azure.
    _NETWORK_GUARD: _Naming("network", "networkName"),
    "azure-native:network:NatGateway": _Naming("nat_gateway", "natGatewayName"),
    "azure-native:network:PublicIPAddress": _Naming("public_ip", "publicIpAddressName"),
    "azure-native:network:NetworkSecurityGroup": _Naming("security_group", "networkSecurityGroupName"),
    "azure-native:network:PrivateEndpoint": _Naming("private_endpoint", "privateEndpointName"),
    "azure-native:network:NetworkInterface": _Naming("network_interface", "networkInterfaceName"),
    f"{_DYNAMIC}Vault": _Naming("vault", "vaultName"),
    "azure-native:compute:VirtualMachine": _Naming("virtual_machine", "vmName"),
    "azure-native:compute:AvailabilitySet": _Naming("availability_set", "availabilitySetName"),
    "azure-native:compute:Disk": _Naming("disk", "diskName"),
    "azure-native:operationalinsights:Workspace": _Naming("workspace", "workspaceName"),
    "azure-native:monitor:ActionGroup": _Naming("action_group", "actionGroupName"),
    "azure-native:monitor:MetricAlert": _Naming("alert", "ruleName"),
    "azure-native:monitor:ScheduledQueryRule": _Naming("alert", "ruleName"),
    "azure-native:consumption:Budget": _Naming("budget", "budgetName"),
}
_WHY_NOT_REPLACED = {
    "holdsData": "a new one would not have its data",
    "isInUse": "running nodes or VMs may be using it",
}
"""The reason that an error gives, for each value of a kind's `on_change` that refuses a new name."""


def with_chosen_names(names: NamesSpec) -> pulumi.ResourceOptions:
    """Returns options for components, which put the chosen names in place of the generated ones."""

    def rename(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        # A resource with an `id` is only read.
        if args.type_ not in _TYPES or args.opts.id is not None:
            return None
        kind, name_input = _TYPES[args.type_]
        # `names` has a kind for each of the stack's storage accounts, and only the logical name tells them apart.
        if args.type_ == _STORAGE_ACCOUNT:
            kind = STORAGE_KINDS.get(args.name, "")
        choice = chosen_name(names, kind, args.name) if kind else None
        if choice is None:
            return None
        opts = args.opts
        if KINDS[kind].on_change == "replace":
            opts = _replacing_on_new_name(opts, name_input)
        elif args.type_ != _NETWORK_GUARD:
            # The guard is left out because it is no Azure resource. The network itself refuses a new name.
            _refuse_new_name(args.resource, kind, args.name, choice)
        return pulumi.ResourceTransformationResult(_with_name(args.props, name_input, choice.name), opts)

    return pulumi.ResourceOptions(transformations=[rename])


def _with_name(props: Any, name_input: str, name: str) -> Any:
    """Returns a copy of a resource's inputs, with the name in them.

    The inputs of a dynamic resource are a map, and those of azure-native's are an object.
    """
    if isinstance(props, dict):
        inputs = {**props, name_input: name}
        if name_input == "vaultName":
            # If the name is taken, the provider must then fail, and neither adopt that vault nor try another name.
            inputs["isNameChosen"] = True
        return inputs
    named = copy.copy(props)
    vars(named)[to_snake(name_input)] = name
    return named


def _replacing_on_new_name(opts: pulumi.ResourceOptions, name_input: str) -> pulumi.ResourceOptions:
    """Returns a copy of the options under which a change of name replaces the resource."""
    replacing = copy.copy(opts)
    # The components have a resource ignore changes to its generated name, but a chosen name must count.
    replacing.ignore_changes = [key for key in opts.ignore_changes or [] if key != name_input]
    if opts.delete_before_replace is None:
        # azure-native would delete the old one first, which Azure refuses while something refers to it.
        replacing.delete_before_replace = False
    return replacing


def _refuse_new_name(resource: pulumi.Resource, kind: str, logical_name: str, choice: Choice) -> None:
    """Fails the run if the resource exists under another name.

    Such a resource ignores changes to its name, so its id has the name that it was made with. A preview knows that id
    only if the resource exists, so a name that Azure has refused can still be corrected.
    """

    def compare(resource_id: str) -> None:
        present = name_of(resource_id)
        if present.lower() == choice.name.lower():
            return
        if kind == "identity" and logical_name.startswith("pool."):
            # A pool that was renamed keeps its identity, whose name then no longer fits the pattern.
            pulumi.log.warn(f"{choice.path}: {logical_name} keeps its identity {present}, and gets no {choice.name}.")
            return
        raise pulumi.RunError(
            f"{choice.path}: {present} cannot become {choice.name}. Azure renames nothing, and "
            f"{_WHY_NOT_REPLACED[KINDS[kind].on_change]}. Give it the name {present} in `names`, or make a new stack."
        )

    # A transformation runs inside the resource's constructor, before the resource has an `id` to read.
    async def once_constructed() -> None:
        assert isinstance(resource, pulumi.CustomResource)
        resource_id = await resource.id.future()
        if resource_id:
            compare(resource_id)

    # Pulumi waits for every output before it ends a run, and reports its error.
    pulumi.Output.all(once_constructed())
