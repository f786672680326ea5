"""Sequences of deploys, kills and changes by hand, for one job or schedule."""

import itertools
import json
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest

from batchyard.dataplane.jobs import task_removal
from batchyard.dataplane.jobs.any_job import mark_job
from batchyard.dataplane.jobs.managed_job import ManagedJob
from batchyard.dataplane.jobs.owed_tasks import OWED_FIELDS, Deletion
from batchyard.dataplane.jobs.schedules import ManagedSchedule
from batchyard.dataplane.pools.pool_state import Target
from batchyard.dataplane.pools.scale import Scale, set_scale
from batchyard.dataplane.transport.client import metadata_of
from batchyard.dataplane.transport.service import Refused, ServiceError, Unreachable
from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.dynamic import Job, Schedule, foresight, load_provider
from batchyard.errors import BatchyardError
from batchyard.plan.job.task_spans import SpanSet, spans_for
from tests.dataplane.declaring import PATIENT, until_running
from tests.dataplane.deploying import deployer_in
from tests.harness import HOLD, eventually, release_tasks

DAILY = {"every": "24h", "start": "2099-01-01T00:00:00Z", "task": {"command": "echo A"}}


@pytest.fixture
def job(cloud, monkeypatch, tmp_path):
    return deployer_in(tmp_path, Job, cloud, monkeypatch)


@pytest.fixture
def schedule(cloud, monkeypatch, tmp_path):
    return deployer_in(tmp_path, Schedule, cloud, monkeypatch)


def sweep(size, word="A", **keys):
    return {"command": f"echo {word} {{{{index}}}}", "sweep": {"repeat": size}, **keys}


def behind_a_running_task(size, word="A"):
    return {"tasks": {"first": {"command": HOLD}, "t": sweep(size, word, dependsOn="first")}}


def commands(cloud):
    return {task["id"]: task["commandLine"] for task in cloud.batch.list("/jobs/j/tasks", select="id,commandLine")}


def count_with(cloud, word):
    return sum(f"echo {word} " in command for command in commands(cloud).values())


def delete_tasks(cloud, *task_ids):
    for task_id in task_ids:
        cloud.batch.send("DELETE", f"/jobs/j/tasks/{task_id}")


def at_request(number):
    counter = itertools.count()
    return lambda method, _: method != "GET" and next(counter) == number


def as_release_1_left_it(job):
    job.state = {key: value for key, value in job.state.items() if key not in ("stamp", "submitted", "deletedTasks")}
    marks = {"batchyard.stamp": None, "batchyard.emptied": None, "batchyard.revisions": None}
    mark_job(job.cloud.batch, "j", job.cloud.batch.get("/jobs/j"), marks)


def test_a_revert_restores_every_task_wherever_the_edit_was_killed(cloud, job):
    before = {"tasks": {"t": sweep(2), "dropped": sweep(1)}, "autoComplete": True}
    after = {"tasks": {"t": sweep(1, "B"), "new": sweep(1, "B")}, "autoComplete": True, "priority": 5}
    cloud.project.faults(readings={"deletedTaskId": "free"})
    job.up(before)
    declared = commands(cloud)
    for number in itertools.count():
        was_killed = job.killed_up(after, at=at_request(number))
        job.up(before)
        shown = cloud.batch.get("/jobs/j")
        assert (commands(cloud), shown["state"], shown["priority"]) == (declared, "active", 0), number
        assert not job.up(before)
        if not was_killed:
            break
    assert number > 10


def test_a_sweep_that_was_half_deleted_is_restored_beside_a_running_task(cloud, job):
    cloud.pool()
    job.up(behind_a_running_task(150))
    until_running(cloud, "first")
    assert job.killed_up(behind_a_running_task(150, "B"), at=at_request(70))
    assert count_with(cloud, "A") < 150 and not job.preview(behind_a_running_task(150))
    job.up(behind_a_running_task(150))
    assert (count_with(cloud, "A"), cloud.task_runs(), cloud.journal("taskKilled")) == (150, ["first"], [])


