"""Writes the text of the fixes that recommend another image or VM size.

`batchyard.spec.fit` chooses the image or size, so that following the advice does not lead to the next finding.
"""

from batchyard.checks.rules.overridden import disk_needs
from batchyard.plan.pool.deployed import is_overridden
from batchyard.spec import PoolSpec, fit
from batchyard.spec.image import ImageSpec


def _as_config_value(image: ImageSpec, present: ImageSpec) -> str:
    """Writes an image as its alias, or in full if it has none or differs from the `present` one only in its SKU."""
    only_sku_changes = (image.offer, image.agent) == (present.offer, present.agent)
    if image.alias and not only_sku_changes:
        return image.alias
    # YAML would read a SKU such as 2404 as a number.
    sku = f'"{image.sku}"' if (image.sku or "").isdecimal() else image.sku
    return f"{{publisher: {image.publisher}, offer: {image.offer}, sku: {sku}}}"


def _image_names(image: ImageSpec) -> tuple[str | None, ...]:
    """Returns the fields that say which image this is, without its other settings."""
    return (image.publisher, image.offer, image.sku, image.gallery)


def _edits(pool: PoolSpec, better: PoolSpec) -> str:
    """Says what to edit in the config to turn the pool into the better one."""
    image = better.chosen_image
    has_new_image = _image_names(image) != _image_names(pool.chosen_image)
    settings = {}
    if better.vm_size != pool.vm_size:
        settings["vmSize"] = better.vm_size
    if has_new_image:
        settings["image"] = _as_config_value(image, pool.chosen_image)
    if better.gpu_driver and better.gpu_driver != pool.gpu_driver:
        settings["gpuDriver"] = better.gpu_driver

    text = "Set " + " and ".join(f"`{key}: {value}`" for key, value in settings.items())
    if any(is_overridden(pool, key) for key in settings):
        text += " in place of the override"
    if pool.gpu_driver and not better.gpu_driver:
        text += ", and remove `gpuDriver`"
    if has_new_image and image.known and not image.known.is_listed:
        return f"{text}. First see that `batchyard images --all` lists that image."
    return f"{text}."


def other_size(pool: PoolSpec) -> str | None:
    """Recommends another VM size, or returns None if none suits the pool."""
    better = fit.with_other_size(pool, disk_needs(pool))
    if better is None or better.vm_size == pool.vm_size:
        return None
    return f"{_edits(pool, better)} That size has at least the same cores, memory and devices."


def other_image(pool: PoolSpec) -> str | None:
    """Recommends another image or a `gpuDriver`, or returns None if neither would help."""
    better = fit.with_other_image(pool)
    if better is None:
        return None
    gains_driver = better.gpu_driver not in (None, pool.gpu_driver)
    if gains_driver or _image_names(better.chosen_image) != _image_names(pool.chosen_image):
        return _edits(pool, better)
    return None


def other_image_or_size(pool: PoolSpec) -> str:
    return other_image(pool) or other_size(pool) or "Choose another size, or build a gallery image."
