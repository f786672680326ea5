"""A change never destroys running work, under the real Pulumi engine."""

import shlex
import time

import pytest

from batchyard.dataplane.pools.pool_state import observe
from batchyard.plan.access.roles import Role
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL
from tests.e2e.killing import kill, kill_when
from tests.harness import HOLD, SIZE, UP, eventually, finish, release_tasks

BIGGER = "Standard_D4ds_v5"
TASKS = {"held": {"command": HOLD}, "queued": {"command": "true", "sweep": {"product": {"n": [1, 2]}}}}
EACH_ONCE = ["held", "queued-1", "queued-2"]


def configure(project, tasks=TASKS, job=None, **pool):
    jobs = {"j": {"pool": "cpu", "tasks": tasks, **(job or {})}} if tasks is not None else {}
    project.configure(pools={"cpu": {"vmSize": SIZE, "nodes": {"dedicated": 1}, **pool}}, jobs=jobs)


def deploy_busy(project, **pool):
    """One node, with a task that runs until it is released and two that wait behind it."""
    configure(project, **pool)
    project.up()
    eventually(lambda: project.task_runs() == ["held"])
    return exported(project)


def exported(project):
    return project.outputs()["pools"]["cpu"]["id"]


def job(project, name="j"):
    return project.batch().get(f"/jobs/{name}")


def until_done(project, name="j", count=3):
    batch = project.batch()
    eventually(lambda: batch.get(f"/jobs/{name}/taskcounts")["taskCounts"]["succeeded"] == count)


def runs(project):
    return {entry["task"]: entry["pool"] for entry in project.journal("task") if entry["task"] != "probe"}


def probes(project):
    return sum(entry["task"] == "probe" for entry in project.journal("task"))


def pool_events(project):
    return [(entry["operation"], entry["name"]) for entry in project.journal("arm") if entry["type"] == "batch:Pool"]


def test_a_new_size_rolls_under_running_and_queued_tasks(project):
    old = deploy_busy(project)
    configure(project, vmSize=BIGGER)
    roll = project.start(*UP)
    batch = project.batch()
    eventually(lambda: batch.get("/jobs/j")["state"] == "disabling")
    assert len(project.pool_ids()) == 2 and project.task_runs() == ["held"]
    release_tasks(project)
    assert "cpu: 1/1 ready" in finish(roll)
    until_done(project)
    new = exported(project)
    assert (project.task_runs(), runs(project)) == (EACH_ONCE, {"held": old, "queued-1": new, "queued-2": new})
    assert project.pool_ids() == [new] and [each["id"] for each in batch.list("/jobs")] == ["j"]


def test_a_careful_roll_risks_one_node_and_a_kill_does_not_leave_its_pool_small(project):
    careful = {"nodes": {"dedicated": 3}, "rollout": {"canary": 1, "onFailure": "release", "releaseIdleAfter": "1s"}}
    tasks = {"held": TASKS["held"], "queued": {**TASKS["queued"], "dependsOn": "held"}}
    old = deploy_busy(project, tasks=tasks, **careful)
    batch = project.batch()

    configure(project, tasks, startTask={"commands": "echo no licence >&2; exit 3"}, **careful)
    assert "are being released" in project.up(fails=True)
    (bad,) = set(project.pool_ids()) - {old}
    (log,) = (project.directory / "batchyard-logs" / bad).glob("*/startup/stderr.txt")
    assert "no licence" in log.read_text()
    assert [entry["pool"] for entry in project.journal("nodeAdded")] == [old, old, old, bad]

    configure(project, tasks, vmSize=BIGGER, **careful)
    kill_when(project, lambda: any(observe(batch, pool).is_parked for pool in project.pool_ids()))
    release_tasks(project)
    project.up()
    until_done(project)
    new = exported(project)
    assert project.pool_ids() == [new] and observe(batch, new).count("idle", "running") == 3
    assert runs(project) == {"held": old, "queued-1": new, "queued-2": new} and project.task_runs() == EACH_ONCE


def test_a_broken_roll_leaves_the_old_pool_serving_and_reverts_cleanly(project):
    old = deploy_busy(project)
    configure(project, startTask={"commands": "exit 3"})
    assert "still billing" in project.up(fails=True)
    assert (exported(project), job(project)["poolInfo"]["poolId"], job(project)["state"]) == (old, old, "active")
    assert project.outputs()["jobs"]["j"]["poolId"] == old
    configure(project)
    project.up()
    assert (project.pool_ids(), exported(project), probes(project)) == ([old], old, 1)
    release_tasks(project)
    until_done(project)
    assert project.task_runs() == EACH_ONCE
    project.pulumi("preview", "--expect-no-changes")


