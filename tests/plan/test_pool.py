import pytest

from batchyard.plan.grants import pool_grants
from batchyard.plan.pool import plan_pool
from tests.harness import SIZE, assert_golden, spec_of

BASE = {
    "vmSize": SIZE,
    "nodes": {"dedicated": 2, "spot": 1},
    "mounts": {"in": {"container": "data", "readOnly": True}, "out": {"container": "data"}},
    "startTask": {"commands": ["echo 'a'"], "env": {"KEY": {"secret": "key"}}},
}


def pool(**changes):
    storage = {"containers": {"data": {}, "more": {}}}
    return spec_of(secrets=["key"], storage=storage, pools={"cpu": {**BASE, **changes}}).pools["cpu"]


def plan(**changes):
    return plan_pool("cpu", pool(**changes), subnet="nodes", owner="o/p/s")


def test_the_body_and_hash_are_stable():
    assert_golden("pool", {"id": plan().id, "inputs": plan().inputs, "grants": [g.label for g in pool_grants(pool())]})


@pytest.mark.parametrize(
    "change",
    [
        {"vmSize": "Standard_D4ds_v5"},
        {"taskSlots": 2},
        {"mounts": {"in": {"container": "more"}}},
        {"startTask": {**BASE["startTask"], "commands": ["echo b"]}},
        {"rollout": {"revision": 1}},
    ],
)
def test_a_roll_field_changes_the_id(change):
    assert plan(**change).id != plan().id


@pytest.mark.parametrize(
    "change",
    [
        {"nodes": {"spot": 9}},
        {"readiness": {"timeout": "1h"}},
        {"rollout": {"drainTimeout": "1h"}},
        {"vmSize": SIZE.upper(), "taskSlots": "1"},
        {"mounts": dict(reversed(BASE["mounts"].items()))},
    ],
)
def test_a_live_field_or_a_respelling_keeps_the_id(change):
    assert plan(**change).id == plan().id
