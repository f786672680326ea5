"""These functions say which VM sizes, images and cores of Compute the fault script leaves to the subscription."""

from collections import Counter

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.subscription_faults import region_name
from batchyard.sandbox.world import Json, World
from batchyard.spec import catalogue

TOTAL_QUOTA = "cores"
"""Compute has this quota for all of a region's cores, beside one for each VM family."""
SPOT_QUOTA = "lowPriorityCores"
"""Compute has this quota for all of a region's Spot cores."""
_AMPLE_CORES = 100_000
"""This is the limit of a quota that the fault script does not set."""


def offers_size(world: World, vm_size: str) -> bool:
    return vm_size.lower() not in world.faults.subscription.missing_sizes


def offers_image(world: World, publisher: str, offer: str, sku: str) -> bool:
    return f"{publisher}:{offer}:{sku}".lower() not in world.faults.subscription.missing_images


def compute_limit(world: World, quota: str) -> int:
    return world.faults.subscription.compute_cores.get(quota.lower(), _AMPLE_CORES)


def used_cores(world: World, region: str) -> Counter[str]:
    """Returns the cores that a region's VMs use, by the name of each quota in lower case.

    The nodes of a Batch account in user-subscription mode count too, since they are the subscription's own VMs.
    """
    used: Counter[str] = Counter()
    for vm in world.of_type("compute:VirtualMachine"):
        if vm.region == region:
            used += _cores_by_quota(vm.inputs)
    for account_id, count_cores in world.own_nodes.items():
        account = world.find(account_id)
        if account and account.region == region:
            used += count_cores()
    return used


def _cores_by_quota(vm_inputs: Json) -> Counter[str]:
    """Returns the cores that one VM takes from each quota. A size that the catalogue lacks takes none."""
    size = catalogue.vm_sizes().get(vm_inputs["hardwareProfile"]["vmSize"].lower())
    if size is None:
        return Counter()
    return Counter({TOTAL_QUOTA: size.cores, size.quota_family.lower(): size.cores})


def require_offered(world: World, token: str, inputs: Json) -> None:
    """Raises `ArmError` for a new pool or VM that the subscription cannot have."""
    if token == "batch:Pool":
        _require_pool_offered(world, inputs)
    elif token == "compute:VirtualMachine":
        _require_vm_offered(world, inputs)


def _require_pool_offered(world: World, inputs: Json) -> None:
    if not offers_size(world, inputs.get("vmSize", "")):
        raise ArmError("InvalidPropertyValue", f"The vmSize {inputs['vmSize']} is not available in this region.")
    machine = inputs.get("deploymentConfiguration", {}).get("virtualMachineConfiguration", {})
    _require_image(world, machine.get("imageReference", {}))


def _require_vm_offered(world: World, inputs: Json) -> None:
    size = inputs["hardwareProfile"]["vmSize"]
    if not offers_size(world, size):
        raise ArmError("SkuNotAvailable", f"The size {size} is not available in this region.")
    _require_image(world, inputs.get("storageProfile", {}).get("imageReference", {}))
    used = used_cores(world, region_name(inputs["location"]))
    for quota, cores in _cores_by_quota(inputs).items():
        if used[quota] + cores > compute_limit(world, quota):
            raise ArmError("OperationNotAllowed", f"The operation would exceed the approved {quota} quota.")


def _require_image(world: World, image: Json) -> None:
    is_from_marketplace = "sku" in image
    if is_from_marketplace and not offers_image(world, image["publisher"], image["offer"], image["sku"]):
        raise ArmError("InvalidPropertyValue", f"The image {image['offer']} {image['sku']} is not available.")
