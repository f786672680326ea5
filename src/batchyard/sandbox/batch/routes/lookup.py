"""These functions find the pool, node, job, schedule or task that a request's path names, and read its body."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeVar

from aiohttp import web

from batchyard.sandbox.batch.account import Account, Accounts
from batchyard.sandbox.batch.jobs.job import Job
from batchyard.sandbox.batch.jobs.schedule import Schedule
from batchyard.sandbox.batch.jobs.task import Task
from batchyard.sandbox.batch.nodes.node import Node
from batchyard.sandbox.batch.pools.pool import Pool
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_body
from batchyard.sandbox.batch.wire.stateful import Stateful

ACCOUNTS: web.AppKey[Accounts] = web.AppKey("accounts")

POOL = "/{account}/pools/{pool}"
NODE = POOL + "/nodes/{node}"
JOB = "/{account}/jobs/{job}"
TASK = JOB + "/tasks/{task}"
SCHEDULE = "/{account}/jobschedules/{jobSchedule}"

_BODY_LIMIT_BYTES = 2**20
"""Batch takes only a request body that is smaller than this."""

T = TypeVar("T")


def _find(request: web.Request, placeholder: str, items: Mapping[str, T], error_code: str) -> T:
    """Returns the item whose id the path has at this placeholder. Batch ignores case, so the keys are in lower case."""
    item = items.get(request.match_info[placeholder].lower())
    if item is None:
        raise BatchError(404, error_code, f"The specified {placeholder} does not exist.")
    return item


def account_of(request: web.Request) -> Account:
    return _find(request, "account", request.app[ACCOUNTS], "AccountNotFound")


def pool_of(request: web.Request) -> Pool:
    """Unlike `job_of`, this ignores headers such as `If-Match`. A route that heeds them calls `require_conditions`."""
    return _find(request, "pool", account_of(request).pools, "PoolNotFound")


def node_of(request: web.Request) -> Node:
    return _find(request, "node", pool_of(request).nodes, "NodeNotFound")


def job_of(request: web.Request) -> Job:
    job = _find(request, "job", account_of(request).jobs, "JobNotFound")
    # If the path goes on to a task, headers such as `If-Match` are about the task, and `task_of` checks them.
    if "task" not in request.match_info:
        require_conditions(request, job)
    return job


def schedule_of(request: web.Request) -> Schedule:
    schedule = _find(request, "jobSchedule", account_of(request).schedules, "JobScheduleNotFound")
    require_conditions(request, schedule)
    return schedule


def task_of(request: web.Request) -> Task:
    task = _find(request, "task", job_of(request).tasks, "TaskNotFound")
    require_conditions(request, task)
    return task


def require_conditions(request: web.Request, item: Stateful) -> None:
    """Refuses a request if the item has changed, and its `If-Match` or `If-Unmodified-Since` header forbids that."""
    since = request.if_unmodified_since
    # An HTTP date has only whole seconds.
    is_modified = since is not None and datetime.fromisoformat(item.modified).replace(microsecond=0) > since
    expected_etag = request.headers.get("If-Match", "*").strip('"')
    if is_modified or expected_etag not in ("*", item.etag):
        raise BatchError(412, "ConditionNotMet", "The condition specified using HTTP conditional header(s) is not met.")


async def body_of(request: web.Request) -> Any:
    content = await request.read()
    if len(content) >= _BODY_LIMIT_BYTES:
        raise BatchError(413, "RequestBodyTooLarge", "The size of the request body exceeds the maximum size permitted.")
    try:
        return json.loads(content or b"{}")
    except ValueError:
        raise invalid_body() from None
