"""These routes create, read, change and end job schedules."""

from aiohttp import web

from batchyard.sandbox.batch.jobs.job import Job
from batchyard.sandbox.batch.jobs.schedule import CHANGEABLE_FIELDS, REQUIRED_FIELDS, Schedule
from batchyard.sandbox.batch.routes.lookup import SCHEDULE, account_of, body_of, schedule_of
from batchyard.sandbox.batch.routes.replies import item_reply, list_reply
from batchyard.sandbox.batch.wire.bodies import checked_fields
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.readings.data_plane import DISABLED_SCHEDULE

routes = web.RouteTableDef()

_STATE_BY_ACTION = {"enable": "active", "disable": "disabled", "terminate": "terminating"}


@routes.get("/{account}/jobschedules")
async def list_schedules(request: web.Request) -> web.Response:
    schedules = account_of(request).schedules.values()
    return list_reply(request, schedules, Schedule.view, filterable=("id", "state", "creationTime"))


@routes.post("/{account}/jobschedules")
async def create_schedule(request: web.Request) -> web.Response:
    account = account_of(request)
    schedule = Schedule(account, await body_of(request))
    key = schedule.id.lower()
    if key in account.schedules:
        code = "JobScheduleBeingDeleted" if account.schedules[key].state == "deleting" else "JobScheduleExists"
        raise BatchError(409, code, "The specified job schedule already exists.")
    if key in account.jobs:
        raise BatchError(409, "JobWithSameIdExists", "A job with the specified id already exists.")
    account.schedules[key] = schedule
    schedule.start_clock()
    return web.Response(status=201)


@routes.get(SCHEDULE)
async def get_schedule(request: web.Request) -> web.Response:
    return item_reply(request, schedule_of(request).view())


@routes.get(SCHEDULE + "/jobs")
async def list_jobs_of_schedule(request: web.Request) -> web.Response:
    jobs = [job for job in schedule_of(request).jobs if job.state != "deleted"]
    return list_reply(request, jobs, Job.view, filterable=("id", "state"))


def _changeable_schedule_of(request: web.Request) -> Schedule:
    """Returns the request's schedule. Whether a disabled one may be changed is unknown, so a reading decides that."""
    schedule = schedule_of(request)
    if schedule.state == "disabled" and account_of(request).world.reading(DISABLED_SCHEDULE) == "refused":
        raise BatchError(409, "JobScheduleDisabled", "The specified job schedule is disabled.")
    return schedule


@routes.patch(SCHEDULE)
async def update_schedule(request: web.Request) -> web.Response:
    changes = checked_fields(await body_of(request), optional=CHANGEABLE_FIELDS)
    _changeable_schedule_of(request).update(changes)
    return web.Response()


@routes.put(SCHEDULE)
async def replace_schedule(request: web.Request) -> web.Response:
    """Replaces a schedule. Unlike a PATCH, a PUT removes the metadata if it has none."""
    changes = checked_fields(await body_of(request), required=REQUIRED_FIELDS, optional=CHANGEABLE_FIELDS)
    _changeable_schedule_of(request).update({"metadata": None, **changes})
    return web.Response()


@routes.delete(SCHEDULE)
async def delete_schedule(request: web.Request) -> web.Response:
    schedule = schedule_of(request)
    # A schedule that has ended can be deleted, so `require_open` is called only to refuse a second delete.
    if schedule.state == "deleting":
        schedule.require_open()
    schedule.delete()
    return web.Response(status=202)


@routes.post(SCHEDULE + "/{action:enable|disable|terminate}")
async def switch_schedule(request: web.Request) -> web.Response:
    action = request.match_info["action"]
    schedule_of(request).switch_to(_STATE_BY_ACTION[action])
    return web.Response(status=202 if action == "terminate" else 204)
