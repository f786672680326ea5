"""Resource Manager refuses to delete a locked resource, anything inside it, and anything that holds it."""

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.world import Json, World, is_within

LOCK = "authorization:ManagementLockByScope"
"""This is the type of azure-native's lock resource."""


def locks_around(world: World, resource_id: str) -> list[Json]:
    """Returns the locks at, above and below a resource, in Resource Manager's shape."""
    return [
        {"id": lock.id, "name": lock.name, "properties": {"level": lock.inputs["level"]}}
        for lock in world.of_type(LOCK)
        if is_within(resource_id, lock.inputs["scope"]) or is_within(lock.inputs["scope"], resource_id)
    ]


def require_unlocked(world: World, resource_id: str) -> None:
    """Refuses to delete a resource that a lock protects. A lock itself can always be deleted, which lifts it."""
    target = world.find(resource_id)
    if target and target.token == LOCK:
        return
    locks = locks_around(world, resource_id)
    if locks:
        raise ArmError("ScopeLocked", f"'{resource_id}' cannot be deleted because of the lock '{locks[0]['id']}'.")


def check_lock(world: World, resource_id: str, inputs: Json) -> None:
    """Refuses to make a kind of lock that is not modelled. It takes the arguments of every rule in `rules.py`."""
    if inputs["level"] != "CanNotDelete":
        raise ArmError("NotModelled", "The sandbox models only CanNotDelete locks.")
