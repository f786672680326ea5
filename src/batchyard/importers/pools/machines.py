"""A pool's VM size, image and disks. A size or image that Azure has retired gets a successor.

A `Twin` has the old pool's definition, in `pool` and `machine`, and the new pool's `config`. Each property that is read
also gets a verdict for the import's report: `changed(note)` gives one, and so does each `to_…(key)`, whose argument is
the key of the config that the value goes to.
"""

import contextlib
from datetime import date

from pydantic import TypeAdapter, ValidationError

from batchyard.importers.config import Config, comment_on, present, unique
from batchyard.importers.pools.draft import Twin
from batchyard.importers.pools.source import Node, Unresolved
from batchyard.spec import ContainersSpec, PoolSpec, catalogue, fit
from batchyard.spec.image import ImageSpec
from batchyard.spec.pool import VmSizeName
from batchyard.spec.values import FILL_IN

_STAND_IN_SIZE = "Standard_D2ds_v4"
_STAND_IN_AGENT = "batch.node.ubuntu 24.04"
_STAND_IN_GROUP = f"/subscriptions/{FILL_IN}/resourceGroups/{FILL_IN}"
_STAND_IN_GALLERY = f"{_STAND_IN_GROUP}/providers/Microsoft.Compute/galleries/{FILL_IN}/images/{FILL_IN}"
_RETIRED_PUBLISHERS = ("batch", "microsoft-azure-batch")
"""`batch` published Batch's own images for rendering, and `microsoft-azure-batch` those for containers."""
_GALLERY_IDS = ("id", "virtualMachineImageId", "sharedGalleryImageId", "communityGalleryImageId")
_DISK_TYPES = {"Standard_LRS": "hdd", "StandardSSD_LRS": "ssd", "Premium_LRS": "premium"}
_CACHING = {"None": "none", "ReadOnly": "readOnly", "ReadWrite": "readWrite"}
_MACHINE_INPUT = "deploymentConfiguration.virtualMachineConfiguration"


def add_machine(twin: Twin) -> None:
    sizes = _sizes(twin)
    twin.config.update(present(vmSize=sizes[0], fallbackSizes=sizes[1:]))
    _replace_retired_size(twin)
    image = _image(twin)
    twin.config["image"] = _image_entry(image)
    twin.is_windows = "windows" in image.agent
    _add_system_disk(twin)
    _add_data_disks(twin)
    # This comes after the disks, since the successor of an image must fit them.
    _replace_retired_image(twin, image)
    _add_windows_settings(twin)
    zones = twin.machine["nodePlacementConfiguration.policy"].to_choice("zones", {"Zonal": True, "Regional": False})
    twin.config.update(present(zones=zones))
    artifact = twin.machine["serviceArtifactReference.id"].to_text("overrides")
    if artifact:
        twin.override(f"{_MACHINE_INPUT}.serviceArtifactReference.id", artifact)


def _size_name(source: Node) -> str | None:
    """Returns the size's name as the config spells it, or None if the config would refuse it."""
    try:
        return TypeAdapter(VmSizeName).validate_python(source.text)
    except ValidationError:
        return None


def _sizes(twin: Twin) -> list[str]:
    """Returns the pool's `vmSize`, followed by its `fallbackSizes`."""
    source = twin.pool["vmSize"]
    if source.text.lower() == "mix":
        return _sizes_of_mix(twin)
    name = _size_name(source)
    if name is None:
        why = "The file names no size that Batch has."
        if isinstance(source.value, Unresolved):
            why = source.value.reason
        twin.fill_in(source, f"{why} Fill in vmSize, which is {_STAND_IN_SIZE} for now.")
        return [_STAND_IN_SIZE]
    source.mapped("vmSize")
    return [name]


def _sizes_of_mix(twin: Twin) -> list[str]:
    """Returns the sizes of a pool that mixes several, by their rank. Only the data plane shows them."""
    profile = twin.pool["vmSkuProfile"]
    ranked = sorted(profile["vmSizes"].items, key=lambda entry: entry["rank"].to_number("fallbackSizes") or 0)
    names = [_size_name(entry["name"]) for entry in ranked]
    sizes = [name for name in dict.fromkeys(names) if name]
    if not sizes:
        note = "The pool mixes sizes, which only `az batch pool show` lists. Fill in vmSize and fallbackSizes."
        twin.fill_in(twin.pool["vmSize"], note)
        return [_STAND_IN_SIZE]
    note = "The new pool has one size at a time. It moves to the next of `fallbackSizes` when Azure lacks that one."
    profile.changed(note)
    twin.fill_in(twin.pool["vmSize"], note)
    return sizes


