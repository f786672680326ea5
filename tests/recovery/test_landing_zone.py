"""Recovering a stack that has chosen names, or identities that exist."""

import pytest

from batchyard.plan.access.needed_role import NeededRole
from batchyard.plan.late import Late
from batchyard.recovery.plan import UPDATE_FAILED
from batchyard.recovery.role_places import Place, RolePlaces
from tests.harness import spec_of
from tests.recovery.states import entry_of, interrupted, killed_making, plan_for


@pytest.mark.parametrize("is_ours", [True, False])
def test_an_account_with_a_chosen_name_is_taken_in_only_if_it_has_the_stacks_auto_storage(is_ours):
    account = entry_of("BatchAccount")
    named = account.changed(inputs={**account.inputs, "accountName": "baprod001"})
    storage_id = entry_of("StorageAccount", "batch.auto-storage").id
    # The group is the company's, so lying in it proves nothing.
    entries = [
        each.changed(external=True) if each.token == "resources:ResourceGroup" else each
        for each in killed_making(account).entries
    ]
    state = interrupted(entries, creating=[named])
    found = {"properties": {"autoStorage": {"storageAccountId": storage_id if is_ours else f"{storage_id}2"}}}
    (step,) = plan_for(state, found).steps
    assert step.needs_a_person != is_ours


@pytest.mark.parametrize("duty", ["assign", "record"])
def test_a_role_that_was_being_assigned_is_taken_in_so_that_a_revert_removes_it(duty):
    native = entry_of("RoleAssignment")
    kind = "pulumi-python:dynamic/batchyard:RoleAssignment"
    inputs = {**native.inputs, "duty": duty, "owner": "org/project/dev"}
    entry = native.changed(type=kind, urn=native.urn.replace(native.type, kind), inputs=inputs)
    state = interrupted(killed_making(native).entries, creating=[entry])
    adopted = [(each.id, each.outputs["drift"]) for each in plan_for(state).state.entries if each.type == kind]
    own_id = NeededRole.read(inputs).assignment_id("org/project/dev")
    assert adopted == ([(own_id, UPDATE_FAILED)] if duty == "assign" else [])


def test_the_id_of_a_named_resource_that_is_yet_to_be_made_has_the_subscription_of_the_state():
    group = entry_of("ResourceGroup").changed(id="/subscriptions/ours/resourceGroups/rg")
    spec = spec_of(resourceGroup={"name": "rg"}, names={"storage": "stdata"}, storage={"containers": {"data": {}}})
    place = RolePlaces(spec, [group], None).scope(Late("storage"))
    assert place == Place(f"{group.id}/providers/Microsoft.Storage/storageAccounts/stdata", exists=False)
