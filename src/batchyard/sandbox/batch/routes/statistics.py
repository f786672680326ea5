"""Answers a request for statistics, which has `$expand=stats`.

Batch adds up those of a pool, job or schedule about half an hour late, and leaves the field out until then. The sandbox
never supplies them. A task has its own as soon as it has started.
"""

import re
from datetime import datetime

import isodate
from aiohttp import web

from batchyard.sandbox.batch.jobs.task import Task
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.world import Json, timestamp

_PATHS_WITH_STATISTICS = re.compile(
    r"/batch/[^/]+/((pools|jobs|jobschedules|jobs/[^/]+/tasks)(/[^/]+)?|jobschedules/[^/]+/jobs)"
)
_UNMEASURED = {
    "userCPUTime": "PT0S",
    "kernelCPUTime": "PT0S",
    "readIOps": "0",
    "writeIOps": "0",
    "readIOGiB": 0.0,
    "writeIOGiB": 0.0,
}
"""Clients require these fields, but the sandbox does not measure a task's use of processors and disks."""


def check_expansion(request: web.Request) -> None:
    """Refuses `$expand` in a request that has no statistics to give, and any value of it but `stats`."""
    expansion = request.query.get("$expand")
    if not expansion:
        return
    if request.method != "GET" or not _PATHS_WITH_STATISTICS.fullmatch(request.path):
        raise BatchError(400, "UnsupportedQueryParameter", "This operation expands nothing.", Name="$expand")
    if expansion.strip().lower() != "stats":
        reason = "Only stats can be expanded."
        raise BatchError(400, "InvalidQueryParameterValue", "A query parameter is invalid.", Reason=reason)


def task_view(request: web.Request, task: Task) -> Json:
    """Returns a task, with its statistics if asked. `check_expansion` has made sure that `$expand` means those."""
    view = task.view()
    if request.query.get("$expand") and "startTime" in task.execution_info:
        view["stats"] = _statistics_of(task)
    return view


def _statistics_of(task: Task) -> Json:
    started = task.execution_info["startTime"]
    updated = task.execution_info.get("endTime") or timestamp()
    return {
        "url": f"{task.url}/stats",
        # This is the start of the period that the statistics cover, which includes the wait in the queue.
        "startTime": task.created,
        "lastUpdateTime": updated,
        "waitTime": _duration(task.created, started),
        "wallClockTime": _duration(started, updated),
        **_UNMEASURED,
    }


def _duration(start: str, end: str) -> str:
    return str(isodate.duration_isoformat(datetime.fromisoformat(end) - datetime.fromisoformat(start)))
