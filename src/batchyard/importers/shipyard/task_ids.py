"""The keys and ids of a job's tasks, and the dependencies that refer to them.

Shipyard numbers the tasks that have no id, and those of a task factory, as `task-00000` and upwards. Other tasks may
depend on those ids, so the import gives each task the id that Shipyard would have given it.
"""

import re
from dataclasses import dataclass

from batchyard.importers.config import Config, unique
from batchyard.importers.shipyard.draft import Draft, config_name
from batchyard.importers.shipyard.factories import Expansion
from batchyard.importers.shipyard.source import Node

LONGEST_ID = 64
"""Batch allows the id of a job or task this many characters."""

# A sweep whose size the import cannot know counts as this large. So a number that reaches this shows that such a sweep
# came earlier, and that Shipyard's id for the task cannot be known.
_UNKNOWN_SIZE = 10**12
_SHIPYARDS_PREFIX = "task-"
_SHIPYARDS_WIDTH = 5
_MOST_DIGITS = 20
_LONGEST_RANGE = 1_000_000
# Shipyard adds this task itself to set up a job's scratch space. batchyard needs none, so nothing waits for it.
_SCRATCH_TASK = "batch-shipyard-autoscratch"


def tasks_of(job: Node) -> list[Node]:
    """Returns a job's tasks. Its merge task runs after all the others, and is last here."""
    tasks = list(job["tasks"])
    if job["merge_task"]:
        tasks.append(job["merge_task"])
    return tasks


@dataclass(frozen=True)
class _NumberedIds:
    """A run of ids, each of which is the prefix and then one of the numbers, padded with zeros to the width."""

    prefix: str
    width: int
    numbers: range

    def __contains__(self, task_id: str) -> bool:
        digits = task_id.removeprefix(self.prefix)
        return digits.isdecimal() and int(digits) in self.numbers and task_id == self._id(int(digits))

    @property
    def first_id(self) -> str:
        return self._id(self.numbers.start)

    def _id(self, number: int) -> str:
        return f"{self.prefix}{number:0{self.width}}"


