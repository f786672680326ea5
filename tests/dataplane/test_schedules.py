import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from batchyard.dataplane.jobs.schedules import ManagedSchedule
from batchyard.errors import BatchyardError
from batchyard.sandbox.readings.data_plane import DISABLED_SCHEDULE
from batchyard.spec import ScheduleSpec
from tests.dataplane.declaring import HASTY, PATIENT, context_for, stamp
from tests.harness import HOLD, eventually


def declare(cloud, command="true", pool="cpu", owner="me", **keys):
    spec = ScheduleSpec.model_validate({"pool": "cpu", "every": "24h", "task": {"command": command}, **keys})
    schedule = ManagedSchedule(cloud.batch, "s", owner)
    schedule.ensure(spec, context_for(cloud, spec, "s"), pool, PATIENT)
    return schedule


def state(cloud, resource="/jobschedules/s"):
    return (cloud.batch.find(resource) or {}).get("state")


def jobs(cloud):
    return [job["id"] for job in cloud.batch.list("/jobschedules/s/jobs")]


def until_task(cloud, number, wanted):
    eventually(lambda: state(cloud, f"/jobs/s:job-{number}/tasks/task") == wanted)


def test_each_turn_runs_the_task_as_it_is_declared_then(cloud):
    cloud.pool()
    cloud.project.faults(scheduleSpeed=100)
    declare(cloud, 'echo "$WORD 1"', every="1m", env={"WORD": "turn"}, startWindow="1h")
    until_task(cloud, 1, "completed")
    created = cloud.batch.get("/jobschedules/s")["creationTime"]
    declare(cloud, 'echo "$WORD 2"', every="1m", env={"WORD": "changed"}, startWindow="1h")
    later = len(jobs(cloud)) + 1
    until_task(cloud, later, "completed")
    assert [cloud.stdout(f"s:job-{n}", "task") for n in (1, later)] == ["turn 1\n", "changed 2\n"]
    assert cloud.batch.get("/jobs/s:job-1")["executionInfo"]["terminateReason"] == "JMComplete"
    shown = cloud.batch.get("/jobschedules/s")
    assert (shown["creationTime"], shown["schedule"]) == (
        created,
        {"recurrenceInterval": "PT1M", "startWindow": "PT1H"},
    )


@pytest.mark.parametrize("reading", DISABLED_SCHEDULE.readings)
def test_a_paused_schedule_starts_nothing_even_when_new_and_a_change_does_not_start_a_turn(cloud, reading):
    cloud.project.faults(readings={DISABLED_SCHEDULE.name: reading})
    cloud.pool()
    schedule = declare(cloud, paused=True)
    time.sleep(0.3)
    assert (state(cloud), jobs(cloud), schedule.drift(True, "cpu", stamp(cloud, "/jobschedules/s"))) == (
        "disabled",
        [],
        [],
    )
    assert schedule.drift(False, "other", stamp(cloud, "/jobschedules/s")) == [
        "it is disabled",
        "it is on another pool",
    ]
    declare(cloud)
    until_task(cloud, 1, "completed")
    declare(cloud, "id")
    time.sleep(0.3)
    assert jobs(cloud) == ["s:job-1"]


@pytest.mark.parametrize("reading", DISABLED_SCHEDULE.readings)
def test_a_paused_schedule_that_is_changed_or_removed_comes_back_as_declared(cloud, reading):
    cloud.project.faults(readings={DISABLED_SCHEDULE.name: reading})
    cloud.pool()
    declare(cloud, "echo old", pool="retired", paused=True)
    schedule = declare(cloud, "echo new", paused=True)
    assert schedule.drift(True, "cpu", stamp(cloud, "/jobschedules/s")) == []
    schedule.remove("drain", PATIENT)
    eventually(lambda: state(cloud) in ("disabled", "completed"))
    declare(cloud, "echo new")
    until_task(cloud, 1, "completed")
    assert cloud.stdout("s:job-1", "task") == "new\n"


