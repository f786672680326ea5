"""A principal that a container lists by its object id, and that is also a pool's identity."""

import pytest

from batchyard.plan.access.twice_held_roles import RoleHolders, twice_held_refusals
from tests.harness import ELSEWHERE, SIZE, spec_of

IDENTITY = f"{ELSEWHERE}/Microsoft.ManagedIdentity/userAssignedIdentities/nodes"
ITS_ID = "1c5f3c69-0000-4000-8000-000000000001"
OTHER_ID = "3f8a6c1d-0000-4000-8000-000000000002"


def holders(*, writer=None, reader=None, mounts=False, deployer=OTHER_ID, **sections):
    container = {
        key: {"team": {"principalId": value}} for key, value in (("writers", writer), ("readers", reader)) if value
    }
    pool = {"vmSize": SIZE, "nodes": {"dedicated": 1}, "identity": IDENTITY}
    if mounts:
        pool["mounts"] = {"data": {"container": "data"}}
    spec = spec_of(storage={"containers": {"data": container}}, pools={"cpu": pool}, **sections)
    return RoleHolders.from_text(RoleHolders.of(spec, deployer).as_text())


def refusals(old, new):
    return list(twice_held_refusals(holders(**old), holders(**new), {IDENTITY: ITS_ID.upper()}.get))


LISTED = {"writer": ITS_ID}
MOUNTS = {"mounts": True}
STACK = {"roleAssignments": "stack"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (MOUNTS, LISTED | MOUNTS, "Azure refuses a role twice"),
        (LISTED, LISTED | MOUNTS, "Azure refuses a role twice"),
        (MOUNTS, LISTED, "Azure refuses a role twice"),
        ({}, MOUNTS | {"deployer": ITS_ID}, "Azure refuses a role twice"),
        (LISTED, MOUNTS, "would take the role from the identity"),
        (LISTED, MOUNTS | STACK, "would take the role from the identity"),
        (LISTED, MOUNTS | {"roleAssignments": "external"}, "would take the role from the identity"),
    ],
)
def test_a_role_that_azure_native_would_repeat_or_take_away_is_refused(old, new, cause):
    (refusal,) = refusals(old, new)
    assert cause in refusal and "The identity nodes gets blob-contributor.container.data" in refusal


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (LISTED, LISTED | MOUNTS | STACK),
        (LISTED | MOUNTS | STACK, MOUNTS | STACK),
        (MOUNTS, LISTED | STACK),
        (MOUNTS, MOUNTS | {"writer": OTHER_ID}),
        (MOUNTS, MOUNTS | {"reader": ITS_ID}),
        (LISTED, {}),
    ],
)
def test_the_advised_steps_and_other_roles_or_principals_pass(old, new):
    assert refusals(old, new) == []