def test_a_revert_after_the_job_began_to_move_puts_it_back_to_work(project):
    rollout = {"drainTimeout": "1s"}
    old = deploy_busy(project, rollout=rollout)
    configure(project, vmSize=BIGGER, rollout=rollout)
    assert "still has running tasks" in project.up(fails=True)
    release_tasks(project)
    configure(project, rollout=rollout)
    project.up()
    until_done(project)
    assert (project.pool_ids(), project.task_runs(), set(runs(project).values())) == ([old], EACH_ONCE, {old})


def test_a_job_whose_wait_failed_is_still_the_stacks(project):
    needs_tool = {"a": {"command": "cat /tmp/tool"}}
    configure(project, needs_tool, {"wait": True})
    assert "Task a failed with exit code 1" in project.up(fails=True)
    configure(project, needs_tool, {"wait": True}, startTask={"commands": "touch /tmp/tool"})
    project.up()
    assert len(project.pool_ids()) == 1

    project.configure(
        pools={"cpu": {"vmSize": SIZE, "nodes": {"dedicated": 1}, "startTask": {"commands": "touch /tmp/tool"}}},
        jobs={
            "slow": {
                "pool": "cpu",
                "tasks": {"b": {"command": HOLD}},
                "wait": True,
                "waitTimeout": "1s",
                "onDelete": "delete",
            }
        },
    )
    assert "did not finish within 1s" in project.up(fails=True)
    configure(project, None, startTask={"commands": "touch /tmp/tool"})
    project.up()
    assert [(each["id"], each["state"]) for each in project.batch().list("/jobs")] == [("j", "completed")]


def test_scale_formula_and_metadata_change_in_place_on_a_busy_pool(project):
    configure(project, {"a": {"command": HOLD}, "b": {"command": HOLD}}, nodes={"dedicated": 2})
    project.up()
    pool_id = exported(project)
    batch = project.batch()
    eventually(lambda: project.task_runs() == ["a", "b"])

    def change(**pool):
        configure(project, {"a": {"command": HOLD}, "b": {"command": HOLD}}, **pool)
        project.up()
        return observe(batch, pool_id)

    shrinking = change(nodes={"dedicated": 1})
    assert (shrinking.steady, shrinking.target) == (False, (1, 0))
    scaling = change(nodes=None, autoscale={"minNodes": 3, "maxNodes": 3}, metadata={"team": "a"})
    assert (scaling.autoscale, scaling.count("idle", "running")) == (True, 3)
    fixed = change(nodes={"dedicated": 2})
    assert (fixed.autoscale, fixed.target) == (False, (2, 0))
    release_tasks(project)
    until_done(project, count=2)
    assert (project.task_runs(), project.pool_ids(), probes(project)) == (["a", "b"], [pool_id], 1)


def test_an_outside_job_is_waited_for_under_todays_policy(project):
    def configure_with(size, **rollout):
        storage = {"containers": {"data": {}}, "protect": False}
        mounts = {"data": {"container": "data"}} if size == SIZE else {}
        project.configure(
            storage=storage,
            pools={"cpu": {"vmSize": size, "nodes": {"dedicated": 1}, "mounts": mounts, "rollout": rollout}},
        )

    def submit(name, pool_id):
        batch.send("POST", "/jobs", {"id": name, "poolInfo": {"poolId": pool_id}})
        for task in ("held", "next"):
            batch.send("POST", f"/jobs/{name}/tasks", {"id": task, "commandLine": f"sh -c {shlex.quote(HOLD)}"})

    def mount_grants():
        return [
            each
            for each in project.resources("authorization:RoleAssignment")
            if each["inputs"]["scope"].endswith("/data") and each["inputs"]["principalId"] != DEFAULT_PRINCIPAL
        ]

    configure_with(SIZE)
    project.up()
    old = exported(project)
    batch = project.batch()
    submit("theirs", old)
    configure_with(BIGGER, drainTimeout="1s")
    assert "after 1s: unfinished job(s) theirs" in project.up(fails=True)
    assert old in project.pool_ids() and mount_grants()

    configure_with(BIGGER)
    resumed = project.start(*UP)
    polls = len(project.journal("request"))
    eventually(lambda: len(project.journal("request")) > polls + 10)
    release_tasks(project)
    finish(resumed)
    until_done(project, "theirs", 2)
    assert (runs(project), project.pool_ids(), mount_grants()) == ({"held": old, "next": old}, [exported(project)], [])

    for flag in project.sandbox.directory.glob("nodes/*/mnt/batch/tasks/shared/go"):
        flag.unlink()
    submit("endless", exported(project))
    configure_with(SIZE, drainTimeout="1s", onTimeout="requeue")
    assert "Batch requeues: unfinished job(s) endless" in project.up()
    assert job(project, "endless")["state"] == "active" and len(project.pool_ids()) == 1


