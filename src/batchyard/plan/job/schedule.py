"""A job schedule's request bodies."""

from batchyard.plan.job.settings import changeable_settings, fixed_settings, job_metadata
from batchyard.plan.job.task_body import JobContext, task_builder
from batchyard.plan.wire import OWNER_KEY, Body, compact, iso_duration, iso_time, pairs
from batchyard.spec import ScheduleSpec

TASK_ID = "task"
"""In each job that a schedule starts, its one task has this id."""


def timing(schedule: ScheduleSpec) -> Body:
    """Returns the part of a schedule's body that says when it starts jobs."""
    return compact(
        {
            "doNotRunUntil": iso_time(schedule.start) if schedule.start else None,
            "doNotRunAfter": iso_time(schedule.end) if schedule.end else None,
            "startWindow": iso_duration(schedule.start_window) if schedule.start_window else None,
            "recurrenceInterval": iso_duration(schedule.every) if schedule.every else None,
        }
    )


def job_specification(schedule: ScheduleSpec, context: JobContext, pool_id: str, owner: str) -> Body:
    """Returns the settings of each job that the schedule starts."""
    return {
        "poolInfo": {"poolId": pool_id},
        **changeable_settings(schedule),
        **fixed_settings(schedule, context),
        "jobManagerTask": _manager_task(schedule, context),
        "metadata": pairs({**job_metadata(schedule), OWNER_KEY: owner}),
    }


def _manager_task(schedule: ScheduleSpec, context: JobContext) -> Body:
    """Returns the schedule's task as a job manager task, which Batch starts by itself in each new job.

    Batch gives a schedule no list of tasks. So its one task is each job's manager, set to act like a plain task.
    """
    (task,) = schedule.tasks_by_path.values()
    build = task_builder(task, schedule, context)
    manager = {
        "id": TASK_ID,
        # A schedule's task has no sweep, and so no values to fill in.
        **build(TASK_ID, {}),
        # Each job ends when its one task does.
        "killJobOnCompletion": True,
        # By default a manager keeps a whole node to itself.
        "runExclusive": False,
    }
    # By default a manager runs as a user of its own, while any other task runs as the pool's.
    manager.setdefault("userIdentity", {"autoUser": {"scope": "pool", "elevationLevel": "nonadmin"}})
    # The manager gets the schedule's retries, unless its task sets its own. They are in the job's constraints too, but
    # this way nothing depends on whether Batch passes those on to a manager.
    if schedule.retries:
        manager["constraints"] = {"maxTaskRetryCount": schedule.retries, **manager.get("constraints", {})}
    return manager
