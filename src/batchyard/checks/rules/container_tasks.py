"""Rules for a container task's options, from Microsoft's page on container workloads in Batch."""

import itertools
from collections.abc import Iterator, Sequence

from batchyard.checks.rules.jobs import commands_of
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.commands.template import Template
from batchyard.plan.job.sweep import members
from batchyard.spec import StackSpec, TaskSpec
from batchyard.spec.docker_options import unsuitable_options
from batchyard.spec.task import CommandSpec

_MOST_SWEEP_ROWS = 1000
"""When a sweep's values go into the options, only this many of its tasks are checked, to keep the check quick."""


def option_problems(path: str, words: Sequence[str]) -> Iterator[Problem]:
    """Yields a problem at `path` for each unsuitable option among the words of a `docker run` command line."""
    for option in unsuitable_options(words):
        written = " ".join(words[position] for position in option.positions)
        yield Problem(path, written, option.why, option.fix, "error" if option.is_refused else "warning")


def _option_lists(task: CommandSpec) -> Iterator[Sequence[str]]:
    """Yields the options as each task of a sweep gets them, or else once as they are written."""
    templates = [Template.parse(word) for word in task.container_options]
    names = {name for template in templates for name in template.names}
    if names and isinstance(task, TaskSpec) and _has_values_for(task, names):
        # The empty key only goes into the tasks' ids, which are not needed here.
        for _, values in itertools.islice(members("", task), _MOST_SWEEP_ROWS):
            yield [template.render(values) for template in templates]
    else:
        yield task.container_options


def _has_values_for(task: TaskSpec, names: set[str]) -> bool:
    """Tells whether the config itself gives the values of each of these parameters.

    The values of a sweep over blobs are not known until the job is submitted.
    """
    if task.sweep is None or task.sweep.blobs:
        return False
    # A name may match no parameter, or several columns of a CSV file that differ only in case.
    return all(len(task.sweep.parameters_called(name)) == 1 for name in names)


def _options(spec: StackSpec) -> Iterator[Problem]:
    """Finds unsuitable options of Docker tasks. A mistake that many tasks of a sweep share is reported once."""
    for path, _, task in commands_of(spec):
        if not task.image:
            continue
        first_of_each_kind: dict[str, Problem] = {}
        for words in _option_lists(task):
            for problem in option_problems(f"{path}.containerOptions", words):
                first_of_each_kind.setdefault(problem.message, problem)
        yield from first_of_each_kind.values()


def _windows_entrypoints(spec: StackSpec) -> Iterator[Problem]:
    """Finds `imageEntrypoint: false` on a Windows pool. The key is true by default in a probe, and None in a task."""
    paths = []
    for name, pool in spec.pools.items():
        if pool.is_windows and not pool.readiness.probe.image_entrypoint:
            paths.append(f"pools.{name}.readiness.probe")
    for path, work, task in commands_of(spec):
        if work.pool in spec.pools and spec.pools[work.pool].is_windows and task.image_entrypoint is False:
            paths.append(path)
    for path in paths:
        fix = "Remove it. A task can name the program to start with `--entrypoint=PROGRAM` in containerOptions."
        yield Problem(f"{path}.imageEntrypoint", None, "This works only in a Linux image.", fix)


RULES = (Rule("container-option", _options), Rule("container-option", _windows_entrypoints))