class TaskIds:
    """Gives one job's tasks their keys in the config, in order. Once all have one, it can resolve dependencies."""

    def __init__(self, draft: Draft, job: Node) -> None:
        self._draft = draft
        self._job = job
        self._given_ids = {task["id"].text.lower() for task in tasks_of(job)}
        self._next_number_by_prefix: dict[str, int] = {}
        self._keys_by_given_id: dict[str, str] = {}
        self._sweep_ids_by_key: dict[str, _NumberedIds] = {}
        self.sources: dict[str, Node] = {}
        """These are the tasks of Shipyard's file, each under the key that it has been given."""

    def add(self, task: Node, expansion: Expansion) -> str:
        """Gives a task its key, and returns that.

        If the task is a sweep of a known size, this also writes `firstId` into `expansion.sweep`. Where Shipyard's ids
        cannot be known, that numbers the sweep from 0 under its own key.
        """
        prefix, width = self._id_form(task)
        first = self._next_number_by_prefix.get(prefix) or self._first_free_number(prefix)
        ids = _NumberedIds(prefix, width, range(first, first + (expansion.size or _UNKNOWN_SIZE)))
        uses_generated_ids = bool(expansion.sweep) or not task["id"]
        if uses_generated_ids:
            self._next_number_by_prefix[prefix] = first + len(ids.numbers)

        key = self._key(task, ids, is_sweep=bool(expansion.sweep))
        self.sources[key] = task
        if task["id"]:
            self._keys_by_given_id[task["id"].text] = key
        if expansion.sweep:
            self._sweep_ids_by_key[key] = ids
            if expansion.size:
                are_ids_known = ids.numbers.stop < _UNKNOWN_SIZE
                expansion.sweep["firstId"] = ids.first_id if are_ids_known else f"{key}-0"
        return key

    def dependencies(self, key: str) -> list[str | Config]:
        """Returns `dependsOn` for the task with this key."""
        task = self.sources[key]
        if task.name == "merge_task":
            return [other for other in self.sources if other != key]
        scratch_task = ""
        if self._job["auto_scratch"]:
            scratch_task = self._job["auto_scratch"]["task_id"].value or _SCRATCH_TASK
        named_ids = [task_id for task_id in task["depends_on"].texts if task_id != scratch_task]
        return [*self._keys_for(task["depends_on"], named_ids), *self._range_dependencies(task["depends_on_range"])]

    def _key(self, task: Node, ids: _NumberedIds, *, is_sweep: bool) -> str:
        """Chooses a task's key. For a single task, that is the id that it has in Shipyard, if that can be known."""
        if task["id"]:
            return config_name(task["id"], "task", self.sources, LONGEST_ID)
        if is_sweep:
            return unique("sweep", [*self._given_ids, *self.sources])
        if ids.numbers.start >= _UNKNOWN_SIZE:
            return unique("task", [*self._given_ids, *self.sources])
        # An earlier task may have got this very key, if its own id was not a valid name.
        return unique(ids.first_id, self.sources)

    def _id_form(self, task: Node) -> tuple[str, int]:
        """Returns the prefix and the width of a task's generated ids.

        The task factory's setting overrides the job's, and that the global one.
        """
        owners = (task["task_factory"], self._job, self._draft.shipyard_settings)
        settings = [owner["autogenerated_task_id"].read() for owner in owners]
        prefixes = [setting["prefix"].value for setting in settings if setting["prefix"].value is not None]
        widths = [setting["zfill_width"].number for setting in settings if setting["zfill_width"]]
        prefix = prefixes[0] if prefixes else _SHIPYARDS_PREFIX
        width = widths[0] if widths else _SHIPYARDS_WIDTH
        if task.name == "merge_task":
            prefix = f"merge-{prefix}"
        return prefix, min(max(width or 1, 1), _MOST_DIGITS)

    def _first_free_number(self, prefix: str) -> int:
        """Returns the number at which generated ids start, which is after the highest of that form given by hand."""
        pattern = re.compile(re.escape(prefix.lower()) + "([0-9]+)")
        used = [int(match[1]) for task_id in self._given_ids if (match := pattern.fullmatch(task_id))]
        return max(used) + 1 if used else 0

    def _range_dependencies(self, source: Node) -> list[str | Config]:
        """Converts `depends_on_range`. It stays a range only if each of its numbers is the key of a task."""
        if not source:
            return []
        ends = [int(text) for text in source.texts]
        if len(ends) != 2 or not 0 <= ends[1] - ends[0] <= _LONGEST_RANGE:
            source.fail("This must be the first and the last of up to a million ids.", "Write it like [1, 10].")
        first, last = ends
        task_ids = [str(number) for number in range(first, last + 1)]
        if all(task_id in self.sources for task_id in task_ids):
            return [{"from": first, "to": last}]
        return [*self._keys_for(source, task_ids)]

    def _keys_for(self, source: Node, task_ids: list[str]) -> list[str]:
        """Returns the keys of the entries that make these tasks, since `dependsOn` names entries and not ids.

        The import's report is told at `source` if a task is unknown, or if a whole sweep has to stand in for one.
        """
        keys = {task_id: self._key_for(task_id) for task_id in task_ids}
        unknown_ids = [task_id for task_id, key in keys.items() if key is None]
        if unknown_ids:
            source.unsupported(f"This file's job has no task {unknown_ids[0]}. Put both tasks in one job.")
        elif any(key in self._sweep_ids_by_key and key != task_id for task_id, key in keys.items()):
            source.partly_kept("It waits for the whole sweep that makes these tasks.")
        return list(dict.fromkeys(key for key in keys.values() if key))

    def _key_for(self, task_id: str) -> str | None:
        if task_id in self._keys_by_given_id:
            return self._keys_by_given_id[task_id]
        if task_id in self.sources:
            return task_id
        for key, ids in self._sweep_ids_by_key.items():
            if task_id in ids:
                return key
        return None
