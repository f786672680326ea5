"""Images and VM sizes, with successors for those that are retired."""

import re
from datetime import date

from pydantic import TypeAdapter, ValidationError

from batchyard.importers.config import Commented, Config, comment_on, present
from batchyard.importers.shipyard.draft import Draft, text_with_fill_ins
from batchyard.importers.shipyard.source import Node
from batchyard.spec import PoolSpec, catalogue, fit
from batchyard.spec.image import ALIASES, ImageSpec
from batchyard.spec.pool import VmSizeName
from batchyard.spec.values import FILL_IN

_USES_YUM = re.compile(r"(^|[\s;&|(])(yum|dnf|rpm)\s")
_UBUNTU_AGENT = "batch.node.ubuntu 24.04"
_PLACEHOLDER_SIZE = "Standard_D2ds_v4"
"""This is written, with a comment to fill it in, where Shipyard's file has no size or only a placeholder."""

_MarketplaceNames = tuple[str, str, str]
"""An image is named by its publisher, offer and SKU, in lower case."""


def size_entry(source: Node, today: date, generation: int | None = None) -> Config:
    """Returns `vmSize`. A size gets a successor if it is retired, or cannot boot an image of this VM generation."""
    # A size of the Basic tier, or at a promotional price, is taken as the ordinary size of that name.
    plain_name = re.sub("(?i)^basic_|_promo$", "", source.text.strip())
    try:
        name = TypeAdapter(VmSizeName).validate_python(plain_name)
    except ValidationError:
        if not source.filled_in_text:
            return {Commented("vmSize", "FILL IN: the VM size."): _PLACEHOLDER_SIZE}
        source.fail("This is not the name of a VM size.", "Write it like STANDARD_D4_V3.")
    size = catalogue.vm_sizes().get(name.lower())
    if size is None:
        return {"vmSize": name}

    if size.retires and size.retires <= today:
        why = f"was retired on {size.retires}"
    elif not _can_boot(size, generation):
        why = f"cannot boot a generation {generation} image"
    else:
        return {"vmSize": size.name}
    successor = catalogue.successor(size)
    if not successor or not _can_boot(successor, generation):
        # Nothing suitable can take its place, so the size stays as it is.
        return {"vmSize": size.name}
    note = f"{size.name} {why}. {successor.name} has at least its cores, memory, GPUs and RDMA."
    source.changed(f"{note} Check its price and your quota.")
    return {Commented("vmSize", f"CHANGED: {note}"): successor.name}


def _can_boot(size: catalogue.VmSize, generation: int | None) -> bool:
    return generation is None or generation in size.generations


def machine_entries(draft: Draft, pool: Node, *, docker: bool, slurm: bool) -> Config:
    """Returns a pool's `vmSize`, its `image`, and the keys that go with those."""
    configuration = pool["vm_configuration"]
    platform = configuration["platform_image"]
    custom = configuration["custom_image"]
    if not platform and not custom:
        configuration.fail("This names no image.", "Add platform_image or custom_image.")
    if platform and custom:
        custom.unsupported("A pool has one image, and platform_image was taken. For this one, use `image.gallery`.")

    # The image depends on the size, and the size must boot the image. So the size is chosen a second time.
    machine = PoolSpec.model_validate(size_entry(pool["vm_size"], draft.today))
    image = _marketplace(draft, pool, machine, docker=docker, slurm=slurm) if platform else _gallery(draft, custom)
    with_image = PoolSpec.model_validate({"vmSize": machine.vm_size, **image})
    catalogue_image = with_image.chosen_image.known
    generation = catalogue_image.generation if catalogue_image else None
    entries = {**size_entry(pool["vm_size"], draft.today, generation), **image}

    # Which drivers a custom image has is not known, so only a platform image is held against the size's GPUs.
    if platform:
        has_gpu_drivers = "hpc" in (with_image.chosen_image.offer or "")
        if machine.has_gpus and not has_gpu_drivers:
            entries["gpuDriver"] = "amd" if machine.has_amd_gpus else "nvidia"
        entries = _with_suitable_image(draft, platform, entries, docker=docker)
    if with_image.is_windows and (platform or custom)["license_type"].text:
        # `keys.yaml` admits only one value for this key, which is `windows_server`.
        entries["windows"] = {"licenseType": "server"}
    return entries


def _with_suitable_image(draft: Draft, platform: Node, entries: Config, *, docker: bool) -> Config:
    """Returns a pool's config, with another image if the usual one does not suit its Arm processor or its GPUs."""
    pool = PoolSpec.model_validate({**entries, "containers": {}} if docker else entries)
    if fit.is_sound(pool):
        return entries
    why = f"The usual image does not suit the processor or the GPUs of {pool.vm_size}."
    better_pool = fit.with_other_image(pool)
    if better_pool is None:
        comment_on(entries, "image", draft.gap(platform, f"a gallery image, or another size. {why}"))
        return entries
    image = better_pool.chosen_image
    platform.changed(f"{why} It is {image.offer} {image.sku}.")
    if image.known and image.known.is_listed:
        comment = f"CHANGED: {why}"
    else:
        comment = draft.gap(platform, f"another image, unless `batchyard images --all` lists this one. {why}")
    names = {"publisher": image.publisher, "offer": image.offer, "sku": image.sku}
    # The key `vmSize` may be a `Commented`, whose comment would be lost if the key were written anew.
    size = {key: value for key, value in entries.items() if key == "vmSize"}
    return {**size, Commented("image", comment): image.alias or names, **present(gpuDriver=better_pool.gpu_driver)}


