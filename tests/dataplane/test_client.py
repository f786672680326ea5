import socket
import uuid
from datetime import timedelta

import pytest
from azure.core.exceptions import ServiceResponseError

from batchyard.dataplane.masking.logs import log_tail, mask
from batchyard.dataplane.transport import service
from batchyard.dataplane.transport.client import Batch, any_of
from batchyard.dataplane.transport.service import ServiceError, Unreachable
from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from tests.harness import eventually


def test_a_new_role_is_waited_for(cloud):
    principal, progress = str(uuid.uuid4()), []
    cloud.grant(principal, Role.BATCH_ACCOUNT_READER, cloud.account_id)

    def lift_delay(line):
        progress.append(line)
        cloud.project.faults()

    cloud.project.faults(roleDelaySeconds=1000)
    assert list(cloud.project.batch(cloud.url, principal, progress=lift_delay).list("/jobs")) == []
    assert "waiting for access" in progress[0]


def test_a_missing_role_is_named_after_the_wait(cloud):
    principal = str(uuid.uuid4())
    cloud.grant(principal, Role.BATCH_ACCOUNT_READER, cloud.account_id)
    with pytest.raises(BatchyardError, match=r"(?s)after 1s.*403.*Azure Batch Data Contributor.*account\.deployers"):
        cloud.project.batch(cloud.url, principal, access_seconds=1).send("POST", "/jobs", {"id": "a"})


def test_errors_carry_the_services_code(cloud):
    with pytest.raises(ServiceError, match="PropertyName: id") as failure:
        cloud.batch.send("POST", "/jobs", {"id": "a b", "poolInfo": {"poolId": "p"}})
    assert (failure.value.status, failure.value.code) == (400, "InvalidPropertyValue")


def test_an_unreachable_account_fails_after_bounded_tries(cloud, monkeypatch):
    monkeypatch.setattr(service, "_BACK_OFF", lambda _: 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="Could not reach"):
            cloud.project.batch(f"https://127.0.0.1:{closed.getsockname()[1]}").get("/jobs")


def test_lists_follow_pages_and_filters_keep_text_as_text(cloud):
    for name in "abcde":
        cloud.outside_job(name, "it's & more" if name != "c" else "other")
    found = cloud.batch.list("/jobs", where=any_of("executionInfo/poolId", "it's & more"), page_size=2)
    assert [job["id"] for job in found] == ["a", "b", "d", "e"]


def test_the_tail_of_a_long_log_has_no_part_of_a_secret(cloud):
    cloud.pool()
    secret = "S3CRET" * 2000
    cloud.outside_job("j", "cpu", t=f"sh -c 'for i in 1 2 3; do echo {secret}; done; printf \"\\033[31mlast é\"'")
    eventually(lambda: cloud.task("j", "t")["state"] == "completed")
    tail = log_tail(cloud.batch, "/jobs/j/tasks/t/files/stdout.txt", [secret])
    assert tail.endswith("[secret]\n[31mlast é") and "S3" not in tail and "ET" not in tail


def test_each_line_of_a_secret_is_masked():
    assert mask("bad key: line-two-of-it", ["line-one-of-it\nline-two-of-it\n"]) == "bad key: [secret]"


def test_an_account_that_never_answers_is_given_up_by_the_clock(monkeypatch):
    class Silent:
        requests = 0

        def send_request(self, *_, **__):
            self.requests += 1
            raise ServiceResponseError("Read timed out.")

    monkeypatch.setattr(service, "_SILENT_SECONDS", 0)
    with pytest.raises(Unreachable, match=r"Could not reach https://127\.0\.0\.1: Read timed out"):
        Batch("https://127.0.0.1", silent := Silent(), timedelta(0), print).get("/jobs")
    assert silent.requests == 2
