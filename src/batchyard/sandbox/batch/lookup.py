"""What a request's path and body name."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from aiohttp import web

from batchyard.sandbox.batch.account import Account
from batchyard.sandbox.batch.job import Job
from batchyard.sandbox.batch.node import Node
from batchyard.sandbox.batch.pool import Pool
from batchyard.sandbox.batch.schedule import Schedule
from batchyard.sandbox.batch.task import Task
from batchyard.sandbox.batch.wire import BatchError
from batchyard.sandbox.world import World

T = TypeVar("T")
WORLD = web.AppKey("world", World)
_MAX_BODY_BYTES = 2**20


def _named(request: web.Request, kind: str, items: Mapping[str, T]) -> T:
    if (item := items.get(request.match_info[kind].lower())) is None:
        raise BatchError(404, f"{kind[0].upper()}{kind[1:]}NotFound", f"The specified {kind} does not exist.")
    return item


def account_of(request: web.Request) -> Account:
    return _named(request, "account", request.app[WORLD].accounts)


def pool_of(request: web.Request) -> Pool:
    return _named(request, "pool", account_of(request).pools)


def node_of(request: web.Request) -> Node:
    return _named(request, "node", pool_of(request).nodes)


def job_of(request: web.Request) -> Job:
    job = _named(request, "job", account_of(request).jobs)
    if "task" not in request.match_info:
        job.require_match(request)
    return job


def schedule_of(request: web.Request) -> Schedule:
    schedule = _named(request, "jobSchedule", account_of(request).schedules)
    schedule.require_match(request)
    return schedule


def task_of(request: web.Request) -> Task:
    task = _named(request, "task", job_of(request).tasks)
    task.require_match(request)
    return task


async def body_of(request: web.Request) -> Any:
    if len(content := await request.read()) >= _MAX_BODY_BYTES:
        raise BatchError(413, "RequestBodyTooLarge", "The size of the request body exceeds the maximum size permitted.")
    try:
        return json.loads(content or b"{}")
    except ValueError:
        raise BatchError(400, "InvalidRequestBody", "The specified Request Body is not syntactically valid.") from None