def test_a_deploy_with_no_change_takes_one_request_and_keeps_what_was_set_by_hand(cloud, job):
    keys = {"tasks": {"t": sweep(3)}}
    job.up(keys)
    cloud.batch.send("PATCH", "/jobs/j", {"priority": 9})
    cloud.batch.send("POST", "/jobs/j/disable", {"disableTasks": "wait"})
    assert job.requests_of(lambda: job.preview(keys)) == []
    assert len(job.requests_of(lambda: job.up(keys))) == 1
    eventually(lambda: cloud.batch.get("/jobs/j")["state"] == "disabled")
    cloud.batch.send("PATCH", "/jobs/j", {"poolInfo": {"poolId": "elsewhere"}})
    assert job.up(keys)
    shown = cloud.batch.get("/jobs/j")
    assert (shown["priority"], shown["state"], shown["poolInfo"]) == (9, "disabled", {"poolId": "cpu"})


@pytest.mark.parametrize("how", ["delete", "drain", "retain", "move"])
def test_a_deploy_with_no_change_undoes_a_removal_or_move_that_the_state_missed(cloud, job, how):
    keys = {"tasks": {"t": sweep(3)}}
    job.up(keys)
    if how == "move":
        assert job.killed_up(keys, pool="new", at=lambda _, resource: resource.endswith("/enable"))
    else:
        ManagedJob(cloud.batch, "j", "me").remove(how, PATIENT)
    assert job.up(keys) and not job.up(keys)
    shown = cloud.batch.get("/jobs/j")
    assert (shown["state"], shown["poolInfo"], count_with(cloud, "A")) == ("active", {"poolId": "cpu"}, 3)


def test_a_job_that_ended_after_a_killed_update_settles(cloud, job):
    keys = {"tasks": {"t": sweep(1)}}
    job.up(keys)
    job.killed_up({**keys, "priority": 1})
    cloud.batch.send("POST", "/jobs/j/terminate")
    assert job.up(keys) and not job.up(keys)


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize(("last", "seen"), [("second", ["second"]), ("third", ["second", "third"])])
def test_a_secret_that_a_killed_deploy_used_is_told_from_the_next_value(cloud, job, is_new, last, seen):
    cloud.pool()
    note = 'echo $KEY >> "$AZ_BATCH_NODE_SHARED_DIR/seen"; cat "$AZ_BATCH_NODE_SHARED_DIR/seen"'
    keys = {"tasks": {"a": {"command": note, "env": {"KEY": {"secret": "key"}}}}, "wait": True}
    if not is_new:
        job.up(keys, secrets={"key": "first"})
        seen = ["first", *seen]
    job.killed_up(keys, secrets={"key": "second"})
    job.up(keys, secrets={"key": last})
    assert cloud.stdout("j", "a").split() == seen


@pytest.mark.parametrize("change", [{"paused": True}, {"task": {"command": "echo B"}}])
def test_a_schedule_is_restored_wherever_its_edit_was_killed(cloud, schedule, change):
    schedule.up(DAILY)
    for number in itertools.count():
        was_killed = schedule.killed_up({**DAILY, **change}, at=at_request(number))
        schedule.up(DAILY)
        shown = cloud.batch.get("/jobschedules/j")
        assert shown["state"] == "active" and "echo A" in shown["jobSpecification"]["jobManagerTask"]["commandLine"]
        if not was_killed:
            break


def test_a_schedule_keeps_a_pause_by_hand_and_comes_back_after_a_removal(cloud, schedule):
    schedule.up(DAILY)
    cloud.batch.send("POST", "/jobschedules/j/disable")
    assert len(schedule.requests_of(lambda: schedule.up(DAILY))) == 1
    cloud.batch.send("POST", "/jobschedules/j/enable")
    for how in ("drain", "delete"):
        ManagedSchedule(cloud.batch, "j", "me").remove(how, PATIENT)
        assert schedule.up(DAILY) and not schedule.up(DAILY)
        assert cloud.batch.get("/jobschedules/j")["state"] == "active"


@pytest.mark.parametrize("is_from_release_1", [False, True])
def test_deleted_tasks_are_not_run_again_by_a_roll_and_that_is_said_once(cloud, job, is_from_release_1):
    cloud.pool()
    cloud.pool("new")
    keys = {"tasks": {"t": sweep(3)}, "wait": True}
    job.up(keys)
    if is_from_release_1:
        as_release_1_left_it(job)
        assert not job.up(keys)
    delete_tasks(cloud, "t-1", "t-2", "t-3")
    job.up(keys, pool="new")
    job.up({"tasks": {"t": sweep(3), "other": {"command": "true"}}, "wait": True}, pool="new")
    assert cloud.task_runs() == ["other", "t-1", "t-2", "t-3"]
    assert sum("3 task(s) such as t-1 have been deleted" in line for line in cloud.progress) == 1


