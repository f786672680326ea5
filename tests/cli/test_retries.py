"""`job retry` and `job submit --only-failed` on jobs that have ended, and the commands that then see one job."""

import pytest

from batchyard.dataplane.jobs import further_attempt, task_sync
from batchyard.dataplane.jobs.any_job import mark_job
from batchyard.dataplane.jobs.filling import EXPECTED_KEY
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.submit import submit
from batchyard.dataplane.transport.service import Unreachable
from batchyard.dynamic import Job
from tests.cli.test_jobs import FAILS_UNTIL_RELEASED, job_file, states
from tests.dataplane.declaring import until_running
from tests.dataplane.deploying import deployer_in
from tests.harness import HOLD, eventually


def batch_jobs(cloud):
    return sorted(job["id"] for job in cloud.batch.list("/jobs"))


def add_one_and_fail(batch, job_id, tasks):
    submit(batch, job_id, [next(tasks)])
    raise Unreachable("The network is down.")


def submit_to_its_end(run, *arguments, **tasks):
    run("job", "submit", job_file(**tasks), *arguments)
    return run("job", "wait", "j", "--until-done", status=1).out


def test_a_retry_of_a_completed_job_runs_only_its_failures_and_the_name_stands_for_both(run, cloud):
    cloud.pool()
    counts = submit_to_its_end(run, "-l", "team=film", fine="echo first", flaky=f"echo try; {FAILS_UNTIL_RELEASED}")
    assert counts == "j: 1 succeeded, 1 failed, 0 blocked\n"
    assert "1 failed or blocked task(s) queued again" in run("job", "retry", "j", "--wait", status=1).err
    cloud.release_tasks()
    assert "job j is done: 2/2 succeeded" in run("job", "retry", "--label", "team=film", "--wait").err
    assert cloud.task_runs() == ["fine", "flaky", "flaky", "flaky"]

    (job,) = run("job", "list", "--json").json
    assert (job["id"], job["attempts"]) == ("j", ["j", "j-retry-1", "j-retry-2"])
    assert (job["tasks"]["total"], job["tasks"]["failed"], job["labels"]) == (2, 0, {"team": "film"})
    assert [job["id"] for job in run("status", "--json").json["jobs"]] == ["j"]
    assert [row[:2] for row in run("task", "list", "j").rows] == [["fine", "succeeded"], ["flaky", "succeeded"]]
    assert run("task", "logs", "j", "fine").out == "first\n"
    assert run("job", "failures", "j", "--json").json == []
    assert run("job", "wait", "j-retry-1", "--until-done").out == "j: 2 succeeded, 0 failed, 0 blocked\n"

    assert "0 failed or blocked" in run("job", "retry", "j").err
    assert len(batch_jobs(cloud)) == 3
    run("job", "delete", "j", "--yes", "--wait")
    assert batch_jobs(cloud) == []


def test_the_wait_for_the_end_outlasts_a_failure_and_does_not_hang_on_blocked_tasks(run, cloud):
    cloud.pool()
    tasks = {
        "1": "false",
        "slow": "sleep 1",
        "tolerated": {"command": "exit 3", "onExit": [{"codes": [3], "dependents": "run"}]},
        "after": {"command": "true", "dependsOn": ["slow", "tolerated"]},
        "next": {"command": "true", "dependsOn": [{"from": 1, "to": 1}]},
        "last": {"command": "true", "dependsOn": "next"},
    }
    assert submit_to_its_end(run, **tasks) == "j: 2 succeeded, 2 failed (1 accepted by onExit), 2 blocked\n"


def test_a_terminated_jobs_retry_keeps_the_order_of_what_remains(run, cloud):
    cloud.pool()
    tasks = {
        "1": "true",
        "2": FAILS_UNTIL_RELEASED,
        "sum": {"command": "true", "dependsOn": [{"from": 1, "to": 2}]},
        "report": {"command": 'test "$MODE" = final', "dependsOn": ["1", "sum"]},
    }
    submit_to_its_end(run, keys={"env": {"MODE": "final"}}, **tasks)
    run("job", "terminate", "j", "--yes")
    cloud.release_tasks()
    assert "3 failed or blocked task(s)" in run("job", "retry", "j", "--wait").err
    assert [entry["task"] for entry in cloud.journal("task")][2:] == ["2", "sum", "report"]


