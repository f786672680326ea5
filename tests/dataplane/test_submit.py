"""Answers that the sandbox does not give."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from batchyard.dataplane.jobs import submit as submission
from batchyard.dataplane.transport.service import Service
from batchyard.errors import BatchyardError


class Endpoint(Service):
    def __init__(self, answer):
        super().__init__("", None, timedelta(0), print)
        self.answer = answer
        self.requests = []

    def send(self, _method, _path, body):
        self.requests.append(body)
        results = [{"taskId": task["id"], **self.answer(task["id"])} for task in json.loads(body)["value"]]
        reply = {"value": [result for result in results if "status" in result]}
        return SimpleNamespace(content=json.dumps(reply).encode())


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(submission.time, "sleep", lambda _: None)


def tasks(count, size=1):
    return ({"id": str(n), "commandLine": "é" * size} for n in range(count))


def test_collections_keep_to_both_limits():
    for count, size in ((250, 1), (20, 50_000)):
        endpoint = Endpoint(lambda _: {"status": "Success"})
        submission.submit(endpoint, "j", tasks(count, size))
        lengths = [len(json.loads(body)["value"]) for body in endpoint.requests]
        assert sum(lengths) == count and max(lengths) <= 100 and max(map(len, endpoint.requests)) < 10**6


def test_only_unconfirmed_tasks_are_sent_again():
    first_answers = {
        "1": {"status": "serverError"},
        "2": {},
        "3": {"status": "clientError", "error": {"code": "TaskExists"}},
    }
    endpoint = Endpoint(lambda task_id: first_answers.pop(task_id, {"status": "success"}))
    submission.submit(endpoint, "j", tasks(5))
    assert [task["id"] for task in json.loads(endpoint.requests[-1])["value"]] == ["1", "2"]


@pytest.mark.parametrize(("status", "requests"), [("ServerError", 8), ("ClientError", 1)])
def test_a_lasting_error_is_reported_after_bounded_tries(status, requests):
    endpoint = Endpoint(lambda _: {"status": status, "error": {"code": "Why"}})
    with pytest.raises(BatchyardError, match="Why"):
        submission.submit(endpoint, "j", tasks(1))
    assert len(endpoint.requests) == requests


@pytest.mark.parametrize("status", ["ServerError", "ClientError"])
def test_a_secret_that_the_error_of_one_task_quotes_is_masked(status):
    error = {"code": "InvalidPropertyValue", "values": [{"key": "PropertyValue", "value": "open-sesame"}]}
    endpoint = Endpoint(lambda _: {"status": status, "error": error}).hiding(["open-sesame"])
    with pytest.raises(BatchyardError, match=r"InvalidPropertyValue.*PropertyValue") as raised:
        submission.submit(endpoint, "j", tasks(1))
    assert "open-sesame" not in str(raised.value)