def test_a_deleted_task_stays_deleted_when_its_sweep_grows_or_shrinks_and_comes_back_when_changed(cloud, job):
    def listed(*values, word="A"):
        return {"tasks": {"t": {"command": f"echo {word} {{{{v}}}}", "sweep": {"product": {"v": list(values)}}}}}

    job.up(listed("a", "b", "c"))
    delete_tasks(cloud, "t-b")
    job.up(listed("z", "a", "b"))
    assert sorted(commands(cloud)) == ["t-a", "t-z"]
    assert job.killed_up(listed("b"), at=lambda method, resource: (method, resource[-3:]) == ("DELETE", "t-a"))
    job.up(listed("z", "a", "b"))
    assert sorted(commands(cloud)) == ["t-a", "t-z"]
    job.up(listed("a", "b", word="B"))
    assert sorted(commands(cloud)) == ["t-a", "t-b"]


def test_a_deleted_task_stays_deleted_when_rows_are_appended_to_its_file(cloud, job):
    keys = {"tasks": {"t": {"command": "echo {{v}}", "sweep": {"csv": "rows.csv"}}}}
    Path("rows.csv").write_text("v\na\nb\n")
    job.up(keys)
    delete_tasks(cloud, "t-a")
    Path("rows.csv").write_text("v\na\nb\nc\n")
    job.up(keys)
    assert sorted(commands(cloud)) == ["t-b", "t-c"]


def test_a_deploy_warns_of_tasks_that_wait_for_a_deleted_one(cloud, job):
    keys = {"tasks": {"a": {"command": "true"}, "b": {"command": "true", "dependsOn": "a"}}}
    job.up(keys)
    delete_tasks(cloud, "a")
    job.up({**keys, "priority": 1})
    assert any("warning: job j: b depends on deleted tasks of a" in line for line in cloud.progress)


def test_the_dependents_of_a_deleted_task_that_is_changed_wait_for_its_rerun(cloud, job):
    cloud.pool(taskSlotsPerNode=2)
    word = '"$AZ_BATCH_NODE_SHARED_DIR/word"'
    reader = {"command": f"cat {word}", "dependsOn": "a"}
    job.up({"tasks": {"a": {"command": f"echo old > {word}"}, "b": reader}, "wait": True})
    delete_tasks(cloud, "a")
    job.up({"tasks": {"a": {"command": f"sleep 0.5; echo new > {word}"}, "b": reader}, "wait": True})
    assert cloud.stdout("j", "b") == "new\n"


def test_the_state_does_not_grow_with_a_sweep(cloud, job):
    job.up({"tasks": {"t": sweep(100)}})
    size = len(json.dumps(job.state))
    job.up({"tasks": {"t": sweep(999)}})
    assert len(json.dumps(job.state)) <= size + 2


def test_spans_name_runs_of_tasks_and_say_how_many_did_not_fit():
    tasks = [("t", f"t-{n}") for n in range(1, 5001)]
    spans = spans_for(tasks[99:], tasks[:99])
    assert spans == (["t:t-100:t-5000"], 4901, 0)
    assert [task for task in tasks if SpanSet(spans.texts).has(*task)] == tasks[99:]
    scattered = spans_for(tasks[::2], tasks[1::2])
    assert len(" ".join(scattered.texts)) <= 2000 and scattered.named + scattered.left_out == 2500
    assert sum(SpanSet(scattered.texts).has(*task) for task in tasks) == scattered.named


def test_spans_leave_out_a_number_that_is_missing_if_there_is_room():
    tasks = [("t", f"t-{n}") for n in range(1, 301) if n != 50]
    assert spans_for(tasks, []) == (["t:t-1:t-49", "t:t-51:t-300"], 299, 0)
    padded = [("t", f"t-{n:04}") for n in range(1, 301) if n != 100]
    assert spans_for(padded, []).texts == ["t:t-0001:t-0099", "t:t-0101:t-0300"]
    stepped = [("t", f"t-{n}") for n in range(10, 3001, 10)]
    assert spans_for(stepped, []) == (["t:t-10:t-3000"], 300, 0)