def test_drain_first_fits_a_quota_that_surge_does_not(project):
    project.faults(dedicatedCores=4)
    old = deploy_busy(project)
    batch = project.batch()
    configure(project, vmSize=BIGGER)
    assert "set pools.cpu.rollout.strategy to drainFirst" in project.up(fails=True)

    configure(project, vmSize=BIGGER, rollout={"strategy": "drainFirst"}, readiness={"probe": "exit 9"})
    roll = project.start(*UP)
    eventually(lambda: observe(batch, old).count("leavingpool"))
    release_tasks(project)
    assert f"{old} is back at its declared size" in finish(roll, fails=True)
    until_done(project)
    assert (exported(project), project.task_runs()) == (old, EACH_ONCE)

    configure(project, vmSize=BIGGER, rollout={"strategy": "drainFirst"})
    project.up()
    assert project.pool_ids() == [exported(project)] == [job(project)["poolInfo"]["poolId"]] != [old]
    assert project.task_runs() == EACH_ONCE


def test_a_fixed_id_is_drained_deleted_and_made_again_and_destroy_drains_too(project):
    assert deploy_busy(project, poolId="fixed") == "fixed"
    configure(project, poolId="fixed", rollout={"revision": 1})
    roll = project.start(*UP)
    batch = project.batch()
    eventually(lambda: observe(batch, "fixed").count("leavingpool"))
    release_tasks(project)
    finish(roll)
    until_done(project)
    assert pool_events(project) == [("create", "fixed"), ("delete", "fixed"), ("create", "fixed")]
    assert (project.task_runs(), probes(project)) == (EACH_ONCE, 2)

    batch.send("POST", "/jobs/j/tasks", {"id": "last", "commandLine": f"sh -c {shlex.quote(HOLD)}"})
    eventually(lambda: "last" in project.task_runs())
    destroy = project.start("destroy", "--yes", "--skip-preview")
    eventually(lambda: batch.get("/jobs/j")["state"] == "disabling")
    time.sleep(1)
    assert batch.get("/jobs/j/tasks/last")["state"] == "running"
    release_tasks(project)
    finish(destroy)
    deleted = [entry["type"] for entry in project.journal("arm") if entry["operation"] == "delete"]
    assert deleted.index("network:Subnet") > deleted.index("batch:Pool", 1)


def test_removing_a_pool_with_a_fixed_id_waits_for_a_queued_outside_job(project):
    configure(project, None, poolId="fixed", nodes={}, readiness={"probe": False}, rollout={"drainTimeout": "1s"})
    project.up()
    project.batch().send("POST", "/jobs", {"id": "theirs", "poolInfo": {"poolId": "fixed"}})
    project.batch().send("POST", "/jobs/theirs/tasks", {"id": "queued", "commandLine": "true"})
    project.configure(pools={})
    assert "unfinished job(s) theirs" in project.up(fails=True)
    assert project.pool_ids() == ["fixed"]


def test_refresh_notices_drift_and_up_repairs_it(project):
    pool = {"vmSize": SIZE, "nodes": {"dedicated": 1}}
    project.configure(
        pools={
            "deleted": pool,
            "sick": {**pool, "startTask": {"commands": "true"}},
            "scaling": {"vmSize": SIZE, "autoscale": {"maxNodes": 2}},
        },
        jobs={
            name: {"pool": "scaling", "tasks": {name: {"command": "true"}}, "wait": True} for name in ("gone", "urgent")
        },
    )
    project.faults(autoscaleSpeed=600)
    project.up()
    project.assert_settled()

    ids = {name: each["id"] for name, each in project.outputs()["pools"].items()}
    batch = project.batch()
    project.faults(autoscaleSpeed=600, pools={"sick-*": {"failedStartTasks": 1}})
    (node,) = batch.list(f"/pools/{ids['sick']}/nodes")
    batch.send("POST", f"/pools/{ids['sick']}/nodes/{node['id']}/reboot")
    batch.send("DELETE", f"/pools/{ids['deleted']}")
    batch.send("DELETE", "/jobs/gone")
    batch.send("PATCH", "/jobs/urgent", {"priority": 500})
    eventually(lambda: observe(batch, ids["sick"]).faulty and not observe(batch, ids["deleted"]))

    project.refresh()
    project.up()
    assert [observe(batch, ids[name]).dedicated for name in ("deleted", "sick")] == [{"idle": 1}] * 2
    assert (job(project, "urgent")["priority"], project.task_runs(), probes(project)) == (
        0,
        ["gone", "gone", "urgent"],
        4,
    )


