"""The rules of the health check, which looks at a deployed stack, and the keys by which users tune them."""

from datetime import timedelta
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from batchyard.spec.base import Invalid, suggest
from batchyard.spec.times import Duration, between
from batchyard.spec.values import Text


class HealthRule(NamedTuple):
    """What can be set for one kind of problem."""

    has_threshold: bool = True
    """A threshold is a duration that users can set, such as how long nodes may be idle before that is a problem."""
    can_be_ignored: bool = True
    is_about_pools: bool = True
    """The name in `RULE/NAME` must be a pool's. If this is false, it may also be a job's or certificate's."""


HEALTH_RULES = {
    "missing-pool": HealthRule(has_threshold=False, can_be_ignored=False),
    "failed-nodes": HealthRule(),
    "stuck-nodes": HealthRule(),
    "failed-formula": HealthRule(),
    "failed-resize": HealthRule(),
    "stuck-queue": HealthRule(),
    "task-too-wide": HealthRule(has_threshold=False, is_about_pools=False),
    "stranded-job": HealthRule(has_threshold=False, is_about_pools=False),
    "unfinished-deploy": HealthRule(is_about_pools=False),
    "unfinished-repair": HealthRule(has_threshold=False),
    "idle-nodes": HealthRule(),
    "idle-pool": HealthRule(),
    "certificate-ending": HealthRule(is_about_pools=False),
    "sas-ending": HealthRule(),
    "image-ending": HealthRule(),
}


def split_selector(selector: str) -> tuple[str, str]:
    """Splits a selector, which is `RULE` or `RULE/NAME`, into the rule and the name. The name may be empty."""
    rule, _, name = selector.partition("/")
    return rule, name


def _health_selector(text: str) -> str:
    selector = text.strip().lower()
    rule, _ = split_selector(selector)
    if rule not in HEALTH_RULES:
        raise Invalid(f"The health check has no rule {rule}.", suggest(rule, HEALTH_RULES))
    if selector.endswith("/"):
        raise Invalid("A name is missing after the slash.", f"Write {rule}, or {rule}/NAME.")
    return selector


def ignorable_selector(text: str) -> str:
    """Returns the selector in lower case, or raises unless its rule may be ignored."""
    selector = _health_selector(text)
    rule, _ = split_selector(selector)
    if not HEALTH_RULES[rule].can_be_ignored:
        raise Invalid(f"The rule {rule} cannot be ignored, since the check could not look.", "Remove it.")
    return selector


def tunable_selector(text: str) -> str:
    """Returns the selector in lower case, or raises unless its rule has a threshold."""
    selector = _health_selector(text)
    rule, _ = split_selector(selector)
    if not HEALTH_RULES[rule].has_threshold:
        raise Invalid(f"The rule {rule} has no threshold.", "Remove it.")
    return selector


LONGEST_THRESHOLD = timedelta(days=3650)
"""This limits a threshold that is given outside the config. Keep it equal to the config's limit in `Thresholds`."""
Thresholds = dict[Annotated[Text, AfterValidator(tunable_selector)], Annotated[Duration, between("0s", "3650d")]]
