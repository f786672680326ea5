"""Checks that roles are assigned, and assigns none. `role_assignment.py` shares the public functions here."""

from collections.abc import Awaitable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NotRequired, TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dataplane.role_assignments import RoleAssignments, as_list
from batchyard.dynamic.account import with_provider
from batchyard.dynamic.deployment import is_deploy, run_inputs, without_run_inputs
from batchyard.dynamic.properties import changed, is_known
from batchyard.dynamic.provider import Provider, logged_progress
from batchyard.plan.access.needed_role import NeededRole
from batchyard.plan.clouds import cloud_of


class RoleProps(TypedDict):
    """This is the stored form of a `NeededRole`. Its first three keys are those of azure-native's `RoleAssignment`."""

    principalId: str
    roleDefinitionId: str
    scope: str
    identityId: NotRequired[str]


class RoleCheckProps(TypedDict):
    roles: list[RoleProps]
    location: str
    accessSeconds: float
    """A deploy waits this long for a missing role to appear."""
    failsPreview: NotRequired[bool]
    checkedAt: NotRequired[str]


class RoleCheck(dynamic.Resource, module="batchyard", name="RoleCheck"):
    """A resource that fails every deploy in which one of these roles is not assigned.

    It has all the scopes and principals as inputs, so Pulumi creates those first. A first deploy therefore makes
    everything that the roles refer to, and then fails with a list of every missing role.
    """

    @property
    def checked_at(self) -> pulumi.Output[str]:
        """Returns when a create or update last found the roles. Azure may take minutes more to put them into effect."""
        output: pulumi.Output[str] = vars(self)["checkedAt"]
        return output

    def __init__(
        self,
        name: str,
        roles: Awaitable[Sequence[Mapping[str, Any]]] | Sequence[Mapping[str, Any]],
        *,
        location: str,
        access_timeout: timedelta,
        fails_preview: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the check. Each of `roles` has the keys of `RoleProps`.

        :param fails_preview: A missing role fails the preview too, which would otherwise only warn. This is for roles
            that can be assigned before the first deploy.
        """
        inputs: dict[str, Any] = {"roles": roles, "location": location, "accessSeconds": access_timeout.total_seconds()}
        if fails_preview:
            inputs["failsPreview"] = True
        # Pulumi gives a dynamic resource an output only for a key that is among its inputs, as `checkedAt` is here.
        inputs = {**inputs, "checkedAt": None, **run_inputs()}
        super().__init__(_RoleCheckProvider(), name, inputs, with_provider(opts))


def role_assignments(provider: Provider, location: str) -> RoleAssignments:
    """Returns a client for the role assignments of the location's cloud, signed in as the provider is."""
    # This import loads Azure's SDKs, which most previews do not need.
    from batchyard.dataplane.transport.sign_in import signed_pipeline

    cloud = cloud_of(location)
    url = provider.sign_in().resource_manager(cloud)
    pipeline = signed_pipeline(url, provider.credential(cloud), cloud.resource_manager)
    # The client is given no time to wait for access, since `require` does its own waiting for roles.
    return RoleAssignments(url, pipeline, timedelta(0), logged_progress())


def require_roles(assignments: RoleAssignments, roles: Sequence[RoleProps], access_seconds: float) -> None:
    """Raises if a role is still missing after `access_seconds`. Warns of those that Azure does not tell about."""
    fix = "Give the output of `batchyard roles --az` to someone who may assign them, and then run `pulumi up` again."
    unverified = assignments.require([NeededRole.read(role) for role in roles], timedelta(seconds=access_seconds), fix)
    if unverified:
        pulumi.log.warn(
            f"Azure does not say whether these roles are assigned, so the deploy goes on:\n{as_list(unverified)}"
        )


def warn_of_missing_roles(assignments: RoleAssignments, roles: Sequence[RoleProps]) -> None:
    """Warns of missing roles in a preview. It does not fail, since the deploy must first make their scopes."""
    missing = assignments.look_for([NeededRole.read(role) for role in roles if is_known(role)]).missing
    if missing:
        pulumi.log.warn(f"The deploy will fail unless someone assigns these roles:\n{as_list(missing)}")


def now() -> str:
    return datetime.now(UTC).isoformat()


class _RoleCheckProvider(Provider, kind="roleCheck"):
    def check(self, _olds: RoleCheckProps, news: RoleCheckProps) -> dynamic.CheckResult:
        """Looks for the roles in a preview, which calls neither `create` nor `update`."""
        inputs = without_run_inputs(news)
        if not is_deploy() and inputs.get("failsPreview"):
            require_roles(role_assignments(self, inputs["location"]), inputs["roles"], access_seconds=0)
        elif not is_deploy() and isinstance(inputs["roles"], list):
            # The roles are not a list while the preview does not know any of them.
            warn_of_missing_roles(role_assignments(self, inputs["location"]), inputs["roles"])
        return dynamic.CheckResult(dict(inputs), [])

    def diff(self, _id: str, olds: RoleCheckProps, news: RoleCheckProps) -> dynamic.DiffResult:
        """In a deploy, a role that has gone missing counts as a change too, so that `update` waits for it or fails."""
        if changed(olds, news, ["roles"]):
            return dynamic.DiffResult(changes=True)
        if not is_deploy():
            return dynamic.DiffResult(changes=False)
        verdict = role_assignments(self, news["location"]).look_for([NeededRole.read(role) for role in news["roles"]])
        return dynamic.DiffResult(changes=bool(verdict.missing))

    def create(self, props: RoleCheckProps) -> dynamic.CreateResult:
        return dynamic.CreateResult("roles", self._checked(props))

    def update(self, _id: str, _olds: RoleCheckProps, news: RoleCheckProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._checked(news))

    def _checked(self, props: RoleCheckProps) -> dict[str, object]:
        require_roles(role_assignments(self, props["location"]), props["roles"], props["accessSeconds"])
        return {**props, "checkedAt": now()}
