"""Pools that a stack names with `existing`: what the config alone shows, and what a look at the pool adds."""

import pytest

from batchyard.checks import check_config
from batchyard.checks.existing_pool import FoundPool, check_found_pool, check_work_on
from batchyard.dataplane.pools.live_pool import LivePool
from batchyard.plan.access.assignments import stack_assignments
from batchyard.plan.access.roles import Role
from batchyard.spec import ExistingPoolSpec, StackSpec
from tests.harness import ELSEWHERE, ROOT, SIZE, spec_of

ACCOUNT = {"existing": f"{ELSEWHERE}/Microsoft.Batch/batchAccounts/theirs"}
FIRST = f"{ELSEWHERE}/Microsoft.ManagedIdentity/userAssignedIdentities/first"
SECOND = f"{ELSEWHERE}/Microsoft.ManagedIdentity/userAssignedIdentities/second"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
OWN = {"vmSize": SIZE, "nodes": {"dedicated": 1}}
READS = {"command": "id", "inputs": {"container": "data"}}
WRITES = {"command": "id", "outputs": {"files": "out", "container": "data"}}


def stack(*, more_pools=None, identity=FIRST, **sections):
    return {
        "account": ACCOUNT,
        "storage": {"containers": {"data": {}}},
        "pools": {"old": {"existing": "Legacy", "identity": identity}, **(more_pools or {})},
        **sections,
    }


def job(task, **keys):
    return {"jobs": {"j": {"pool": "old", "tasks": {"t": task}, **keys}}}


def user_of(pool):
    return stack(more_pools={"own": OWN}, users={"ops": {"sshPublicKey": KEY, "pools": pool}})


def with_private_storage(**network):
    storage = {"publicAccess": False, "containers": {"data": {}}}
    return stack(storage=storage, network={"privateEndpoints": ["blob"], **network}, **job(WRITES))


THEIR_NETWORK = {"subnets": {"nodes": f"{ELSEWHERE}/Microsoft.Network/virtualNetworks/spoke/subnets/batch"}}
EXISTING_POOL_CASES = [
    ("existing-pool-network", "jobs.j", with_private_storage(), with_private_storage(existing=THEIR_NETWORK)),
    ("existing-pool", "pools.old.existing", stack(account={}), stack()),
    (
        "existing-pool",
        "pools.other.existing",
        stack(more_pools={"other": {"existing": "legacy"}}),
        stack(more_pools={"other": {"existing": "legacy2"}}),
    ),
    (
        "existing-pool",
        "pools.own.poolId",
        stack(more_pools={"own": {**OWN, "poolId": "legacy"}}),
        stack(more_pools={"own": {**OWN, "poolId": "twin"}}),
    ),
    ("existing-pool", "users.ops.pools[0]", user_of("old"), user_of("own")),
    ("existing-pool", "jobs.j", stack(**job({"command": "id", "inputs": {"file": "LICENSE"}})), stack(**job(READS))),
    ("existing-pool", "jobs.j", stack(identity=None, **job(READS)), stack(identity=None, **job({"command": "id"}))),
    ("name-clash", "pools.old", stack(more_pools={"OLD": OWN}), stack(more_pools={"own": OWN})),
    ("conflicting-keys", "pools.a.vmSize", stack(more_pools={"a": {"existing": "a", **OWN}}), stack()),
    ("unknown-key", "pools.a.taskSlots", stack(more_pools={"a": {"existing": "a", "taskSlots": 2}}), stack()),
    ("missing-key", "pools.a.existing", stack(more_pools={"a": {"existing": None}}), stack()),
    ("unknown-key", "existingPools", stack(existingPools={"a": {"existing": "a"}}), stack()),
]


@pytest.mark.parametrize(
    ("path", "sections"),
    [
        ("nextflow.pool", {"nextflow": {"pool": "old", "container": "data"}}),
        ("slurm.partitions.p.pools.old", {"slurm": {"partitions": {"p": {"pools": {"old": {"maxNodes": 1}}}}}}),
        ("account.submitters.head.pool", {"account": {**ACCOUNT, "submitters": {"head": {"pool": "old"}}}}),
    ],
)
def test_only_jobs_and_schedules_can_use_an_existing_pool(path, sections):
    findings = check_config(stack(**sections), [], ROOT)[1]
    assert ("existing-pool", path) in [(finding.rule, finding.path) for finding in findings]


def test_a_program_gives_an_existing_pool_among_the_others():
    spec = StackSpec(pools={"old": ExistingPoolSpec(existing="legacy"), "own": OWN})
    assert (list(spec.pools), list(spec.existing_pools)) == (["own"], ["old"])


def found(identities=(FIRST,), owner=None, is_deleting=False, **body):
    shown = {"id": "Legacy", "vmSize": SIZE, "targetDedicatedNodes": 1, **body}
    shown["virtualMachineConfiguration"] = {"nodeAgentSKUId": "batch.node.ubuntu 24.04"}
    return FoundPool(LivePool.of(shown).spec, owner, is_deleting, identities)


@pytest.mark.parametrize(
    ("pool", "identity", "expected"),
    [
        (found(), None, []),
        (found(), FIRST.upper(), []),
        (found(targetDedicatedNodes=0, enableAutoScale=True), None, []),
        (found(targetDedicatedNodes=0), None, [("warning", "asks for no nodes")]),
        (found(owner="farm/prod"), None, [("error", "farm/prod made this pool")]),
        (found(is_deleting=True), None, [("error", "is deleting")]),
        (found(), SECOND, [("error", "does not have this identity")]),
    ],
)
def test_a_pool_is_judged_by_what_azure_shows(pool, identity, expected):
    assert_findings(check_found_pool("old", ExistingPoolSpec(existing="legacy", identity=identity), pool), expected)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({"command": "id"}, []),
        ({"command": "id", "slots": 2}, [("error", "slot")]),
        ({"command": "id", "image": "alpine"}, [("error", "container")]),
    ],
)
def test_a_job_is_judged_against_the_pool(task, expected):
    spec = spec_of(**stack(**job(task)))
    assert_findings(check_work_on(found().spec, "j", spec.jobs["j"]), expected)


def test_the_pools_identity_is_listed_with_the_roles_that_its_jobs_need():
    assignments = stack_assignments(spec_of(**stack(**job(WRITES))))
    assert [each.grant.role for each in assignments if each.holder.name == FIRST] == [Role.BLOB_CONTRIBUTOR]


def assert_findings(findings, expected):
    findings = list(findings)
    assert [finding.severity for finding in findings] == [severity for severity, _ in expected], findings
    for finding, (_, words) in zip(findings, expected, strict=True):
        assert words in finding.message
