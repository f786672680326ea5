"""Works out a pool as Azure gets it once its `overrides` are applied, for the checks and for its cost."""

from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from batchyard.plan.pool.inputs import scale_settings
from batchyard.plan.wire import merge_patch
from batchyard.spec import AutoscaleSpec, PoolSpec
from batchyard.spec.image import ImageSpec
from batchyard.spec.pool import ContainersSpec, NodesSpec, VmSizeName

MACHINE = "deploymentConfiguration.virtualMachineConfiguration"
"""This is the path, in the inputs of azure-native's `Pool`, of the settings for the nodes' virtual machines."""

PROVISION = "networkConfiguration.publicIPAddressConfiguration.provision"
"""This is the path of the input that says whether the pool has public addresses, and who provides them."""
OWN_ADDRESSES = "networkConfiguration.publicIPAddressConfiguration.ipAddressIds"
"""This is the path of the ids of the public addresses that the user provides for the pool."""

OVERRIDE_OF_KEY = {
    "vmSize": "vmSize",
    "image": f"{MACHINE}.imageReference",
    "image.nodeAgent": f"{MACHINE}.nodeAgentSkuId",
    "osDiskGiB": f"{MACHINE}.osDisk.diskSizeGB",
    "dataDisks": f"{MACHINE}.dataDisks",
    "taskSlots": "taskSlotsPerNode",
}
"""This maps a key of the pool's config to the path of the override that would replace it."""
_BATCHS_DEFAULT_INTERVAL = timedelta(minutes=15)


def value_at(inputs: Any, path: str) -> Any:
    """Returns the value at a dotted path, or None if the path leads nowhere.

    An override may have any shape at all. The rule `bad-override` reports a wrong one, so this does not raise.
    """
    for step in path.split("."):
        if not isinstance(inputs, dict):
            return None
        inputs = inputs.get(step)
    return inputs


def is_patched(overrides: Any, path: str) -> bool:
    """Tells whether the overrides set or remove the input at a dotted path, or something that holds it."""
    for step in path.split("."):
        if not isinstance(overrides, dict):
            return True
        if step not in overrides:
            return False
        overrides = overrides[step]
    return True


def is_overridden(pool: PoolSpec, key: str) -> bool:
    """Tells whether the overrides give a config key another value. Unlike in `is_patched`, a removal does not count."""
    return key in OVERRIDE_OF_KEY and value_at(pool.overrides, OVERRIDE_OF_KEY[key]) is not None


def _vm_size(pool: PoolSpec) -> str:
    """Returns the overridden size, or the config's if the override is not the name of a size."""
    try:
        return TypeAdapter(VmSizeName).validate_python(pool.overrides["vmSize"])
    except ValidationError:
        return pool.vm_size


def _image(pool: PoolSpec) -> ImageSpec:
    """Returns the overridden image. Its node agent stays that of the config's image, unless it is overridden too."""
    configured = pool.chosen_image
    names = {"publisher": configured.publisher, "offer": configured.offer, "sku": configured.sku}
    reference = merge_patch(names, value_at(pool.overrides, OVERRIDE_OF_KEY["image"]) or {})
    overridden_names = {key: value_at(reference, key) for key in names}
    agent = value_at(pool.overrides, OVERRIDE_OF_KEY["image.nodeAgent"]) or configured.agent
    try:
        return ImageSpec.model_validate({**overridden_names, "nodeAgent": agent})
    except ValidationError:
        # It is no marketplace image, so nothing is known of it but its agent. It is described as a gallery image, with
        # a placeholder for an id if the config has none. Validation is skipped, since it would refuse that placeholder.
        return ImageSpec.model_construct(gallery=configured.gallery or "overridden", node_agent=str(agent))


def as_deployed(pool: PoolSpec) -> PoolSpec:
    """Returns the pool with the size, image, system disk, containers, slots and addresses of its overrides."""
    if not pool.overrides:
        return pool
    # The default image and `taskSlots: cores` follow the config's size and not an overridden one. So both are worked
    # out here, before the size changes.
    changes: dict[str, Any] = {"image": pool.chosen_image, "task_slots": pool.slots}
    if is_overridden(pool, "vmSize"):
        changes["vm_size"] = _vm_size(pool)
    if is_overridden(pool, "image") or is_overridden(pool, "image.nodeAgent"):
        changes["image"] = _image(pool)
    if pool.containers is None and value_at(pool.overrides, f"{MACHINE}.containerConfiguration"):
        changes["containers"] = ContainersSpec()
    if is_patched(pool.overrides, PROVISION):
        # Batch gives a pool public addresses unless it is told not to.
        changes["public_ips"] = str(value_at(pool.overrides, PROVISION)).lower() != "nopublicipaddresses"
    for field, key in (("os_disk_gib", "osDiskGiB"), ("task_slots", "taskSlots")):
        number = value_at(pool.overrides, OVERRIDE_OF_KEY[key])
        if isinstance(number, int):
            changes[field] = number
    return pool.model_copy(update=changes)


def with_deployed_scale(pool: PoolSpec) -> PoolSpec | None:
    """Returns the pool with the `nodes` or `autoscale` that its overrides give it, or None if they make no sense."""
    if "scaleSettings" not in pool.overrides:
        return pool
    configured = scale_settings(pool)
    scale = merge_patch(configured, pool.overrides["scaleSettings"])
    fixed = value_at(scale, "fixedScale")
    automatic = value_at(scale, "autoScale")
    # A pool needs exactly one of the two.
    if (fixed is None) == (automatic is None):
        return None
    try:
        if automatic is not None:
            autoscale = _autoscale(pool, automatic, value_at(configured, "autoScale.formula"))
            return pool.model_copy(update={"nodes": None, "autoscale": autoscale})
        dedicated = value_at(fixed, "targetDedicatedNodes") or 0
        spot = value_at(fixed, "targetLowPriorityNodes") or 0
        return pool.model_copy(update={"nodes": NodesSpec(dedicated=dedicated, spot=spot), "autoscale": None})
    except ValidationError:
        return None


def _autoscale(pool: PoolSpec, settings: Any, configured_formula: str | None) -> AutoscaleSpec:
    """Turns the overridden `autoScale` settings back into a spec.

    If they keep the config's formula, the config's spec is kept too, since only that tells the pool's limits.
    """
    interval_text = value_at(settings, "evaluationInterval")
    interval = TypeAdapter(timedelta).validate_python(interval_text or _BATCHS_DEFAULT_INTERVAL)
    formula = value_at(settings, "formula")
    # This validates the interval's range too.
    overridden = AutoscaleSpec.model_validate({"formula": formula, "interval": f"{interval.total_seconds():.0f}s"})
    if pool.autoscale is None:
        return overridden
    if formula == configured_formula:
        return pool.autoscale.model_copy(update={"interval": overridden.interval})
    return overridden.model_copy(update={"slots_per_task": pool.autoscale.slots_per_task})
