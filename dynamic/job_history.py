"""What a job's state keeps of the tasks that have been submitted."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence

from batchyard.dynamic.provider import UPDATE_FAILED
from batchyard.dynamic.work_properties import JobProps
from batchyard.plan.job.submitted import EntryRecord, History, entry_records
from batchyard.plan.job.tasks import awaited_keys, dependency_order
from batchyard.report.job_facts import stored_spec
from batchyard.spec import JobSpec
from batchyard.spec.environment import secrets_in
from batchyard.spec.sweep import BlobsSpec, SweepSpec


def history_outputs(history: History) -> dict[str, object]:
    """Returns the outputs from which `read_history` reads the history back."""
    return {
        "stamp": history.stamp,
        "submitted": json.dumps(history.records, sort_keys=True, separators=(",", ":")),
        "deletedTasks": history.deleted,
    }


def read_history(olds: JobProps, news: JobProps, spec: JobSpec, revisions: Mapping[str, int]) -> History:
    """Reads from a job's state what earlier deploys submitted.

    `olds` is the state. `news`, `spec` and the secrets' `revisions` are today's, and the first two must already hold
    the blobs that the job's sweeps have found.
    """
    if "submitted" in olds:
        records = {key: EntryRecord(*record) for key, record in json.loads(olds["submitted"]).items()}
    else:
        records = _records_of_release_1(olds, news, spec, revisions)
    return History(olds.get("stamp"), records, _former_sweeps(olds, news), int(olds.get("deletedTasks", 0)))


def packed(listings: Mapping[str, Sequence[str]]) -> str:
    """Compresses the names of a job's blobs for the state. `listings_of` unpacks them."""
    return base64.b64encode(zlib.compress(json.dumps(listings).encode())).decode()


def listings_of(props: JobProps) -> dict[str, list[str]]:
    """Returns the names of the blobs, by the key of the task that sweeps over them."""
    if not props.get("blobs"):
        return {}
    listings: dict[str, list[str]] = json.loads(zlib.decompress(base64.b64decode(props["blobs"])))
    return listings


def _former_sweeps(olds: JobProps, news: JobProps) -> dict[str, SweepSpec]:
    """Returns the sweep that each task had at the last update, for the tasks that the job still has.

    A sweep over a CSV file is left out, since its rows are not in the state.
    """
    todays_tasks = stored_spec(news).get("tasks", {})
    listings = listings_of(olds)
    sweeps = {}
    for key, task in stored_spec(olds).get("tasks", {}).items():
        settings = task.get("sweep")
        if not settings or key not in todays_tasks or "csv" in settings:
            continue
        sweeps[key] = SweepSpec.model_validate(settings)
        if key in listings:
            sweeps[key] = sweeps[key].model_copy(update={"items": tuple(map(BlobsSpec.values_of, listings[key]))})
    return sweeps


def _records_of_release_1(
    olds: JobProps, news: JobProps, spec: JobSpec, revisions: Mapping[str, int]
) -> dict[str, EntryRecord]:
    """Works out the records for a state of release 1, which kept none.

    That release submitted every entry that has not changed since, so such an entry gets today's record. If its last
    update failed, nothing is known to have been submitted.
    """
    if UPDATE_FAILED in (olds.get("drift") or ""):
        return {}
    if spec.python:
        # That release had no key `python`, so every task has changed.
        return {}
    before = stored_spec(olds).get("tasks", {})
    after = stored_spec(news).get("tasks", {})
    old_listings = listings_of(olds)
    new_listings = listings_of(news)
    old_revisions = olds.get("secretRevisions", {})
    unchanged: set[str] = set()
    # A task changes with those that it waits for, so they are judged before it.
    for key in dependency_order(spec):
        task = spec.tasks[key]
        has_files = any(source.local for source in task.all_inputs) or bool(task.sweep and task.sweep.csv)
        if (
            before.get(key) == after[key]
            and (not has_files or olds["files"] == news["files"])
            and old_listings.get(key) == new_listings.get(key)
            and all(old_revisions.get(name, 0) == revisions[name] for name in secrets_in(task.env))
            and unchanged.issuperset(awaited_keys(task, spec))
        ):
            unchanged.add(key)
    return {key: record for key, record in entry_records(spec, revisions).items() if key in unchanged}
