"""The tasks of a sweep: their values and ids, produced lazily."""

import itertools
import re
from collections.abc import Iterator, Mapping

from batchyard.plan.names import digest
from batchyard.spec import TaskSpec
from batchyard.spec.sweep import RangeSpec

_PLAIN = re.compile("[a-z0-9_]+")
_MAX_ID = 64


def members(key: str, task: TaskSpec) -> Iterator[tuple[str, Mapping[str, str]]]:
    """The id and parameter values of each task that a config entry stands for."""
    if task.sweep is None:
        yield key, {}
    elif parameters := task.sweep.parameters:
        axes = [
            each.values[:: each.chunk or 1] if isinstance(each, RangeSpec) else each for each in parameters.values()
        ]
        chunked = [(name, each) for name, each in parameters.items() if isinstance(each, RangeSpec) and each.chunk]
        is_product = len(axes) > 1 and not task.sweep.zip
        for combination in itertools.product(*axes) if is_product else zip(*axes, strict=True):
            texts = list(map(str, combination))
            values = dict(zip(parameters, texts, strict=True))
            for name, span in chunked:
                last = range(int(values[name]), span.values.stop, span.step)[: span.chunk][-1]
                values |= {name: f"{values[name]}-{last}", f"{name}.from": values[name], f"{name}.to": str(last)}
            yield task_id(key, texts), values
    else:
        for row in task.sweep.csv.rows() if task.sweep.csv else task.sweep.items:
            values = dict(sorted(row.items()))
            yield task_id(key, list(values.values())), values


def task_id(key: str, values: list[str]) -> str:
    """Depends on the task's own values alone, so that adding a value renames nothing."""
    plain = "-".join([key, *values])
    if len(plain) <= _MAX_ID and all(map(_PLAIN.fullmatch, values)):
        return plain
    # Batch compares ids without case and forbids most punctuation, so a hash keeps these apart.
    suffix = f"--{digest([key, values], 12)}"
    return re.sub("[^A-Za-z0-9_-]", "_", plain)[: _MAX_ID - len(suffix)] + suffix
