"""Warns of tasks that get another id though nothing in them has changed.

A task without an `id` gets one from a hash of its keys as they were read. Pulumi reads `retries: 3` in a stack file as
a number, while a job file keeps every value as text. So moving a job into a file, or back, can rename such a task, and
Batch then runs it again. How ids are made cannot change, since that would rename the tasks of every existing job.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import pulumi

from batchyard.dynamic.work_properties import JobProps
from batchyard.report.job_facts import stored_spec
from batchyard.report.markdown import shortened

_GENERATED_ID = re.compile(r"task-[0-9a-f]{10}(_\d+)?")
"""`spec/job.py` makes these ids from the hash. The second task with the same hash ends in _2, the third in _3."""
_MOST_TASKS_SHOWN = 10
_LONGEST_COMMAND_SHOWN = 60


def warn_of_renamed_tasks(olds: JobProps, news: JobProps) -> None:
    if olds["spec"] == news["spec"]:
        return
    old_tasks = stored_spec(olds).get("tasks", {})
    old_ids = _renamed(old_tasks, stored_spec(news).get("tasks", {}))
    if not old_ids:
        return
    advice = [f"`id: {task_id}` for {_brief_command(old_tasks[task_id])}" for task_id in old_ids[:_MOST_TASKS_SHOWN]]
    if len(old_ids) > _MOST_TASKS_SHOWN:
        advice.append("and so on, as `batchyard task list` shows them")
    # `batchyard report` takes each line of a provider's log as a message of its own, so this is one line.
    pulumi.log.warn(
        f"The job {news['jobId']} has {len(old_ids)} task(s) without an `id` that get another one, and so run again, "
        "though they have not changed. That happens when a job moves into or out of a `file`. To keep them, give "
        f"each the id that it has now: {'; '.join(advice)}."
    )


def _renamed(old_tasks: Mapping[str, Any], new_tasks: Mapping[str, Any]) -> list[str]:
    """Returns each generated id that goes while a task with the same settings comes under another generated id."""
    arriving = {_as_text(new_tasks[task_id]) for task_id in _generated_ids_only_in(new_tasks, old_tasks)}
    leaving = _generated_ids_only_in(old_tasks, new_tasks)
    return [task_id for task_id in leaving if _as_text(old_tasks[task_id]) in arriving]


def _generated_ids_only_in(tasks: Mapping[str, Any], other_tasks: Mapping[str, Any]) -> list[str]:
    return [task_id for task_id in tasks if _GENERATED_ID.fullmatch(task_id) and task_id not in other_tasks]


def _as_text(task: Mapping[str, Any]) -> str:
    return json.dumps(task, sort_keys=True)


def _brief_command(task: Mapping[str, Any]) -> str:
    """Returns the start of a task's command, for a message.

    A task that runs its image's own command is known by that image.
    """
    return shortened(json.dumps(task.get("command") or task.get("image"), ensure_ascii=False), _LONGEST_COMMAND_SHOWN)
