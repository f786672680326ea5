from datetime import timedelta

import pytest

from batchyard.dataplane.departures import Departures, ServingPool
from batchyard.dataplane.jobs.job_marks import PAUSED_KEY
from batchyard.dataplane.jobs.slurm_jobs import NodeJob
from batchyard.errors import BatchyardError
from batchyard.plan.inventory import Item
from batchyard.plan.wire import OWNER_KEY, POOL_KEY, pairs
from tests.harness import HOLD, eventually

CONTAINER = "https://s.blob.core.windows.net/data"
IDENTITY = "/identity"
POOL = Item("pool", "hash", "cpu")
READER = Item("role", CONTAINER, "cpu", IDENTITY)
WRITER = Item("role", CONTAINER, "cpu", IDENTITY, writes=True)
READS = {"resourceFiles": [{"storageContainerUrl": CONTAINER, "identityReference": {"resourceId": IDENTITY}}]}


def clear(cloud, leaving, staying=(), serving=()):
    Departures(cloud.batch, "me", leaving, staying, serving, timedelta(0)).await_clearance()


@pytest.mark.parametrize(("leaving", "staying"), [(WRITER, READER), (READER, WRITER)])
def test_a_task_that_reads_does_not_hold_a_role_while_another_lets_it_read(cloud, leaving, staying):
    cloud.pool(dedicated=0)
    cloud.batch.send("POST", "/jobs", {"id": "theirs", "poolInfo": {"poolId": "cpu"}})
    cloud.batch.send("POST", "/jobs/theirs/tasks", {"id": "t", "commandLine": "true", **READS})
    serving = [ServingPool("cpu", "cpu", IDENTITY)]

    clear(cloud, [leaving], [POOL, staying], serving)
    with pytest.raises(BatchyardError, match="the task t of theirs needs the role"):
        clear(cloud, [leaving], [POOL], serving)


def test_slurms_nodes_do_not_hold_their_pool_before_they_are_told_to_go(cloud):
    cloud.pool(dedicated=0, metadata=pairs({OWNER_KEY: "me", POOL_KEY: "cpu"}))
    NodeJob(cloud.batch, "nodes", "cpu", "me").create("cpu")
    cloud.batch.send("POST", "/jobs/nodes/tasks", {"id": "warm", "commandLine": "true"})
    clear(cloud, [POOL])

    cloud.batch.send("POST", "/jobs", {"id": "theirs", "poolInfo": {"poolId": "cpu"}})
    cloud.batch.send("POST", "/jobs/theirs/tasks", {"id": "t", "commandLine": "true"})
    with pytest.raises(BatchyardError, match=r"unfinished job\(s\) theirs"):
        clear(cloud, [POOL])


def test_a_retained_job_that_is_still_being_paused_refuses_before_any_job_ends(cloud):
    cloud.pool()
    cloud.outside_job("kept", "cpu", t=f"sh -c '{HOLD}'")
    eventually(lambda: cloud.task("kept", "t")["state"] == "running")
    cloud.batch.send("PATCH", "/jobs/kept", {"metadata": pairs({OWNER_KEY: "me", PAUSED_KEY: "true"})})
    cloud.batch.send("POST", "/jobs/kept/disable", {"disableTasks": "wait"})
    retained = Item("job", "kept", "cpu", on_delete="retain")
    serving = [ServingPool("cpu", "cpu", IDENTITY)]

    with pytest.raises(BatchyardError, match="An earlier deploy has paused the job kept"):
        clear(cloud, [retained], [POOL], serving)
    cloud.release_tasks()
    eventually(lambda: cloud.batch.get("/jobs/kept")["state"] == "disabled")
    clear(cloud, [retained], [POOL], serving)
    assert cloud.batch.get("/jobs/kept")["state"] == "active"


def test_no_job_ends_while_a_pool_that_only_changes_its_id_is_busy(cloud):
    cloud.pool("old", dedicated=0, metadata=pairs({OWNER_KEY: "me", POOL_KEY: "cpu"}))
    cloud.outside_job("theirs", "old", t="true")
    leaving = [Item("job", "mine", "cpu", on_delete="terminate")]
    clear(cloud, leaving, [POOL], [ServingPool("cpu", "old", IDENTITY)])
    with pytest.raises(BatchyardError, match=r"The pool old was kept.*theirs"):
        clear(cloud, leaving, [POOL], [ServingPool("cpu", "new", IDENTITY)])


@pytest.mark.parametrize(
    ("role", "words"),
    [
        (Item("submitter", "jobs", "cpu", IDENTITY, is_job_access=True), "the role to submit jobs"),
        (
            Item("role", "https://s.blob.core.windows.net", "cpu", IDENTITY, writes=True, is_job_access=True),
            "the role on the whole storage account",
        ),
    ],
)
def test_a_running_head_task_holds_the_roles_that_it_started_with(cloud, role, words):
    cloud.pool()
    cloud.outside_job("pipeline", "cpu", head=f"sh -c '{HOLD}'")
    eventually(lambda: cloud.task("pipeline", "head")["state"] == "running")
    serving = [ServingPool("cpu", "cpu", IDENTITY)]

    with pytest.raises(BatchyardError, match=f"the task head of pipeline started with {words}"):
        clear(cloud, [role], [POOL], serving)
    cloud.release_tasks()
    eventually(lambda: cloud.task("pipeline", "head")["state"] == "completed")
    clear(cloud, [role], [POOL], serving)
