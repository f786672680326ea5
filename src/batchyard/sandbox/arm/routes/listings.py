"""This route lists the resources of a subscription."""

import re

from aiohttp import web

from batchyard.sandbox.arm.admission import type_of
from batchyard.sandbox.arm.callers import may
from batchyard.sandbox.arm.routes.paging import paged
from batchyard.sandbox.arm.routes.replies import arm_error, caller_of, not_signed_in
from batchyard.sandbox.arm.types import TYPES
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import World, is_within

_OF_TYPE = re.compile(r"resourceType eq '([^']+)'")


def listing_routes(world: World, entra: Entra) -> list[web.RouteDef]:
    async def list_resources(request: web.Request) -> web.Response:
        """Lists the resources of some types. Azure silently leaves out those that the caller may not read."""
        principal = caller_of(request, entra)
        if principal is None:
            return not_signed_in()
        terms = [_OF_TYPE.fullmatch(term) for term in request.query.get("$filter", "").split(" or ")]
        if not all(terms):
            return arm_error(501, "NotModelled", "The sandbox lists resources only by their resourceType.")
        wanted = {term[1].lower() for term in terms if term}
        subscription = f"/subscriptions/{request.match_info['subscription']}"
        views = []
        for type_token in TYPES:
            for resource in world.of_type(type_token):
                azure_type = type_of(resource.id)
                is_wanted = azure_type.lower() in wanted and is_within(resource.id, subscription)
                if is_wanted and may(world, principal, f"{azure_type}/read", resource.id):
                    views.append(
                        {"id": resource.id, "name": resource.name, "type": azure_type, "location": resource.region}
                    )
        return paged(request, views)

    return [web.get("/subscriptions/{subscription}/resources", list_resources)]
