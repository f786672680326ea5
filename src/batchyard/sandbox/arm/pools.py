"""Resource Manager passes a pool's definition on to the Batch service, and reads its present state back from there."""

from typing import Any

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.offers import require_offered
from batchyard.sandbox.arm.pool_rules import problems_of_pool
from batchyard.sandbox.batch.account import Accounts
from batchyard.sandbox.batch.pools.autoscaler import DEFAULT_INTERVAL, require_valid_formula
from batchyard.sandbox.batch.pools.pool import Pool
from batchyard.sandbox.readings.resource_manager import PATCH_WHILE_RESIZING, POOL_TAGS, WHOLE_POOL_PUT
from batchyard.sandbox.readings.sizes import IDENTITY_AFTER_PATCH
from batchyard.sandbox.world import Json, Resource, World

_CHANGEABLE_WITH_NODES = {"scaleSettings", "metadata", "startTask", "applicationPackages", "identity", "tags"}
_WRITE_ONLY = {"accountKey", "sasKey", "password", "sshPrivateKey", "protectedSettings", "nodeDeallocationOption"}


def put(world: World, accounts: Accounts, resource: Resource, old: Resource | None) -> None:
    """Creates a pool, or replaces its whole definition. `old` is Resource Manager's earlier record of it, if any."""
    config = resource.inputs
    account = accounts[config["accountName"]]
    _require_valid(world, config)
    key = config["poolName"].lower()
    if old is None or key not in account.pools:
        _require_free_addresses(world, config)
        account.pools[key] = Pool(account, config)
    else:
        _update(world, account.pools[key], old.inputs, config)


def _require_valid(world: World, config: Json) -> None:
    first_problem = next(problems_of_pool(config), None)
    if first_problem:
        raise ArmError("InvalidPropertyValue", first_problem)
    for reference in config.get("applicationPackages", []):
        package = world.find(f"{reference['id']}/versions/{reference['version']}")
        if package is None or package.outputs["state"] != "Active":
            raise ArmError("InvalidApplicationPackageReferences", f"{reference['version']} is missing or not active.")
    autoscale = config.get("scaleSettings", {}).get("autoScale")
    if autoscale:
        require_valid_formula(autoscale["formula"], autoscale.get("evaluationInterval", DEFAULT_INTERVAL))


def _own_addresses(config: Json) -> set[str]:
    addresses = config.get("networkConfiguration", {}).get("publicIPAddressConfiguration", {})
    return {address.lower() for address in addresses.get("ipAddressIds", [])}


def _require_free_addresses(world: World, config: Json) -> None:
    """Refuses a pool that lists a public address which another pool has.

    Azure may take such a pool and only fail to give it nodes. The sandbox refuses it at once.
    """
    for other in world.of_type("batch:Pool"):
        taken = _own_addresses(config) & _own_addresses(other.inputs)
        if taken and other.name != config["poolName"]:
            raise ArmError("PublicIPAddressInUse", f"{min(taken)} is in use by the pool {other.name}.")


def _update(world: World, pool: Pool, old_config: Json, config: Json) -> None:
    if world.reading(WHOLE_POOL_PUT) == "refused":
        message = "A property that cannot be updated was specified as part of the request: deploymentConfiguration."
        raise ArmError("PropertyCannotBeUpdated", message)
    fixed_keys = {*config, *old_config} - _CHANGEABLE_WITH_NODES
    changed = sorted(key for key in fixed_keys if config.get(key) != old_config.get(key))
    if changed and pool.nodes:
        raise ArmError("PropertyCannotBeUpdated", f"{', '.join(changed)} cannot change while the pool has nodes.")
    pool.require_steady()
    pool.configure(config)