def _replace_retired_size(twin: Twin) -> None:
    size = catalogue.vm_sizes().get(twin.config["vmSize"].lower())
    if size and size.retires and size.retires <= twin.draft.today:
        successor = catalogue.successor(size)
        if successor:
            _change_size(twin, successor.name, f"was retired on {size.retires}")


def _change_size(twin: Twin, successor: str, why: str) -> None:
    note = f"{twin.config['vmSize']} {why}. {successor} has at least its cores, memory, GPUs and RDMA."
    twin.pool["vmSize"].changed(f"{note} Check its price and your quota.")
    twin.config["vmSize"] = successor
    comment_on(twin.config, "vmSize", f"CHANGED: {note}")


def _image(twin: Twin) -> ImageSpec:
    """Returns the pool's own image, or a stand-in if no pool can have that."""
    cloud_service = twin.pool["cloudServiceConfiguration"]
    if cloud_service:
        twin.fill_in(cloud_service, "Batch has retired Cloud Services pools. Check that the new image suits the tasks.")
        return _stand_in_image(twin, "windows-2022")
    reference = twin.machine["imageReference"]
    agent = twin.machine["nodeAgentSkuId"].to_text("image").lower()
    reference["exactVersion"].changed("This is the version that the old pool's nodes got.")
    gallery = reference.either(*_GALLERY_IDS).to_text("image.gallery")
    if gallery:
        return _gallery_image(twin, gallery, agent)
    names = {key: reference[key].to_text("image") for key in ("publisher", "offer", "sku", "version")}
    with contextlib.suppress(ValidationError):
        return ImageSpec.model_validate(present(**names, nodeAgent=agent))
    for source in (twin.machine["nodeAgentSkuId"], reference):
        source.changed("The file names no whole image.")
    twin.ask(reference, "The file names no whole image. Fill in `image`, which holds a stand-in for now.")
    return _stand_in_image(twin, "windows-2022" if "windows" in agent else "ubuntu-24.04")


def _stand_in_image(twin: Twin, alias: str) -> ImageSpec:
    """Returns the image with this alias, or else the nearest one that the pool's size can boot."""
    pool = PoolSpec(vm_size=twin.config["vmSize"], image=ImageSpec.named(alias))
    if not fit.can_boot(pool):
        pool = fit.with_other_image(pool) or pool
    return pool.chosen_image


def _gallery_image(twin: Twin, image_id: str, agent: str) -> ImageSpec:
    """Returns the pool's custom image. If Batch would not take it, this returns a stand-in for the user to fill in."""
    reference = twin.machine["imageReference"]
    for name in ("publisher", "offer", "sku", "version"):
        reference[name].changed("A gallery image is named by its id alone.")
    if _is_agent_retired(agent, twin.draft.today):
        why = "Batch has retired this image's system. Build it anew on a current one"
        twin.machine["nodeAgentSkuId"].changed(f"Batch has retired it. It is {_STAND_IN_AGENT} for now.")
        agent = _STAND_IN_AGENT
    else:
        try:
            return ImageSpec(gallery=image_id, node_agent=agent)
        except ValidationError:
            why = "Batch takes a custom image only from a Compute Gallery, and with its node agent. Put it there"
    twin.fill_in(reference, f"{why}, and fill in its id as image.gallery.")
    return ImageSpec(gallery=_STAND_IN_GALLERY, node_agent=agent or _STAND_IN_AGENT)


def _image_entry(image: ImageSpec) -> str | Config:
    """Returns the shortest value of the config's `image` that names this image."""
    if image.gallery:
        return {"gallery": image.gallery, "nodeAgent": image.agent}
    names = {"publisher": image.publisher, "offer": image.offer, "sku": image.sku}
    details = {}
    if image.version.lower() != "latest":
        details["version"] = image.version
    if not image.known or image.known.node_agent != image.agent:
        details["nodeAgent"] = image.agent
    if image.alias and not details:
        return image.alias
    return {**names, **details}


def _is_agent_retired(agent: str, today: date) -> bool:
    return catalogue.AGENT_ENDS.get(agent.removeprefix("batch.node."), date.max) <= today


def _is_image_retired(image: ImageSpec, today: date) -> bool:
    if image.known and image.known.end_of_life:
        return image.known.end_of_life <= today
    return image.publisher in _RETIRED_PUBLISHERS or _is_agent_retired(image.agent, today)


