"""Rules for jobs and their tasks."""

import bisect
import graphlib
from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule, case_clashes
from batchyard.plan.job.sweep import members, shared_id
from batchyard.plan.job.tasks import MAX_TASKS, dependency_order
from batchyard.plan.slurm.cluster import deployed_pools
from batchyard.spec import JobSpec, StackSpec, TaskSpec
from batchyard.spec.base import suggest
from batchyard.spec.job import WorkSpec
from batchyard.spec.task import CommandSpec, IdRangeSpec


def tasks_of(spec: StackSpec) -> Iterator[tuple[str, WorkSpec, TaskSpec]]:
    """Yields each task of every job and schedule, as its config path, its job or schedule, and the task itself."""
    for work_path, work in spec.work.items():
        for task_path, task in work.tasks_by_path.items():
            yield f"{work_path}.{task_path}", work, task


def job_tasks(spec: StackSpec) -> Iterator[tuple[str, JobSpec, TaskSpec]]:
    """Yields what `tasks_of` does, without the tasks of schedules."""
    for path, work, task in tasks_of(spec):
        if isinstance(work, JobSpec):
            yield path, work, task


def commands_of(spec: StackSpec) -> Iterator[tuple[str, WorkSpec, CommandSpec]]:
    """Yields what `tasks_of` does, and also every `prepare` and `release`."""
    for work_path, work in spec.work.items():
        for command_path, command in work.commands.items():
            yield f"{work_path}.{command_path}", work, command


def _too_many_tasks(spec: StackSpec) -> Iterator[Problem]:
    for job_id, job in spec.jobs.items():
        if job.size > MAX_TASKS:
            message = f"This makes {job.size:,} tasks, and a job may have {MAX_TASKS:,}."
            yield Problem(f"jobs.{job_id}.tasks", None, message, "Give each task more work, or split the job.")


def _unknown_dependencies(spec: StackSpec) -> Iterator[Problem]:
    for path, job, task in job_tasks(spec):
        for dependency in task.depends_on:
            if isinstance(dependency, IdRangeSpec):
                written = f"{dependency.start}-{dependency.to}"
                fault = _fault_of_range(dependency, job)
            else:
                written = dependency
                fault = _fault_of_name(dependency, job)
            if fault:
                message, fix = fault
                yield Problem(f"{path}.dependsOn", written, message, fix)


def _fault_of_name(name: str, job: JobSpec) -> tuple[str, str] | None:
    """Returns the message and the fix for a dependency that is not the key of an entry."""
    if name in job.tasks:
        return None
    # A larger job has its own finding, and listing the ids of its sweeps could take very long.
    if job.size <= MAX_TASKS:
        for key, task in job.tasks.items():
            if task.sweep and any(task_id == name for task_id, _ in members(key, task)):
                return _part_of_a_sweep(name, key)
    return "This job has no such task.", suggest(name, job.tasks)


def _fault_of_range(ids: IdRangeSpec, job: JobSpec) -> tuple[str, str] | None:
    """Returns the message and the fix for a range, unless each of its numbers is both a key and a task's id.

    Batch waits for the ids, and batchyard goes by the keys to order the tasks and to run them again.
    """
    if ids.to < ids.start:
        return "This range is empty.", "Correct the range."
    numeric_keys = {int(key): key for key in job.tasks if key.isdecimal()}
    single_ids = {int(key) for key, task in job.tasks.items() if key.isdecimal() and not task.sweep}
    for number in range(ids.start, ids.to + 1):
        if number in single_ids:
            continue
        key = numeric_keys.get(number)
        sweep_key = _sweep_that_numbers(number, job)
        if sweep_key and not key:
            return _part_of_a_sweep(str(number), sweep_key)
        if key and not sweep_key:
            message = f"This job has no task {number}, since the entry {key} is a sweep whose tasks have other ids."
            return message, _depend_on_sweep(key)
        if not key:
            return f"This job has no task {number}.", "Correct the range."
        # What is left is valid: the number is the key of a sweep, and a sweep's `firstId` makes it a task's id too.
    return None


def _sweep_that_numbers(number: int, job: JobSpec) -> str | None:
    """Returns the key of the sweep whose `firstId` gives one of its tasks this number as its id."""
    for key, task in job.tasks.items():
        sweep = task.sweep
        if not sweep or not sweep.first_id or not sweep.first_id.isdecimal():
            continue
        index = number - int(sweep.first_id)
        # The size of a sweep over blobs is not known before the deploy.
        if index >= 0 and (sweep.blobs or index < sweep.size):
            return key
    return None


def _part_of_a_sweep(task_id: str, key: str) -> tuple[str, str]:
    message = f"The task {task_id} belongs to the sweep {key}, which can be waited for only as a whole."
    return message, _depend_on_sweep(key)


def _depend_on_sweep(key: str) -> str:
    # Without quotes, YAML would read such a key as a number.
    written = f'"{key}"' if key.isdecimal() else key
    return f"Depend on {written}, which waits for all its tasks."


def _cycles(spec: StackSpec) -> Iterator[Problem]:
    for job_id, job in spec.jobs.items():
        try:
            dependency_order(job)
        except graphlib.CycleError as error:
            # graphlib lists each task before the one that waits for it, and the message reads the other way.
            cycle = error.args[1][::-1]
            message = f"These tasks wait for each other: {' -> '.join(cycle)}."
            yield Problem(f"jobs.{job_id}.tasks.{cycle[0]}.dependsOn", cycle[1], message, "Remove one dependency.")


