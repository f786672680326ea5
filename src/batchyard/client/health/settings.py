"""Which of the health check's problems are ignored, and how long each may last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from pydantic import ValidationError

from batchyard.checks.raw_config import RawConfig
from batchyard.client.errors import InvalidArgument
from batchyard.client.health.problem import Problem
from batchyard.errors import BatchyardError
from batchyard.spec.base import Invalid
from batchyard.spec.checks import ChecksSpec
from batchyard.spec.health import (
    HEALTH_RULES,
    LONGEST_THRESHOLD,
    ignorable_selector,
    split_selector,
    tunable_selector,
)
from batchyard.spec.parse import describe_problems
from batchyard.spec.times import format_duration, parse_duration


def config_sections(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the `batchyard:` namespace of a config from Pulumi, merged over its defaults and not checked."""
    # The sections depend on neither the project nor the stack file. With no key marked as encrypted, the defaults
    # are always merged.
    return RawConfig(config, encrypted=(), project="", source=None).sections


@dataclass(frozen=True)
class Settings:
    """What the config and the caller have chosen to ignore, and the thresholds that they have set.

    Each choice is keyed by a selector, which is `RULE` or `RULE/NAME` in lower case.
    """

    ignored: frozenset[str]
    thresholds: Mapping[str, timedelta]

    @classmethod
    def read(cls, config: Mapping[str, Any], ignored: Sequence[str] = (), thresholds: Sequence[str] = ()) -> Self:
        """Joins the config's `checks` with the caller's choices, which win. Each threshold is `SELECTOR=DURATION`."""
        checks = _checks_in(config)
        try:
            selectors = {*checks.ignore, *map(ignorable_selector, ignored)}
        except Invalid as problem:
            raise InvalidArgument(str(problem), "ignored_rules") from None
        if "image-end-of-life" in selectors:
            # Whoever deploys an image past its end on purpose does not need to hear that the end is near.
            selectors.add("image-ending")
        callers_thresholds = dict(map(_parse_threshold, thresholds))
        # A caller's threshold for a whole rule also wins over those that the config has for single names.
        configs_thresholds = {
            selector: duration
            for selector, duration in checks.thresholds.items()
            if split_selector(selector)[0] not in callers_thresholds
        }
        return cls(frozenset(selectors), configs_thresholds | callers_thresholds)

    def ignores(self, problem: Problem) -> bool:
        if not HEALTH_RULES[problem.rule].can_be_ignored:
            return False
        selectors = [problem.rule]
        selectors += [f"{problem.rule}/{name}" for name in (problem.name, problem.pool) if name]
        return any(selector.lower() in self.ignored for selector in selectors)

    def threshold(self, rule: str, name: str, default: timedelta) -> timedelta:
        chosen = self.chosen_threshold(rule, name)
        return default if chosen is None else chosen

    def chosen_threshold(self, rule: str, name: str) -> timedelta | None:
        """Returns the threshold that is set for this name, or else for the whole rule, or else None."""
        return self.thresholds.get(f"{rule}/{name.lower()}", self.thresholds.get(rule))

    @property
    def pool_selectors(self) -> list[str]:
        """These are the selectors whose name must be a pool's."""
        selectors = []
        for selector in sorted({*self.ignored, *self.thresholds}):
            rule, name = split_selector(selector)
            # `checks.ignore` may also name rules of `batchyard check`, which are not in `HEALTH_RULES`.
            if name and rule in HEALTH_RULES and HEALTH_RULES[rule].is_about_pools:
                selectors.append(selector)
        return selectors


def _checks_in(config: Mapping[str, Any]) -> ChecksSpec:
    """Reads only the keys that the check needs, so that a mistake elsewhere in the config does not stop it."""
    section = config_sections(config).get("checks") or {}
    if isinstance(section, dict):
        section = {key: section[key] for key in ("ignore", "thresholds") if key in section}
    try:
        return ChecksSpec.model_validate(section)
    except ValidationError as error:
        raise BatchyardError(f"The stack's config is not valid.\n{describe_problems(error, 'checks')}") from None


def _parse_threshold(text: str) -> tuple[str, timedelta]:
    selector, equals_sign, value = text.partition("=")
    if not equals_sign:
        raise InvalidArgument("Write it like idle-nodes=1h, or idle-nodes/POOL=1h.", "thresholds")
    try:
        selector = tunable_selector(selector)
        duration = parse_duration(value)
    except Invalid as problem:
        raise InvalidArgument(str(problem), "thresholds") from None
    if not timedelta(0) <= duration <= LONGEST_THRESHOLD:
        raise InvalidArgument(f"It must be between 0s and {format_duration(LONGEST_THRESHOLD)}.", "thresholds")
    return selector, duration
