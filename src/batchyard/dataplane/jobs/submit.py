"""Adds tasks to a job, many in each request. The SDK's own bulk helper can lose tasks, and retries without end."""

import json
import time
from collections.abc import Iterable, Iterator

import pydantic_core

from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.concurrency import WORKERS, concurrently
from batchyard.dataplane.transport.service import describe_error
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body

_MAX_TASKS_PER_REQUEST = 100
_MAX_REQUEST_BYTES = 990_000
"""Batch takes 1 MB in a request. This leaves room for what surrounds the tasks."""
_ATTEMPTS = 8
_FEWEST_WORKERS = 2
_THROTTLES_PER_HALVING = 4
"""The requests in flight are halved each time that Batch has given this many more answers that it is busy."""


def submit(batch: Batch, job_id: str, tasks: Iterable[Body]) -> None:
    """Adds the tasks, and returns only when Batch has them all. One that it already has is left alone."""
    earlier_throttles = batch.throttles

    def workers() -> int:
        """Returns how many requests may be in flight now."""
        halvings = (batch.throttles - earlier_throttles) // _THROTTLES_PER_HALVING
        return max(_FEWEST_WORKERS, WORKERS >> halvings)

    concurrently(lambda collection: _add(batch, job_id, collection), _collections(tasks), workers)


def encoded(task: Body) -> bytes:
    """Returns the task as JSON, and raises if it is too large for any request."""
    content = pydantic_core.to_json(task, ensure_ascii=True)
    if len(content) > _MAX_REQUEST_BYTES:
        raise BatchyardError(f"The task {task['id']} is over Batch's 1 MB limit. Move its long values into files.")
    return content


def _collections(tasks: Iterable[Body]) -> Iterator[dict[str, bytes]]:
    """Splits the tasks into collections that each fit in one request. A collection maps task ids to their JSON."""
    collection: dict[str, bytes] = {}
    size = 0
    for task in tasks:
        content = encoded(task)
        if len(collection) == _MAX_TASKS_PER_REQUEST or size + len(content) > _MAX_REQUEST_BYTES:
            yield collection
            collection = {}
            size = 0
        collection[task["id"]] = content
        size += len(content) + len(b",")
    if collection:
        yield collection


def _add(batch: Batch, job_id: str, unconfirmed: dict[str, bytes]) -> None:
    """Sends one collection. Batch answers for each task apart, so those that it has not confirmed are sent again."""
    last_error = "it gave no result for them"
    for attempt in range(_ATTEMPTS):
        if attempt:
            time.sleep(0.1 * 2**attempt)
        body = b'{"value":[' + b",".join(unconfirmed.values()) + b"]}"
        reply = json.loads(batch.send("POST", path("jobs", job_id, "addtaskcollection"), body).content)
        for result in reply.get("value", []):
            # Batch writes a status in another letter case than its specification does.
            status = result["status"].lower()
            error = batch.masked(result.get("error") or {})
            if status == "success" or error.get("code") == "TaskExists":
                unconfirmed.pop(result["taskId"], None)
            elif status == "clienterror":
                raise BatchyardError(f"Batch refused the task {result['taskId']} of {job_id}. {describe_error(error)}")
            else:
                last_error = describe_error(error)
        if not unconfirmed:
            return
    raise BatchyardError(
        f"Batch did not accept {len(unconfirmed)} task(s) of {job_id}, such as {next(iter(unconfirmed))}: "
        f"{last_error}. Run the command again to add what is missing."
    )