def test_each_scripted_fault_is_repaired_or_tolerated(project):
    faults = {
        "flaky": {"failedStartTasks": 1},
        "unusable": {"unusableNodes": 1},
        "short": {"resizeErrors": ["AllocationFailed", "AllocationTimedout"]},
        "evicted": {"evictedNodes": 1},
        "half": {"failedStartTasks": 1},
    }
    pools = {name: {"vmSize": SIZE, "nodes": {"dedicated": 1}, "startTask": {"commands": "true"}} for name in faults}
    pools["evicted"]["nodes"] = {"spot": 2}
    pools["half"] |= {"nodes": {"dedicated": 2}, "readiness": {"minReadyPercent": 50, "rebootAttempts": 0}}
    submitter = "00000000-0000-0000-0000-000000000007"
    project.configure(pools=pools, account={"submitters": {"app": {"principalId": submitter}}})
    project.faults(bootSeconds=1, pools={f"{name}-*": fault for name, fault in faults.items()})
    shown = project.up()
    outputs = project.outputs()["pools"]
    assert all(f"{name}: 1/1 ready" in shown for name in ("flaky", "unusable", "short"))
    assert "evicted: 1/2 ready, 1 evicted" in shown and len(project.journal("reboot")) == 1
    assert observe(project.batch(), outputs["half"]["id"]).count("starttaskfailed") == 1
    assert all(pool["startupSeconds"] >= 1 for pool in outputs.values())
    grants = [each["inputs"] for each in project.resources("authorization:RoleAssignment")]
    (role,) = (grant["roleDefinitionId"] for grant in grants if grant["principalId"] == submitter)
    assert role.endswith(Role.BATCH_JOB_SUBMITTER.value)


def test_pools_are_waited_for_side_by_side_and_a_broken_one_is_reported_at_once(project):
    pools = {f"p{n}": {"vmSize": SIZE, "nodes": {"dedicated": 1}} for n in range(11)}
    project.configure(
        pools={**pools, "broken": {"vmSize": SIZE, "nodes": {"dedicated": 1}, "startTask": {"commands": "exit 3"}}}
    )
    project.faults(bootSeconds=1000, pools={"broken-*": {"bootSeconds": 3}})
    deploy = project.start(*UP)
    seen = ""
    try:
        for line in deploy.stdout:
            seen += line
            if "Pool broken (" in seen and all(f"{name}: 0/1 ready, 1 starting" in seen for name in pools):
                break
        assert deploy.poll() is None, seen[-3000:]
    finally:
        kill(deploy)


@pytest.mark.parametrize("strategy", ["surge", "drainFirst"])
def test_a_roll_that_is_killed_at_each_step_is_recovered(project, strategy):
    old = deploy_busy(project)
    batch = project.batch()
    batch.send("POST", "/jobs", {"id": "theirs", "poolInfo": {"poolId": old}})
    probe = 'until [ -e "$AZ_BATCH_NODE_SHARED_DIR/probed" ]; do sleep 0.05; done'
    configure(project, vmSize=BIGGER, rollout={"strategy": strategy}, readiness={"probe": probe})

    def new():
        return next((each for each in project.pool_ids() if each != old), None)

    def let_the_probe_pass():
        for directory in project.sandbox.directory.glob("nodes/*/mnt/batch/tasks/shared"):
            (directory / "probed").touch()

    if strategy == "drainFirst":
        kill_when(project, lambda: observe(batch, old).count("leavingpool"))
        release_tasks(project)
        kill_when(project, lambda: probes(project) == 2)
        let_the_probe_pass()
    else:
        project.faults(pools={"*": {"replySeconds": 1000}})
        kill_when(project, new)

        project.faults(bootSeconds=4)
        kill_when(project, lambda: any(each["id"].startswith("batchyard-probe") for each in batch.list("/jobs")))
        project.faults()
        before = len(project.journal("request"))
        kill_when(
            project, lambda: any(each["path"].endswith("/tasks/probe") for each in project.journal("request")[before:])
        )
        let_the_probe_pass()

        kill_when(project, lambda: batch.get("/jobs/j")["state"] == "disabling")
        waiting = 'until [ -e "$AZ_BATCH_NODE_SHARED_DIR/drained" ]; do sleep 0.05; done'
        batch.send("POST", "/jobs/theirs/tasks", {"id": "z", "commandLine": f"sh -c {shlex.quote(waiting)}"})
        release_tasks(project)

        before = len(project.journal("request"))
        kill_when(
            project, lambda: any(each["path"] == "/jobs/theirs/tasks" for each in project.journal("request")[before:])
        )
        for directory in project.sandbox.directory.glob("nodes/*/mnt/batch/tasks/shared"):
            (directory / "drained").touch()

        project.faults(pools={old: {"replySeconds": 1000}})
        kill_when(project, lambda: old not in project.pool_ids())

    project.up()
    until_done(project)
    expected = [*EACH_ONCE, "z"] if strategy == "surge" else EACH_ONCE
    assert project.task_runs() == expected
    assert project.pool_ids() == [exported(project)] == [job(project)["poolInfo"]["poolId"]] != [old]
    assert sorted(each["id"] for each in batch.list("/jobs")) == ["j", "theirs"]