def test_retrying_all_leaves_the_jobs_that_have_ended(run, cloud):
    cloud.pool()
    submit_to_its_end(run, a="false")
    eventually(lambda: states(run) == {"j": "completed"})
    assert "There is no job to retry" in run("job", "retry", "--all").err


def test_another_tools_job_is_not_copied(run, cloud):
    cloud.pool()
    cloud.outside_job("theirs", "cpu", a="false")
    run("job", "wait", "theirs", "--until-done", status=1)
    run("job", "terminate", "theirs", "--yes", "--wait")
    assert "only if batchyard made it" in run("job", "retry", "theirs", status=1).err
    assert batch_jobs(cloud) == ["theirs"]


@pytest.mark.parametrize("is_terminated", [False, True], ids=["resumed", "terminated first"])
def test_an_interrupted_retry_is_never_taken_for_a_success_and_loses_no_task(run, cloud, monkeypatch, is_terminated):
    cloud.pool()
    submit_to_its_end(run, fine="true", a=FAILS_UNTIL_RELEASED, b=FAILS_UNTIL_RELEASED)
    cloud.release_tasks()
    with monkeypatch.context() as patch:
        patch.setattr(further_attempt, "submit", add_one_and_fail)
        run("job", "retry", "j", status=1)
    eventually(lambda: cloud.task("j-retry-1", "a")["state"] == "completed")
    for flags in ([], ["--until-done"]):
        assert "does not have all its tasks" in run("job", "wait", "j", *flags, status=1).err
    assert "batchyard job retry j" in run("job", "failures", "j", status=1).err
    assert "2/3 succeeded" in run("job", "list").out
    if is_terminated:
        run("job", "terminate", "j", "--yes")
    assert "job j is done: 3/3 succeeded" in run("job", "retry", "j", "--wait").err
    assert cloud.task_runs() == ["a", "a", "b", "b", "fine"]


def test_only_failed_runs_the_edited_file_and_keeps_the_successes(run, cloud):
    cloud.pool()
    last = {"command": "true", "dependsOn": ["fine", "broken"]}
    assert "There is no job j" in run("job", "submit", job_file(a="true"), "--only-failed", status=1).err
    assert submit_to_its_end(run, fine="true", broken="false", last=last) == "j: 1 succeeded, 1 failed, 1 blocked\n"
    edited = job_file(keys={"env": {"FIXED": "1"}}, fine="echo changed", broken='test "$FIXED"', last=last, new="true")
    run("job", "submit", edited, "--only-failed", "--recreate", status=2)
    said = run("job", "submit", edited, "--only-failed", "--wait").err
    assert "3 task(s) that had not succeeded are queued" in said and "job j is done: 4/4 succeeded" in said
    assert cloud.task_runs() == ["broken", "broken", "fine", "last", "new"]
    assert "nothing to run" in run("job", "submit", edited, "--only-failed").err
    assert "has run and ended" in run("job", "submit", edited, status=1).err
    assert "is that of a retry" in run("job", "submit", edited, "--id", "j-retry-1", status=1).err
    run("job", "submit", edited, "--recreate", "--yes", "--wait")
    assert batch_jobs(cloud) == ["j"]


def test_only_failed_never_ends_a_running_task(run, cloud):
    cloud.pool()
    run("job", "submit", job_file(a=HOLD))
    eventually(lambda: cloud.task("j", "a")["state"] == "running")
    assert "running or can still run" in run("job", "submit", "j.yaml", "--only-failed", status=1).err
    cloud.release_tasks()
    run("job", "wait", "j")
    assert cloud.task_runs() == ["a"]


