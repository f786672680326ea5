"""Rules for pools."""

from collections.abc import Iterator

from batchyard.checks.rule import Problem, Rule, case_clashes
from batchyard.plan.start_task import start_task_body
from batchyard.spec import StackSpec

_MAX_START_TASK = 32_768


def _long_start_tasks(spec: StackSpec) -> Iterator[Problem]:
    for name, pool in spec.pools.items():
        if (size := len(str(start_task_body(pool)))) > _MAX_START_TASK:
            message = f"This comes to {size:,} characters, and Batch allows {_MAX_START_TASK:,}."
            yield Problem(f"pools.{name}.startTask", None, message, "Move the long parts into a file.")


RULES = (
    Rule("name-clash", lambda spec: case_clashes("pools", spec.pools)),
    Rule("start-task-too-long", _long_start_tasks),
)
