"""Tells whether a pool's size, image and disks go together, and finds the nearest choice that does.

The checks use this for their advice, and an import uses it to replace what Azure has retired. A size or image that is
not in the catalogue is given the benefit of the doubt.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from batchyard.spec import catalogue, gpus
from batchyard.spec.image import ImageSpec
from batchyard.spec.pool import PoolSpec

USER_SUBSCRIPTION_PUBLISHERS = ("redhat", "mirantis")
"""Batch offers these publishers' images only to accounts in user-subscription mode."""
WINDOWS_DISK_GIB = 127
"""A Windows image has a system disk of this size, unless it is a `smalldisk` one. Azure cannot shrink a disk."""

DriverProblem = Literal["none", "unsuitable", "no extension"]
"""Why a pool's GPUs would not run.

- `none`: The image has no driver, and the pool has no `gpuDriver` to install one.
- `unsuitable`: The image's driver is for other GPUs.
- `no extension`: The VM extension that `gpuDriver` adds has no driver for this GPU.
"""


def can_boot(pool: PoolSpec) -> bool:
    """Tells whether the pool's size supports the Hyper-V generation, 1 or 2, that its image is built for."""
    known = pool.chosen_image.known
    if known is None or pool.size is None:
        return True
    return known.generation in pool.size.generations


def architectures_agree(pool: PoolSpec) -> bool:
    return pool.chosen_image.architecture in (None, pool.architecture)


def has_container_runtime(pool: PoolSpec) -> bool:
    """Tells whether a pool's image can run its containers.

    This is also true for a pool that needs no runtime, and for one whose image is not known.
    """
    known = pool.chosen_image.known
    return pool.containers is None or known is None or known.containers


def has_premium_storage(pool: PoolSpec) -> bool:
    if pool.size:
        return pool.size.premium_storage
    # The catalogue lacks this size, so its name decides. One with premium storage has an s among the small letters
    # after its number, as in Standard_D2ds_v4, or is of an old series with a capital S, as in Standard_DS2_v2.
    return bool(re.match(r"Standard_([A-Z]S\d|[A-Z]+[\d-]+[a-z]*s)", pool.vm_size))


def image_fits_system_disk(pool: PoolSpec) -> bool:
    image = pool.chosen_image
    if not image.known or not pool.is_windows or "smalldisk" in (image.sku or ""):
        return True
    return not pool.os_disk_gib or pool.os_disk_gib >= WINDOWS_DISK_GIB


def driver_problem(pool: PoolSpec) -> DriverProblem | None:
    """Returns the reason why the pool's GPUs would not run, or None if no reason is known."""
    known = pool.chosen_image.known
    if not pool.has_gpus or known is None:
        return None
    if pool.size is None:
        return None if known.gpu_driver or pool.gpu_driver else "none"
    model = pool.size.gpu_model
    if known.gpu_driver:
        return None if gpus.image_driver_runs(known.gpu_driver, model) else "unsuitable"
    if not pool.gpu_driver:
        return "none"
    return None if gpus.extension_runs(model, on_windows=pool.is_windows) else "no extension"


@dataclass(frozen=True)
class DiskNeeds:
    """What a pool's disks ask of its VM size."""

    data_disks: int = 0
    premium: bool = False

    def are_met_by(self, size: catalogue.VmSize) -> bool:
        if self.premium and not size.premium_storage:
            return False
        return size.max_data_disks is None or self.data_disks <= size.max_data_disks


def is_sound(pool: PoolSpec) -> bool:
    """Tells whether the pool passes every test of its image against its size and settings."""
    return (
        can_boot(pool)
        and architectures_agree(pool)
        and has_container_runtime(pool)
        and image_fits_system_disk(pool)
        and driver_problem(pool) is None
    )


def _system(image: ImageSpec) -> str:
    """Returns the image's family of systems, such as `ubuntu`, `el` (Enterprise Linux) or `windows`."""
    return image.agent.removeprefix("batch.node.").partition(" ")[0]


