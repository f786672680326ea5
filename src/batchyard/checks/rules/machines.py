"""Rules for a pool's VM size, image, GPUs and disks."""

import difflib
import re
from collections.abc import Iterator

from batchyard.checks.rules import advice
from batchyard.checks.rules.overridden import disk_needs, each_deployed_pool, premium_disks
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.findings import Severity
from batchyard.plan.pool.deployed import MACHINE, as_deployed, is_overridden, value_at
from batchyard.spec import PoolSpec, StackSpec, catalogue, fit, gpus

_ARCHITECTURE_IN_WORDS = {"x64": "x64", "arm64": "Arm"}
_INSTALLS_A_DRIVER = re.compile(r"(?i)driver|amdgpu|rocm|nvidia-(linux|open)|install\b.*\b(cuda|nvidia)")


def _unknown_size(pool: PoolSpec) -> Iterator[Problem]:
    if pool.size is None:
        known_names = [size.name for size in catalogue.vm_sizes().values()]
        closest = difflib.get_close_matches(pool.vm_size, known_names, n=1)
        guess = f" ({closest[0]}?)" if closest else ""
        fix = f"Check the spelling{guess}, and that Batch offers it in your region."
        yield Problem("vmSize", pool.vm_size, "This size is not in batchyard's catalogue, so it is not checked.", fix)


def _unknown_image(pool: PoolSpec) -> Iterator[Problem]:
    image = pool.chosen_image
    if not image.known and not image.gallery:
        message = f"This image is not in batchyard's catalogue, so it is not checked. It gets {image.agent}."
        yield Problem("image", f"{image.publisher}/{image.offer}/{image.sku}", message, "Check that Batch supports it.")


def _generation(pool: PoolSpec) -> Iterator[Problem]:
    known = pool.chosen_image.known
    # An image for the other architecture has its own finding, with the same fix.
    if known and not fit.can_boot(pool) and fit.architectures_agree(pool):
        message = f"The image is generation {known.generation}, which {pool.vm_size} cannot boot."
        yield Problem("image", None, message, advice.other_image_or_size(pool))


def _architecture(pool: PoolSpec) -> Iterator[Problem]:
    image_architecture = pool.chosen_image.architecture
    if image_architecture and not fit.architectures_agree(pool):
        message = (
            f"This image is for {_ARCHITECTURE_IN_WORDS[image_architecture]}, "
            f"and {pool.vm_size} is {_ARCHITECTURE_IN_WORDS[pool.architecture]}."
        )
        yield Problem("image", None, message, advice.other_image_or_size(pool))


def _container_runtime(pool: PoolSpec) -> Iterator[Problem]:
    if not fit.has_container_runtime(pool):
        yield Problem("image", None, "This image has no container runtime.", advice.other_image_or_size(pool))


def _node_agent(pool: PoolSpec) -> Iterator[Problem]:
    image = pool.chosen_image
    if image.known and image.agent != image.known.node_agent:
        message = f"This image takes {image.known.node_agent}."
        # The catalogue is sure of an image's agent only if Batch is known to list that image. Then None leaves
        # the finding with the rule's own severity.
        severity: Severity | None = None if image.known.is_listed else "warning"
        if is_overridden(pool, "image") and not is_overridden(pool, "image.nodeAgent"):
            fix = "Name the image under `image`, which also sets its agent."
            yield Problem("image", None, f"{message} The pool has {image.agent}.", fix, severity)
        else:
            yield Problem("image.nodeAgent", image.agent, message, "Remove it.", severity)
    elif not image.known and pool.architecture == "arm64" and "arm64" not in image.agent:
        message = f"{pool.vm_size} is Arm, and this is the agent for x64."
        fix = "Give the one that `batchyard images --all` shows for an Arm image of this system."
        yield Problem("image.nodeAgent", image.agent, message, fix, "warning")


def _not_offered(spec: StackSpec) -> Iterator[Problem]:
    """Finds an image that Batch offers only to accounts in user-subscription mode.

    An existing account may be in that mode, so it passes.
    """
    if spec.account.existing or spec.account.is_user_subscription:
        return
    for name, configured in spec.pools.items():
        pool = as_deployed(configured)
        publisher = pool.chosen_image.publisher
        if publisher in fit.USER_SUBSCRIPTION_PUBLISHERS:
            message = "Batch offers these images only to accounts in user-subscription mode."
            fix = f"{advice.other_image_or_size(pool)} Or make such an account, with account.allocation."
            yield Problem(f"pools.{name}.image", publisher, message, fix)


