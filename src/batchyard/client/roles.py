"""Lists the role assignments that a stack needs. It reads the stack's file and state, and does not call Azure."""

import os
from dataclasses import dataclass
from pathlib import Path

from batchyard.checks.job_file import is_job_file
from batchyard.client.local import tools
from batchyard.client.project.stack_files import check_stack_file, chosen_stack_file, project_of, stack_name_of
from batchyard.errors import BatchyardError
from batchyard.findings import ConfigError
from batchyard.plan.access.assignments import stack_assignments, unplaced_assignments, unplaced_keys
from batchyard.plan.access.role_rights import RIGHTS
from batchyard.plan.access.roles import Role
from batchyard.recovery.role_places import RolePlaces
from batchyard.recovery.state import State
from batchyard.stackfile.stack_file import StackFile, find_project_root

_TOLERATED_RULES = ("cost-limit", "cost-unknown", "quota")
"""These rules judge only whether the stack fits its cost limit and its quotas, which has no bearing on its roles.

An error under any other rule stops the listing.
"""


@dataclass(frozen=True)
class ListedRole:
    """One assignment, with its principal and its scope as far as they are known."""

    principal: str
    role: str
    role_id: str
    scope: str
    why: str
    is_for_identity: bool
    """The principal is a managed identity."""
    can_be_assigned: bool
    """The principal and the scope both exist."""


@dataclass(frozen=True)
class RoleList:
    """A stack's roles, and what a reader must know about the list."""

    roles: list[ListedRole]
    notes: list[str]


def list_roles(file: Path | None, stack: str | None) -> RoleList:
    """Lists the roles of a stack file, with the ids of that stack's resources.

    Without `file`, it reads the file of the named stack, or else of the selected one. If `file` is not one of the
    project's own stack files, the ids are known only if `stack` is given too.
    """
    project = find_project_root(Path.cwd())
    if file is None:
        stack = stack or tools.output_of("pulumi", "stack", "--show-name", "--non-interactive")
        file = _file_of(project, stack)
    if is_job_file(file):
        raise BatchyardError(f"{file} is a job file, and only a stack has roles. Give a stack file.")
    if stack is None and file.absolute().parent == project:
        stack = stack_name_of(file)

    # With `shows_unread`, the `not-checked` findings for the notes below come even if the config ignores that rule.
    spec, findings = check_stack_file(file, shows_unread=True)
    errors = [each for each in findings if each.severity == "error" and each.rule not in _TOLERATED_RULES]
    if errors:
        raise ConfigError(errors)
    notes = [
        f"Only Pulumi can read {finding.path}, so a role may be missing here, or have a made-up id."
        for finding in findings
        if finding.rule == "not-checked"
    ]
    if not any(key.startswith("batchyard:") for key in StackFile.read(file, project_of(file)).values):
        notes.append(f"{file} has no `batchyard:` key, so these are the roles of an empty stack.")
    notes += [
        f"{path} is a URL, so its identity must already be able to use it, as with {RIGHTS[Role.KEY_USER].title}. "
        "Give the key's resource id to have a deploy assign or check that role."
        for path in unplaced_keys(spec)
    ]
    export = None
    if stack:
        export = tools.json_of("pulumi", "stack", "export", "--non-interactive", f"--stack={stack}")
        if export is None:
            notes.append(f"Pulumi cannot read the stack {stack}, so it is taken for one that was never deployed.")
    entries = [entry for entry in State(export or {}).entries if entry.is_batchyards and not entry.is_replaced]
    subscription_id = _subscription_of(file)
    if subscription_id is None and spec.account.batch_service_object_id:
        # Batch itself needs a role on the subscription before the first deploy, when no state has the subscription's
        # id yet. So the id is taken from the Azure CLI.
        subscription_id = tools.azure_cli_subscription()
    places = RolePlaces(spec, entries, subscription_id)
    roles = _listed_roles(places)
    waiting = [role for role in roles if not role.can_be_assigned]
    if waiting:
        notes.append(
            f"{len(waiting)} of {len(roles)} can be assigned only after a deploy has made their scope or principal. "
            "Run `pulumi up`, and then this again."
        )
    return RoleList(roles, notes)


def _file_of(project: Path | None, stack: str | None) -> Path:
    """Returns a stack's file. It looks in the project first, since `chosen_stack_file` leaves out the sandbox's."""
    if project and stack:
        # A stack's full name is ORGANIZATION/PROJECT/STACK.
        short_name = stack.rpartition("/")[2]
        file = project / f"Pulumi.{short_name}.yaml"
        if file.is_file():
            return file
    return chosen_stack_file(stack)


def _subscription_of(file: Path) -> str | None:
    configured = StackFile.read(file, project_of(file)).values.get("azure-native:subscriptionId")
    return configured if isinstance(configured, str) else os.environ.get("ARM_SUBSCRIPTION_ID")


def _listed_roles(places: RolePlaces) -> list[ListedRole]:
    roles = []
    for assignment in (*unplaced_assignments(places.spec), *stack_assignments(places.spec, places.first_deployer)):
        principal = places.principal(assignment.holder)
        scope = places.scope(assignment.grant.scope)
        role = ListedRole(
            principal=principal.id,
            role=RIGHTS[assignment.grant.role].title,
            role_id=assignment.grant.role.value,
            scope=scope.id,
            why=" ".join(assignment.reasons),
            is_for_identity=assignment.holder.kind in ("ownIdentity", "existingIdentity"),
            can_be_assigned=principal.exists and scope.exists,
        )
        roles.append(role)
    return roles
