"""Tells the providers whether this run is a deploy or a preview.

Pulumi does not tell a provider which it is, so the program passes it as an input. One process runs all the dynamic
providers for the whole run, so the answer is kept in this module.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import pulumi

PropsT = TypeVar("PropsT", bound=Mapping[str, object])

_IS_DEPLOY = "isDeploy"


@dataclass
class _Run:
    """What is known of the present run of Pulumi."""

    is_deploy: bool = False


_run = _Run()


def run_inputs() -> dict[str, bool]:
    """Returns the inputs that a resource must add if its provider calls `is_deploy`."""
    return {_IS_DEPLOY: not pulumi.runtime.is_dry_run()}


def without_run_inputs(news: PropsT) -> PropsT:
    """Returns the inputs without those of `run_inputs`, and notes what they say.

    A provider's `check` calls this with a resource's new inputs, so that no diff or state has those of `run_inputs`.
    """
    inputs = copy.copy(news)
    if _IS_DEPLOY in inputs:
        _run.is_deploy = bool(cast(dict[str, Any], inputs).pop(_IS_DEPLOY))
    return inputs


def is_deploy() -> bool:
    """Tells whether this run is a deploy.

    Providers ask because a deploy looks at Azure even where nothing has changed, and a preview does not. The answer is
    False until `without_run_inputs` has seen a resource's inputs.
    """
    return _run.is_deploy