def _marketplace(draft: Draft, pool: Node, machine: PoolSpec, *, docker: bool, slurm: bool) -> Config:
    """Returns `image` for a platform image: the same one if it still suits, and otherwise its successor."""
    platform = pool["vm_configuration"]["platform_image"]
    publisher, offer, sku = (platform[key].text.strip().lower() for key in ("publisher", "offer", "sku"))
    names = (publisher, offer, sku)
    version = platform["version"].text or "latest"
    why = _why_unsuitable(names, machine, draft.today, docker=docker, slurm=slurm)
    if why is None:
        return {"image": _same_image(names, version)}

    alias = _successor_alias(names, machine, docker=docker, slurm=slurm)
    commands = pool["additional_node_prep"]["commands"]
    uses_yum = any(_USES_YUM.search(command.value or "") for command in commands.walk())
    if uses_yum and alias.startswith("ubuntu"):
        draft.gap(commands, "apt-get in place of yum in startTask.commands, since the nodes now run Ubuntu.")
    note = f"{why} {offer} {sku}. Its successor is {alias}."
    platform.changed(note)
    return {Commented("image", f"CHANGED: {note}"): alias}


def _why_unsuitable(
    names: _MarketplaceNames, machine: PoolSpec, today: date, *, docker: bool, slurm: bool
) -> str | None:
    """Returns the start of a sentence that ends with the image's name, or None if the image can stay."""
    _, offer, sku = names
    image = catalogue.images().get(names)
    if image is None:
        was_once_supported = re.search("ubuntu|centos|debian|containers", offer + sku)
        return "Batch has retired" if was_once_supported else "Batch lacks"
    if image.end_of_life and image.end_of_life <= today:
        return "Batch has retired"
    if docker and not image.containers:
        return "There is no Docker in"
    if slurm and image.node_agent != _UBUNTU_AGENT:
        return "Slurm's nodes need Ubuntu 24.04, and not"
    # An image that is too new for the size can stay, since `size_entry` then looks for a newer size.
    if machine.size and image.generation < min(machine.size.generations):
        return f"{machine.vm_size} cannot boot"
    return None


def _same_image(names: _MarketplaceNames, version: str) -> str | Config:
    """Returns the config's value for an image that stays: its alias if one fits, and otherwise its names."""
    publisher, offer, sku = names
    image = {"publisher": publisher, "offer": offer, "sku": sku}
    if version != "latest":
        return {**image, "version": version}
    for alias, alias_names in ALIASES.items():
        if alias_names == names:
            return alias
    return image


def _successor_alias(names: _MarketplaceNames, machine: PoolSpec, *, docker: bool, slurm: bool) -> str:
    publisher, offer, _ = names
    if "windows" in publisher + offer:
        return "windows-containers-2019" if docker else "windows-2022"
    has_rdma = machine.size and machine.size.rdma
    if docker or machine.has_gpus or has_rdma or "hpc" in offer:
        return "ubuntu-hpc-24.04"
    if re.search("centos|rhel|alma|oracle", offer) and not slurm:
        return "almalinux-9"
    return "ubuntu-24.04"


def _gallery(draft: Draft, custom: Node) -> Config:
    """Returns `image` for a custom image. One that Batch no longer takes becomes an id to fill in."""
    image_id = text_with_fill_ins(custom["arm_image_id"])
    agent = custom["node_agent"].filled_in_text or _UBUNTU_AGENT
    is_retired = _is_retired_agent(agent, draft.today)
    if not _is_gallery_image(image_id, agent):
        why = "Batch takes custom images only from a Compute Gallery."
    elif is_retired:
        why = "Batch has retired its system."
    else:
        return {"image": {"gallery": image_id, "nodeAgent": agent}}
    custom.changed(f"{why} Build it anew on a current system, as a gallery image.")
    gallery = f"/subscriptions/{FILL_IN}/resourceGroups/{FILL_IN}/providers/Microsoft.Compute/galleries/{FILL_IN}"
    comment = draft.gap(custom["arm_image_id"], f"the id of a gallery image on a current system. {why}")
    if is_retired:
        agent = _UBUNTU_AGENT
    return {Commented("image", comment): {"gallery": f"{gallery}/images/{FILL_IN}", "nodeAgent": agent}}


def _is_gallery_image(image_id: str, agent: str) -> bool:
    try:
        ImageSpec(gallery=image_id, node_agent=agent)
    except ValidationError:
        return False
    return True


def _is_retired_agent(agent: str, today: date) -> bool:
    return catalogue.AGENT_ENDS.get(agent.lower().removeprefix("batch.node."), date.max) <= today
