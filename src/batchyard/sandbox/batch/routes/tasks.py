"""These routes add, read, change and end the tasks of a job."""

import functools
from typing import Any

from aiohttp import web

from batchyard.sandbox.batch.jobs.job import Job
from batchyard.sandbox.batch.routes.lookup import JOB, TASK, account_of, body_of, job_of, task_of
from batchyard.sandbox.batch.routes.replies import item_reply, list_reply, reply
from batchyard.sandbox.batch.routes.statistics import task_view
from batchyard.sandbox.batch.wire.bodies import checked_fields
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.readings.nodes import REACTIVATING_FAILED_UPLOAD
from batchyard.sandbox.world import Json

routes = web.RouteTableDef()

_MAX_TASKS_IN_COLLECTION = 100
_FILTERABLE = (
    "id",
    "state",
    "creationTime",
    "stateTransitionTime",
    "executionInfo/exitCode",
    "executionInfo/result",
    "executionInfo/startTime",
    "executionInfo/endTime",
)


@routes.get(JOB + "/tasks")
async def list_tasks(request: web.Request) -> web.Response:
    view_of = functools.partial(task_view, request)
    return list_reply(request, job_of(request).tasks.values(), view_of, filterable=_FILTERABLE)


@routes.post(JOB + "/tasks")
async def add_task(request: web.Request) -> web.Response:
    body = await body_of(request)
    job = job_of(request)
    job.require_open()
    job.add_task(body)
    return web.Response(status=201)


@routes.post(JOB + "/addtaskcollection")
async def add_task_collection(request: web.Request) -> web.Response:
    task_bodies = checked_fields(await body_of(request), required=("value",))["value"]
    job = job_of(request)
    job.require_open()
    if len(task_bodies) > _MAX_TASKS_IN_COLLECTION:
        raise BatchError(413, "RequestBodyTooLarge", "A collection holds at most 100 tasks.")
    results = [_add_from_collection(job, body) for body in task_bodies]
    # Batch gives the results in any order, so the sandbox reverses them to catch a client that relies on it.
    results.reverse()
    return reply(request, {"value": results})


def _add_from_collection(job: Job, body: Any) -> Json:
    """Adds one task of a collection, and returns its result.

    A task that is refused does not fail the request. Only its own result says so.
    """
    try:
        task = job.add_task(body)
    except BatchError as error:
        return {"status": "ClientError", "taskId": body.get("id"), "error": error.body}
    return {
        "status": "Success",
        "taskId": task.id,
        "eTag": task.etag,
        "lastModified": task.modified,
        "location": task.url,
    }


@routes.get(TASK)
async def get_task(request: web.Request) -> web.Response:
    return item_reply(request, task_view(request, task_of(request)))


@routes.put(TASK)
async def update_task(request: web.Request) -> web.Response:
    task = task_of(request)
    body = checked_fields(await body_of(request), optional=("constraints",))
    task.set_constraints(body.get("constraints", {}))
    return web.Response()


@routes.get(TASK + "/subtasksinfo")
async def list_subtasks(request: web.Request) -> web.Response:
    return list_reply(request, task_of(request).subtasks, view_of=dict, filterable=())


@routes.delete(TASK)
async def delete_task(request: web.Request) -> web.Response:
    job_of(request).delete_task(task_of(request))
    return web.Response()


@routes.post(TASK + "/terminate")
async def terminate_task(request: web.Request) -> web.Response:
    task = task_of(request)
    if task.state == "completed":
        raise BatchError(409, "TaskCompleted", "The specified task is already in a completed state.")
    task.terminate()
    return web.Response(status=204)


@routes.post(TASK + "/reactivate")
async def reactivate_task(request: web.Request) -> web.Response:
    task = task_of(request)
    job_of(request).require_open()
    if task.state != "completed":
        raise BatchError(409, "TaskNotCompleted", "The task has not failed.")
    # A task can exit with 0 and then fail in its upload. Under one reading, Batch takes that for a success here.
    goes_by_exit_code = account_of(request).world.reading(REACTIVATING_FAILED_UPLOAD) == "refused"
    if task.has_succeeded or (goes_by_exit_code and task.execution_info.get("exitCode") == 0):
        raise BatchError(409, "TaskSucceeded", "The task has not failed.")
    task.reactivate()
    return web.Response(status=204)
