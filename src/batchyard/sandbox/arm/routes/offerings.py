"""These routes list the sizes, images and quotas that Batch and Compute offer. All regions offer the same."""

import re
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from batchyard.sandbox.arm.offers import SPOT_QUOTA, TOTAL_QUOTA, compute_limit, offers_image, offers_size, used_cores
from batchyard.sandbox.arm.routes.paging import paged
from batchyard.sandbox.arm.routes.replies import arm_error, guarded, refusal_if_unregistered
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import Json, World
from batchyard.spec import catalogue


def offering_routes(world: World, entra: Entra) -> list[web.RouteDef]:
    def handler_for(answer: Callable[[World, web.Request], web.Response]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            refusal = refusal_if_unregistered(request, world)
            if refusal is not None:
                return refusal
            return answer(world, request)

        return guarded(entra, handle)

    batch = "/subscriptions/{subscription}/providers/Microsoft.Batch"
    compute = "/subscriptions/{subscription}/providers/Microsoft.Compute"
    image = "publishers/{publisher}/artifacttypes/vmimage/offers/{offer}/skus/{sku}"
    ordering = "/subscriptions/{subscription}/providers/Microsoft.MarketplaceOrdering/offerTypes/virtualmachine"
    plan = "publishers/{publisher}/offers/{offer}/plans/{sku}"
    return [
        web.get(f"{batch}/locations/{{region}}/quotas", handler_for(_account_quota)),
        web.get(f"{batch}/locations/{{region}}/virtualMachineSkus", handler_for(_batch_sizes)),
        web.get(f"{compute}/skus", handler_for(_compute_sizes)),
        web.get(f"{compute}/locations/{{region}}/usages", handler_for(_compute_usages)),
        web.get(f"{compute}/locations/{{region}}/{image}/versions", handler_for(_image_versions)),
        web.get(f"{compute}/locations/{{region}}/{image}/versions/{{version}}", handler_for(_image_version)),
        web.get(f"{ordering}/{plan}/agreements/current", handler_for(_image_terms)),
    ]


def _account_quota(world: World, request: web.Request) -> web.Response:
    return web.json_response({"accountQuota": world.faults.subscription.batch_accounts})


def _capabilities(size: catalogue.VmSize) -> list[Json]:
    return [
        {"name": "vCPUs", "value": str(size.cores)},
        {"name": "MemoryGB", "value": f"{size.memory_gib:g}"},
        {"name": "LowPriorityCapable", "value": "True"},
    ]


def _batch_sizes(world: World, request: web.Request) -> web.Response:
    sizes = [
        {"name": size.name, "familyName": size.quota_family, "capabilities": _capabilities(size)}
        for name, size in catalogue.vm_sizes().items()
        if offers_size(world, name)
    ]
    return paged(request, sizes)


def _compute_sizes(world: World, request: web.Request) -> web.Response:
    """Lists the VM sizes of a region. Compute lists a size that the subscription may not use, with a restriction."""
    # The filter must quote exactly one value, the region. Any unquoted text after that is ignored.
    location_filter = re.fullmatch("location eq '(?P<region>[^']*)'[^']*", request.query.get("$filter", ""))
    if location_filter is None:
        return arm_error(501, "NotModelled", "The sandbox lists Compute's sizes for one location at a time.")
    region = location_filter["region"]
    restriction = {
        "type": "Location",
        "values": [region],
        "restrictionInfo": {"locations": [region]},
        "reasonCode": "NotAvailableForSubscription",
    }
    sizes = [
        {
            "resourceType": "virtualMachines",
            "name": size.name,
            "family": size.quota_family,
            "locations": [region],
            "locationInfo": [{"location": region, "zones": ["1", "2", "3"]}],
            "capabilities": _capabilities(size),
            "restrictions": [] if offers_size(world, name) else [restriction],
        }
        for name, size in catalogue.vm_sizes().items()
    ]
    return paged(request, sizes)


def _compute_usages(world: World, request: web.Request) -> web.Response:
    used = used_cores(world, request.match_info["region"])
    families = sorted({size.quota_family for size in catalogue.vm_sizes().values() if size.quota_family})
    usages = [
        {
            "name": {"value": quota, "localizedValue": quota},
            "unit": "Count",
            "currentValue": used[quota.lower()],
            "limit": compute_limit(world, quota),
        }
        for quota in (TOTAL_QUOTA, SPOT_QUOTA, *families)
    ]
    return paged(request, usages)


def _image_versions(world: World, request: web.Request) -> web.Response:
    """Lists the versions of a marketplace image.

    In the sandbox each image has one. Unlike its other lists, Compute gives this one as a bare array without pages.
    """
    names = request.match_info
    if not offers_image(world, names["publisher"], names["offer"], names["sku"]):
        return arm_error(404, "NotFound", "Artifact: VMImage was not found.")
    return web.json_response([{"id": f"{request.path}/1.0.0", "name": "1.0.0", "location": names["region"]}])


def _terms_state(world: World, request: web.Request) -> str | None:
    """Returns `accepted` or `pending` for the marketplace terms of the request's image, or None if it has none."""
    names = request.match_info
    return world.faults.subscription.image_terms.get(f"{names['publisher']}:{names['offer']}:{names['sku']}".lower())


def _image_version(world: World, request: web.Request) -> web.Response:
    names = request.match_info
    properties = {}
    # An image that has terms shows that by having a purchase plan, whether or not they have been accepted.
    if _terms_state(world, request):
        properties["plan"] = {"publisher": names["publisher"], "product": names["offer"], "name": names["sku"]}
    return web.json_response({"id": request.path, "name": names["version"], "properties": properties})


def _image_terms(world: World, request: web.Request) -> web.Response:
    state = _terms_state(world, request)
    if state is None:
        return arm_error(400, "BadRequest", "The offer has no terms to accept.")
    return web.json_response({"id": request.path, "properties": {"accepted": state == "accepted"}})