@functools.cache
def _lasting_images() -> tuple[ImageSpec, ...]:
    """Returns the images that have no announced end, and that any account can use on an ordinary VM."""
    images = []
    for (publisher, offer, sku), known in catalogue.images().items():
        needs_confidential_vm = sku.endswith("cvm")
        if known.end_of_life or publisher in USER_SUBSCRIPTION_PUBLISHERS or needs_confidential_vm:
            continue
        images.append(ImageSpec(publisher=publisher, offer=offer, sku=sku))
    return tuple(images)


def _release(image: ImageSpec) -> tuple[str | None, str]:
    """Returns the image's offer, and the first word of its SKU, such as `2019`."""
    return image.offer, (image.sku or "").partition("-")[0]


def _edition(image: ImageSpec) -> set[str]:
    """Returns the words in which Windows images of one year differ, apart from their generation."""
    return {"core", "smalldisk"} & set((image.sku or "").split("-"))


@functools.cache
def _images_like(present: ImageSpec, wants_hpc_image: bool) -> list[ImageSpec]:
    """Returns the images that could replace the present one, with the most similar first.

    They are those of the same system. For Linux, Ubuntu's are included too, since every feature works on them.
    """
    systems = {_system(present)}
    if _system(present) != "windows":
        systems.add("ubuntu")

    def rank(image: ImageSpec) -> tuple[int, ...]:
        """Returns the key that sorts the best image first.

        False sorts before True, so each test here names a drawback. The gravest is first.
        """
        assert image.known and image.sku
        return (
            not image.known.is_listed,
            _edition(image) != _edition(present),
            _release(image) != _release(present),
            ("hpc" in (image.offer or "")) != wants_hpc_image,
            # The image is a special build, with a driver other than NVIDIA's open one.
            image.known.gpu_driver not in ("", "open"),
            image.agent != present.agent,
            not image.alias,
            image.known.generation == 1,
            # A longer SKU names a variant, as `2404-rocm` is of `2404`.
            len(image.sku),
        )

    candidates = [image for image in _lasting_images() if _system(image) in systems]
    return sorted(candidates, key=rank)


def _with_each_driver(pool: PoolSpec) -> Iterator[PoolSpec]:
    """Yields the pool without `gpuDriver`, and then with the one for its GPUs if it has any."""
    yield pool.model_copy(update={"gpu_driver": None})
    if pool.has_gpus:
        yield pool.model_copy(update={"gpu_driver": "amd" if pool.has_amd_gpus else "nvidia"})


def with_other_image(pool: PoolSpec) -> PoolSpec | None:
    """Returns the pool on the nearest image that suits it, or None if none does.

    The pool's own image may be among those tried, so the result can differ from the pool in `gpuDriver` alone.
    """
    for image in _images_like(pool.chosen_image, pool.wants_hpc_image):
        for candidate in _with_each_driver(pool.model_copy(update={"image": image})):
            if is_sound(candidate):
                return candidate
    return None


def _on_other_sizes(pool: PoolSpec, needs: DiskNeeds) -> Iterator[PoolSpec]:
    """Yields the pool on the best size of each kind. An image suits all the sizes of a kind, or none of them."""
    if pool.size is None:
        return
    kinds_tried = set()
    for size in catalogue.replacements(pool.size):
        kind = (size.generations, size.architecture, size.gpu_model)
        if kind not in kinds_tried and needs.are_met_by(size):
            kinds_tried.add(kind)
            yield pool.model_copy(update={"vm_size": size.name})


def with_other_size(pool: PoolSpec, needs: DiskNeeds) -> PoolSpec | None:
    """Returns the pool on the nearest size that suits it and is no smaller. The image changes only if it must."""
    for resized in _on_other_sizes(pool, needs):
        for candidate in _with_each_driver(resized):
            if is_sound(candidate):
                return candidate
    for resized in _on_other_sizes(pool, needs):
        reimaged = with_other_image(resized)
        if reimaged:
            return reimaged
    return None
