"""Shipyard's jobs as `jobs`, and those with a recurrence as `schedules`."""

from datetime import timedelta

from pydantic import TypeAdapter, ValidationError

from batchyard.importers.config import Commented, Config, present, unique
from batchyard.importers.shipyard import transfers
from batchyard.importers.shipyard.commands import literal
from batchyard.importers.shipyard.draft import Draft, config_name
from batchyard.importers.shipyard.factories import expand
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.task_ids import LONGEST_ID, TaskIds, tasks_of
from batchyard.importers.shipyard.tasks import TargetPool, environment, task_config
from batchyard.spec.times import Moment, format_duration, parse_duration

# These stand in for a date that cannot be read. They are so far off that no job starts by mistake.
_FAR_OFF_DATES = {"do_not_run_until": "2098-01-01", "do_not_run_after": "2099-01-01"}
_BATCH_DEFAULT_RETENTION = "7d"
# A job's `retention` in the config accepts no more than this.
_LONGEST_RETENTION = timedelta(days=180)
# A job's task may have these keys, and a schedule's task may not.
_NOT_IN_A_SCHEDULE = ("sweep", "mpi", "dependsOn", "onExit")
# This leaves room for the number that `unique` may add.
_LONGEST_SCHEDULE_STEM = LONGEST_ID - 4


def add_job(draft: Draft, job: Node, pool: TargetPool) -> None:
    """Adds one of Shipyard's jobs to the draft.

    A job with a recurrence becomes a schedule for each of its tasks. If its tasks do not fit schedules, it becomes a
    job that runs once, with a comment that asks the user how to repeat it.
    """
    name = config_name(job["id"], "job", _taken_ids(draft), LONGEST_ID)
    tasks, sources = _tasks(draft, job, pool)
    settings = _job_settings(draft, job, pool)
    if job["recurrence"]:
        scheduled_tasks = _as_scheduled_tasks(tasks)
        if scheduled_tasks:
            _add_schedules(draft, job, name, settings, scheduled_tasks, sources)
            return
        note = "A schedule runs one plain task, so it runs once, at the deploy. Use `batchyard job submit` on a timer."
        job["recurrence"].unsupported(note)
        name = Commented(name, draft.gap(job["recurrence"], f"how to repeat this job. {note}"))

    # The config refuses `autoComplete` for a job without tasks, which would end at once.
    auto_complete = job["auto_complete"].is_on and bool(tasks)
    draft.section("jobs")[name] = settings | present(autoComplete=auto_complete, tasks=tasks)
    draft.became(job, "jobs", name)
    for key, source in sources.items():
        draft.became(source, "jobs", name, "tasks", key)


def _taken_ids(draft: Draft) -> list[str]:
    """Returns the ids of the jobs and schedules so far. The config refuses a schedule that has the id of a job."""
    return [*draft.config.get("jobs", ()), *draft.config.get("schedules", ())]


def _tasks(draft: Draft, job: Node, pool: TargetPool) -> tuple[Config, dict[str, Node]]:
    """Returns the config of each task, and the node that it was made from, both by the task's key."""
    ids = TaskIds(draft, job)
    tasks = {}
    for task in tasks_of(job):
        expansion = expand(draft, task["task_factory"], task["command"])
        key = ids.add(task, expansion)
        tasks[key] = task_config(draft, job, task, pool, expansion)
    # A task may depend on a later one, so dependencies wait until all tasks have keys.
    for key, config in tasks.items():
        tasks[key] = {**present(dependsOn=ids.dependencies(key)), **config}
    return tasks, ids.sources


def _job_settings(draft: Draft, job: Node, pool: TargetPool) -> Config:
    downloads = transfers.input_data(draft, job["input_data"], pool.setup)
    return present(
        pool=pool.name,
        priority=job["priority"].number or None,
        retries=job["max_task_retries"].number or None,
        timeout=job["max_wall_time"].text,
        retention=_retention(job),
        env=environment(draft, job),
        prepare=_node_command([*downloads.steps, job["job_preparation"]["command"].text], downloads.inputs),
        release=_node_command([job["job_release"]["command"].text], inputs=[]),
    )


def _retention(job: Node) -> str | None:
    """Returns how long a job keeps its tasks' files.

    Shipyard has a retention time for each task, and batchyard one for the job. So the job gets the longest of them, up
    to the most that the config accepts.
    """
    job_time = job["retention_time"].read()
    times = [task["retention_time"] or job_time for task in tasks_of(job)]
    if not times:
        times = [job_time]
    if not any(times):
        return None
    return format_duration(max(_accepted_retention(time) for time in times))


def _accepted_retention(source: Node) -> timedelta:
    time = parse_duration(source.text or _BATCH_DEFAULT_RETENTION)
    if time <= _LONGEST_RETENTION:
        return time
    longest = format_duration(_LONGEST_RETENTION)
    source.partly_kept(f"It is cut to {longest}, the longest `retention`. To keep files, upload them with `outputs`.")
    return _LONGEST_RETENTION


def _node_command(commands: list[str], inputs: list[Config]) -> Config:
    """Returns `prepare` or `release`, which Shipyard runs as admin and outside any container."""
    script = " && ".join(command for command in commands if command)
    if not script and not inputs:
        return {}
    # Files to download need a command to go with, so one that does nothing stands in for a missing script.
    return literal(present(command=script or "exit 0", admin=True, inputs=inputs))


def _as_scheduled_tasks(tasks: Config) -> Config | None:
    """Returns the tasks as schedules can run them, one each, or None if one of them needs more than a schedule has."""
    if len(tasks) == 1:
        # A schedule's job ends with its one task in any case, so that task needs no rule for its exit.
        ((key, task),) = tasks.items()
        tasks = {key: {name: value for name, value in task.items() if name != "onExit"}}
    for task in tasks.values():
        if any(name in task for name in _NOT_IN_A_SCHEDULE):
            return None
    return tasks


def _add_schedules(
    draft: Draft, job: Node, job_name: str, settings: Config, tasks: Config, sources: dict[str, Node]
) -> None:
    times = job["recurrence"]["schedule"]
    timing = present(
        every=times["recurrence_interval"].text,
        start=_moment(draft, times["do_not_run_until"]),
        end=_moment(draft, times["do_not_run_after"]),
        startWindow=times["start_window"].text,
    )
    job["auto_complete"].changed("A schedule's job always ends with its task.")
    if len(tasks) > 1:
        job["id"].changed("A schedule runs one task, so each task has a schedule of its own.")
    schedules = draft.section("schedules")
    for key, task in tasks.items():
        name = job_name
        if len(tasks) > 1:
            name = unique(f"{job_name}-{key}"[:_LONGEST_SCHEDULE_STEM], _taken_ids(draft))
        schedules[name] = {**settings, **timing, "task": task}
        draft.became(job, "schedules", name)
        draft.became(sources[key], "schedules", name, "task")


def _moment(draft: Draft, source: Node) -> str:
    """Returns a schedule's start or end in ISO form, "" if it has none, or a far-off date if it cannot be read."""
    if not source:
        return ""
    try:
        return TypeAdapter(Moment).validate_python(source.text).isoformat()
    except ValidationError:
        stand_in = _FAR_OFF_DATES[source.name]
        source.changed(f"This is not a date in ISO form, so it is {stand_in} for now.")
        draft.gap(source, "the schedule's `start` or `end`, written like 2030-06-30T02:00:00Z.")
        return stand_in
