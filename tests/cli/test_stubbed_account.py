"""What the client makes of replies that the sandbox does not readily give."""

import time
from datetime import timedelta
from unittest import mock

import pytest

from batchyard.client import node_metrics
from batchyard.client.health.settings import Settings
from batchyard.client.jobs import tasks
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.tasks import TaskCounts, is_accepted
from batchyard.dataplane.transport.service import Refused, ServiceError
from batchyard.dataplane.views import job_view
from batchyard.errors import BatchyardError

SATISFY = {"dependencyAction": "satisfy"}


def test_a_file_that_a_node_cannot_open_is_unreadable_and_a_lack_of_access_is_an_error():
    workspace = mock.Mock()
    workspace.batch.tail.side_effect = [ServiceError("GET", 403, {"code": "IOError"}), Refused("No role.")]
    assert node_metrics._read_node(workspace, mock.Mock(), has_gpus=False).freshness == "unreadable"
    with pytest.raises(Refused):
        node_metrics._read_node(workspace, mock.Mock(), has_gpus=False)


@pytest.mark.parametrize(
    ("conditions", "info", "expected"),
    [
        ({"exitCodes": [{"code": 3, "exitOptions": SATISFY}]}, {"exitCode": 3}, True),
        ({"exitCodes": [{"code": 3, "exitOptions": SATISFY}]}, {"exitCode": 4}, False),
        ({"exitCodes": [{"code": 3, "exitOptions": {}}], "default": SATISFY}, {"exitCode": 3}, False),
        ({"preProcessingError": SATISFY}, {}, True),
        ({"preProcessingError": SATISFY}, {"exitCode": 1}, False),
        ({"fileUploadError": SATISFY}, {"exitCode": 0, "failureInfo": {"code": "FileUploadAccessDenied"}}, True),
        ({"fileUploadError": SATISFY}, {"exitCode": 1}, False),
    ],
)
def test_the_exit_conditions_of_other_tools_are_read(conditions, info, expected):
    assert is_accepted({"exitConditions": conditions, "executionInfo": info}) == expected


def test_a_schedule_shows_the_priority_of_its_jobs():
    schedule = {"id": "s", "state": "active", "jobSpecification": {"priority": 500}}
    assert job_view(schedule, "cpu", TaskCounts(), None)["priority"] == 500


def test_only_a_generated_id_of_a_deleted_pool_leads_to_its_successor():
    pool = {"id": "cpu-1234abcd", "metadata": [{"name": "batchyard.pool", "value": "cpu"}]}
    workspace = Workspace(mock.Mock(**{"list.return_value": [pool]}), mock.Mock())
    assert workspace.serving_pool_id("cpu-0000ffff") == "cpu-1234abcd"
    with pytest.raises(BatchyardError, match="cpu-highmem no longer exists"):
        workspace.serving_pool_id("cpu-highmem")


def test_a_pool_of_the_same_name_that_the_stack_does_not_declare_is_no_successor():
    pool = {"id": "cpu-1234abcd", "metadata": [{"name": "batchyard.pool", "value": "cpu"}]}
    workspace = Workspace(mock.Mock(**{"list.return_value": [pool]}), mock.Mock(), outputs=mock.Mock(pools={}))
    with pytest.raises(BatchyardError, match="cpu-0000ffff no longer exists"):
        workspace.serving_pool_id("cpu-0000ffff")


def test_a_running_task_is_ended_only_after_a_slow_request_has_ended_a_queued_one(monkeypatch):
    ended = []

    def end_task(_batch, _job_id, task, *, delete):
        if task["state"] == "active":
            time.sleep(0.1)
        ended.append(task["id"])

    listed = [("job", {"id": "busy", "state": "running"}), ("job", {"id": "queued", "state": "active"})]
    monkeypatch.setattr(tasks, "list_whole", lambda *_: listed)
    monkeypatch.setattr(tasks, "end_task", end_task)
    monkeypatch.setattr(tasks, "Deletion", mock.Mock())
    tasks.TaskEnding(mock.Mock(), mock.Mock(), [], tasks.TaskFilter(), delete=False).run(lambda: None)
    assert ended == ["queued", "busy"]


def test_the_callers_threshold_for_a_rule_beats_the_configs_for_one_pool():
    config = {"batchyard:checks": {"thresholds": {"idle-nodes/cpu": "5h", "stuck-queue/cpu": "3h"}}}
    settings = Settings.read(config, thresholds=["idle-nodes/gpu=2h", "idle-nodes=1h"])
    assert settings.chosen_threshold("idle-nodes", "cpu") == timedelta(hours=1)
    assert settings.chosen_threshold("idle-nodes", "gpu") == timedelta(hours=2)
    assert settings.chosen_threshold("stuck-queue", "cpu") == timedelta(hours=3)


def test_a_bad_threshold_in_the_config_is_named():
    with pytest.raises(BatchyardError, match=r"checks\.thresholds\.idle-nodes.*unit"):
        Settings.read({"batchyard:checks": {"thresholds": {"idle-nodes": "soon"}}})
