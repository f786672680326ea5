import pytest

from batchyard.dataplane.jobs.slurm_jobs import NodeJob
from batchyard.dynamic import deployment, slurm_job
from batchyard.slurm.cluster import RETIRED
from tests.harness import eventually


@pytest.mark.parametrize(("action", "state", "tasks"), [("disable", "disabled", 1), ("terminate", "completed", 0)])
def test_a_disabled_job_keeps_its_nodes_and_an_ended_one_is_made_again(cloud, action, state, tasks):
    job = NodeJob(cloud.batch, "nodes", "cpu", "me")
    job.create("cpu")
    cloud.batch.send("POST", "/jobs/nodes/tasks", {"id": "cpu-1", "commandLine": "slurmd"})
    cloud.batch.send("POST", f"/jobs/nodes/{action}", {"disableTasks": "wait"} if action == "disable" else None)
    eventually(lambda: cloud.batch.get("/jobs/nodes")["state"] == state)
    # Every reply may be lost, and the request sent again.
    send = cloud.batch.post_if_allowed
    cloud.batch.post_if_allowed = lambda *request: [send(*request), send(*request)][-1]
    job.create("cpu")
    assert eventually(job.is_active) and len(list(cloud.batch.list("/jobs/nodes/tasks"))) == tasks


def test_a_deploy_with_no_change_takes_back_a_job_whose_removal_failed(cloud, monkeypatch):
    job = NodeJob(cloud.batch, "nodes", "cpu", "me")
    account = {"id": cloud.account_id, "url": cloud.url}
    props = {"account": account, "jobId": "nodes", "pool": "cpu", "poolId": "cpu", "owner": "me"}
    provider = slurm_job._SlurmJobProvider()
    monkeypatch.setattr(provider, "batch", lambda *_, **__: cloud.batch)
    monkeypatch.setattr(deployment, "_run", deployment._Run(is_deploy=True))
    assert provider.diff("nodes", props, props).changes
    job.create("cpu")
    assert not provider.diff("nodes", props, props).changes
    job._mark(RETIRED)
    assert provider.diff("nodes", props, props).changes
    provider.update("nodes", props, props)
    assert not provider.diff("nodes", props, props).changes
