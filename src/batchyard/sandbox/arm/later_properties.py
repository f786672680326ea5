"""Works out the properties that Azure writes into a resource by itself, after it was made.

A refresh then finds them.
"""

from batchyard.sandbox.arm.values import resource_ids
from batchyard.sandbox.readings.resource_manager import LATER_PROPERTIES
from batchyard.sandbox.world import Json, Resource, World

_BACK_REFERENCES = {"network:PublicIPAddress": "natGateway", "compute:AvailabilitySet": "virtualMachines"}
"""For each of these types, the later property in which Azure names the resources that refer to one of that type."""


def later_properties(world: World, resource: Resource) -> Json:
    """Returns the properties that Azure would have added to the resource by now.

    The DNS record and the eTag are made up. All that matters is that a refresh finds a value which was not sent.
    """
    if world.reading(LATER_PROPERTIES) == "none":
        return {}
    match resource.token:
        case "network:PublicIPAddress":
            gateways = _referrers(world, resource, "network:NatGateway")
            return {"natGateway": gateways[0]} if gateways else {}
        case "compute:AvailabilitySet":
            return {"virtualMachines": _referrers(world, resource, "compute:VirtualMachine")}
        case "network:PrivateEndpoint":
            return {"customDnsConfigs": [{"fqdn": "sandbox.invalid", "ipAddresses": ["10.0.255.5"]}]}
        case "consumption:Budget":
            return {"eTag": '"1d34d016a593709"'}
        case "batch:Pool":
            return {"upgradePolicy": resource.inputs.get("upgradePolicy", {"mode": "manual"})}
    return {}


def used_ids(resource: Resource) -> set[str]:
    """Returns the ids, in lower case, of the resources that cannot be deleted while this one exists.

    Those are the ids in its inputs, apart from a back reference. A refresh copies the id of a NAT gateway into the
    inputs of its public address, for example, and that must not block deleting the gateway.
    """
    back_reference = _BACK_REFERENCES.get(resource.token)
    inputs = {key: value for key, value in resource.inputs.items() if key != back_reference}
    return {resource_id.lower() for resource_id in resource_ids(inputs)}


def _referrers(world: World, resource: Resource, token: str) -> list[Json]:
    """Returns a reference to each resource of the type `token` whose inputs name this one."""
    return [{"id": other.id} for other in world.of_type(token) if resource.id in resource_ids(other.inputs)]
