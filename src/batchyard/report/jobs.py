"""What happens to each job and schedule."""

import json
from collections.abc import Iterator

from batchyard.report.job_facts import needs_new_job, stored_spec
from batchyard.report.markdown import bullet, code, count
from batchyard.report.preview import Change, Inputs, Preview
from batchyard.report.task_counts import StoredTasks, TaskCounts, count_tasks
from batchyard.report.verdict import Concern, Item
from batchyard.spec.job import DEFAULT_ON_DELETE
from batchyard.spec.resource_ids import name_of

_REMOVALS = {
    "drain": "running tasks finish, and queued ones never run",
    "terminate": "**running tasks are killed**",
    "delete": "**running tasks are killed**, and all tasks and their files are deleted",
    "retain": "it goes on running, outside the stack",
}


def job_items(preview: Preview) -> Iterator[Item]:
    for change in preview.of("Job", "Schedule"):
        try:
            yield _item(change, preview)
        except (ValueError, KeyError):
            # An earlier release may have stored a task that this one refuses, and a program can declare a job whose
            # `dependsOn` no check has seen. Neither may cost the rest of the report.
            yield Item(bullet(f"{_title(change)} changes, and its tasks cannot be counted."), Concern.UNFORESEEN)


def is_made_again(change: Change, preview: Preview) -> bool:
    """Says whether a job that stays in the config is deleted and created again in Batch."""
    if not change.old or not change.new:
        return False
    return change.is_replaced or needs_new_job(change.old, change.new, _renewed_secrets(change.old, preview))


def _item(change: Change, preview: Preview) -> Item:
    title = _title(change)
    if not change.new:
        on_delete = stored_spec(change.old or {}).get("onDelete", DEFAULT_ON_DELETE)
        concern = None if on_delete == "retain" else Concern.STOPS_TASKS
        return Item(bullet(f"{title} is **removed**: {_REMOVALS[on_delete]}."), concern)
    if not change.old:
        tasks = _tasks_of_new_job(change.new) if change.kind == "Job" else ""
        return Item(bullet(f"{title} is **new**, on {code(change.new['pool'])}{tasks}."))
    settings = [*_changed_settings(change.old, change.new), *_move_of_outside_pool(change)]
    if change.kind == "Schedule":
        return Item(bullet(f"{title} is updated in place, for its later jobs.", settings))
    if is_made_again(change, preview):
        text = bullet(f"{title} is **deleted and made again**: {_remade_tasks(change.old, change.new)}.", settings)
        return Item(text, Concern.RERUNS_TASKS)
    summary, details, concern = _task_changes(change.old, change.new, preview)
    if change.drift:
        details.append(f"repairs {code(change.drift)}")
    return Item(bullet(f"{title}: {summary}.", [*settings, *details]), concern)


def _move_of_outside_pool(change: Change) -> list[str]:
    """Returns a line if the work leaves or joins a pool that the stack does not make, and otherwise none.

    The report's rolls cover only the stack's own pools. An outside pool shows in that its id comes from no resource,
    so that `poolId` is not among the change's sources.
    """
    before = (change.old or {}).get("poolId")
    after = (change.new or {}).get("poolId")
    if before == after:
        return []
    if "poolId" not in change.sources:
        return [f"moves to the existing pool {code(str(after))}, once its running tasks have finished"]
    if "poolId" not in change.old_sources:
        return [f"leaves the existing pool {code(str(before))}, once its running tasks have finished"]
    return []


def _title(change: Change) -> str:
    """Returns what the report calls a job or schedule.

    The id is shown as it is typed in the config. The logical name has it in lower case.
    """
    inputs = change.new or change.old or {}
    if change.kind == "Schedule":
        return f"The schedule {code(inputs.get('scheduleId', change.name))}"
    return code(inputs.get("jobId", change.name))


def _tasks_of_new_job(inputs: Inputs) -> str:
    """Returns the end of the sentence about a new job, such as `: 3 tasks added`."""
    tasks = StoredTasks(inputs)
    text = f": {count(tasks.job.size, 'task')} added"
    if tasks.lists_blobs:
        text += ", and one for each blob that its sweeps find"
    return text


def _remade_tasks(old: Inputs, new: Inputs) -> str:
    """Says what happens to the tasks of a job that is made again. Every task that it had and keeps runs again."""
    new_tasks = StoredTasks(new)
    # Renewed secrets affect only the count of reruns, which is replaced on the next line.
    counts = count_tasks(StoredTasks(old), new_tasks, renewed_secrets=())
    counts.rerun = new_tasks.job.size - counts.added
    if counts.added or counts.removed:
        return _in_words(counts)
    return f"all {count(counts.rerun, 'task')} rerun"


def _in_words(counts: TaskCounts) -> str:
    numbers = {"added": counts.added, "rerun": counts.rerun, "removed": counts.removed}
    return ", ".join(f"{count(number, 'task')} {verb}" for verb, number in numbers.items() if number)


def _task_changes(old: Inputs, new: Inputs, preview: Preview) -> tuple[str, list[str], Concern | None]:
    """Returns a summary of what happens to a job's tasks, the reservations that go with it, and its concern."""
    new_tasks = StoredTasks(new)
    counts = count_tasks(StoredTasks(old), new_tasks, _renewed_secrets(old, preview))
    summary = _in_words(counts)

    old_spec = stored_spec(old)
    new_spec = stored_spec(new)
    details = []
    if counts.has_changed_csv:
        details.append("a CSV file has changed, and each row that was edited reruns too")
    if summary and old_spec.get("autoComplete"):
        outcome = "every task reruns" if new_spec.get("recreate") else "the deploy fails unless it has `recreate: true`"
        details.append(f"if the job has completed, {outcome}")
    if old_spec != new_spec and new_tasks.lists_blobs:
        details.append("its blobs are listed again, and their tasks are not counted here")
    return summary or "no task is added or rerun", details, _concern(counts, has_reservations=bool(details))


def _concern(counts: TaskCounts, *, has_reservations: bool) -> Concern | None:
    if counts.removed:
        return Concern.STOPS_TASKS
    if counts.rerun:
        return Concern.RERUNS_TASKS
    return Concern.UNFORESEEN if has_reservations else None


def _renewed_secrets(old: Inputs, preview: Preview) -> list[str]:
    """Returns the names of the job's secrets that have a new value, as its provider logged them in the preview."""
    for record in preview.renewed_secrets:
        if record.job.lower() == old["jobId"].lower() and record.account == name_of(old["account"]["id"]):
            return record.secrets
    return []


def _changed_settings(old: Inputs, new: Inputs) -> list[str]:
    """Returns a line for each key but `tasks` that changes. The value of a map is not shown, since it may be long."""
    old_spec = stored_spec(old)
    new_spec = stored_spec(new)
    lines = []
    for key in sorted((old_spec.keys() | new_spec.keys()) - {"tasks"}):
        before = old_spec.get(key)
        after = new_spec.get(key)
        if before == after:
            continue
        if isinstance(before, dict) or isinstance(after, dict):
            lines.append(f"{code(key)} changes")
        else:
            lines.append(f"{code(key)}: {_shown(before)} → {_shown(after)}")
    return lines


def _shown(value: object) -> str:
    if value is None:
        return "not set"
    return code(json.dumps(value).strip('"'))
