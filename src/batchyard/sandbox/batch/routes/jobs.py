"""These routes create, read, change and end jobs."""

from aiohttp import web

from batchyard.sandbox.batch.jobs.job import CHANGEABLE_FIELDS, Job
from batchyard.sandbox.batch.routes.lookup import JOB, account_of, body_of, job_of
from batchyard.sandbox.batch.routes.replies import item_reply, list_reply, reply
from batchyard.sandbox.batch.wire.bodies import checked_fields, checked_option
from batchyard.sandbox.batch.wire.errors import BatchError

routes = web.RouteTableDef()

_FILTERABLE = (
    "id",
    "state",
    "creationTime",
    "stateTransitionTime",
    "executionInfo/poolId",
    "executionInfo/startTime",
    "executionInfo/endTime",
)


@routes.get("/{account}/jobs")
async def list_jobs(request: web.Request) -> web.Response:
    return list_reply(request, account_of(request).jobs.values(), Job.view, filterable=_FILTERABLE)


@routes.post("/{account}/jobs")
async def create_job(request: web.Request) -> web.Response:
    account = account_of(request)
    job = Job(account, await body_of(request))
    key = job.id.lower()
    if key in account.jobs:
        code = "JobBeingDeleted" if account.jobs[key].state == "deleting" else "JobExists"
        raise BatchError(409, code, "The specified job already exists.")
    if key in account.schedules:
        raise BatchError(409, "JobScheduleWithSameIdExists", "A job schedule with the specified id already exists.")
    account.jobs[key] = job
    return web.Response(status=201)


@routes.get(JOB)
async def get_job(request: web.Request) -> web.Response:
    return item_reply(request, job_of(request).view())


@routes.patch(JOB)
async def update_job(request: web.Request) -> web.Response:
    changes = checked_fields(await body_of(request), optional=CHANGEABLE_FIELDS)
    job_of(request).update(changes)
    return web.Response()


@routes.put(JOB)
async def replace_job(request: web.Request) -> web.Response:
    """Replaces a job. Unlike a PATCH, a PUT resets the priority, constraints and metadata that it leaves out."""
    changes = checked_fields(await body_of(request), required=("poolInfo",), optional=CHANGEABLE_FIELDS)
    job_of(request).update({"priority": 0, "constraints": {}, "metadata": None, **changes})
    return web.Response()


@routes.delete(JOB)
async def delete_job(request: web.Request) -> web.Response:
    job = job_of(request)
    # A job can be deleted in any other state. In this one `require_open` always raises, with Batch's error for it.
    if job.state == "deleting":
        job.require_open()
    job.delete()
    return web.Response(status=202)


@routes.post(JOB + "/disable")
async def disable_job(request: web.Request) -> web.Response:
    body = checked_fields(await body_of(request), required=("disableTasks",))
    job_of(request).disable(checked_option(body, "disableTasks", "requeue", "terminate", "wait"))
    return web.Response(status=202)


@routes.post(JOB + "/enable")
async def enable_job(request: web.Request) -> web.Response:
    job_of(request).enable()
    return web.Response(status=202)


@routes.post(JOB + "/terminate")
async def terminate_job(request: web.Request) -> web.Response:
    body = checked_fields(await body_of(request), optional=("terminateReason",))
    job = job_of(request)
    job.require_open()
    job.terminate(body.get("terminateReason", "UserTerminate"))
    return web.Response(status=202)


@routes.get(JOB + "/taskcounts")
async def count_tasks(request: web.Request) -> web.Response:
    return reply(request, job_of(request).task_counts_view())


@routes.get(JOB + "/jobpreparationandreleasetaskstatus")
async def list_preparations(request: web.Request) -> web.Response:
    job = job_of(request)
    if "jobPreparationTask" not in job.settings.body:
        raise BatchError(409, "JobPreparationTaskOrReleaseTaskNotSpecified", "The job has no preparation task.")
    filterable = ("poolId", "nodeId", "jobPreparationTaskExecutionInfo/state", "jobReleaseTaskExecutionInfo/state")
    # Each status already has the form of the reply, so its view is a plain copy.
    return list_reply(request, job.preparations.statuses.values(), dict, filterable=filterable)
