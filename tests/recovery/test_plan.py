"""What a recovery plans for each kind of step that a deploy was killed in."""

import re

import pytest

from batchyard.dynamic.provider import UPDATE_FAILED
from batchyard.recovery.arm_ids import PATHS, arm_id, subscription_in
from batchyard.recovery.note import has_note, with_note_applied
from batchyard.sandbox.arm.types import TYPES
from tests.harness import ROOT
from tests.recovery.states import DEPLOYED, MARKED, entry_of, interrupted, killed_making, plan_for, recovered

AZURE = [each for each in DEPLOYED.entries if each.token]
SECRET = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "ciphertext": "v1:x"}
BEFORE = "2026-12-26T06:59:59.1234567Z"
AFTER = "2026-12-26T07:00:01Z"


def everything_but(*entries):
    return [each for each in DEPLOYED.entries if each not in entries]


def with_inputs(entry, **inputs):
    return entry.changed(inputs={**entry.inputs, **inputs})


def is_taken(state, found):
    (operation,) = state.operations
    plan = plan_for(state, found)
    assert plan.removals == []
    return any(each.urn == operation.entry.urn for each in plan.state.entries)


def in_existing_group(entry):
    """Returns the state of a deploy that was killed while it made its first resource in Azure, which is `entry`."""
    return interrupted(
        [each for each in DEPLOYED.entries if not (each.token or each.kind)],
        creating=[entry.changed(dependencies=None, propertyDependencies=None)],
    )


def test_every_type_has_the_id_that_resource_manager_gives_it():
    assert {token: kind.path for token, kind in TYPES.items()} == PATHS
    assert {each.token for each in AZURE} <= set(PATHS)
    for entry in AZURE:
        assert entry.is_batchyards
        assert arm_id(entry, subscription_in(DEPLOYED.entries, entry)) == entry.id


def test_a_secret_in_an_id_is_named_and_left():
    subnet = with_inputs(entry_of("Subnet"), subnetName=SECRET)
    (step,) = plan_for(in_existing_group(subnet)).steps
    assert step.needs_a_person and "cannot be worked out" in step.text


@pytest.mark.parametrize("entry", AZURE, ids=lambda entry: entry.label)
def test_what_a_first_deploy_was_making_is_taken_if_azure_has_it(entry):
    state = killed_making(entry)
    taken = recovered(state).entries[-1]
    assert (taken.urn, taken.id, taken.inputs) == (entry.urn, entry.id, entry.inputs)
    assert bool(taken.fields.get("initErrors")) == ("RunCommand" in entry.type)
    assert recovered(state, found=None).entries == state.entries


def test_generated_names_are_known_in_a_group_that_is_not_the_stacks():
    generated = [each for each in AZURE if re.search("Name", " ".join(each.fields.get("ignoreChanges", [])))]
    assert len(generated) > 20
    assert [each.label for each in generated if not is_taken(in_existing_group(each), {"id": each.id})] == []


@pytest.mark.parametrize(
    ("found", "is_ours"),
    [({}, False), ({"createdTime": None}, False), ({"createdTime": BEFORE}, False), ({"createdTime": AFTER}, True)],
)
def test_a_group_with_a_chosen_name_is_taken_only_if_the_deploy_made_it(found, is_ours):
    group = with_inputs(entry_of("ResourceGroup"), resourceGroupName="batch-2024010101")
    assert is_taken(in_existing_group(group), found) == is_ours


def test_a_recent_change_does_not_vouch_for_a_time_of_creation_without_a_zone():
    group = with_inputs(entry_of("ResourceGroup"), resourceGroupName="batch-2024010101")
    found = {"createdTime": "2020-01-01T00:00:00", "properties": {"lastModifiedTime": AFTER}}
    assert not is_taken(in_existing_group(group), found)


def test_what_was_there_before_is_never_taken():
    assert not is_taken(in_existing_group(entry_of("PrivateZone")), {})
    assert not is_taken(in_existing_group(with_inputs(entry_of("BatchAccount"), accountName="theirs")), {})
    container = killed_making(entry_of("BlobContainer"))
    assert not is_taken(container, {"properties": {"lastModifiedTime": BEFORE}})
    assert is_taken(container, {"properties": {"lastModifiedTime": AFTER}})
    pool = killed_making(entry_of("Pool", "render"))
    assert not is_taken(pool, {"properties": {}})
    assert not is_taken(pool, {"properties": {"metadata": [{"name": "batchyard.owner", "value": "organization/b/c"}]}})


def test_a_pool_that_the_state_has_under_another_name_is_not_taken_twice():
    pool = entry_of("Pool", "render")
    renamed = pool.changed(urn=pool.urn.replace("::render", "::painter"))
    assert not is_taken(interrupted(DEPLOYED.entries, creating=[renamed]), MARKED)


def test_a_create_that_failed_in_azure_is_repeated_as_an_update():
    state = recovered(killed_making(entry_of("VirtualMachine")), {"properties": {"provisioningState": "Failed"}})
    assert state.entries[-1].fields["initErrors"]


