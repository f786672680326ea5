"""A set of a job's tasks as text that is short enough for the job's metadata.

The set is written as spans. The span `ENTRY:FIRST:LAST` stands for the tasks of one config entry whose ids lie between
the two, with both ends included. Throughout, a task is given as the key of its config entry and its id.
"""

import itertools
import string
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

_MOST_CHARACTERS = 2000
"""The spans that are stored together may take this much of a job's metadata."""


class Spans(NamedTuple):
    """A set of tasks written as spans, with the number of those that there was no room for."""

    texts: list[str]
    """Each text is one span, in lower case."""
    named: int
    """The texts stand for this many tasks."""
    left_out: int
    """This many more tasks did not fit."""


class SpanSet:
    """Reads spans back, and says whether they include a task."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._bounds: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for text in texts:
            key, _, ends = text.partition(":")
            first, _, last = ends.partition(":")
            self._bounds[key].append((first, last))

    def has(self, key: str, task_id: str) -> bool:
        bounds = self._bounds.get(key.lower(), ())
        return any(_order(first) <= _order(task_id) <= _order(last) for first, last in bounds)


class _Task(NamedTuple):
    key: str
    id: str
    is_wanted: bool


class _Run(NamedTuple):
    """A run is some neighbouring tasks of one config entry."""

    key: str
    ids: list[str]


def spans_for(
    wanted: Iterable[tuple[str, str]], others: Iterable[tuple[str, str]], beside: Collection[str] = ()
) -> Spans:
    """Returns spans that include the wanted tasks and none of the others.

    Each wanted task gets a span of its own if there is room. Otherwise tasks with consecutive numbers share one, and
    failing that any neighbours do. That comes last, since such a span also includes an id in between that is in neither
    list, such as that of a task which was deleted earlier.

    The spans in `beside` are stored in the same place, and so leave less room. The tasks that still do not fit are
    counted in `left_out`.
    """
    runs = _runs(wanted, others)
    room = _MOST_CHARACTERS - len(" ".join(beside))
    single_tasks = [_Run(run.key, [task_id]) for run in runs for task_id in run.ids]
    spans = _as_many_as_fit(single_tasks, room)
    if spans.left_out:
        spans = _as_many_as_fit([part for run in runs for part in _split_at_gaps(run)], room)
    if spans.left_out:
        spans = _as_many_as_fit(runs, room)
    return spans


def _runs(wanted: Iterable[tuple[str, str]], others: Iterable[tuple[str, str]]) -> list[_Run]:
    """Groups the wanted tasks into the longest runs that have none of the others in between."""
    tasks = [_Task(key.lower(), task_id.lower(), is_wanted=True) for key, task_id in wanted]
    tasks += [_Task(key.lower(), task_id.lower(), is_wanted=False) for key, task_id in others]
    tasks.sort(key=lambda task: (task.key, _order(task.id), task.is_wanted))
    runs = []
    for (key, is_wanted), neighbours in itertools.groupby(tasks, lambda task: (task.key, task.is_wanted)):
        if is_wanted:
            runs.append(_Run(key, [task.id for task in neighbours]))
    return runs


def _split_at_gaps(run: _Run) -> Iterator[_Run]:
    """Yields the parts of a run in which the ids have consecutive numbers."""
    ids = [run.ids[0]]
    for previous, task_id in itertools.pairwise(run.ids):
        if task_id != _next_id(previous):
            yield _Run(run.key, ids)
            ids = []
        ids.append(task_id)
    yield _Run(run.key, ids)


def _next_id(task_id: str) -> str | None:
    """Returns `t-10` for `t-9`, and `t-010` for `t-009`. An id that does not end in a number has no next one."""
    stem = task_id.rstrip(string.digits)
    number = task_id.removeprefix(stem)
    if not number:
        return None
    return stem + str(int(number) + 1).zfill(len(number))


def _as_many_as_fit(runs: list[_Run], room: int) -> Spans:
    texts = []
    named = 0
    for key, ids in runs:
        text = f"{key}:{ids[0]}:{ids[-1]}"
        # A space separates each text from the next.
        room -= len(text) + 1
        if room < 0:
            break
        texts.append(text)
        named += len(ids)
    total = sum(len(run.ids) for run in runs)
    return Spans(texts, named, left_out=total - named)


def _order(task_id: str) -> tuple[int, str]:
    """Returns a key that sorts `t-9` before `t-10`, so that a sweep's tasks that have yet to run are neighbours."""
    return len(task_id), task_id.lower()
