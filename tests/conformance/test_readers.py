"""The product's own readers and verdicts are given replies that were recorded from the real service."""

import json
import re
from datetime import UTC, datetime

import pytest

from batchyard.dataplane import views
from batchyard.dataplane.jobs.submit import submit
from batchyard.dataplane.jobs.tasks import TaskCounts, is_accepted, task_counts
from batchyard.dataplane.pools.live_pool import LivePool
from batchyard.dataplane.pools.pool_state import FaultyNode, PoolState, startup_seconds
from batchyard.dataplane.pools.scale import Scale
from batchyard.dataplane.pools.verdict import Goal, Ready, Repair, Tried, Waiting, judge
from batchyard.dataplane.transport.service import ServiceError
from batchyard.slurm import batch as reconciler
from tests.harness import shared


@pytest.fixture(scope="module")
def recorded():
    files = sorted(shared("azure/recordings").glob("*.jsonl"))
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def replies(pattern, method="GET"):
        """Returns the whole resources that requests of one kind got, from single replies and from lists."""
        resources = []
        for row in rows:
            is_success = (row["plane"], row["method"], row["status"]) == ("data", method, 200)
            if is_success and re.fullmatch(pattern, row["path"]) and "$select" not in row["query"]:
                body = row["response_body"]
                resources += body.get("value", [body])
        assert resources
        return resources

    replies.rows = rows
    return replies


class Answering:
    """This stands in for the client of Batch, and answers every request with one body."""

    throttles = 0

    def __init__(self, body):
        self.body = body
        self.calls = 0

    def get(self, *_, **__):
        return self.body

    list = get

    def send(self, *_):
        self.calls += 1
        return self

    def masked(self, error):
        return error

    def json(self):
        return self.body

    @property
    def content(self):
        return json.dumps(self.body).encode()


def expected_verdict(pool, state):
    if pool["allocationState"] != "steady":
        return Waiting
    if state.size >= sum(state.target) and not state.awaits_formula:
        return Ready
    if state.resize_errors:
        return Repair
    return Waiting


def test_pools_and_their_verdicts(recorded):
    verdicts = set()
    for pool in recorded("/pools(/[^/]+)?"):
        idle = {
            "dedicated": {"idle": pool["currentDedicatedNodes"]},
            "lowPriority": {"idle": pool["currentLowPriorityNodes"]},
        }
        state = PoolState.read(pool, idle)
        assert state.created.tzinfo == UTC and state.created.isoformat()[:19] == pool["creationTime"][:19]
        verdict = judge(state, Goal(Scale()), Tried())
        assert isinstance(verdict, expected_verdict(pool, state)), pool
        verdicts.add(type(verdict))
        assert views.pool_view("p", pool, idle)["state"] == pool["allocationState"]
        if "virtualMachineConfiguration" in pool:
            live = LivePool.read(Answering(pool), pool["id"])
            assert live.host.windows == ("windows" in pool["virtualMachineConfiguration"]["nodeAgentSKUId"])
    assert verdicts == {Ready, Waiting, Repair}


def test_node_counts_have_only_states_that_nodes_have(recorded):
    pool = recorded("/pools/[^/]+")[0]
    for counts in recorded("/nodecounts"):
        state = PoolState.read(pool, counts)
        assert state.nodes.total() == counts["dedicated"]["total"] + counts["lowPriority"]["total"]


def test_nodes(recorded):
    nodes = recorded("/pools/[^/]+/nodes(/[^/]+)?")
    for node in nodes:
        assert FaultyNode.read(node).description == "" and views.node_view(0, node)["state"] == node["state"]
        assert reconciler._node(node).address == node.get("ipAddress", "")
    ready = next(node for node in nodes if "startTaskInfo" in node and node["state"] == "idle")
    ended = datetime.fromisoformat(ready["startTaskInfo"]["endTime"])
    pool = PoolState("p", ended.replace(microsecond=0), "", (0, 0))
    assert startup_seconds(Answering([ready]), pool) == round(ended.microsecond / 1e6, 1)


def test_tasks_in_either_casing(recorded):
    tasks = recorded("/jobs/[^/]+/tasks(/[^/]+)?")
    seen = set()
    for task in tasks:
        result = task["executionInfo"].get("result")
        if result is None:
            expected_state = task["state"].replace("active", "queued")
        else:
            expected_state = {"success": "succeeded", "failure": "failed"}[result.lower()]
        assert views.task_view(task)["state"] == expected_state
        assert not is_accepted(task) and reconciler._task(task, "").state == task["state"]
        seen.add(result)
    assert {"Failure", "failure", "success", None} <= seen
    assert any(task["constraints"]["maxWallClockTime"].startswith("P10675199D") for task in tasks)


def test_jobs_with_unlimited_times_and_auto_pools(recorded):
    for job in recorded("/jobs(/[^/]+)?"):
        view = views.job_view(job, "", TaskCounts(), None)
        assert (view["state"], view["poolId"]) == (
            job["state"],
            job["poolInfo"].get("poolId") or job["executionInfo"].get("poolId", ""),
        )
    for counts in (reply for reply in recorded("/jobs/[^/]+/taskcounts") if "taskCounts" in reply):
        assert task_counts(Answering(counts), "j").total == sum(
            counts["taskCounts"][key] for key in ("active", "running", "completed")
        )


def test_a_collections_results_confirm_its_tasks(recorded):
    for result in recorded("/jobs/[^/]+/addtaskcollection", "POST"):
        batch = Answering({"value": [result]})
        submit(batch, "j", [{"id": result["taskId"]}])
        assert batch.calls == 1


def test_images_and_errors(recorded):
    images = views.image_views(recorded("/supportedimages"))
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\d", image["endOfLife"] or "2000-01-01") for image in images)
    errors = [row for row in recorded.rows if row["status"] >= 400 and isinstance(row["response_body"], dict)]
    assert len(errors) > 10
    for row in errors:
        error = ServiceError("a request", row["status"], row["response_body"])
        assert error.code and error.code in str(error) and "RequestId" not in str(error) and "{" not in str(error)[:60]