def _gpu_driver(pool: PoolSpec) -> Iterator[Problem]:
    """Finds a `gpuDriver` on a size that has no GPUs, or whose GPUs are of another make."""
    if pool.gpu_driver and not pool.has_gpus:
        message = f"{pool.vm_size} has no GPU."
        yield Problem("gpuDriver", pool.gpu_driver, message, "Remove it, or use an N-series size.")
    elif pool.gpu_driver and pool.size and pool.gpu_driver != gpus.make_of(pool.size.gpu_model):
        yield Problem("gpuDriver", pool.gpu_driver, f"The GPUs of {pool.vm_size} are of the other make.", "Change it.")


def _installs_own_driver(pool: PoolSpec) -> bool:
    """Guesses from the words in the pool's start task and extensions whether they install a GPU driver."""
    task = pool.start_task
    # A package is written as `install NAME`, because the pattern counts some names only after that word.
    texts = [*task.commands, *(f"install {package}" for package in task.packages)]
    if task.script:
        texts.append(task.script.text)
    texts += [f"{extension.type} {extension.settings}" for extension in pool.extensions.values()]
    texts += [str(value_at(pool.overrides, path)) for path in ("startTask", f"{MACHINE}.extensions")]
    return any(_INSTALLS_A_DRIVER.search(text) for text in texts)


def _missing_gpu_driver(pool: PoolSpec) -> Iterator[Problem]:
    problem = fit.driver_problem(pool)
    # An image for the other architecture has its own finding, and must be replaced anyway.
    if problem is None or _installs_own_driver(pool) or not fit.architectures_agree(pool):
        return
    model = pool.size.gpu_model if pool.size else ""
    # Unlike None, "none" is a problem: nothing gives the nodes a driver.
    if problem == "none":
        message = "This image has no GPU driver."
    elif problem == "no extension":
        message = f"This image has no GPU driver, and `gpuDriver` is not known to install one for the {model}."
    elif gpus.needs_grid_driver(model):
        message = f"This image has no driver for the {model} of {pool.vm_size}, which needs Azure's GRID driver."
    else:
        message = f"This image has no driver for the {model} of {pool.vm_size}. The one that it has is for other GPUs."
    yield Problem("image", None, message, _fix_for_gpu_driver(pool))


def _fix_for_gpu_driver(pool: PoolSpec) -> str:
    other_image = advice.other_image(pool)
    if other_image:
        return other_image
    fix = "Build a gallery image with the driver, or change the size."
    other_size = advice.other_size(pool)
    return f"{fix} {other_size}" if other_size else fix


def _disks(pool: PoolSpec) -> Iterator[Problem]:
    if not fit.has_premium_storage(pool):
        for path, kind in premium_disks(pool).items():
            # The config and an override spell the types of disk differently.
            standard = "ssd" if kind == "premium" else "StandardSSD_LRS"
            size_advice = advice.other_size(pool) or "Take one with an s in its name."
            fix = f"Use {standard}, or change the size. {size_advice}"
            yield Problem(path, kind, f"{pool.vm_size} has no premium storage.", fix)
    max_disks = pool.size.max_data_disks if pool.size else None
    count = disk_needs(pool).data_disks
    if max_disks is not None and count > max_disks:
        message = f"These are {count} data disks, and {pool.vm_size} takes {max_disks}."
        fix = f"Use fewer and larger disks, or change the size. {advice.other_size(pool) or 'Take a larger one.'}"
        yield Problem("dataDisks", None, message, fix)
    if not fit.image_fits_system_disk(pool):
        message = f"This image's own disk has {fit.WINDOWS_DISK_GIB} GiB, and cannot shrink."
        yield Problem("osDiskGiB", pool.os_disk_gib, message, "Raise it, or use a smalldisk image.")


RULES = (
    Rule("unknown-vm-size", each_deployed_pool(_unknown_size)),
    Rule("unknown-image", each_deployed_pool(_unknown_image)),
    Rule("image-generation", each_deployed_pool(_generation)),
    Rule("image-architecture", each_deployed_pool(_architecture)),
    Rule("node-agent", each_deployed_pool(_node_agent)),
    Rule("image-not-offered", _not_offered, needs=("account",)),
    Rule("no-container-runtime", each_deployed_pool(_container_runtime)),
    Rule("no-gpu", each_deployed_pool(_gpu_driver)),
    Rule("no-gpu-driver", each_deployed_pool(_missing_gpu_driver)),
    Rule("disk-not-supported", each_deployed_pool(_disks)),
)
