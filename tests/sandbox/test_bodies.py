"""How the sandbox's Batch reads the values of a request, and shows them again."""

import asyncio
from unittest import mock

import pytest

from batchyard.sandbox.batch.jobs.job import Job
from batchyard.sandbox.batch.jobs.schedule import Schedule
from batchyard.sandbox.batch.nodes.logins import Logins
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.wire.errors import BatchError

ON_A_POOL = {"poolInfo": {"poolId": "cpu"}}


def in_a_loop(action):
    """Jobs and schedules set timers, for which they need a running event loop."""

    async def run():
        return action()

    return asyncio.run(run())


def refusal(action):
    with pytest.raises(BatchError) as refused:
        in_a_loop(action)
    return refused.value.status, refused.value.body["code"]


def new_job(**settings):
    return Job(mock.Mock(), {"id": "j", **ON_A_POOL, **settings})


def new_logins():
    return Logins(mock.Mock(), mock.Mock(is_windows=False), mock.Mock(), 0)


@pytest.mark.parametrize("expiry", ["soon", "", 5])
def test_an_expiry_that_is_no_time_is_refused(expiry):
    assert refusal(lambda: new_logins().put_user("ops", {"expiryTime": expiry})) == (400, "InvalidPropertyValue")


def test_an_expiry_without_a_zone_is_in_utc():
    logins = new_logins()
    logins.put_user("ops", {"expiryTime": "2027-06-01T00:00:00"})
    assert logins.users["ops"]["expiryTime"] == "2027-06-01T00:00:00+00:00"


@pytest.mark.parametrize("key", ["doNotRunUntil", "doNotRunAfter", "startWindow", "recurrenceInterval"])
def test_a_schedule_with_an_unreadable_time_is_refused(key):
    body = {"id": "s", "schedule": {key: "soon"}, "jobSpecification": ON_A_POOL}
    assert refusal(lambda: Schedule(mock.Mock(), body)) == (400, "InvalidPropertyValue")


def test_a_time_limit_that_is_no_duration_is_refused():
    constraints = {"maxWallClockTime": "soon"}
    task = {"id": "t", "commandLine": "true", "constraints": constraints}
    assert refusal(lambda: new_job(constraints=constraints)) == (400, "InvalidPropertyValue")
    assert refusal(lambda: new_job().add_task(task)) == (400, "InvalidPropertyValue")


@pytest.mark.parametrize("spelling", ["noaction", "noAction"])
def test_a_job_that_ends_with_its_tasks_cannot_be_told_not_to(spelling):
    def switch_off():
        job = new_job(onAllTasksComplete="terminateJob", jobManagerTask={"id": "t", "commandLine": "true"})
        job.update({"onAllTasksComplete": spelling})

    assert refusal(switch_off) == (400, "InvalidPropertyValue")


def test_the_actions_of_a_failed_task_are_read_in_any_case():
    def fail():
        job = new_job(onTaskFailure="performExitOptionsJobAction", usesTaskDependencies=True)
        actions = {"jobAction": "Terminate", "dependencyAction": "Satisfy"}
        task = job.add_task({"id": "t", "commandLine": "false", "exitConditions": {"default": actions}})
        task.terminate()
        return job.state, task.satisfies_dependents

    assert in_a_loop(fail) == ("terminating", True)


@pytest.mark.parametrize(
    "settings", [{"caching": True}, {"protocol": "HTTPS", "userName": "x"}, {"priority": "high", "osDisk": {}}]
)
def test_an_extensions_settings_are_shown_as_they_were_given(settings):
    extension = {"name": "own", "settings": settings}
    machine = {"imageReference": {}, "nodeAgentSkuId": "ubuntu", "extensions": [{**extension, "protectedSettings": {}}]}
    config = {"poolName": "p", "vmSize": "s", "deploymentConfiguration": {"virtualMachineConfiguration": machine}}
    assert PoolSettings("id", "url", config).view()["virtualMachineConfiguration"]["extensions"] == [extension]
