"""Keeps a note of a pool's hardware in the metadata of its jobs.

A finished task names its pool, but Batch forgets a pool that a roll has deleted. The note lets such a task be priced.
A pool that falls back to another size keeps its id. Its earlier hardware is then noted as `ID@TIME`, with the time at
which that ended.
"""

import functools
import json
from collections.abc import Mapping
from datetime import datetime, timedelta

from pydantic import TypeAdapter, ValidationError

from batchyard.cost.nodes import HARDWARE_FIELDS, Hardware, hardware_of
from batchyard.dataplane.transport.client import Batch, any_of, metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import polls
from batchyard.plan.wire import Body, pairs

HARDWARE_KEY = "batchyard.hardware"
_MOST_POOLS = 10
"""Batch limits the size of metadata, so a job that has moved more often forgets its oldest pools."""
OPEN_STATES = ("active", "disabling", "disabled", "enabling")
"""A job in one of these states is open: it has not ended, and is not being ended."""
_WRITE_TIMEOUT = timedelta(minutes=1)


@functools.cache
def _adapter() -> TypeAdapter[dict[str, Hardware]]:
    return TypeAdapter(dict[str, Hardware])


def noted_hardware(job: Body) -> dict[str, Hardware]:
    """Returns the hardware of a job's pools by their ids in lower case, oldest first. A spoilt note counts as none."""
    try:
        return _adapter().validate_json(metadata_of(job).get(HARDWARE_KEY, "{}"))
    except ValidationError:
        return {}


def read_hardware(batch: Batch, pool_id: str) -> dict[str, Hardware]:
    """Returns a pool's hardware under its id in lower case, or nothing if the pool is gone."""
    pool = batch.find(path("pools", pool_id), HARDWARE_FIELDS)
    return {pool_id.lower(): hardware_of(pool)} if pool else {}


def hardware_mark(latest: Mapping[str, Hardware], job: Body | None = None) -> dict[str, str]:
    """Returns the metadata entry that holds a job's note: what `job` has noted so far, if given, and then `latest`."""
    earlier = [entry for entry in noted_hardware(job or {}).items() if entry[0] not in latest]
    kept = [*earlier, *latest.items()][-_MOST_POOLS:]
    return {HARDWARE_KEY: json.dumps(dict(kept), separators=(",", ":"))}


def note_size_change(batch: Batch, pool_id: str, before: Hardware, when: datetime) -> None:
    """Notes on a pool's open jobs the hardware that the pool had before its VM size changed, and what it has now.

    A job without a note gets none.

    :param when: A time, by Batch's clock, between the last node of the old size and the first of the new.
    """
    latest = {f"{pool_id.lower()}@{when.isoformat()}": before, **read_hardware(batch, pool_id)}
    where = f"({any_of('state', *OPEN_STATES)}) and {any_of('executionInfo/poolId', pool_id)}"
    for job in list(batch.list("/jobs", select="id,metadata", where=where)):
        if noted_hardware(job):
            _add_to_note(batch, job["id"], latest)


def _add_to_note(batch: Batch, job_id: str, latest: Mapping[str, Hardware]) -> None:
    """Adds to the note of a job, unless that job has ended or gone.

    A deploy may be changing the job's other metadata. So the write holds only if the job is unchanged since it was
    read, and is otherwise tried again. After `_WRITE_TIMEOUT`, the note is left as it was, with a warning.
    """
    resource = path("jobs", job_id)
    for _ in polls(_WRITE_TIMEOUT):
        job = batch.find(resource, "eTag,state,metadata")
        if job is None or job["state"].lower() not in OPEN_STATES:
            return
        changes = {"metadata": pairs(metadata_of(job) | hardware_mark(latest, job))}
        with ignoring("ConditionNotMet", "JobNotFound", "JobCompleted", "JobBeingTerminated", "JobBeingDeleted"):
            batch.send("PATCH", resource, changes, headers={"If-Match": job["eTag"]})
            return
    batch.progress(
        f"warning: job {job_id}: its pool's change of size could not be noted, since the job kept changing. "
        "A report of usage may price its tasks by the wrong size. The tasks themselves are not affected."
    )