def test_a_role_assignment_that_was_to_replace_another_is_removed():
    old = entry_of("RoleAssignment")
    state = interrupted(DEPLOYED.entries, creating=[with_inputs(old, roleAssignmentName="new", principalId="other")])
    assert [each.id for each in plan_for(state).removals] == [old.id.rpartition("/")[0] + "/new"]
    assert recovered(state).entries == DEPLOYED.entries


@pytest.mark.parametrize("kind", ["Job", "Schedule", "NodeUser", "SlurmJob"])
def test_work_that_was_being_made_changed_or_removed_is_updated_by_any_next_deploy(kind):
    entry = entry_of(kind)
    for state in (
        killed_making(entry),
        interrupted(DEPLOYED.entries, updating=[with_inputs(entry, poolId="new")]),
        interrupted(DEPLOYED.entries, deleting=[entry]),
    ):
        after = entry_of(kind, entry.name, recovered(state))
        assert (after.id, after.outputs["poolId"]) == (entry.id, entry.inputs["poolId"])
        assert after.fields["initErrors"] and after.outputs["__provider"]
        assert after.outputs["drift"] == UPDATE_FAILED


@pytest.mark.parametrize("kind", ["UploadedFile", "ApplicationPackage"])
def test_content_that_was_being_made_or_deleted_is_removed_unless_the_state_uses_it(kind):
    entry = entry_of(kind)
    for state in (killed_making(entry), interrupted(DEPLOYED.entries, deleting=[entry])):
        assert [each.id for each in plan_for(state).removals] == [entry.id]
        assert entry_of(kind, entry.name, recovered(state)) is None
    assert plan_for(interrupted(DEPLOYED.entries, creating=[entry])).removals == []


def test_a_kind_that_makes_nothing_is_simply_made_again():
    ready = entry_of("PoolReady")
    unheard_of = ready.changed(type=ready.type.replace("PoolReady", "Later"))
    for entry in (ready, unheard_of):
        assert not is_taken(interrupted(DEPLOYED.entries[: DEPLOYED.entries.index(ready)], creating=[entry]), None)


def test_a_drain_that_was_cut_short_makes_the_next_deploy_size_its_pool():
    state = recovered(interrupted(DEPLOYED.entries, deleting=[entry_of("PoolDrain", "render")]))
    assert [each.label for each in state.entries if each.fields.get("initErrors")] == ["PoolReady render"]
    assert entry_of("PoolReady", "render", state).outputs["drift"] == UPDATE_FAILED


def test_an_update_that_renames_marks_the_resource_under_its_former_name():
    old = entry_of("PoolReady", "render")
    new = old.changed(urn=old.urn.replace("::render", "::painter"), aliases=[old.urn])
    state = recovered(interrupted(DEPLOYED.entries, updating=[new]))
    assert entry_of("PoolReady", "render", state).fields["initErrors"]


def test_a_provider_or_component_needs_no_step():
    assert plan_for(interrupted([], creating=DEPLOYED.entries[:3])).steps == []


def test_a_fixed_pool_that_was_cut_in_two_gets_its_drain_back_only_with_a_pool():
    pool = entry_of("Pool", "render")
    drain = entry_of("PoolDrain", "render")
    entries = [each.changed(pendingReplacement=True) if each in (pool, drain) else each for each in DEPLOYED.entries]
    state = interrupted(entries, creating=[with_inputs(pool, vmSize="bigger")])

    made = recovered(state)
    assert entry_of("Pool", "render", made).inputs["vmSize"] == "bigger"
    assert entry_of("PoolDrain", "render", made).id not in ("", drain.id)
    assert not any(each.awaits_replacement for each in made.entries)
    assert [each.urn for each in recovered(state, None).entries] == [each.urn for each in everything_but(pool, drain)]


def test_a_users_own_resource_is_named_and_left():
    own = entry_of("ResourceGroup").changed(
        urn="urn:pulumi:sandbox::batchyard::azure-native:resources:ResourceGroup::mine"
    )
    plan = plan_for(interrupted(DEPLOYED.entries, creating=[own]))
    assert [(step.entry.name, step.needs_a_person) for step in plan.steps] == [("mine", True)]
    assert with_note_applied(plan.state).entries == DEPLOYED.entries


def test_what_a_refresh_changes_is_put_back_even_by_a_second_recovery():
    network = entry_of("VirtualNetwork")
    imported = plan_for(killed_making(network), {"properties": {"provisioningState": "Failed"}}).state
    refreshed = [with_inputs(each, encryption={}) if each.urn == network.urn else each for each in imported.entries]

    again = recovered(interrupted(refreshed))

    assert has_note(imported) and not has_note(again)
    assert again.entries[-1].inputs == network.inputs and again.entries[-1].fields["initErrors"]


def test_no_page_or_message_has_the_manual_recipe_or_advises_deleting_what_may_serve():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    files += [file for folder in ("src", "components", "dynamic") for file in (ROOT / folder).rglob("*.py")]
    advice = re.compile(r"clear-pending-creates|az batch pool delete|(or d|D)elete\s+that\s")
    assert [file.name for file in files if advice.search(file.read_text())] == []
