"""These routes list and make role assignments, and describe roles."""

import re
import time

from aiohttp import web

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.routes.paging import paged
from batchyard.sandbox.arm.routes.replies import arm_error, guarded
from batchyard.sandbox.arm.user_subscription import standing_assignments
from batchyard.sandbox.built_in_roles import DATA_ACTIONS, ROLE_NAMES, ROLES
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.roles import assignments_of
from batchyard.sandbox.world import Json, Resource, World, is_within

_TYPE = "authorization:RoleAssignment"
_AUTHORIZATION = "/{scope:subscriptions/.+}/providers/Microsoft.Authorization"
_FILTER = re.compile(r"atScope\(\)( and assignedTo\('(?P<principal>[0-9a-fA-F-]{36})'\))?")


def role_assignment_routes(world: World, entra: Entra, manager: ResourceManager) -> list[web.RouteDef]:
    async def list_assignments(request: web.Request) -> web.Response:
        """Lists the assignments at a scope and above. A new one shows after a delay, as Azure's replicas may lag."""
        scope = f"/{request.match_info['scope']}"
        condition = _FILTER.fullmatch(request.query.get("$filter", ""))
        if condition is None:
            return arm_error(501, "NotModelled", "The sandbox lists assignments only by atScope() and assignedTo().")
        if not manager.exists(scope):
            return arm_error(404, "ResourceNotFound", f"The resource '{scope}' was not found.")
        principal = condition["principal"]
        if principal and _is_group(world, principal):
            return arm_error(400, "UnsupportedQuery", "assignedTo() does not take the id of a group.")
        assignments = assignments_of(world, principal) if principal else world.of_type(_TYPE)
        at_scope_or_above = [each for each in assignments if is_within(scope, each.inputs["scope"])]
        shown_if_made_by = time.time() - world.faults.role_delay_seconds
        views = [_view(world, each) for each in at_scope_or_above if each.created <= shown_if_made_by]
        if not principal:
            # The Batch service's own role on the subscription is not among the world's resources.
            views += standing_assignments(world, scope)
        return paged(request, views)

    async def put_assignment(request: web.Request) -> web.Response:
        inputs = {
            **(await request.json())["properties"],
            "scope": f"/{request.match_info['scope']}",
            "roleAssignmentName": request.match_info["name"],
        }
        subscription = inputs["scope"].removeprefix("/subscriptions/").partition("/")[0]
        try:
            assignment = manager.put(_TYPE, inputs, subscription)
        except ArmError as error:
            return arm_error(409 if error.code == "RoleAssignmentExists" else 400, error.code, error.message)
        return web.json_response(_view(world, assignment), status=201)

    async def get_definition(request: web.Request) -> web.Response:
        """Describes a built-in role. A role that the sandbox does not know is shown as one that allows nothing."""
        role_id = request.match_info["role"]
        role = ROLES.get(ROLE_NAMES.get(role_id, ""))
        permissions = {
            "actions": role.actions if role else [],
            "notActions": role.not_actions if role else [],
            "dataActions": DATA_ACTIONS.get(role_id, []),
            "notDataActions": [],
        }
        return web.json_response({"id": request.path, "name": role_id, "properties": {"permissions": [permissions]}})

    return [
        web.get(f"{_AUTHORIZATION}/roleAssignments", guarded(entra, list_assignments)),
        web.put(f"{_AUTHORIZATION}/roleAssignments/{{name}}", guarded(entra, put_assignment)),
        web.get(f"{_AUTHORIZATION}/roleDefinitions/{{role}}", guarded(entra, get_definition)),
    ]


def _is_group(world: World, principal: str) -> bool:
    """Tells whether the principal is an Entra group. The sandbox has only the groups that its fault script lists."""
    return principal.lower() in world.faults.subscription.groups


def _view(world: World, assignment: Resource) -> Json:
    is_group = _is_group(world, assignment.inputs["principalId"])
    properties = {key: assignment.outputs[key] for key in ("principalId", "roleDefinitionId", "scope", "createdOn")}
    properties["principalType"] = "Group" if is_group else "ServicePrincipal"
    return {"id": assignment.id, "name": assignment.name, "properties": properties}
