"""Rules that depend on today's date."""

import os
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import partial

from batchyard.checks.rules.api_versions import retiring_versions
from batchyard.checks.rules.overridden import each_deployed_pool
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.checks.rules.time_zones import ending_time_zones
from batchyard.errors import BatchyardError
from batchyard.spec import PoolSpec, StackSpec, catalogue
from batchyard.spec.image import ImageSpec

_NOTICE = timedelta(days=180)
"""The end of an image or a VM size is reported from this long before it."""
_NEXT_VARIANTS = {
    "22_04-lts-cvm": "{publisher: canonical, offer: ubuntu-24_04-lts, sku: cvm}",
    "2204-rocm": "{publisher: microsoft-dsvm, offer: ubuntu-hpc, sku: 2404-rocm}",
    "2204-v100": "{publisher: microsoft-dsvm, offer: ubuntu-hpc, sku: 2404-v100}",
}
"""These SKUs are for confidential VMs or for particular GPUs, so no image with an alias can take their place."""


def today() -> date:
    """Returns today's date in UTC. BATCHYARD_TODAY overrides it, for tests or to see what the rules will say later."""
    text = os.environ.get("BATCHYARD_TODAY")
    try:
        return date.fromisoformat(text) if text else datetime.now(UTC).date()
    except ValueError:
        raise BatchyardError(f"BATCHYARD_TODAY is {text}. Write it like 2030-06-30.") from None


def _image_end(after: date, until: date, verb: str, pool: PoolSpec) -> Iterator[Problem]:
    """Reports an image whose support ends in this period. `verb` is in the tense that suits the period."""
    end = _end_of_support(pool.chosen_image)
    if end is None or not after < end <= until:
        return
    if pool.chosen_image.gallery:
        fix = "Build it anew on a current system."
    else:
        fix = f"Use {_next_image(pool)}, which rolls the pool."
    yield Problem("image", None, f"Batch's support for this image {verb} on {end}.", fix)


def _end_of_support(image: ImageSpec) -> date | None:
    if image.known and image.known.end_of_life:
        return image.known.end_of_life
    return catalogue.AGENT_ENDS.get(image.agent.removeprefix("batch.node."))


def _next_image(pool: PoolSpec) -> str:
    """Returns the image to recommend: the catalogue's successor, or else the default for such a pool.

    For a Linux pool with containers, GPUs or `interNode` it is the HPC image, which a successor may not be.
    """
    variant = _NEXT_VARIANTS.get(pool.chosen_image.sku or "")
    if variant:
        return variant
    default = "ubuntu-hpc-24.04" if pool.wants_hpc_image else "ubuntu-24.04"
    if pool.wants_hpc_image and not pool.is_windows:
        return default
    known = pool.chosen_image.known
    if known and known.successor:
        return known.successor
    return default


def _size_end(after: date, until: date, verb: str, pool: PoolSpec) -> Iterator[Problem]:
    """Reports a VM size that retires in this period. `verb` is in the tense that suits the period."""
    if pool.size and pool.size.retires and after < pool.size.retires <= until:
        successor = catalogue.successor(pool.size)
        fix = "Choose another."
        if successor:
            fix = f"Use {successor.name}, which has at least its cores, memory and devices."
        yield Problem("vmSize", pool.vm_size, f"Azure {verb} this size on {pool.size.retires}.", fix)


def _expired(day: date, spec: StackSpec) -> Iterator[Problem]:
    ends = {f"users.{name}.expires": user.expires for name, user in spec.users.items()}
    ends |= {f"schedules.{name}.end": schedule.end for name, schedule in spec.schedules.items()}
    for path, end in ends.items():
        if end and end.date() < day:
            yield Problem(path, f"{end:%Y-%m-%d}", "This has passed.", "Move it, or remove the entry.")


def rules(day: date) -> tuple[Rule, ...]:
    """Returns these rules as they stand on that day."""
    # Each period is a pair of `after` and `until`.
    past = (date.min, day)
    # The day may be the last that Python has, in which case adding to it would overflow.
    near = (day, min(day, date.max - _NOTICE) + _NOTICE)
    return (
        Rule("image-end-of-life", each_deployed_pool(partial(_image_end, *past, "ended"))),
        Rule("image-near-end-of-life", each_deployed_pool(partial(_image_end, *near, "ends"))),
        Rule("vm-size-retired", each_deployed_pool(partial(_size_end, *past, "retired"))),
        Rule("vm-size-retiring", each_deployed_pool(partial(_size_end, *near, "retires"))),
        Rule("api-version-retiring", partial(retiring_versions, day)),
        Rule("time-zone-ending", partial(ending_time_zones, day)),
        Rule("expired", partial(_expired, day)),
    )
