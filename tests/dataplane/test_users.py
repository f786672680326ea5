import threading
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from batchyard.dataplane.pools.users import Login, PoolUser, node_mark
from batchyard.plan.access.roles import Role
from batchyard.sandbox.readings.data_plane import FAR_EXPIRY, MISSING_USER
from tests.harness import eventually

KEY = "ssh-ed25519 AAAA"


def user(cloud, batch=None, **settings):
    return PoolUser(batch or cloud.batch, "cpu", Login("ops", **{"ssh_public_key": KEY, **settings}))


def test_every_node_gets_the_user_side_by_side_and_through_lost_replies(cloud, monkeypatch):
    cloud.project.faults(execute=False)
    cloud.pool(dedicated=20)
    nodes = cloud.idle_nodes(20)
    together, put = threading.Barrier(20, timeout=30), PoolUser.put
    monkeypatch.setattr(PoolUser, "put", lambda *args, **options: (together.wait(), put(*args, **options)))
    cloud.project.faults(execute=False, requests={"rate": 0.2, "seed": 1})
    reach = user(cloud).put_everywhere()
    cloud.project.faults()
    assert (reach.done, reach.missed) == (sorted(map(node_mark, nodes)), [])
    assert user(cloud).nodes_without([], counts_new_nodes=True) == 0
    user(cloud).delete_everywhere()
    assert user(cloud).nodes_without([], counts_new_nodes=True) == 20


@pytest.mark.parametrize("reading", FAR_EXPIRY.readings)
def test_a_user_without_an_expiry_gets_a_year_if_batch_refuses_more(cloud, reading):
    cloud.project.faults(readings={FAR_EXPIRY.name: reading})
    cloud.pool()
    (node,) = cloud.idle_nodes(1)
    for _ in ("added", "replaced"):
        assert user(cloud).put_everywhere().done == [node_mark(node)]
    assert any("refused its expiry" in line for line in cloud.progress) == (reading == "refused")


@pytest.mark.parametrize("reading", MISSING_USER.readings)
def test_what_counts_as_a_node_without_the_user(cloud, reading):
    cloud.project.faults(readings={MISSING_USER.name: reading})
    cloud.pool()
    (first,) = cloud.idle_nodes(1)
    known = user(cloud).put_everywhere().done
    cloud.batch.send("POST", "/pools/cpu/resize", {"targetDedicatedNodes": 2})
    cloud.idle_nodes(2)
    cloud.grant(reader := str(uuid.uuid4()), Role.BATCH_ACCOUNT_READER, cloud.account_id)
    for asking in (user(cloud), user(cloud, cloud.project.batch(cloud.url, reader))):
        assert [asking.nodes_without(known, counts_new_nodes=fixed) for fixed in (True, False)] == [1, 0]
    user(cloud).delete(first)
    user(cloud).delete(first)
    assert user(cloud).nodes_without(known, counts_new_nodes=False) == 1
    expired = user(cloud, expires=datetime.now(UTC) - timedelta(days=1))
    assert (expired.nodes_without(known, counts_new_nodes=True), expired.put_everywhere().done) == (0, [])
    assert PoolUser(cloud.batch, "gone", Login("ops")).nodes_without([], counts_new_nodes=True) is None


def test_a_change_waits_for_a_rebooting_node_and_reports_one_that_batch_will_not_change(cloud):
    cloud.pool(dedicated=2)
    rebooting, offline = cloud.idle_nodes(2)
    known = user(cloud).put_everywhere().done
    cloud.project.faults(bootSeconds=1)
    cloud.batch.send("POST", f"/pools/cpu/nodes/{rebooting}/reboot")
    cloud.batch.send("POST", f"/pools/cpu/nodes/{offline}/disablescheduling")
    eventually(lambda: cloud.batch.get(f"/pools/cpu/nodes/{rebooting}")["state"] == "starting")
    reach = user(cloud, ssh_public_key="ssh-ed25519 BBBB").put_everywhere(known)
    assert (reach.done, reach.missed) == ([node_mark(rebooting)], [node_mark(offline)])
    assert f"left as it was on {offline}, which is offline" in cloud.progress[-1]


def test_a_user_without_an_expiry_outlasts_batchs_default_of_a_day():
    assert Login("ops", ssh_public_key=KEY).settings == {"expiryTime": "2099-12-31T00:00:00Z", "sshPublicKey": KEY}
