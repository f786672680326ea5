"""Counts the tasks that a change to a job adds, reruns and removes.

Which tasks rerun is decided by `plan.job.submitted.entry_records`, just as in the deploy. A preview has only the digest
of each local file, and the old files may be gone, so the job is parsed with stand-ins for them.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from batchyard.plan.job.submitted import entry_records
from batchyard.plan.job.sweep import members
from batchyard.report.job_facts import stored_spec
from batchyard.report.preview import Inputs
from batchyard.spec import InputSpec, JobSpec, PythonSpec, TaskSpec
from batchyard.spec.bundle import Bundle
from batchyard.spec.local import LocalContent


@dataclass
class TaskCounts:
    """How many tasks a change adds, reruns and removes."""

    added: int = 0
    rerun: int = 0
    removed: int = 0
    has_changed_csv: bool = False
    """Whether a sweep's CSV file has changed. Its edited rows then rerun, but the state holds no rows to count."""


class StoredTasks:
    """A job's tasks and sweeps, read from the inputs that Pulumi has for the job."""

    def __init__(self, inputs: Inputs) -> None:
        self._files: dict[str, tuple[str, int]] = json.loads(inputs.get("contents") or "{}")
        """Each local file's path gives its digest, and its number of rows if it is a sweep's CSV file."""
        self._settings: dict[str, dict[str, Any]] = stored_spec(inputs).get("tasks", {})
        tasks = {key: self._parsed(settings) for key, settings in self._settings.items()}
        python = self._python(stored_spec(inputs).get("python"))
        # This job is only for counting and hashing its tasks, which needs no pool.
        self.job = JobSpec.model_construct(pool="", tasks=tasks, python=python)

    @property
    def lists_blobs(self) -> bool:
        """Tells whether the job has a sweep over blobs. Its tasks are not counted, since only a deploy lists them."""
        return any(task.sweep and task.sweep.blobs for task in self.job.tasks.values())

    def csv_file(self, key: str) -> tuple[str, int] | None:
        """Returns the digest and number of rows of the CSV file that an entry sweeps over, if it has one."""
        path = self._settings[key].get("sweep", {}).get("csv")
        return self._files[path] if path else None

    def naming(self, key: str) -> dict[str, Any]:
        """Returns the keys of an entry's sweep that say how its tasks get their ids."""
        sweep = self._settings[key].get("sweep", {})
        return {name: sweep.get(name) for name in ("firstId", "idFrom", "nameBy")}

    def _python(self, stored: Mapping[str, Any] | None) -> PythonSpec | None:
        if stored is None:
            return None
        digest, _ = self._files[stored["requirements"]]
        requirements = Bundle(stored["requirements"], digest, is_folder=False)
        return PythonSpec.model_construct(requirements=requirements, version=stored.get("version"))

    def _parsed(self, stored: Mapping[str, Any]) -> TaskSpec:
        settings = self._with_file_stand_ins(stored)
        if "mpi" in settings:
            settings["mpi"] = self._with_file_stand_ins(settings["mpi"])
        if "csv" in settings.get("sweep", {}):
            # This sweep has as many tasks as the file has rows, and changes whenever the file does.
            digest, rows = self._files[settings["sweep"]["csv"]]
            settings["sweep"] = {"product": {"file": [digest], "row": {"from": 1, "to": rows}}}
        return TaskSpec.model_validate(settings)

    def _with_file_stand_ins(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        if "inputs" not in settings:
            return dict(settings)
        return {**settings, "inputs": [self._input(source) for source in settings["inputs"]]}

    def _input(self, source: Mapping[str, Any]) -> InputSpec:
        """Parses an input. A local one skips validation, which would read the file or folder."""
        if "folder" in source:
            digest, _ = self._files[source["folder"]]
            return InputSpec.model_construct(**{**source, "folder": Bundle(source["folder"], digest, is_folder=True)})
        if "file" not in source:
            return InputSpec.model_validate(source)
        digest, _ = self._files[source["file"]]
        fields: dict[str, Any] = {**source, "file": LocalContent(source["file"], digest, is_folder=False)}
        return InputSpec.model_construct(**fields)


def count_tasks(before: StoredTasks, after: StoredTasks, renewed_secrets: Collection[str]) -> TaskCounts:
    old_records = entry_records(before.job, {})
    # A task's version holds a revision number for each of its secrets, which is 0 if none is given. So the 1 makes a
    # renewed secret differ from the old records.
    new_records = entry_records(after.job, dict.fromkeys(renewed_secrets, 1))
    counts = TaskCounts()
    for key, old in old_records.items():
        if key not in new_records:
            counts.removed += old.size
    for key, new in new_records.items():
        if key not in old_records:
            counts.added += new.size
            continue
        old = old_records[key]
        kept = _tasks_in_both(key, before, after)
        counts.added += new.size - kept
        counts.removed += old.size - kept
        # The seed is a hash of all in the entry but its sweep's values, so a new one reruns every task that stays.
        if new.seed != old.seed:
            counts.rerun += kept
        if before.csv_file(key) != after.csv_file(key):
            counts.has_changed_csv = True
    return counts


def _tasks_in_both(key: str, before: StoredTasks, after: StoredTasks) -> int:
    """Counts the tasks of an entry that it has both before and after the change."""
    old = before.job.tasks[key]
    new = after.job.tasks[key]
    has_csv = before.csv_file(key) or after.csv_file(key)
    # Tasks that get their ids in another way are taken to be all new.
    if has_csv and before.naming(key) != after.naming(key):
        return 0
    # The rows of a CSV file are not known, so they are taken to be added or removed at its end.
    if has_csv or old.sweep == new.sweep:
        return min(old.size, new.size)
    return len(_member_hashes(key, old) & _member_hashes(key, new))


def _member_hashes(key: str, task: TaskSpec) -> set[int]:
    """Returns a hash for each task of a config entry.

    A sweep can have a million tasks, so only a hash of each one's id and values is kept.
    """
    return {hash((task_id, *values.items())) for task_id, values in members(key, task)}
