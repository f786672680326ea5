"""These routes read, scale and delete pools. Only Resource Manager creates one, as batchyard does it there."""

import asyncio

from aiohttp import web

from batchyard.sandbox.batch.nodes.node import TASK_OPTIONS
from batchyard.sandbox.batch.pools.autoscaler import DEFAULT_INTERVAL, require_valid_formula
from batchyard.sandbox.batch.pools.pool import DEFAULT_RESIZE_TIMEOUT, Pool
from batchyard.sandbox.batch.pools.sizes import NodeCounts
from batchyard.sandbox.batch.routes.lookup import POOL, account_of, body_of, pool_of, require_conditions
from batchyard.sandbox.batch.routes.replies import item_reply, list_reply, reply
from batchyard.sandbox.batch.wire.bodies import checked_fields, checked_option
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_property, wrong_state
from batchyard.sandbox.readings.data_plane import FORMULA_OFF
from batchyard.sandbox.readings.sizes import REMOVAL_TIMEOUT
from batchyard.sandbox.world import Json
from batchyard.spec import catalogue

routes = web.RouteTableDef()

_MAX_NODES_REMOVED_AT_ONCE = 100
_MAX_NODE_COUNTS_IN_A_PAGE = 10
_RESIZE_FIELDS = ("resizeTimeout", "nodeDeallocationOption")
_deletions: set[asyncio.Task[None]] = set()
"""asyncio holds only a weak reference to a task, so each deletion is kept here until it ends."""


@routes.get("/{account}/pools")
async def list_pools(request: web.Request) -> web.Response:
    filterable = ("id", "state", "allocationState", "vmSize", "enableAutoScale", "creationTime")
    return list_reply(request, account_of(request).pools.values(), Pool.view, filterable=filterable)


@routes.get("/{account}/nodecounts")
async def count_nodes(request: web.Request) -> web.Response:
    pools = account_of(request).pools.values()
    return list_reply(
        request, pools, Pool.node_counts_view, filterable=("poolId",), max_page_size=_MAX_NODE_COUNTS_IN_A_PAGE
    )


@routes.get("/{account}/supportedimages")
async def list_images(request: web.Request) -> web.Response:
    missing_images = account_of(request).world.faults.subscription.missing_images
    views = []
    for (publisher, offer, sku), image in catalogue.images().items():
        if f"{publisher}:{offer}:{sku}" not in missing_images:
            views.append(_image_view(publisher, offer, sku, image))
    # The items are views already, so `dict` only copies each.
    return list_reply(request, views, dict, filterable=("verificationType", "osType"))


def _image_view(publisher: str, offer: str, sku: str, image: catalogue.KnownImage) -> Json:
    view: Json = {
        "imageReference": {"publisher": publisher, "offer": offer, "sku": sku, "version": "latest"},
        "nodeAgentSKUId": image.node_agent,
        "osType": "windows" if "windows" in image.node_agent else "linux",
        "verificationType": "verified",
    }
    capabilities = []
    if image.generation == 2:
        capabilities.append("Generation2VMImage")
    if image.containers:
        capabilities.append("DockerCompatible")
    if capabilities:
        view["capabilities"] = capabilities
    if image.end_of_life:
        view["batchSupportEndOfLife"] = f"{image.end_of_life}T00:00:00Z"
    return view


@routes.get(POOL)
async def get_pool(request: web.Request) -> web.Response:
    return item_reply(request, pool_of(request).view())


@routes.patch(POOL)
async def patch_pool(request: web.Request) -> web.Response:
    changes = checked_fields(await body_of(request), optional=("metadata", "startTask"))
    pool = pool_of(request)
    require_conditions(request, pool)
    pool.settings.config.update(changes)
    pool.touch()
    return web.Response()


@routes.delete(POOL)
async def delete_pool(request: web.Request) -> web.Response:
    pool = pool_of(request)
    # The deletion goes on after the reply, but the pool must show its new state at once.
    pool.enter("deleting")
    deletion = asyncio.create_task(account_of(request).delete_pool(pool.id))
    _deletions.add(deletion)
    deletion.add_done_callback(_deletions.discard)
    return web.Response(status=202)