def _replace_retired_image(twin: Twin, image: ImageSpec) -> None:
    if not _is_image_retired(image, twin.draft.today):
        return
    pool = _pool_on_successor_image(twin, image)
    needs = fit.DiskNeeds(len(twin.config.get("dataDisks", {})), premium=_has_premium_disk(twin))
    if not fit.is_sound(pool):
        pool = fit.with_other_image(pool) or fit.with_other_size(pool, needs) or pool
    successor = pool.chosen_image
    if pool.vm_size != twin.config["vmSize"]:
        _change_size(twin, pool.vm_size, "cannot run a current image")
    name = successor.alias or f"{successor.offer} {successor.sku}"
    note = f"Batch has retired {image.offer} {image.sku}. Its successor is {name}."
    twin.machine["imageReference"].changed(note)
    twin.machine["nodeAgentSkuId"].changed(note)
    twin.config.update(present(image=_image_entry(successor), gpuDriver=pool.gpu_driver))
    comment_on(twin.config, "image", f"CHANGED: {note}")
    if image.publisher == "batch":
        twin.ask(twin.machine["imageReference"], "This image came with rendering software. Install what tasks need.")


def _pool_on_successor_image(twin: Twin, image: ImageSpec) -> PoolSpec:
    """Returns a pool on the usual successor of a retired image. It has only the settings that an image must fit."""
    has_containers = twin.machine["containerConfiguration"].kind == "map"
    # The size and the disk are not validated here. The checks do that later, where they can name the key.
    pool = PoolSpec.model_construct(vm_size=twin.config["vmSize"], os_disk_gib=twin.config.get("osDiskGiB"))
    if twin.is_windows:
        alias = "windows-containers-2019" if has_containers else "windows-2022"
    elif has_containers or pool.has_gpus or (pool.size and pool.size.rdma):
        alias = "ubuntu-hpc-24.04"
    elif image.agent.startswith(("batch.node.centos", "batch.node.el ")):
        alias = "almalinux-9"
    elif image.known and image.known.successor:
        alias = image.known.successor
    else:
        alias = "ubuntu-24.04"
    containers = ContainersSpec() if has_containers else None
    return pool.model_copy(update={"image": ImageSpec.named(alias), "containers": containers})


def _has_premium_disk(twin: Twin) -> bool:
    types = [disk["type"] for disk in twin.config.get("dataDisks", {}).values()]
    system_type = twin.machine["osDisk.managedDisk.storageAccountType"].text
    return "premium" in types or system_type.lower() == "premium_lrs"


def _add_system_disk(twin: Twin) -> None:
    disk = twin.machine["osDisk"]
    managed_type = disk["managedDisk.storageAccountType"]
    kind = managed_type.to_choice("osDiskType", _DISK_TYPES)
    # Batch shows `ephemeralOSDiskSettings: {}` for a disk that is not ephemeral.
    if disk["ephemeralOSDiskSettings.placement"].to_choice("osDiskType", {"CacheDisk": True}):
        kind = "ephemeral"
        # Batch also takes a disk type for an ephemeral disk. `osDiskType` cannot say both, so that becomes an override.
        base_type = managed_type.to_choice("overrides", {name: name for name in _DISK_TYPES})
        if base_type:
            twin.override(f"{_MACHINE_INPUT}.osDisk.managedDisk.storageAccountType", base_type)
    size = disk["diskSizeGB"].to_number("osDiskGiB")
    caching = disk["caching"].to_choice("osDiskCaching", _CACHING)
    twin.config.update(present(osDiskGiB=size, osDiskType=kind, osDiskCaching=caching))
    if disk["writeAcceleratorEnabled"].to_flag("overrides"):
        twin.override(f"{_MACHINE_INPUT}.osDisk.writeAcceleratorEnabled", True)
    else:
        disk["writeAcceleratorEnabled"].mapped_to_default()


def _add_data_disks(twin: Twin) -> None:
    disks: Config = {}
    for disk in twin.machine["dataDisks"].items:
        lun = disk["lun"].to_number("dataDisks") or 0
        kind = disk.either("storageAccountType", "managedDisk.storageAccountType").to_choice("dataDisks", _DISK_TYPES)
        size = disk["diskSizeGB"].to_number("dataDisks")
        caching = disk["caching"].to_choice("dataDisks", _CACHING)
        # Batch's default type for a data disk is Standard_LRS, which the config calls `hdd`.
        disks[unique(f"lun{lun}", disks)] = present(lun=lun, sizeGiB=size, type=kind or "hdd", caching=caching)
    twin.config.update(present(dataDisks=disks))


def _add_windows_settings(twin: Twin) -> None:
    updates = twin.machine["windowsConfiguration.enableAutomaticUpdates"]
    licence = twin.machine["licenseType"]
    if not twin.is_windows:
        updates.changed("It has no effect on Linux.")
        return
    is_updated = updates.to_flag("windows.automaticUpdates")
    if is_updated is None:
        # Batch's default is on, unless whole images are upgraded, and batchyard's is off.
        is_updated = not twin.pool["upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade"].is_on
    kind = licence.to_choice("windows.licenseType", {"Windows_Server": "server", "Windows_Client": "client"})
    twin.config.update(present(windows=present(automaticUpdates=is_updated, licenseType=kind)))
