"""These routes describe the subscription: its state, providers, policies and locks, and the caller's permissions."""

import json

from aiohttp import web

from batchyard.sandbox.arm.admission import is_registered
from batchyard.sandbox.arm.callers import roles_at
from batchyard.sandbox.arm.locks import locks_around
from batchyard.sandbox.arm.routes.paging import paged
from batchyard.sandbox.arm.routes.replies import arm_error, caller_of, guarded, not_signed_in
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.roles import assignments_of
from batchyard.sandbox.settings import SIGN_IN_FILE, SUBSCRIPTION_ID, TENANT_ID
from batchyard.sandbox.world import Json, World

_REGIONS = (
    "Australia Central, Australia East, Australia Southeast, Brazil South, Canada Central, Canada East, Central India, "
    "Central US, East Asia, East US, East US 2, France Central, Germany West Central, Israel Central, Italy North, "
    "Japan East, Japan West, Korea Central, Korea South, Mexico Central, New Zealand North, North Central US, "
    "North Europe, Norway East, Poland Central, Qatar Central, South Africa North, South Central US, South India, "
    "Southeast Asia, Spain Central, Sweden Central, Switzerland North, UAE North, UK South, UK West, West Central US, "
    "West Europe, West US, West US 2, West US 3"
)
"""The sandbox says that Batch accounts can be made in these regions."""
_AUTHORIZATION = "providers/Microsoft.Authorization"
# These are the ids of two of Azure's built-in policy definitions.
_NOT_IN_WEST_EUROPE = "7509877f-d414-4d79-8d1f-d600ea78d087"
_ALLOWED_LOCATIONS = "e56962a6-4747-49cd-b67b-bf8b01975c4c"


def subscription_routes(world: World, entra: Entra) -> list[web.RouteDef]:
    async def list_tenants(request: web.Request) -> web.Response:
        if caller_of(request, entra) is None:
            return not_signed_in()
        return paged(request, [{"id": f"/tenants/{TENANT_ID}", "tenantId": TENANT_ID, "displayName": "Sandbox"}])

    async def list_subscriptions(request: web.Request) -> web.Response:
        """Lists the subscriptions that the caller can see.

        A role on any resource of a subscription is enough for a caller to see the subscription here.
        """
        principal = caller_of(request, entra)
        if principal is None:
            return not_signed_in()
        view = _subscription_view(_subscription_of_stack(world))
        groups = [f"{view['id']}/resourceGroups/{name}" for name in world.faults.subscription.group_roles]
        # The fault script can give roles on resource groups, which are not among the assignments that a stack has made.
        has_subscription_or_group_role = any(roles_at(world, principal, scope) for scope in [view["id"], *groups])
        is_visible = has_subscription_or_group_role or bool(assignments_of(world, principal))
        return paged(request, [view] if is_visible else [])

    async def get_subscription(request: web.Request) -> web.Response:
        return web.json_response(_subscription_view(request.match_info["subscription"]))

    async def get_provider(request: web.Request) -> web.Response:
        namespace = request.match_info["namespace"]
        resource_types = []
        if namespace.lower() == "microsoft.batch":
            resource_types.append({"resourceType": "batchAccounts", "locations": _REGIONS.split(", ")})
        return web.json_response(
            {
                "id": request.path,
                "namespace": namespace,
                "registrationState": "Registered" if is_registered(world, namespace) else "NotRegistered",
                "resourceTypes": resource_types,
            }
        )

    async def list_permissions(request: web.Request) -> web.Response:
        """Lists the caller's permissions at a scope. It needs no role to ask for them."""
        principal = caller_of(request, entra)
        if principal is None:
            return not_signed_in()
        scope = f"/{request.match_info['scope']}"
        if world.is_scripted_as_missing(scope):
            return arm_error(404, "ResourceNotFound", f"The resource '{scope}' was not found.")
        roles = roles_at(world, principal, scope)
        return paged(request, [{"actions": role.actions, "notActions": role.not_actions} for role in roles])

    async def list_policies(request: web.Request) -> web.Response:
        return paged(request, _region_policies(world))

    async def list_locks(request: web.Request) -> web.Response:
        return paged(request, locks_around(world, f"/{request.match_info['scope']}"))

    # `guarded` demands a role for the path. The routes without it need only a signed-in caller, and check that.
    return [
        web.get(f"/{{scope:subscriptions/.+}}/{_AUTHORIZATION}/locks", guarded(entra, list_locks)),
        web.get("/tenants", list_tenants),
        web.get("/subscriptions", list_subscriptions),
        web.get("/subscriptions/{subscription}", guarded(entra, get_subscription)),
        web.get("/subscriptions/{subscription}/providers/{namespace}", guarded(entra, get_provider)),
        web.get(f"/{{scope:subscriptions/.+}}/{_AUTHORIZATION}/permissions", list_permissions),
        web.get(f"/{{scope:subscriptions/.+}}/{_AUTHORIZATION}/policyAssignments", guarded(entra, list_policies)),
    ]


def _subscription_of_stack(world: World) -> str:
    """Returns the subscription that the sandbox's stack is configured with, or else the sandbox's default one."""
    file = world.directory / SIGN_IN_FILE
    configured = json.loads(file.read_text())["subscription"] if file.exists() else None
    return configured or SUBSCRIPTION_ID


def _subscription_view(subscription_id: str) -> Json:
    ids = {"id": f"/subscriptions/{subscription_id}", "subscriptionId": subscription_id, "tenantId": TENANT_ID}
    return {**ids, "displayName": "Sandbox", "state": "Enabled"}


def _region_policies(world: World) -> list[Json]:
    """Returns the policy assignments that restrict regions.

    Of the regions that take no new customers, only West Europe is known to have a policy that says so.
    """
    script = world.faults.subscription
    if script.hidden_policies:
        return []
    assignments = []
    if "westeurope" in script.refused_regions:
        assignments.append(_policy_assignment("sys.blockwesteurope", _NOT_IN_WEST_EUROPE, {}))
    if script.allowed_regions:
        parameters = {"listOfAllowedLocations": {"value": script.allowed_regions}}
        assignments.append(_policy_assignment("sys.regionrestriction", _ALLOWED_LOCATIONS, parameters))
    return assignments


def _policy_assignment(name: str, definition: str, parameters: Json) -> Json:
    """Returns a policy that is assigned on the tenant's root management group, from which subscriptions inherit it."""
    scope = f"/providers/Microsoft.Management/managementGroups/{TENANT_ID}"
    return {
        "id": f"{scope}/{_AUTHORIZATION}/policyAssignments/{name}",
        "name": name,
        "type": "Microsoft.Authorization/policyAssignments",
        "properties": {
            "scope": scope,
            "policyDefinitionId": f"/{_AUTHORIZATION}/policyDefinitions/{definition}",
            "enforcementMode": "Default",
            "parameters": parameters,
        },
    }