def test_a_task_that_was_deleted_earlier_is_not_owed_with_its_many_neighbours(cloud, job):
    keys = {"tasks": {"t": sweep(300)}}
    job.up(keys)
    delete_tasks(cloud, "t-50")
    neighbours = list(cloud.batch.list("/jobs/j/tasks", select=OWED_FIELDS))
    Deletion(cloud.batch, "j", neighbours).begin()
    delete_tasks(cloud, "t-49", "t-51")
    job.up(keys)
    assert commands(cloud).keys() == {task["id"] for task in neighbours}


def test_a_preview_refuses_an_id_that_is_taken(cloud, job, schedule):
    cloud.outside_job("Theirs", "cpu")
    for deployer, keys in ((job, {}), (schedule, DAILY)):
        with pytest.raises(BatchyardError, match="already has a job theirs, made by someone else"):
            deployer.preview(keys, name="theirs")
    job.up({}, name="a")
    with pytest.raises(BatchyardError, match="stack's job a has the id of the new schedule a"):
        schedule.preview(DAILY, name="a")
    schedule.up(DAILY, name="b")
    job.state = None
    with pytest.raises(BatchyardError, match="stack's schedule b has the id of the new job b"):
        job.preview({}, name="b")


@pytest.mark.parametrize(
    ("error", "asks_again", "warnings"),
    [
        (ServiceError("GET /jobs/j", 404, {"code": "JobNotFound"}), True, 0),
        (ServiceError("GET /jobs/j", 503, {"code": "ServerBusy"}), False, 1),
        (Unreachable("Could not reach it."), False, 1),
        (Refused("It refuses."), False, 0),
    ],
)
def test_only_a_failure_of_the_whole_account_ends_a_previews_reads(monkeypatch, error, asks_again, warnings):
    monkeypatch.setattr(foresight, "_unreadable_accounts", set())
    props = {"account": {"url": "https://127.0.0.1/account"}}
    with mock.patch.object(foresight.pulumi.log, "warn") as warn:
        assert foresight.try_reading(mock.Mock(), props, mock.Mock(side_effect=error)) is None
        assert foresight.try_reading(mock.Mock(), props, lambda _: "read") == ("read" if asks_again else None)
    assert warn.call_count == warnings


def test_a_job_of_release_1_that_is_renamed_by_case_goes_on(cloud, job):
    keys = {"tasks": {"t": sweep(2)}}
    job.up(keys, name="J")
    as_release_1_left_it(job)
    job.up_as_another_resource(keys, name="j")
    assert (cloud.batch.get("/jobs/j")["state"], count_with(cloud, "A")) == ("active", 2)
    job.up_as_another_resource(keys, name="other")
    eventually(lambda: cloud.batch.get("/jobs/j")["state"] == "completed")


def test_a_job_of_release_1_with_a_secret_must_be_upgraded_before_it_is_renamed_by_case(cloud, job):
    keys = {"env": {"KEY": {"secret": "key"}}}
    job.up(keys, name="J", secrets={"key": "value"})
    as_release_1_left_it(job)
    job.state = None
    with pytest.raises(BatchyardError, match="Deploy once with the name J, and then rename it to j"):
        job.preview(keys, name="j", secrets={"key": "value"})


def test_a_file_that_release_1_put_under_a_capital_stays_until_the_file_leaves(monkeypatch):
    provider = load_provider("uploadedFile")
    uploader = mock.MagicMock()
    monkeypatch.setattr(provider, "uploader", lambda _: uploader)
    olds = {"account": {"id": "a", "url": "u"}, "parentId": "p", "url": "files", "name": "jobs/J/1", "digest": "1"}
    news = {**olds, "name": "jobs/j/1"}
    difference = provider.diff("jobs/J/1", olds, news)
    assert difference.changes and not difference.replaces
    state = provider.update("jobs/J/1", olds, news).outs
    assert uploader.put_upload.call_args.args[1] == "jobs/j/1" and not uploader.delete_file.called
    provider.delete("jobs/J/1", state)
    assert {call.args[1] for call in uploader.delete_file.call_args_list} == {"jobs/J/1", "jobs/j/1"}


def test_a_preview_without_access_is_silent(cloud, job):
    cloud.outside_job("j", "cpu")
    cloud.url += "missing"
    assert job.preview({})