def _resizable_pool_of(request: web.Request) -> Pool:
    pool = pool_of(request)
    pool.require_steady()
    if pool.autoscale_settings:
        raise wrong_state("of autoscale")
    return pool


@routes.post(POOL + "/resize")
async def resize_pool(request: web.Request) -> web.Response:
    optional = ("targetDedicatedNodes", "targetLowPriorityNodes", *_RESIZE_FIELDS)
    body = checked_fields(await body_of(request), optional=optional)
    pool = _resizable_pool_of(request)
    target = NodeCounts(
        dedicated=int(body.get("targetDedicatedNodes", pool.target.dedicated)),
        spot=int(body.get("targetLowPriorityNodes", pool.target.spot)),
    )
    pool.set_resize_timeout(body.get("resizeTimeout", DEFAULT_RESIZE_TIMEOUT))
    pool.resize(target, checked_option(body, "nodeDeallocationOption", *TASK_OPTIONS))
    return web.Response(status=202)


@routes.post(POOL + "/removenodes")
async def remove_nodes(request: web.Request) -> web.Response:
    body = checked_fields(await body_of(request), required=("nodeList",), optional=_RESIZE_FIELDS)
    pool = _resizable_pool_of(request)
    node_ids = body["nodeList"]
    if not 1 <= len(node_ids) <= _MAX_NODES_REMOVED_AT_ONCE:
        raise invalid_property("nodeList", len(node_ids), "One call removes 1 to 100 nodes.")
    if any(node_id not in pool.nodes for node_id in node_ids):
        raise BatchError(404, "NodeNotFound", "The specified node does not exist.")
    leaving = [pool.nodes[node_id] for node_id in node_ids]
    target = NodeCounts(
        dedicated=len([node for node in pool.nodes_of_kind(dedicated=True) if node not in leaving]),
        spot=len([node for node in pool.nodes_of_kind(dedicated=False) if node not in leaving]),
    )
    earlier_timeout = pool.resize_timeout
    pool.set_resize_timeout(body.get("resizeTimeout", DEFAULT_RESIZE_TIMEOUT))
    pool.resize(target, checked_option(body, "nodeDeallocationOption", *TASK_OPTIONS), leaving)
    # It is not known whether Azure shows a removal's timeout as the pool's, or still that of the resize before.
    if pool.world.reading(REMOVAL_TIMEOUT) == "hidden":
        pool.shown_resize_timeout = earlier_timeout
    return web.Response(status=202)


@routes.post(POOL + "/stopresize")
async def stop_resize(request: web.Request) -> web.Response:
    pool_of(request).stop_resize()
    return web.Response(status=202)


@routes.post(POOL + "/enableautoscale")
async def enable_autoscale(request: web.Request) -> web.Response:
    optional = ("autoScaleEvaluationInterval",)
    body = checked_fields(await body_of(request), required=("autoScaleFormula",), optional=optional)
    formula = body["autoScaleFormula"]
    interval = body.get("autoScaleEvaluationInterval", DEFAULT_INTERVAL)
    pool = pool_of(request)
    pool.require_steady()
    require_valid_formula(formula, interval)
    pool.switch_formula_on(formula, interval)
    return web.Response()


@routes.post(POOL + "/disableautoscale")
async def disable_autoscale(request: web.Request) -> web.Response:
    pool = pool_of(request)
    pool.require_not_deleting()
    # It is not known what Azure does with the tasks on nodes that the pool then has beyond its target.
    task_option = "requeue" if pool.world.reading(FORMULA_OFF) == "requeued" else "taskcompletion"
    pool.switch_formula_off(task_option)
    return web.Response()


@routes.post(POOL + "/evaluateautoscale")
async def evaluate_autoscale(request: web.Request) -> web.Response:
    body = checked_fields(await body_of(request), required=("autoScaleFormula",))
    pool = pool_of(request)
    if not pool.autoscale_settings:
        raise wrong_state("of fixed size")
    _, run_view = pool.autoscaler.evaluate(body["autoScaleFormula"])
    return reply(request, run_view)
