"""Looking for roles that someone else assigns, and assigning those that may be there already."""

import uuid
from datetime import timedelta

import pytest

from batchyard.dataplane.role_assignments import RoleAssignments
from batchyard.dataplane.transport.sign_in import SignIn, signed_pipeline
from batchyard.errors import BatchyardError
from batchyard.plan.access.needed_role import NeededRole
from batchyard.plan.access.roles import Role
from batchyard.plan.clouds import PUBLIC
from tests.roles import assigned

TEAM = "7ea40000-0000-4000-8000-000000000001"
OTHER_TEAM = "7ea40000-0000-4000-8000-000000000002"


@pytest.fixture
def assignments(cloud):
    sign_in = SignIn({}, cloud.project.environment())
    url = sign_in.resource_manager(PUBLIC)
    pipeline = signed_pipeline(url, sign_in.credential(PUBLIC), PUBLIC.resource_manager)
    return RoleAssignments(url, pipeline, timedelta(0), cloud.progress.append)


@pytest.fixture
def needed(cloud):
    cloud.create(
        "storage:StorageAccount",
        accountName=cloud.name,
        location="westeurope",
        kind="StorageV2",
        sku={"name": "Standard_LRS"},
    )
    container = cloud.create("storage:BlobContainer", accountName=cloud.name, containerName="data")
    return NeededRole(str(uuid.uuid4()), Role.BLOB_READER, container["id"], "/identities/id-pool")


def test_a_wider_scope_a_wider_role_and_a_group_all_count_and_nothing_less_does(cloud, assignments, needed):
    cloud.project.faults(subscription={"roles": ["Owner"], "groups": {TEAM: [needed.principal_id], OTHER_TEAM: []}})
    cloud.grant(OTHER_TEAM, Role.BLOB_READER, needed.scope)
    cloud.grant(needed.principal_id, Role.BLOB_READER, cloud.account_id)
    cloud.grant(needed.principal_id, Role.SECRETS_OFFICER, needed.scope)
    assert assignments.is_held(needed) is False
    for principal, role, scope in [
        (needed.principal_id, Role.BLOB_READER, cloud.group_id),
        (needed.principal_id, Role.BLOB_CONTRIBUTOR, needed.scope),
        (TEAM, Role.BLOB_CONTRIBUTOR, cloud.group_id),
    ]:
        made = cloud.grant(principal, role, scope)
        assert assignments.is_held(needed) is True
        assignments.remove(made["id"])
    # Azure does not say which groups a group is in.
    assert assignments.is_held(NeededRole(TEAM, needed.role, needed.scope)) is None
    assert assignments.is_held(NeededRole(OTHER_TEAM, needed.role, needed.scope)) is True


def test_a_missing_role_is_named_and_a_new_one_is_waited_for(cloud, assignments, needed):
    with pytest.raises(BatchyardError) as failure:
        assignments.require([needed], timedelta(0), "Ask for them.")
    line = f"- the identity id-pool ({needed.principal_id}) needs Storage Blob Data Reader on {needed.scope}\n"
    assert line in str(failure.value)
    cloud.project.faults(roleDelaySeconds=1)
    cloud.grant(needed.principal_id, needed.role, needed.scope)
    assert assignments.require([needed], timedelta(seconds=60), "Ask for them.") == []


def test_a_contributor_of_only_the_group_can_tell_what_other_roles_allow(cloud, assignments, needed):
    cloud.grant(TEAM, Role.SECRETS_OFFICER, cloud.group_id)
    groups = {TEAM: [needed.principal_id]}
    cloud.project.faults(subscription={"roles": [], "groupRoles": {cloud.name: ["Contributor"]}, "groups": groups})
    is_held = assignments.is_held(needed)
    cloud.project.faults()
    assert is_held is False


def test_a_role_that_the_caller_may_not_see_is_not_taken_for_missing(cloud, assignments, needed):
    cloud.project.faults(subscription={"deniedActions": ["Microsoft.Authorization/roleAssignments/read"]})
    assert assignments.require([needed], timedelta(0), "Ask for them.") == [needed]


@pytest.mark.parametrize("own_role", ["Owner", "Contributor"])
def test_a_role_that_someone_else_has_assigned_is_neither_assigned_nor_removed(cloud, assignments, needed, own_role):
    cloud.grant(needed.principal_id, needed.role, needed.scope)
    before = assigned(cloud.project)
    cloud.project.faults(subscription={"roles": [own_role]})
    assignments.assign(needed.assignment_id("org/project/dev"), needed)
    assignments.remove(needed.assignment_id("org/project/dev"))
    cloud.project.faults()
    assert assigned(cloud.project) == before


def test_assigning_can_be_repeated_and_is_refused_by_name(cloud, assignments, needed):
    assignment_id = needed.assignment_id("org/project/dev")
    cloud.project.faults(subscription={"roles": ["Contributor"]})
    with pytest.raises(
        BatchyardError, match=r"(?s)id-pool .* needs Storage Blob Data Reader.*roleAssignments to external"
    ):
        assignments.assign(assignment_id, needed)
    cloud.project.faults()
    for _ in range(2):
        assignments.assign(assignment_id, needed)
    assert assignments.is_held(needed)
    for _ in range(2):
        assignments.remove(assignment_id)
    assert not assignments.is_held(needed)
