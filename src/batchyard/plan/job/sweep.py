"""The tasks of a sweep, with their values and ids. A sweep may have a million tasks, so they are produced lazily."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from batchyard.plan.names import digest
from batchyard.spec import JobSpec, TaskSpec
from batchyard.spec.sweep import BlobsSpec, RangeSpec, SweepSpec
from batchyard.spec.table import Row
from batchyard.spec.task_names import named_id

_PLAIN_VALUE = re.compile("[a-z0-9_]+")
"""Such a value goes into an id as it is. It has no capital, and no hyphen, which separates the values in an id."""
_LONGEST_ID = 64
"""Batch allows a task's id this many characters."""

_Member = tuple[list[str], Mapping[str, str]]
"""One task of a sweep has the texts that its id is made from, and all its values by name."""


def members(key: str, task: TaskSpec) -> Iterator[tuple[str, Mapping[str, str]]]:
    """Yields the id and the parameter values of each task that a config entry stands for."""
    sweep = task.sweep
    if sweep is None:
        yield key, {}
        return
    rows = _combinations(sweep) if sweep.parameters else _listed_rows(sweep)
    if sweep.first_id:
        for index, (_, values) in enumerate(rows):
            yield sweep.numbered_id(index), values
    elif sweep.name_by:
        for _, values in rows:
            yield named_id(key, values[sweep.name_by]), values
    else:
        for id_parts, values in rows:
            yield task_id(key, id_parts), values


def task_id(key: str, values: list[str]) -> str:
    """Makes the id of a sweep's task from its entry's key and its values.

    An id depends on the task's own values alone, so that adding a value to a sweep renames no other task.
    """
    plain_id = "-".join([key, *values])
    if len(plain_id) <= _LONGEST_ID and all(map(_PLAIN_VALUE.fullmatch, values)):
        return plain_id
    # Batch compares ids without case and forbids most punctuation, so different values could end up as one id. A hash
    # keeps them apart.
    suffix = f"--{digest([key, values], 12)}"
    return re.sub("[^A-Za-z0-9_-]", "_", plain_id)[: _LONGEST_ID - len(suffix)] + suffix


def with_blobs(job: JobSpec, listings: Mapping[str, Sequence[str]]) -> JobSpec:
    """Returns the job with its sweeps over blobs filled in, so that each has one of its `items` for each blob.

    :param listings: The blobs' names, by the key of the config entry that sweeps over them.
    """
    tasks = dict(job.tasks)
    for key, blob_names in listings.items():
        sweep = tasks[key].sweep
        if sweep:
            items = tuple(BlobsSpec.values_of(name) for name in blob_names)
            tasks[key] = tasks[key].model_copy(update={"sweep": sweep.model_copy(update={"items": items})})
    return job.model_copy(update={"tasks": tasks})


def shared_id(job: JobSpec) -> tuple[str, str] | None:
    """Looks for two config entries that make the same task id. It returns the second one's key, and a message."""
    keys_by_id: dict[str, str] = {}
    for key, task in sorted(job.tasks.items()):
        for member_id, _ in members(key, task):
            first_key = keys_by_id.setdefault(member_id.lower(), key)
            if first_key != key:
                return key, f"{first_key} and {key} both make a task with the id {member_id}."
    return None


def _combinations(sweep: SweepSpec) -> Iterator[_Member]:
    """Expands a sweep that combines parameters, each of which is a list or a range."""
    parameters = sweep.parameters
    axes: list[Sequence[object]] = []
    chunked_ranges = {}
    for name, parameter in parameters.items():
        if not isinstance(parameter, RangeSpec):
            axes.append(parameter)
        elif parameter.chunk:
            # The axis has only the first number of each chunk.
            axes.append(parameter.values[:: parameter.chunk])
            chunked_ranges[name] = parameter
        else:
            axes.append(parameter.values)

    if len(axes) == 1 and not chunked_ranges:
        # This is the commonest sweep, and needs none of the work below for each of its tasks.
        (name,) = parameters
        for text in map(str, axes[0]):
            yield [text], {name: text}
        return

    # A single axis is zipped too, since `product` would first copy all of it.
    is_product = len(axes) > 1 and not sweep.zip
    combinations = itertools.product(*axes) if is_product else zip(*axes, strict=True)
    for combination in combinations:
        texts = list(map(str, combination))
        values = dict(zip(parameters, texts, strict=True))
        for name, chunked_range in chunked_ranges.items():
            values.update(_chunk_values(name, chunked_range, first=int(values[name])))
        yield texts, values


def _chunk_values(name: str, numbers: RangeSpec, first: int) -> dict[str, str]:
    """Returns the values of `NAME`, `NAME.from` and `NAME.to` for the chunk of a range that starts at `first`."""
    remaining = range(first, numbers.values.stop, numbers.step)
    last = remaining[: numbers.chunk][-1]
    return {name: f"{first}-{last}", f"{name}.from": str(first), f"{name}.to": str(last)}


def _listed_rows(sweep: SweepSpec) -> Iterator[_Member]:
    """Expands a sweep that lists its tasks: in the config, in a CSV file, or as blobs."""
    rows = sweep.csv.rows() if sweep.csv else sweep.items
    id_columns = ("blob.path",) if sweep.blobs else sweep.id_from
    for row in rows:
        # The values go into a task's id and version, so they are sorted by name: reordering columns changes neither.
        # A `Row` also finds a CSV file's column under its name in any letter case.
        values = Row(sorted(row.items())) if sweep.csv else dict(sorted(row.items()))
        # Unless some columns are chosen for the id, it is made from all of them.
        yield [values[name] for name in id_columns or values], values
