"""Compares what the plans say of a stack's roles and resources with what its components have declared."""

from batchyard.client.project.stack_files import check_stack_file
from batchyard.components.chosen_names import _NETWORK_GUARD, _TYPES
from batchyard.plan.access.assignments import stack_assignments
from batchyard.plan.chosen_names import nameable_resources
from batchyard.recovery.role_places import RolePlaces
from batchyard.recovery.state import Entry


def assigned(project):
    """Returns the principal, role and scope of each assignment that the sandbox has."""
    inputs = [assignment["inputs"] for assignment in project.resources("authorization:RoleAssignment")]
    return sorted((each["principalId"], each["roleDefinitionId"][-36:], each["scope"].lower()) for each in inputs)


def assert_as_planned(project):
    """`batchyard roles` lists exactly what the deploy has assigned, and `check` knows all that `names` can name."""
    spec = check_stack_file(project.sandbox.stack_file).spec
    entries = [Entry(fields) for fields in project.state()]
    places = RolePlaces(spec, entries, None)
    planned = [
        (places.principal(each.holder).id, each.grant.role.value, places.scope(each.grant.scope).id.lower())
        for each in stack_assignments(spec, places.first_deployer)
    ]
    assert sorted(planned) == assigned(project)

    made = [entry for entry in entries if entry.type != _NETWORK_GUARD and not entry.fields.get("external")]
    # A budget's logical name ends in a hash.
    declared = ["budget" if entry.type.endswith(":Budget") else entry.name for entry in made if entry.type in _TYPES]
    assert sorted(declared) == sorted(kind if kind == "budget" else name for kind, name in nameable_resources(spec))