def patch(world: World, accounts: Accounts, resource: Resource, changes: Json) -> None:
    """Changes a pool's metadata, tags, VM size or identity. Unlike `put`, this leaves the pool's scale alone."""
    for key in changes:
        if key not in ("metadata", "tags", "vmSize", "identity"):
            raise ArmError("NotModelled", f"The sandbox does not change a pool's {key} by PATCH.")
    pool = _pool_of(accounts, resource)
    if world.reading(PATCH_WHILE_RESIZING) == "refused":
        pool.require_steady()
    if "vmSize" in changes:
        _require_size_can_change(world, pool, changes["vmSize"])
        changes = _with_identity(world, pool, changes)
    elif "identity" in changes:
        raise ArmError("NotModelled", "The sandbox takes a pool's identity by PATCH only together with its vmSize.")
    if "tags" in changes:
        changes = {**changes, "tags": _patched_tags(world, pool, changes["tags"])}
    pool.settings.config.update(changes)
    resource.inputs.update(changes)
    # `live_outputs` shows a setting only if the outputs have its key. An identity is never new, since a PATCH can only
    # repeat or drop it.
    resource.outputs.update({key: value for key, value in changes.items() if key != "identity"})
    pool.touch()
    world.record("arm", operation="patch", type=resource.token, name=pool.id)


def _require_size_can_change(world: World, pool: Pool, vm_size: str) -> None:
    pool.require_steady()
    if pool.nodes:
        raise ArmError("PropertyCannotBeUpdated", "vmSize cannot change while the pool has nodes.")
    config = {**pool.settings.config, "vmSize": vm_size}
    first_problem = next(problems_of_pool(config), None)
    if first_problem:
        raise ArmError("InvalidPropertyValue", first_problem)
    require_offered(world, "batch:Pool", config)


def _with_identity(world: World, pool: Pool, changes: Json) -> Json:
    """Returns the changes of a PATCH of `vmSize`, with what that PATCH does to the pool's identity.

    If the PATCH repeats the identity, the pool keeps it as azure-native gave it. If not, the pool may lose it.
    """
    present = pool.settings.config.get("identity") or {}
    if "identity" in changes:
        sent = {each.lower() for each in changes["identity"]["userAssignedIdentities"]}
        if sent != {each.lower() for each in present.get("userAssignedIdentities", [])}:
            raise ArmError("NotModelled", "The sandbox does not give a pool other identities by PATCH.")
        return {**changes, "identity": present}
    if present and world.reading(IDENTITY_AFTER_PATCH) == "dropped":
        return {**changes, "identity": {}}
    return changes


def _patched_tags(world: World, pool: Pool, sent_tags: Json) -> Json:
    """Returns the tags after a PATCH. They are either replaced, or merged so that a null removes a tag."""
    if world.reading(POOL_TAGS) == "merged":
        merged = {**pool.settings.config.get("tags", {}), **sent_tags}
        return {name: value for name, value in merged.items() if value is not None}
    if None in sent_tags.values():
        raise ArmError("InvalidRequestBody", "A tag's value cannot be null.")
    return sent_tags


def live_outputs(world: World, accounts: Accounts, resource: Resource) -> Json:
    """Returns a pool's outputs as they are now, since the data plane may have resized or changed the pool."""
    pool = _pool_of(accounts, resource)
    settings = {
        key: _without_write_only(value) for key, value in pool.settings.config.items() if key in resource.outputs
    }
    outputs = {
        **resource.outputs,
        **settings,
        "vmSize": pool.settings.vm_size.upper(),
        "creationTime": pool.created,
        "provisioningState": "Deleting" if pool.state == "deleting" else "Succeeded",
        "allocationState": pool.allocation_state.capitalize(),
        "currentDedicatedNodes": pool.current_size.dedicated,
        "currentLowPriorityNodes": pool.current_size.spot,
    }
    if world.reading(POOL_TAGS) == "dropped":
        outputs.pop("tags", None)
    if not pool.settings.config.get("identity"):
        outputs.pop("identity", None)
    return outputs


def _pool_of(accounts: Accounts, resource: Resource) -> Pool:
    account = accounts[resource.inputs["accountName"]]
    return account.pools[resource.inputs["poolName"].lower()]


def _without_write_only(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_write_only(item) for key, item in value.items() if key not in _WRITE_ONLY}
    if isinstance(value, list):
        return [_without_write_only(item) for item in value]
    return value