def _id_clashes(spec: StackSpec) -> Iterator[Problem]:
    yield from case_clashes("jobs", spec.jobs)
    yield from case_clashes("schedules", spec.schedules)
    job_ids = {job_id.lower() for job_id in spec.jobs}
    for name in spec.schedules:
        if name.lower() in job_ids:
            message = "A job has this id, and Batch keeps them in one list."
            yield Problem(f"schedules.{name}", None, message, "Rename it.")
    for job_id, job in spec.jobs.items():
        yield from _task_id_clashes(f"jobs.{job_id}.tasks", job)


def _task_id_clashes(section: str, job: JobSpec) -> Iterator[Problem]:
    yield from case_clashes(section, job.tasks)
    can_list_ids = job.size <= MAX_TASKS
    has_numbered_sweep = any(task.sweep and task.sweep.first_id for task in job.tasks.values())
    if can_list_ids and has_numbered_sweep:
        # A numbered sweep's ids can be anything, so every id of the job is compared.
        clash = shared_id(job)
        if clash:
            key, message = clash
            yield Problem(f"{section}.{key}", None, message, "Rename one, or change `firstId`.")
    sorted_keys = sorted(job.tasks, key=str.lower)
    for key, task in job.tasks.items():
        if key.lower().startswith("batchyard-"):
            yield Problem(f"{section}.{key}", None, "Ids that start with batchyard- are reserved.", "Rename it.")
        if task.sweep is not None and can_list_ids and not has_numbered_sweep:
            yield from _clash_with_sweep(section, job, key, sorted_keys)


def _clash_with_sweep(section: str, job: JobSpec, sweep_key: str, sorted_keys: list[str]) -> Iterator[Problem]:
    """Finds an entry with a task id that one of the sweep's tasks has too.

    A sweep's ids start with its key and a dash, so only the entries whose keys start that way can clash with it.
    """
    # A full stop is the character after a dash, so these two bounds enclose the keys with that start.
    first = bisect.bisect_left(sorted_keys, f"{sweep_key.lower()}-", key=str.lower)
    end = bisect.bisect_left(sorted_keys, f"{sweep_key.lower()}.", key=str.lower)
    key_by_task_id = {}
    for key in sorted_keys[first:end]:
        for task_id, _ in members(key, job.tasks[key]):
            key_by_task_id[task_id.lower()] = key
    if not key_by_task_id:
        return
    for task_id, _ in members(sweep_key, job.tasks[sweep_key]):
        if task_id.lower() in key_by_task_id:
            message = f"The sweep {sweep_key} also makes a task with the id {task_id}."
            yield Problem(f"{section}.{key_by_task_id[task_id.lower()]}", None, message, "Rename one of them.")
            return


def _too_many_slots(spec: StackSpec) -> Iterator[Problem]:
    for path, job, task in tasks_of(spec):
        pool = spec.pools.get(job.pool)
        if pool and task.slots > pool.slots:
            message = f"A node of {job.pool} has {pool.slots} task slot(s), so this would never run."
            yield Problem(f"{path}.slots", task.slots, message, f"Lower it, or raise pools.{job.pool}.taskSlots.")


def _on_no_nodes(spec: StackSpec) -> Iterator[Problem]:
    pools = deployed_pools(spec)
    for path, work in spec.work.items():
        pool = pools.get(work.pool)
        if pool and pool.max_nodes == 0:
            message = f"The pool {work.pool} is fixed at zero nodes, so"
            fix = f"Set pools.{work.pool}.nodes."
            if isinstance(work, JobSpec) and work.wait and work.tasks:
                yield Problem(f"{path}.wait", True, f"{message} the wait would never end.", fix, "error")
            else:
                yield Problem(f"{path}.pool", work.pool, f"{message} no task will run.", fix)


def _container_mismatches(spec: StackSpec) -> Iterator[Problem]:
    for path, job, task in commands_of(spec):
        pool = spec.pools.get(job.pool)
        # The pool is an existing one, whose settings the config does not have, or it did not parse.
        if pool is None:
            continue
        if pool.containers is not None:
            # Batch runs `prepare` and `release` on the node itself unless they name an image. One that names an
            # Apptainer image could not run there, since a container pool cannot have Apptainer.
            may_run_on_host = not isinstance(task, TaskSpec) and not task.apptainer
            if not task.image and not may_run_on_host:
                message = f"Every task on the container pool {job.pool} needs an image."
                yield Problem(f"{path}.image", None, message, "Add it.")
        elif task.image:
            fix = f"Remove it, or add `containers: {{}}` to pools.{job.pool}."
            yield Problem(f"{path}.image", task.image, f"{job.pool} is not a container pool.", fix)
        elif task.apptainer and not pool.apptainer:
            fix = f"Add `apptainer: true` to pools.{job.pool}."
            yield Problem(f"{path}.apptainer", task.apptainer, f"The nodes of {job.pool} have no Apptainer.", fix)


def _unknown_users(spec: StackSpec) -> Iterator[Problem]:
    for path, job, task in commands_of(spec):
        pool = spec.pools.get(job.pool)
        if pool and task.user and task.user not in pool.user_accounts:
            fix = f"Declare it under pools.{job.pool}.userAccounts."
            yield Problem(f"{path}.user", task.user, "The pool has no such user.", fix)


RULES = (
    Rule("container-mismatch", _container_mismatches),
    Rule("unknown-reference", _unknown_users),
    Rule("too-many-tasks", _too_many_tasks),
    Rule("unknown-reference", _unknown_dependencies),
    Rule("dependency-cycle", _cycles),
    Rule("name-clash", _id_clashes),
    Rule("task-needs-more-slots", _too_many_slots),
    Rule("job-without-nodes", _on_no_nodes),
)
