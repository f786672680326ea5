"""Works out which role assignments a deploy makes, takes away, or only seems to replace."""

from collections.abc import Iterator, Mapping

from batchyard.plan.access.roles import Role
from batchyard.report.markdown import code
from batchyard.report.preview import UNKNOWN, Change, Inputs, Preview
from batchyard.spec.resource_ids import name_of

_ROLES_BY_ID = {role.value: role for role in Role}
_PRINCIPAL_AND_SCOPE_KINDS = (
    "UserAssignedIdentity",
    "BatchAccount",
    "StorageAccount",
    "BlobContainer",
    "Vault",
    "Secret",
)
"""The kinds of resource that a role may be given to, or given on."""


def gained_roles(preview: Preview) -> Iterator[str]:
    """Yields a sentence for each role assignment that is new, or that is really replaced."""
    kept = {change.name for change in kept_roles(preview)}
    for change in preview.of("RoleAssignment"):
        stays_in_place = change.old is not None and not change.is_replaced
        if change.new is None or change.name in kept or stays_in_place:
            continue
        verb = "must be given" if _is_external(change.new) else "gets"
        text = _sentence(change.new, change.sources, verb) or f"A role is assigned: {code(change.name)}."
        if change.is_for_a_pool and _role_of(change.new) is Role.BATCH_JOB_SUBMITTER:
            text += " So any task on that pool can run tasks on **every pool** of the account, with that pool's roles."
        yield text


def lost_roles(preview: Preview) -> Iterator[str]:
    """Yields a sentence for each role that a principal loses on something that stays."""
    deleted = {change.name for change in preview.of(*_PRINCIPAL_AND_SCOPE_KINDS) if change.new is None}
    for change in preview.of("RoleAssignment"):
        # A role that goes with its identity or its scope locks nobody out of anything that stays.
        if change.old and _is_lost(change.old, change.new) and deleted.isdisjoint(change.old_sources.values()):
            verb = "keeps, but no longer needs," if _is_external(change.old) else "loses"
            yield _sentence(change.old, change.old_sources, verb) or f"A role is taken away: {code(change.name)}."


def _is_external(assignment: Inputs) -> bool:
    """Tells whether someone else assigns the role, so that the deploy neither gives it nor takes it away."""
    return assignment.get("duty") in ("verify", "record")


def kept_roles(preview: Preview) -> list[Change]:
    """Returns the role assignments that the preview shows as replaced, and that the deploy will leave alone."""
    identities = preview.of("UserAssignedIdentity")
    # An identity that is replaced or new has another principal, so an unknown principal may then be a real change.
    if any(identity.is_replaced for identity in identities):
        return []
    new_identities = {identity.name for identity in identities if identity.old is None}
    return [
        change
        for change in preview.of("RoleAssignment")
        if change.is_replaced
        and _only_its_principal_is_unknown(change)
        and change.sources.get("principalId") not in new_identities
    ]


def _only_its_principal_is_unknown(change: Change) -> bool:
    """Tells whether a role assignment changes only in that its principal is unknown.

    A preview does not know the principal of an identity that is updated, as by a new tag. The deploy keeps it.
    """
    if not change.old or not change.new or change.new.get("principalId") != UNKNOWN:
        return False
    return all(change.old.get(key) == change.new.get(key) for key in ("scope", "roleDefinitionId"))


def _is_lost(old: Inputs, new: Inputs | None) -> bool:
    """Tells whether a role assignment is deleted, or passes to another principal or scope."""
    return new is None or any(new.get(key) not in (UNKNOWN, old.get(key)) for key in ("principalId", "scope"))


def _sentence(assignment: Inputs, sources: Mapping[str, str], verb: str) -> str | None:
    """Says who gets or loses which role on what, or returns None for a role that batchyard does not know.

    The ids of a new identity or scope are not known yet, so each is named by the resource that it comes from.
    """
    role = _role_of(assignment)
    if role is None:
        return None
    scope = sources.get("scope") or name_of(assignment["scope"])
    return f"{_principal(assignment, sources)} {verb} {code(role.slug)} on {code(scope)}."


def _role_of(assignment: Inputs) -> Role | None:
    return _ROLES_BY_ID.get(name_of(assignment.get("roleDefinitionId", "")))


def _principal(assignment: Inputs, sources: Mapping[str, str]) -> str:
    """Names who holds the role, for the start of a sentence."""
    source = sources.get("principalId")
    # Only an assignment that may be someone else's has this input. That person knows the identity by its name in Azure.
    if assignment.get("identityId", UNKNOWN) != UNKNOWN:
        return f"The identity {code(name_of(assignment['identityId']))}"
    if source and assignment.get("principalType") == "ServicePrincipal":
        return f"The identity {code(source)}"
    if source:
        # The source is another role assignment: the first deployer's later roles take their principal from its first.
        return f"The principal of {code(source)}"
    return code(assignment["principalId"])
