"""Finds a role that one principal gets both by its object id and as an identity that exists.

That happens when the config lists an object id, say among the readers, and also names the same identity as a pool's
`identity`. Azure keeps a single assignment for the two. Unless `roleAssignments` is set, azure-native manages the one
for the object id. It fails if the assignment already exists, and it deletes it even if the identity still needs it.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

from batchyard.plan.access.assignments import Assignment, existing_identities, listed_assignments, stack_assignments
from batchyard.spec import StackSpec
from batchyard.spec.resource_ids import name_of


class Held(NamedTuple):
    """One role that someone has."""

    label: str
    """The `Grant.label`, which names the role and its scope."""
    holder: str
    """An object id, or the resource id of an identity."""


@dataclass(frozen=True)
class RoleHolders:
    """Who has which roles in one deploy."""

    listed: list[Held] = field(default_factory=list)
    """The roles of the principals that the config gives by object id."""
    identities: list[Held] = field(default_factory=list)
    """The roles of the existing identities that the config gives by resource id."""
    uses_azure_native: bool = False
    """The config has no `roleAssignments`, so azure-native manages the roles in `listed`."""

    @classmethod
    def of(cls, spec: StackSpec, first_deployer: str | None) -> Self:
        """Reads the roles from a config. `first_deployer` is the object id of whoever deployed the stack first."""
        of_identities = []
        # `stack_assignments` plans every pool, so it is called only if it could find something.
        if existing_identities(spec):
            of_identities = [each for each in stack_assignments(spec) if each.holder.kind == "existingIdentity"]
        return cls(
            listed=_held(listed_assignments(spec, first_deployer)),
            identities=_held(of_identities),
            uses_azure_native=spec.role_assignments is None,
        )

    @classmethod
    def from_text(cls, text: str) -> Self:
        stored = json.loads(text)
        listed = [Held(*each) for each in stored["listed"]]
        identities = [Held(*each) for each in stored["identities"]]
        return cls(listed, identities, stored["uses_azure_native"])

    def as_text(self) -> str:
        return json.dumps(asdict(self))


def _held(assignments: list[Assignment]) -> list[Held]:
    return sorted(Held(each.grant.label, each.holder.name) for each in assignments)


ObjectIdOf = Callable[[str], str | None]
"""Gives the object id of the identity with a resource id, or None if Azure does not say."""


def twice_held_refusals(old: RoleHolders, new: RoleHolders, object_id_of: ObjectIdOf) -> Iterator[str]:
    """Yields a message for each role that going from the last deploy to today's would assign twice, or take away.

    It looks up an identity's object id only if a listed principal has one of the identity's roles.
    """
    if new.uses_azure_native:
        # The last deploy's identities count too, since Pulumi makes new assignments before it deletes old ones.
        for overlap in _describe_overlaps(new.listed, [*old.identities, *new.identities], object_id_of):
            yield (
                f"{overlap} Azure refuses a role twice. Set batchyard:roleAssignments to `stack`, "
                "which lets them share."
            )
    if old.uses_azure_native:
        leaving = sorted(set(old.listed) - set(new.listed))
        for overlap in _describe_overlaps(leaving, new.identities, object_id_of):
            yield (
                f"{overlap} Removing the object id would take the role from the identity. Put it back, and deploy with "
                "batchyard:roleAssignments set to `stack`. Then remove it."
            )


def _describe_overlaps(listed: list[Held], identities: list[Held], object_id_of: ObjectIdOf) -> Iterator[str]:
    """Yields a sentence about each role that an identity also has by its object id."""
    labels = {each.label for each in listed}
    for label, identity in sorted(set(identities)):
        if label not in labels:
            continue
        object_id = object_id_of(identity)
        if object_id and Held(label, object_id.lower()) in listed:
            yield f"The identity {name_of(identity)} gets {label} as an `identity`, and by its object id {object_id}."
