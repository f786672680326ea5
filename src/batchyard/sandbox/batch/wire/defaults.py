"""The defaults that Batch fills into the settings that it shows. The ones here are taken from its recorded replies."""

from typing import Any

from batchyard.sandbox.batch.wire.bodies import UNLIMITED
from batchyard.sandbox.world import Json

DEFAULT_USER = {"autoUser": {"scope": "pool", "elevationLevel": "nonadmin"}}
_LIMITS = {"maxWallClockTime": UNLIMITED, "retentionTime": "P7D", "maxTaskRetryCount": 0}
_DEFAULTS_BY_KEY: dict[str, Json] = {
    "jobManagerTask": {
        "constraints": _LIMITS,
        "requiredSlots": 1,
        "userIdentity": DEFAULT_USER,
        "runExclusive": True,
        "allowLowPriorityNode": True,
        "killJobOnCompletion": True,
    },
    "jobPreparationTask": {
        "id": "jobpreparation",
        "constraints": _LIMITS,
        "userIdentity": DEFAULT_USER,
        "waitForSuccess": True,
        "rerunOnNodeRebootAfterSuccess": True,
    },
    "jobReleaseTask": {
        "id": "jobrelease",
        "maxWallClockTime": "PT15M",
        "retentionTime": "P7D",
        "userIdentity": DEFAULT_USER,
    },
    "jobSpecification": {
        "priority": 0,
        "maxParallelTasks": -1,
        "allowTaskPreemption": False,
        "usesTaskDependencies": False,
        "onAllTasksComplete": "noaction",
        "onTaskFailure": "noaction",
        "constraints": {"maxWallClockTime": UNLIMITED, "maxTaskRetryCount": 0},
    },
    "startTask": {"userIdentity": DEFAULT_USER, "maxTaskRetryCount": 0, "waitForSuccess": True},
    "osDisk": {"ephemeralOSDiskSettings": {}},
    "dataDisks": {"caching": "none", "storageAccountType": "standard_lrs"},
    "networkConfiguration": {"dynamicVNetAssignmentScope": "none"},
    "networkSecurityGroupRules": {"sourcePortRanges": ["*"]},
}
"""Wherever a body has an object under one of these keys, or a list of objects, each gets these defaults."""
_NUMBER_KEYS = ("maxTaskRetryCount", "priority")
"""Batch also takes these as text, and shows them as numbers."""
FREE_FORM_KEY = "settings"
"""A VM extension's settings mean nothing to Batch, so it shows them as they were given."""


def with_defaults(value: Any, key: str = "") -> Any:
    """Returns a copy of a value with the defaults filled in at every depth, and with `_NUMBER_KEYS` as numbers.

    :param key: The value's parent holds it under this key, which decides what defaults the value itself gets.
    """
    if key == FREE_FORM_KEY:
        return value
    if isinstance(value, list):
        return [with_defaults(item, key) for item in value]
    if not isinstance(value, dict):
        return int(value) if key in _NUMBER_KEYS else value
    defaults = _DEFAULTS_BY_KEY.get(key, {})
    given = {name: with_defaults(item, name) for name, item in value.items()}
    shown = {**defaults, **given}
    # The defaults of constraints depend on what they constrain, so they are merged here and not under their own key.
    if "constraints" in defaults:
        shown["constraints"] = defaults["constraints"] | shown["constraints"]
    return shown
