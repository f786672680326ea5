"""Rules for a pool's VM size and image."""

import difflib
import re
from collections.abc import Iterator

from batchyard.checks.rule import Problem, Rule, each_pool
from batchyard.spec import PoolSpec, StackSpec, catalogue

_USER_SUBSCRIPTION_ONLY = ("redhat", "mirantis")
_WINDOWS_DISK_GIB = 127


def _unknown_size(pool: PoolSpec) -> Iterator[Problem]:
    if pool.size is None:
        close = difflib.get_close_matches(pool.vm_size, [size.name for size in catalogue.vm_sizes().values()], n=1)
        fix = f"Check the spelling{f' ({close[0]}?)' if close else ''}, and that Batch offers it in your region."
        yield Problem("vmSize", pool.vm_size, "This size is not in batchyard's catalogue, so it is not checked.", fix)


def _unknown_image(pool: PoolSpec) -> Iterator[Problem]:
    image = pool.chosen_image
    if not image.known and not image.gallery:
        message = f"This image is not in batchyard's catalogue, so it is not checked. It gets {image.agent}."
        yield Problem("image", f"{image.publisher}/{image.offer}/{image.sku}", message, "Check that Batch supports it.")


def _generation(pool: PoolSpec) -> Iterator[Problem]:
    if pool.size and (known := pool.chosen_image.known) and known.generation not in pool.size.generations:
        image = pool.chosen_image
        fitting = [
            f"{{publisher: {publisher}, offer: {offer}, sku: {sku}}}"
            for (publisher, offer, sku), other in catalogue.images().items()
            if (other.node_agent, other.containers) == (image.agent, known.containers)
            and other.generation in pool.size.generations
        ]
        message = f"The image is generation {known.generation}, which {pool.vm_size} cannot boot."
        yield Problem("image", None, message, f"Use {fitting[0]}, or another size." if fitting else "Use another size.")


def _container_runtime(pool: PoolSpec) -> Iterator[Problem]:
    if pool.containers and (known := pool.chosen_image.known) and not known.containers:
        fix = f"Use {'windows-containers-2019' if pool.is_windows else 'ubuntu-hpc-24.04'}."
        yield Problem("image", None, "This image has no container runtime.", fix)


def _gpu_driver(pool: PoolSpec) -> Iterator[Problem]:
    if pool.gpu_driver and not pool.has_gpus:
        yield Problem(
            "gpuDriver", pool.gpu_driver, f"{pool.vm_size} has no GPU.", "Remove it, or use an N-series size."
        )
    elif pool.gpu_driver and pool.size and (pool.gpu_driver == "amd") != pool.has_amd_gpus:
        yield Problem("gpuDriver", pool.gpu_driver, f"The GPUs of {pool.vm_size} are of the other make.", "Change it.")


def _missing_gpu_driver(pool: PoolSpec) -> Iterator[Problem]:
    image, task = pool.chosen_image, pool.start_task
    is_plain = image.known and not re.search("hpc|dsvm", f"{image.publisher} {image.offer}")
    if pool.has_gpus and is_plain and not (pool.gpu_driver or pool.extensions or task.commands or task.script):
        yield Problem("image", None, "This image has no GPU driver.", "Set gpuDriver, or use ubuntu-hpc-24.04.")


def _architecture(pool: PoolSpec) -> Iterator[Problem]:
    image = pool.chosen_image
    # A size's name has a p among its small letters if it is Arm.
    is_arm_size = pool.size.architecture == "arm64" if pool.size else bool(re.search(r"\d[a-z]*p[a-z]*_", pool.vm_size))
    is_arm_image = bool(re.search("arm64|aarch64", f"{image.offer} {image.sku} {image.agent}"))
    if (image.known or is_arm_image) and is_arm_size != is_arm_image:
        size, system = ("Arm", "x64") if is_arm_size else ("x64", "Arm")
        fix = f"Choose an {system} size, or an {size} image that `batchyard images` lists."
        yield Problem("image", None, f"This image is for {system}, and {pool.vm_size} is {size}.", fix)


def _node_agent(pool: PoolSpec) -> Iterator[Problem]:
    image = pool.chosen_image
    if image.known and image.agent != image.known.node_agent:
        yield Problem("image.nodeAgent", image.agent, f"This image takes {image.known.node_agent}.", "Remove it.")


def _not_offered(spec: StackSpec) -> Iterator[Problem]:
    if not spec.account.existing and "poolAllocationMode" not in spec.account.overrides:
        for name, pool in spec.pools.items():
            if (publisher := pool.chosen_image.publisher) in _USER_SUBSCRIPTION_ONLY:
                message = "Batch offers these images only to accounts in user-subscription mode."
                other = "windows-containers-2019" if pool.is_windows else "almalinux-9"
                fix = f"Use {other}, or such an existing account."
                yield Problem(f"pools.{name}.image", publisher, message, fix)


def _disks(pool: PoolSpec) -> Iterator[Problem]:
    # Premium storage is an s among a size's small letters, or in the name of an old series such as DS.
    if not re.match(r"Standard_([A-Z]S\d|[A-Z]+[\d-]+[a-z]*s)", pool.vm_size):
        for name, disk in pool.data_disks.items():
            if disk.type == "premium":
                message = f"{pool.vm_size} has no premium storage."
                yield Problem(f"dataDisks.{name}.type", "premium", message, "Use ssd, or a size with an s in its name.")
    image = pool.chosen_image
    is_full_windows = image.known and pool.is_windows and "smalldisk" not in (image.sku or "")
    if is_full_windows and pool.os_disk_gib and pool.os_disk_gib < _WINDOWS_DISK_GIB:
        message = f"This image's own disk has {_WINDOWS_DISK_GIB} GiB, and cannot shrink."
        yield Problem("osDiskGiB", pool.os_disk_gib, message, "Raise it, or use a smalldisk image.")


RULES = (
    Rule("unknown-vm-size", each_pool(_unknown_size)),
    Rule("unknown-image", each_pool(_unknown_image)),
    Rule("image-generation", each_pool(_generation)),
    Rule("image-architecture", each_pool(_architecture)),
    Rule("node-agent", each_pool(_node_agent)),
    Rule("image-not-offered", _not_offered, needs=("account",)),
    Rule("no-container-runtime", each_pool(_container_runtime)),
    Rule("no-gpu", each_pool(_gpu_driver)),
    Rule("no-gpu-driver", each_pool(_missing_gpu_driver)),
    Rule("disk-not-supported", each_pool(_disks)),
)
