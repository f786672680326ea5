"""The tasks of a sweep: their values and ids, produced lazily."""

import itertools
import re
from collections.abc import Iterator, Mapping

from batchyard.plan.names import digest
from batchyard.spec.job import TaskSpec

_PLAIN = re.compile("[a-z0-9_]+")
_MAX_ID = 64


def members(key: str, task: TaskSpec) -> Iterator[tuple[str, Mapping[str, str]]]:
    """The id and parameter values of each task that a config entry stands for."""
    if task.sweep is None:
        yield key, {}
        return
    parameters = task.sweep.parameters
    for combination in itertools.product(*parameters.values()):
        values = [str(value) for value in combination]
        yield task_id(key, values), dict(zip(parameters, values, strict=True))


def task_id(key: str, values: list[str]) -> str:
    """Depends on the task's own values alone, so that adding a value renames nothing."""
    plain = "-".join([key, *values])
    if len(plain) <= _MAX_ID and all(map(_PLAIN.fullmatch, values)):
        return plain
    # Batch compares ids without case and forbids most punctuation, so a hash keeps these apart.
    suffix = f"--{digest([key, values], 12)}"
    return re.sub("[^A-Za-z0-9_-]", "_", plain)[: _MAX_ID - len(suffix)] + suffix
