import pytest

from batchyard.checks import check_config
from tests.harness import ROOT, SIZE

POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}}
SOMEONE = {"principalId": "00000000-0000-0000-0000-000000000001"}


def pool(**keys):
    return {"pools": {"cpu": {**POOL, **keys}}}


def tasks(job=None, on=None, **entries):
    return {**pool(**(on or {})), "jobs": {"j": {"pool": "cpu", "tasks": entries, **(job or {})}}}


def sweep(command, **product):
    return {"command": command, "sweep": {"product": product}}


def subnets(**ranges):
    return {"network": {"subnets": {name: {"cidr": cidr} for name, cidr in ranges.items()}}}


CASES = [
    (
        "repeated-principal",
        "account.readers.b.principalId",
        {"account": {"readers": {"a": SOMEONE, "b": SOMEONE}}},
        {"account": {"readers": {"a": SOMEONE}, "deployers": {"b": SOMEONE}}},
    ),
    ("subnet-range", "network.subnets.a.cidr", subnets(a="10.41.0.0/24"), subnets(a="10.40.0.0/24")),
    ("subnet-range", "network.subnets.a.cidr", subnets(a="10.40.0.0/30"), subnets(a="10.40.0.0/29")),
    (
        "subnet-range",
        "network.subnets.b.cidr",
        subnets(a="10.40.0.0/20", b="10.40.15.0/24"),
        subnets(a="10.40.0.0/20", b="10.40.16.0/24"),
    ),
    (
        "subnet-not-chosen",
        "pools.cpu.subnet",
        subnets(a="10.40.0.0/24", b="10.40.1.0/24") | pool(),
        subnets(a="10.40.0.0/24", nodes="10.40.1.0/24") | pool(),
    ),
    ("name-clash", "pools.cpu", {"pools": {"cpu": POOL, "CPU": POOL}}, {"pools": {"cpu": POOL, "GPU": POOL}}),
    (
        "name-clash",
        "jobs.j.tasks.a-2",
        tasks(a=sweep("id", i=[1, 2]), **{"a-2": {"command": "id"}}),
        tasks(a=sweep("id", i=[1, 2]), **{"a-3": {"command": "id"}}),
    ),
    (
        "start-task-too-long",
        "pools.cpu.startTask",
        pool(startTask={"commands": ["x" * 33_000]}),
        pool(startTask={"commands": ["x" * 30_000]}),
    ),
    (
        "too-many-tasks",
        "jobs.j.tasks",
        tasks(a=sweep("id", i={"from": 1, "to": 10**12})),
        tasks(a=sweep("id", i={"from": 1, "to": 10**6})),
    ),
    (
        "unknown-reference",
        "jobs.j.tasks.b.dependsOn",
        tasks(b={"command": "id", "dependsOn": "a"}),
        tasks(a={"command": "id"}, b={"command": "id", "dependsOn": "a"}),
    ),
    (
        "unknown-parameter",
        "jobs.j.tasks.a.command",
        tasks(a={"command": "echo {{.Id}}"}),
        tasks(a={"command": r"echo \{{.Id}}"}),
    ),
    (
        "parameter-misplaced",
        "jobs.j.tasks.a.sweep.product.i",
        tasks(a=sweep("echo $(( {{i}} ))", i=[1, "a[$(id)]"])),
        tasks(a=sweep("echo $(( {{i}} ))", i=[1, -2])),
    ),
    (
        "task-needs-more-slots",
        "jobs.j.tasks.a.slots",
        tasks(a={"command": "id", "slots": 2}),
        tasks(on={"taskSlots": 2}, a={"command": "id", "slots": 2}),
    ),
    (
        "job-without-nodes",
        "jobs.j.wait",
        tasks({"wait": True}, {"nodes": {}}, a={"command": "id"}),
        tasks({"wait": True}, a={"command": "id"}),
    ),
]


@pytest.mark.parametrize(("rule", "path", "failing", "passing"), CASES, ids=[case[0] for case in CASES])
def test_rule(rule, path, failing, passing):
    assert [(finding.rule, finding.path) for finding in check_config(failing, ["s"], ROOT)[1]] == [(rule, path)]
    assert check_config(passing, ["s"], ROOT)[1] == []