def test_a_preview_refuses_new_tasks_for_an_ended_job_and_no_other_edit(cloud, job):
    job.up({"tasks": {"t": sweep(3)}})
    delete_tasks(cloud, "t-1")
    cloud.batch.send("POST", "/jobs/j/terminate")
    for tasks in ({"t": sweep(4)}, {"t": sweep(3, "B")}):
        for command in (job.preview, job.up):
            with pytest.raises(BatchyardError, match="has ended, so new or changed tasks, such as t,"):
                command({"tasks": tasks})
    assert job.preview({"tasks": {"t": sweep(4)}, "recreate": True})
    assert job.preview({"tasks": {"t": sweep(2)}, "priority": 1}) and job.up({"tasks": {"t": sweep(2)}, "priority": 1})


def test_a_preview_refuses_new_times_for_an_ended_schedule(cloud, schedule):
    schedule.up(DAILY)
    cloud.batch.send("POST", "/jobschedules/j/terminate")
    with pytest.raises(BatchyardError, match="has ended, and Batch cannot give it new times"):
        schedule.preview({**DAILY, "every": "12h"})


def test_a_task_that_is_too_large_is_refused_before_any_is_deleted(cloud, job):
    job.up({"tasks": {"t": sweep(3)}})
    large = {f"V{n}": "x" * 30_000 for n in range(40)}
    with pytest.raises(BatchyardError, match="over Batch's 1 MB limit"):
        job.up({"tasks": {"t": sweep(3, "B", env=large)}})
    assert count_with(cloud, "A") == 3


def test_replacing_a_sweep_beside_a_running_task_takes_about_one_request_a_task(cloud, job):
    cloud.project.faults(readings={"deletedTaskId": "free"})
    cloud.pool()
    job.up(behind_a_running_task(1500))
    until_running(cloud, "first")
    requests = job.requests_of(lambda: job.up(behind_a_running_task(1500, "B")))
    assert len(requests) <= 1.05 * 1500
    assert (count_with(cloud, "B"), cloud.task("j", "first")["state"]) == (1500, "running")


def test_a_job_that_has_started_nothing_is_made_anew_at_about_the_cost_of_creating_it(cloud, job):
    creation = job.requests_of(lambda: job.up({"tasks": {"t": sweep(3000)}}))
    replacement = job.requests_of(lambda: job.up({"tasks": {"t": sweep(3000, "B")}}))
    assert len(replacement) <= len(creation) + 30 and count_with(cloud, "B") == 3000
    assert job.killed_up({"tasks": {"t": sweep(3000)}}, at=lambda method, resource: resource == "/jobs")
    job.up({"tasks": {"t": sweep(3000, "B")}})
    assert (count_with(cloud, "B"), cloud.batch.get("/jobs/j")["state"]) == (3000, "active")


@pytest.mark.parametrize("reason", ["outside task", "pause by hand", "timeout"])
def test_a_job_is_not_made_anew_if_that_would_lose_something(cloud, job, reason):
    keys = {"timeout": "9h"} if reason == "timeout" else {}
    job.up({"tasks": {"t": sweep(110)}, **keys})
    if reason == "outside task":
        cloud.batch.send("POST", "/jobs/j/tasks", {"id": "theirs", "commandLine": "true"})
    elif reason == "pause by hand":
        cloud.batch.send("POST", "/jobs/j/disable", {"disableTasks": "wait"})
        eventually(lambda: cloud.batch.get("/jobs/j")["state"] == "disabled")
    before = cloud.batch.get("/jobs/j", "creationTime,state")
    job.up({"tasks": {"t": sweep(110, "B")}, **keys})
    assert (cloud.batch.get("/jobs/j", "creationTime,state"), count_with(cloud, "B")) == (before, 110)


@pytest.mark.parametrize("size", [1, 110])
def test_a_roll_keeps_a_priority_that_was_set_by_hand_until_a_refresh(cloud, job, size):
    keys = {"tasks": {"t": sweep(size)}}
    job.up(keys)
    cloud.batch.send("PATCH", "/jobs/j", {"priority": 9})
    before = commands(cloud)
    with mock.patch("batchyard.dynamic.work._host_input", return_value={"windows": True, "containerOptions": ""}):
        job.up(keys, pool="new")
    assert not set(commands(cloud).values()) & set(before.values())
    assert (cloud.batch.get("/jobs/j")["priority"], len(commands(cloud))) == (9, size)
    job.state["drift"] = "its priority is 9"
    job.up(keys, pool="new")
    assert cloud.batch.get("/jobs/j")["priority"] == 0


