"""A role assignment that someone else may have made, or may have to make.

azure-native's resource fails if the role is assigned already, and deletes it whoever made it. This resource replaces
it in the state through an alias, so a stack that stops assigning roles deletes none. In the update that makes that
switch, `olds` are azure-native's outputs, and so have no `duty`.
"""

import functools
import threading
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal, NotRequired

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.deployment import is_deploy, run_inputs, without_run_inputs
from batchyard.dynamic.properties import DriftProps, is_known
from batchyard.dynamic.provider import Provider, gone
from batchyard.dynamic.role_check import (
    RoleProps,
    now,
    require_roles,
    role_assignments,
    warn_of_missing_roles,
)
from batchyard.plan.access.needed_role import NeededRole

Duty = Literal["assign", "verify", "record"]
"""What the resource does about its role.

- `assign`: it assigns the role unless the principal has it, and removes its own assignment when it is deleted.
- `verify`: it fails unless someone else has assigned the role.
- `record`: it only keeps the role in the state, because a `RoleCheck` verifies it.
"""

_AZURE_NATIVE_TYPE = "azure-native:authorization:RoleAssignment"
_declared_in_this_run: set[str] = set()
"""The key of each role that the present run declares. One host process serves the whole run."""
_one_at_a_time = threading.Lock()
"""Two resources can stand for one assignment, as `delete` explains. This keeps their writes from overlapping."""


class RoleAssignmentProps(RoleProps, DriftProps):
    duty: Duty
    owner: str
    """This names the stack. It goes into the assignment's id, so that no other stack has the same."""
    location: str
    accessSeconds: float
    """How long `verify` waits for the role."""
    principalType: NotRequired[str]
    """azure-native's resource has this input too. The provider does not read it, and goes by `identityId`."""
    createdOn: NotRequired[str]
    """This is an output, which each create and update sets to the present time."""


class RoleAssignment(dynamic.Resource, module="batchyard", name="RoleAssignment"):
    """A role that a principal must have. Its `id` is that of the stack's own assignment, which need not exist."""

    created_on: pulumi.Output[str]
    """The role was assigned no later than this."""
    principal_id: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        role: Mapping[str, Any],
        *,
        duty: Duty,
        owner: str,
        location: str,
        access_timeout: timedelta,
        opts: pulumi.ResourceOptions,
    ) -> None:
        """Declares the assignment. `role` has the keys of `RoleProps`."""
        inputs = {
            **role,
            "principalType": "ServicePrincipal" if "identityId" in role else None,
            "duty": duty,
            "owner": owner,
            "location": location,
            "accessSeconds": access_timeout.total_seconds(),
            "createdOn": None,
            **run_inputs(),
        }
        super().__init__(_AssignmentProvider(), name, inputs, _in_place_of_azure_native(with_provider(opts)))
        self.created_on = vars(self)["createdOn"]
        self.principal_id = vars(self)["principalId"]


def _in_place_of_azure_native(opts: pulumi.ResourceOptions) -> pulumi.ResourceOptions:
    """Adds aliases to azure-native's type, under the resource's name and under each of its former names."""
    aliases = [pulumi.Alias(type_=_AZURE_NATIVE_TYPE)]
    for alias in opts.aliases or []:
        if isinstance(alias, pulumi.Alias):
            aliases.append(pulumi.Alias(name=alias.name, type_=_AZURE_NATIVE_TYPE))
    return opts.merge(pulumi.ResourceOptions(aliases=aliases))


@functools.cache
def _announce_handover() -> None:
    """Warns that the stack has stopped managing its roles. The cache makes it warn once in a run."""
    pulumi.log.warn(
        "The roles that this stack has assigned stay in Azure. From now on it removes none of them, not even those "
        "that nothing needs any more. `batchyard roles` lists those that are needed."
    )


class _AssignmentProvider(Provider, kind="roleAssignment"):
    def check(self, _olds: RoleAssignmentProps, news: RoleAssignmentProps) -> dynamic.CheckResult:
        inputs = without_run_inputs(news)
        if is_known([inputs["principalId"], inputs["scope"]]):
            _declared_in_this_run.add(NeededRole.read(inputs).key)
        if inputs["duty"] == "verify" and not is_deploy():
            warn_of_missing_roles(role_assignments(self, inputs["location"]), [inputs])
        return dynamic.CheckResult(dict(inputs), [])

    def diff(self, _id: str, olds: RoleAssignmentProps, news: RoleAssignmentProps) -> dynamic.DiffResult:
        is_role_known = is_known([news["principalId"], news["scope"]])
        if not is_role_known or NeededRole.read(olds).key != NeededRole.read(news).key:
            return dynamic.DiffResult(changes=True, replaces=["principalId", "scope"], delete_before_replace=False)
        # A state without `duty` is that of azure-native's resource, which assigned the role.
        if olds.get("duty", "assign") == "assign" and news["duty"] != "assign":
            _announce_handover()
        if olds.get("duty") != news["duty"] or olds.get("drift"):
            return dynamic.DiffResult(changes=True)
        if not is_deploy() or news["duty"] == "record":
            return dynamic.DiffResult(changes=False)
        # Someone may have removed the role since the last deploy. If Azure does not say, `is_held` is None.
        is_held = role_assignments(self, news["location"]).is_held(NeededRole.read(news))
        return dynamic.DiffResult(changes=is_held is False)

    def create(self, props: RoleAssignmentProps) -> dynamic.CreateResult:
        assignment_id = NeededRole.read(props).assignment_id(props["owner"])
        return dynamic.CreateResult(assignment_id, self._ensure(assignment_id, props))

    def update(self, id_: str, _olds: RoleAssignmentProps, news: RoleAssignmentProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._ensure(id_, news))

    def read(self, id_: str, props: RoleAssignmentProps) -> dynamic.ReadResult:
        # A killed deploy may or may not have made its assignment. `batchyard recover` adds it to the state, marked with
        # `drift`, and this settles the question. Any other resource stays, since its own assignment need not exist.
        if (
            props.get("drift")
            and props["duty"] == "assign"
            and not role_assignments(self, props["location"]).exists(id_)
        ):
            return gone()
        return dynamic.ReadResult(id_, dict(props))

    def delete(self, id_: str, props: RoleAssignmentProps) -> None:
        # Two resources stand for one assignment where an identity serves twice, as for a pool and Slurm's login VMs.
        # So the assignment stays while any resource of this run still declares the role.
        if props["duty"] == "assign" and NeededRole.read(props).key not in _declared_in_this_run:
            with _one_at_a_time:
                role_assignments(self, props["location"]).remove(id_)

    def _ensure(self, assignment_id: str, props: RoleAssignmentProps) -> dict[str, object]:
        """Does the resource's duty, and returns its outputs."""
        if props["duty"] == "assign":
            with _one_at_a_time:
                role_assignments(self, props["location"]).assign(assignment_id, NeededRole.read(props))
        if props["duty"] == "verify":
            require_roles(role_assignments(self, props["location"]), [props], props["accessSeconds"])
        return {**props, "createdOn": now()}
