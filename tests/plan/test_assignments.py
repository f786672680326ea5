"""The list of a stack's role assignments, and what an existing identity changes."""

import pytest

from batchyard.dataplane.pools.live_pool import _own_identity
from batchyard.plan.access.assignments import stack_assignments
from batchyard.plan.access.role_rights import RIGHTS, stand_in_for
from batchyard.plan.access.roles import Role
from batchyard.plan.job.settings import fixed_version
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.late import fill
from batchyard.plan.needs import ASSIGN_ROLES, group_actions, outside_actions
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.stack_context import StackContext
from tests.harness import ELSEWHERE, SIZE, spec_of

IDENTITY = f"{ELSEWHERE}/Microsoft.ManagedIdentity/userAssignedIdentities/id-one"
POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}}
STORAGE = {"containers": {"data": {}}}
BLOBS = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs"


def test_pools_that_share_an_identity_share_its_role_and_each_gives_its_reason():
    mounting = {**POOL, "mounts": {"data": {"container": "data"}}, "identity": IDENTITY}
    job = {"pool": "c", "logs": {"container": "data"}, "tasks": {"t": {"command": "id"}}}
    pools = {"a": mounting, "b": {**mounting, "identity": IDENTITY.upper()}, "c": {**POOL, "identity": IDENTITY}}
    assignments = stack_assignments(spec_of(storage=STORAGE, pools=pools, jobs={"j": job}))
    (shared,) = [each for each in assignments if each.holder.kind == "existingIdentity"]
    assert shared.grant.label == "blob-contributor.container.data"
    assert [reason.partition(":")[0] for reason in shared.reasons] == ["pools.a", "pools.b", "jobs.j"]


def test_another_identity_rolls_a_pool_and_renews_a_job_that_prepares_with_it_but_another_spelling_does_neither():
    def versions(identity):
        prepare = {"command": "id", "inputs": [{"container": "data"}]}
        jobs = {"prepared": {"pool": "cpu", "prepare": prepare}, "plain": {"pool": "cpu"}}
        spec = spec_of(storage=STORAGE, pools={"cpu": {**POOL, "identity": identity}}, jobs=jobs)
        host = TaskHost.of(spec.pools["cpu"])
        pool_hash = plan_pool("cpu", spec.pools["cpu"], StackContext(spec)).hash
        return pool_hash, *(fixed_version(job, {}, host.identity) for job in spec.jobs.values())

    hashes, prepared, plain = zip(*map(versions, (None, IDENTITY, f"{IDENTITY}2")), strict=True)
    assert (len(set(hashes)), len(set(prepared)), len(set(plain))) == (3, 3, 1)
    assert versions(IDENTITY) == versions(IDENTITY.upper())


@pytest.mark.parametrize(("pool", "names"), [({"identity": IDENTITY}, {}), ({}, {"identity": "id-{name}"})])
def test_a_submitted_job_uses_the_pools_identity_and_not_the_one_for_packages_whatever_their_names(pool, names):
    applications = {"solver": {"source": "examples/mpi/apps/solver"}}
    spec = spec_of(names=names, applications=applications, pools={"cpu": {**POOL, **pool, "applications": "solver"}})
    planned = plan_pool("cpu", spec.pools["cpu"], StackContext(spec)).inputs
    body = fill(planned, lambda late: f"/id-{late.kind}", lambda *parts: "".join(parts))
    in_other_order = [{"resourceId": each} for each in reversed(body["identity"]["userAssignedIdentities"])]
    assert _own_identity({**body, "identity": {"userAssignedIdentities": in_other_order}}) == "/id-identity"


@pytest.mark.parametrize(("mode", "assigns"), [(None, True), ("stack", True), ("External", False)])
def test_doctor_asks_for_the_right_to_assign_roles_unless_they_are_external(mode, assigns):
    mount = {"container": "data", "account": f"{ELSEWHERE}/Microsoft.Storage/storageAccounts/theirs"}
    spec = spec_of(roleAssignments=mode, pools={"cpu": {**POOL, "identity": IDENTITY, "mounts": {"data": mount}}})
    outside = outside_actions(spec)
    assert (ASSIGN_ROLES in group_actions(spec)) == assigns
    assert any(ASSIGN_ROLES in actions for actions in outside.values()) == assigns
    assert "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action" in outside[IDENTITY]


@pytest.mark.parametrize(
    ("role", "permissions", "suffices"),
    [
        (Role.BLOB_READER, [{"actions": ["*"]}], False),
        (Role.ACR_PULL, [{"actions": ["*/read"]}], True),
        (Role.ACR_PULL, [{"actions": ["*"], "notActions": ["microsoft.containerregistry/*"]}], False),
        (Role.BLOB_CONTRIBUTOR, [{"dataActions": [f"{BLOBS}/*"]}], True),
        (Role.BLOB_CONTRIBUTOR, [{"dataActions": [f"{BLOBS}/*"], "notDataActions": ["*/delete"]}], False),
        (
            Role.BLOB_CONTRIBUTOR,
            [{"dataActions": ["*"], "notDataActions": ["*/read"]}, {"dataActions": ["*/read"]}],
            True,
        ),
    ],
)
def test_other_roles_stand_in_for_one_if_together_they_allow_as_much(role, permissions, suffices):
    assert stand_in_for(role, permissions) == suffices


@pytest.mark.parametrize("role", Role)
def test_no_role_is_stood_in_for_by_nothing(role):
    assert RIGHTS[role].title and not stand_in_for(role, [])