def test_no_job_starts_before_the_start_and_an_ended_schedule_takes_new_times_only_by_recreate(cloud):
    cloud.pool()
    start = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2)
    times = {"start": start.isoformat(), "end": (start + timedelta(seconds=1)).isoformat()}
    schedule = declare(cloud, **times)
    eventually(lambda: state(cloud) == "completed")
    assert datetime.fromisoformat(cloud.batch.get("/jobs/s:job-1")["creationTime"]) >= start
    declare(cloud, pool="rolled", **times)
    assert schedule.drift(False, "rolled", stamp(cloud, "/jobschedules/s")) == []
    with pytest.raises(BatchyardError, match=r"has ended.*schedules\.s\.recreate"):
        declare(cloud)
    declare(cloud, recreate=True)
    assert state(cloud) == "active"


def test_a_queued_job_moves_with_its_schedule_and_a_running_one_finishes_where_it_is(cloud):
    cloud.pool("empty", dedicated=0)
    cloud.pool()
    declare(cloud, HOLD, pool="empty")
    until_task(cloud, 1, "active")
    declare(cloud, HOLD)
    until_task(cloud, 1, "running")
    with ThreadPoolExecutor() as executor:
        moving = executor.submit(declare, cloud, HOLD, pool="empty")
        eventually(lambda: state(cloud, "/jobs/s:job-1") == "disabling")
        cloud.release_tasks()
        moving.result()
    assert cloud.task("s:job-1", "task")["executionInfo"]["result"] == "success" and cloud.task_runs() == ["task"]
    assert cloud.batch.get("/jobschedules/s")["jobSpecification"]["poolInfo"] == {"poolId": "empty"}


def test_removal_lets_the_running_task_finish_and_the_schedule_can_be_declared_again(cloud):
    cloud.pool()
    schedule = declare(cloud, HOLD)
    until_task(cloud, 1, "running")
    with ThreadPoolExecutor() as executor:
        removal = executor.submit(schedule.remove, "drain", PATIENT)
        eventually(lambda: state(cloud, "/jobs/s:job-1") == "disabling")
        cloud.release_tasks()
        removal.result()
    eventually(lambda: state(cloud) == "completed")
    assert cloud.task("s:job-1", "task")["executionInfo"]["result"] == "success"
    declare(cloud).remove("retain", PATIENT)
    assert state(cloud) == "active"
    schedule.remove("delete", PATIENT)
    assert (state(cloud), schedule.drift(False, "cpu", stamp(cloud, "/jobschedules/s"))) == (None, None)


def test_another_owners_schedule_is_never_adopted_or_deleted(cloud):
    declare(cloud, owner="them", paused=True)
    with pytest.raises(BatchyardError, match="already has a schedule s, made by them"):
        declare(cloud)
    ManagedSchedule(cloud.batch, "s", "me").remove("delete", PATIENT)
    assert state(cloud) == "disabled"


@pytest.mark.parametrize("what", ["job", "schedule"])
def test_retained_work_is_not_left_paused_by_a_move_that_timed_out(cloud, what):
    cloud.pool()
    schedule = declare(cloud, HOLD)
    until_task(cloud, 1, "running")
    job = schedule.recent_job()
    (task_id,) = [task["id"] for task in cloud.batch.list("/jobs/s:job-1/tasks")]
    with pytest.raises(BatchyardError, match="still has running tasks"):
        job.hold(HASTY, "to move")
    retained = job if what == "job" else schedule
    with pytest.raises(BatchyardError, match="Run the command again"):
        retained.remove("retain", HASTY)
    retained.remove("retain", dataclasses.replace(HASTY, requeue=True))
    assert job.is_held() and cloud.task("s:job-1", task_id)["state"] == "running"
    cloud.release_tasks()
    retained.remove("retain", PATIENT)
    assert not job.is_held() and state(cloud, "/jobs/s:job-1") not in ("disabling", "disabled")