@pytest.mark.parametrize("others", [{}, {"b": {"command": "true", "dependsOn": "a"}}], ids=["ended", "kept open"])
def test_a_retry_goes_to_the_pool_that_has_replaced_the_jobs_own(run, cloud, others):
    metadata = [{"name": "batchyard.pool", "value": "cpu"}]
    old = cloud.pool("cpu-11111111", metadata=metadata)
    submit_to_its_end(run, a='test "$AZ_BATCH_POOL_ID" = cpu-22222222', **others)
    cloud.call("delete", "batch:Pool", id=old["id"])
    eventually(lambda: not list(cloud.batch.list("/pools")))
    assert "no longer exists" in run("job", "retry", "j", status=1).err
    cloud.pool("cpu-22222222", metadata=metadata)
    run("job", "retry", "j", "--wait")


def test_a_job_with_the_longest_id_and_a_neighbour_named_like_its_retry(run, cloud):
    cloud.pool()
    cloud.outside_job("j-retry-1", "cpu")
    for name in ("j", "x" * 64):
        run("job", "submit", job_file(a="false"), "--id", name, "--wait", status=1)
        run("job", "retry", name)
    attempts = {job["id"]: job["attempts"] for job in run("job", "list", "--json").json}
    assert attempts["j"] == ["j", "j-retry-2"]
    assert attempts["j-retry-1"] == ["j-retry-1"]
    assert len(attempts["x" * 64]) == 2


def test_a_deploy_that_waits_counts_the_retry_of_its_ended_job(run, cloud, monkeypatch, tmp_path):
    cloud.pool()
    deployer = deployer_in(tmp_path, Job, cloud, monkeypatch)
    config = {"tasks": {"a": {"command": FAILS_UNTIL_RELEASED}}, "autoComplete": True, "wait": True}
    with pytest.raises(Exception, match="A task of the job j failed"):
        deployer.up(config)
    cloud.release_tasks()
    run("job", "retry", "j")
    deployer.up(config)
    assert cloud.task_runs() == ["a", "a"]


def test_an_interrupted_submission_is_finished_only_from_its_file(run, cloud, monkeypatch):
    cloud.pool()
    with monkeypatch.context() as patch:
        patch.setattr(task_sync, "submit", add_one_and_fail)
        run("job", "submit", job_file(a="true", b="false", c="false"), status=1)
    assert "being added, submit it again." in run("job", "wait", "j", "--until-done", status=1).err
    assert submit_to_its_end(run, a="true", b="false", c="false") == "j: 1 succeeded, 2 failed, 0 blocked\n"

    with monkeypatch.context() as patch:
        patch.setattr(further_attempt, "submit", add_one_and_fail)
        run("job", "submit", job_file(a="true", b="true", c="true"), "--only-failed", status=1)
    for verb in ("wait", "retry"):
        assert "submit it again with --only-failed" in run("job", verb, "j", status=1).err
    tasks = {"a": "true", "b": "true", "c": "true"}
    run("job", "submit", job_file(keys={"priority": 7, "labels": {"try": "last"}}, **tasks), "--only-failed", "--wait")
    retry = cloud.batch.get("/jobs/j-retry-1")
    assert retry["priority"] == 7 and "last" in [pair["value"] for pair in retry["metadata"]]
    assert cloud.task_runs() == ["a", "b", "b", "c", "c"]


def test_an_interrupted_submission_that_makes_the_job_anew_is_never_taken_for_a_success(run, cloud, monkeypatch):
    cloud.pool()
    run("job", "submit", job_file(a="true"), "--wait")
    eventually(lambda: states(run) == {"j": "completed"})
    with monkeypatch.context() as patch:
        patch.setattr(task_sync, "submit", add_one_and_fail)
        run("job", "submit", job_file(keys={"recreate": True}, a="true", b="true"), "--yes", status=1)
    assert "does not have all its tasks" in run("job", "wait", "j", status=1).err
    run("job", "submit", "j.yaml", "--wait")
    eventually(lambda: states(run) == {"j": "completed"})