def test_no_task_starts_while_an_idle_jobs_queue_is_exchanged(cloud, job, monkeypatch):
    cloud.pool(dedicated=0)
    job.up({"tasks": {"t": {"command": HOLD, "sweep": {"repeat": 20}}}})
    delete = task_removal.TaskRemoval.delete

    def as_a_node_arrives(removal, task_ids):
        if not removal.deleted:
            set_scale(cloud.batch, "cpu", Scale(Target(1, 0)))
            cloud.idle_nodes(1)
        delete(removal, task_ids)

    monkeypatch.setattr(task_removal.TaskRemoval, "delete", as_a_node_arrives)
    job.up({"tasks": {"t": sweep(20)}, "wait": True})
    assert (len(cloud.task_runs()), cloud.journal("taskKilled")) == (20, [])


def test_a_queue_that_begins_to_move_while_it_is_exchanged_is_paused_and_nothing_is_killed(cloud, job, monkeypatch):
    def keys(command):
        waiting = {"command": command, "sweep": {"repeat": 20}, "dependsOn": "first"}
        return {"tasks": {"first": {"command": HOLD}, "t": waiting}}

    cloud.pool()
    job.up(keys("sleep 1"))
    until_running(cloud, "first")
    delete = task_removal.TaskRemoval.delete

    def until_the_first_ends(removal, task_ids):
        is_first_round = not removal.deleted
        delete(removal, task_ids)
        if is_first_round:
            cloud.release_tasks()
            eventually(lambda: len(cloud.task_runs()) > 1)

    monkeypatch.setattr(task_removal.TaskRemoval, "delete", until_the_first_ends)
    job.up(keys("echo B 1"))
    assert (count_with(cloud, "B"), cloud.journal("taskKilled")) == (20, [])
    assert "batchyard.paused" not in metadata_of(cloud.batch.get("/jobs/j"))


def test_a_revert_waits_for_the_tasks_of_a_paused_job_and_never_requeues_them(cloud, job):
    cloud.pool()
    job.up({"tasks": {"t": {"command": HOLD}}})
    eventually(cloud.task_runs)
    managed = ManagedJob(cloud.batch, "j", "me")
    with pytest.raises(BatchyardError, match="still has running tasks"):
        managed.hold(DrainPolicy(timedelta(0), requeue=False), "to move")

    with pytest.raises(BatchyardError, match="They are unharmed"):
        managed.resume(managed.find(), DrainPolicy(timedelta(0), requeue=True))

    release_tasks(cloud.project)
    assert job.up({"tasks": {"t": {"command": HOLD}}})
    assert (cloud.batch.get("/jobs/j")["state"], cloud.task_runs()) == ("active", ["t"])


def test_a_schedules_job_that_a_refused_destroy_has_paused_is_enabled_again(cloud, schedule):
    at_once = {"every": "24h", "task": {"command": "true"}}
    schedule.up(at_once)
    turn = eventually(ManagedSchedule(cloud.batch, "j", "me").recent_job)
    turn.hold(PATIENT, "to be terminated")

    assert schedule.up(at_once) and not schedule.up(at_once)
    assert cloud.batch.get(f"/jobs/{turn.id}")["state"] == "active"


def test_a_change_that_must_wait_for_a_rerun_in_a_disabled_job_is_refused_before_anything_changes(cloud, job):
    def tasks(first, last="true"):
        return {"tasks": {"first": {"command": first}, "last": {"command": last, "dependsOn": "first"}}}

    cloud.pool()
    job.up({**tasks("echo 1"), "wait": True})
    job.up(tasks("echo 1"))
    cloud.batch.send("POST", "/jobs/j/disable", {"disableTasks": "wait"})
    for attempt in (job.preview, job.up):
        with pytest.raises(Exception, match="The job j is disabled, and this change has to wait until first has run"):
            attempt(tasks("echo 2"))
    assert cloud.stdout("j", "first") == "1\n"
    assert job.preview(tasks("echo 1", "echo new")) and job.up(tasks("echo 1", "echo new"))
