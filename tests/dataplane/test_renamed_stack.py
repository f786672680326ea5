"""After `pulumi stack rename`, a deploy gives the jobs a new mark, and leaves the old one in `PoolReady`'s outputs."""

from unittest import mock

import pulumi
import pytest

from batchyard.dataplane.pools.rollout import Rollout
from batchyard.dynamic import pool_ready_preview
from batchyard.plan.wire import OWNER_KEY, pairs
from tests.dataplane.pool_ready import props, provider_for


@pytest.fixture
def provider(cloud, monkeypatch):
    return provider_for(cloud, monkeypatch)


def queue(cloud, job_id, owner, **task):
    cloud.outside_job(job_id, "old")
    cloud.batch.send("PATCH", f"/jobs/{job_id}", {"metadata": pairs({OWNER_KEY: owner})})
    cloud.batch.send("POST", f"/jobs/{job_id}/tasks", {"id": "a", "commandLine": "true", **task})


@pytest.mark.parametrize("mark", ["before", "after"])
def test_a_roll_knows_the_stacks_own_jobs_by_either_mark(cloud, provider, mark):
    cloud.pool("old", 0)
    cloud.pool("new", 0)
    queue(cloud, "j", mark)
    with mock.patch.object(Rollout, "run", autospec=True) as run:
        provider.update("cpu", props(cloud, "old", "before"), props(cloud, "new", "after"))
    (rollout,) = run.call_args.args
    assert rollout._will_move(cloud.batch.get("/jobs/j"))
    assert not rollout._will_move({"metadata": pairs({OWNER_KEY: "another"})})


def test_a_roll_to_fewer_slots_warns_of_the_stacks_own_wide_tasks(cloud, provider):
    cloud.pool("old", 0, taskSlotsPerNode=8)
    queue(cloud, "j", "after", requiredSlots=4)
    with (
        mock.patch.object(pool_ready_preview, "try_reading", lambda _provider, _props, read: read(cloud.batch)),
        mock.patch.object(pulumi.log, "warn") as warn,
    ):
        olds = props(cloud, "old", "before")
        pool_ready_preview._warn_of_wide_tasks(provider, olds, props(cloud, "new", "after"), old_slots=8, new_slots=2)
    assert "j has 1 queued task(s)" in warn.call_args.args[0]