@pytest.mark.parametrize("step", ["_delete_stale", "_add"])
def test_an_interrupted_change_to_an_open_job_is_never_taken_for_a_success(run, cloud, monkeypatch, step):
    def fail(*_, **__):
        raise Unreachable("The network is down.")

    cloud.pool()
    stays_open = {"autoComplete": False}
    run("job", "submit", job_file(keys=stays_open, a="true", b="true"), "--wait")
    with monkeypatch.context() as patch:
        patch.setattr(task_sync._Sync, step, fail)
        run("job", "submit", job_file(keys=stays_open, a="true", c="true"), "--yes", status=1)
    assert "does not have all its tasks" in run("job", "wait", "j", status=1).err
    run("job", "submit", "j.yaml", "--yes", "--wait")
    assert cloud.task_runs() == ["a", "b", "c"]


def test_a_wait_notices_a_submission_that_was_cut_short_after_it_began(run, cloud, monkeypatch):
    cloud.pool()
    run("job", "submit", job_file(keys={"autoComplete": False}, a="true"), "--wait")

    def begin_a_submission(*_):
        mark_job(cloud.batch, "j", cloud.batch.get("/jobs/j"), {EXPECTED_KEY: "2"})

    monkeypatch.setattr(JobWait, "until_done", begin_a_submission)
    assert "does not have all its tasks" in run("job", "wait", "j", status=1).err


def test_a_refused_change_leaves_the_job_whole(run, cloud):
    cloud.pool()
    run("job", "submit", job_file(a=HOLD))
    until_running(cloud, "a")
    assert "would kill" in run("job", "submit", job_file(a="true", b="true"), status=1).err
    cloud.release_tasks()
    run("job", "wait", "j")


def test_a_retry_that_ends_itself_at_once_is_not_taken_for_an_interrupted_one(run, cloud, monkeypatch):
    cloud.pool()
    submit_to_its_end(run, a={"command": "false", "onExit": [{"job": "terminate"}]})

    def add_and_see_it_end(batch, job_id, tasks):
        submit(batch, job_id, tasks)
        eventually(lambda: batch.get(f"/jobs/{job_id}")["state"] == "completed")

    monkeypatch.setattr(further_attempt, "submit", add_and_see_it_end)
    run("job", "retry", "j")
    assert run("job", "wait", "j", "--until-done", status=1).out == "j: 0 succeeded, 1 failed, 0 blocked\n"


def test_only_failed_never_takes_a_numbered_task_for_one_with_other_values(run, cloud):
    def numbered(*values, command="test {{v}} != bad"):
        return {"sweep": {"product": {"v": list(values)}, "firstId": "t-0"}, "command": command}

    cloud.pool()
    submit_to_its_end(run, t=numbered("a", "bad", "c"))
    shifted = job_file(t=numbered("new", "a", "c"))
    assert "t-0 of j has succeeded with other values" in run("job", "submit", shifted, "--only-failed", status=1).err
    corrected = job_file(t=numbered("a", "good", "c", "new", command="echo {{v}}"))
    run("job", "submit", corrected, "--only-failed", "--wait")
    assert cloud.task_runs() == ["t-0", "t-1", "t-1", "t-2", "t-3"]


def test_a_failed_task_that_has_left_the_file_is_named_and_no_longer_counts(run, cloud):
    cloud.pool()
    submit_to_its_end(run, fine="true", hopeless="false")
    said = run("job", "submit", job_file(fine="true"), "--only-failed", "--wait").err
    assert "such as hopeless, are no longer declared" in said and "1/1 succeeded" in said


def test_a_deploy_that_recreates_its_job_takes_the_retry_too(run, cloud, monkeypatch, tmp_path):
    cloud.pool()
    deployer = deployer_in(tmp_path, Job, cloud, monkeypatch)
    deployer.up({"tasks": {"a": {"command": "false"}}, "autoComplete": True})
    run("job", "wait", "j", status=1)
    run("job", "retry", "j")
    deployer.up({"tasks": {"a": {"command": "true"}}, "autoComplete": True, "recreate": True, "wait": True})
    assert batch_jobs(cloud) == ["j"]
