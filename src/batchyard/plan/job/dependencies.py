"""Reads and narrows the `dependsOn` of a task's body, which names tasks by id or by ranges of numbers."""

import bisect
from collections.abc import Collection, Sequence

from batchyard.plan.wire import Body, compact


def waits_for_number(task: Body, numbers: Sequence[int]) -> bool:
    """Tells whether the task depends, through a range, on a task whose id is one of `numbers`, which must be sorted."""
    spans = (task.get("dependsOn") or {}).get("taskIdRanges") or []
    return any(_within(numbers, span) for span in spans)


class Remaining:
    """The ids of the tasks in a retry, which is a further job with those tasks of an ended one that did not succeed.

    Batch never starts a task that depends on one which is not in its job. So a retry's tasks must lose their
    dependencies on the tasks that it leaves out. As in Batch, ids are compared without case.
    """

    def __init__(self, task_ids: Collection[str]) -> None:
        self._ids = {task_id.lower() for task_id in task_ids}
        self._numbers = sorted({int(task_id) for task_id in self._ids if task_id.isdecimal()})

    def __contains__(self, task_id: str) -> bool:
        return task_id.lower() in self._ids

    def fitted(self, task: Body) -> Body:
        """Returns the task without its dependencies on the tasks that are left out."""
        dependencies = task.get("dependsOn")
        if not dependencies:
            return task
        named = [task_id for task_id in dependencies.get("taskIds") or [] if task_id in self]
        spans = [run for span in dependencies.get("taskIdRanges") or [] for run in _runs(_within(self._numbers, span))]
        others = {key: value for key, value in task.items() if key != "dependsOn"}
        # `compact` drops what is empty, so a task that has no dependency left has no `dependsOn`.
        return {**others, **compact({"dependsOn": compact({"taskIds": named, "taskIdRanges": spans})})}


def _within(numbers: Sequence[int], span: Body) -> Sequence[int]:
    """Returns those of the sorted numbers that lie in a range, which includes its end."""
    return numbers[bisect.bisect_left(numbers, span["start"]) : bisect.bisect_right(numbers, span["end"])]


def _runs(numbers: Sequence[int]) -> list[Body]:
    """Joins consecutive numbers into ranges."""
    spans: list[Body] = []
    for number in numbers:
        if spans and spans[-1]["end"] == number - 1:
            spans[-1]["end"] = number
        else:
            spans.append({"start": number, "end": number})
    return spans
