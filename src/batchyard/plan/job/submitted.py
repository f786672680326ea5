"""Works out which tasks an earlier deploy submitted.

A deploy must tell a task that someone has deleted, which stays deleted, from one that was never submitted. A sweep's
ids would not fit in the state, so the state has only a count and a hash for each config entry. This module finds a set
of tasks that gives the same count and hash.

The package's docstring defines "entry", "seed" and "version".
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from batchyard.plan.job.tasks import combined_version, entry_seeds, task_versions
from batchyard.spec import JobSpec, TaskSpec
from batchyard.spec.sweep import SweepSpec


class EntryRecord(NamedTuple):
    """What the state keeps of one config entry, once all its tasks have been submitted."""

    seed: str
    """This hash changes with everything in the entry but the values of its sweep."""
    size: int
    """This is the number of its tasks."""
    versions: str
    """This is one hash of the versions of all its tasks."""


@dataclass(frozen=True)
class History:
    """What a stack's state knows of a job's last finished update."""

    stamp: str | None = None
    """That update left this random text in the job's metadata."""
    records: Mapping[str, EntryRecord] = field(default_factory=dict)
    sweeps: Mapping[str, SweepSpec] = field(default_factory=dict)
    """These are the sweeps that the entries had then. The rows of a CSV file are not kept."""
    deleted: int = 0
    """That update reported this many tasks as deleted by someone else."""


def entry_records(job: JobSpec, secret_revisions: Mapping[str, int]) -> dict[str, EntryRecord]:
    """Returns the record of each config entry as it is declared today, by its key."""
    return {
        entry.key: _record(entry.seed, task_versions(entry.key, job.tasks[entry.key], entry.seed))
        for entry in entry_seeds(job, secret_revisions)
    }


def submitted_before(key: str, task: TaskSpec, today: EntryRecord, history: History) -> Iterator[str]:
    """Yields the ids of the entry's tasks that were submitted just as they are declared today.

    It yields none if the earlier tasks cannot be worked out, as when a row of a sweep's CSV file has changed.

    :param today: The entry's record as `entry_records` gives it.
    """
    earlier = history.records.get(key)
    if earlier is None or earlier.seed != today.seed:
        return

    def first_of_todays_tasks() -> Iterator[tuple[str, str]]:
        """Yields the id and version of as many of today's tasks as the entry had then."""
        return itertools.islice(task_versions(key, task, today.seed), earlier.size)

    if earlier == today or _record(today.seed, first_of_todays_tasks()) == earlier:
        # The sweep is the same, or has only grown at its end.
        yield from (task_id for task_id, _ in first_of_todays_tasks())
    elif key in history.sweeps:
        # The earlier sweep is expanded again. Its record shows whether that gives the tasks that it gave then.
        earlier_task = task.model_copy(update={"sweep": history.sweeps[key]})
        earlier_versions = dict(task_versions(key, earlier_task, today.seed))
        if _record(today.seed, earlier_versions.items()) != earlier:
            return
        for task_id, version in task_versions(key, task, today.seed):
            if earlier_versions.get(task_id) == version:
                yield task_id


def _record(seed: str, tasks: Iterable[tuple[str, str]]) -> EntryRecord:
    versions = [version for _, version in tasks]
    return EntryRecord(seed, len(versions), combined_version(versions))
