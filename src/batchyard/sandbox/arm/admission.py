"""Resource Manager checks roles, providers, regions and account quotas before a service sees a request."""

from batchyard.sandbox.arm.callers import may
from batchyard.sandbox.arm.errors import Refusal
from batchyard.sandbox.subscription_faults import region_name
from batchyard.sandbox.world import World

_GROUP_TYPE = "Microsoft.Resources/subscriptions/resourceGroups"


def admit(world: World, principal: str, action: str, resource_id: str, location: str | None = None) -> None:
    """Raises `Refusal` unless a request may go on. A write also registers its provider, if that is needed.

    :param action: This is `read`, `write`, `delete`, or a named action such as `listKeys/action`.
    :param location: This is the region of a write. Without it, neither the region nor the account quota is checked.
    """
    resource_type = type_of(resource_id)
    _require_permission(world, principal, f"{resource_type}/{action}", resource_id)
    if action != "write":
        return
    _register_if_needed(world, principal, resource_id)
    if location is None:
        return
    # A group is only a record, and Azure makes one even in a region that then refuses all that it would hold.
    if resource_type != _GROUP_TYPE:
        _require_region(world, resource_id, region_name(location))
    if resource_type == "Microsoft.Batch/batchAccounts" and world.find(resource_id) is None:
        _require_room_for_account(world, region_name(location))


def type_of(path: str) -> str:
    """Returns the type of a resource or a collection as roles name it, such as `Microsoft.Network/virtualNetworks`.

    The steps of a path alternate between a collection and a name. `providers/NAMESPACE` starts the type afresh,
    unless the path ends there and so names the provider itself.
    """
    steps = path.strip("/").split("/")
    resource_type = "Microsoft.Resources"
    for index in range(0, len(steps), 2):
        if steps[index].lower() == "providers" and index + 2 < len(steps):
            resource_type = steps[index + 1]
        else:
            resource_type += f"/{steps[index]}"
    return resource_type


def namespace_of(path: str) -> str:
    return type_of(path).partition("/")[0]


def _require_permission(world: World, principal: str, action: str, scope: str) -> None:
    if not may(world, principal, action, scope):
        raise Refusal(
            403,
            "AuthorizationFailed",
            f"The client '{principal}' does not have authorization to perform action '{action}' over scope '{scope}'.",
        )


def is_registered(world: World, namespace: str) -> bool:
    return namespace.lower() not in world.faults.subscription.unregistered_providers


def _register_if_needed(world: World, principal: str, resource_id: str) -> None:
    """Registers a resource's provider in the subscription, if it is not yet.

    Azure would answer MissingSubscriptionRegistration, and azure-native would then register the provider and try again.
    This takes both steps at once, by removing the provider from the fault script's unregistered ones.
    """
    namespace = namespace_of(resource_id)
    if is_registered(world, namespace):
        return
    subscription = resource_id.split("/")[2]
    _require_permission(world, principal, f"{namespace}/register/action", f"/subscriptions/{subscription}")
    script = world.faults.subscription
    remaining = tuple(name for name in script.unregistered_providers if name != namespace.lower())
    script = script.model_copy(update={"unregistered_providers": remaining})
    world.faults = world.faults.model_copy(update={"subscription": script})


def _require_region(world: World, resource_id: str, region: str) -> None:
    script = world.faults.subscription
    if region in script.refused_regions:
        reason = "The selected region is currently not accepting new customers."
    elif script.allowed_regions and region not in (*script.allowed_regions, "global"):
        reason = "A policy limits the regions where your subscription can deploy resources."
    else:
        return
    name = resource_id.rpartition("/")[2]
    raise Refusal(403, "RequestDisallowedByAzure", f"Resource '{name}' was disallowed by Azure: {reason}")


def _require_room_for_account(world: World, region: str) -> None:
    accounts = [account for account in world.of_type("batch:BatchAccount") if account.region == region]
    if len(accounts) >= world.faults.subscription.batch_accounts:
        message = "The regional account quota for the specified subscription has been reached."
        raise Refusal(409, "SubscriptionQuotaExceeded", message)
