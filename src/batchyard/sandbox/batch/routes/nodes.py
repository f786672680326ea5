"""These routes read and restart the nodes of a pool, and open or close them to new tasks."""

from aiohttp import web

from batchyard.sandbox.batch.nodes.node import TASK_OPTIONS, Node
from batchyard.sandbox.batch.routes.logins import announce_login_ports
from batchyard.sandbox.batch.routes.lookup import NODE, POOL, body_of, node_of, pool_of
from batchyard.sandbox.batch.routes.replies import item_reply, list_reply
from batchyard.sandbox.batch.wire.bodies import checked_fields, checked_option
from batchyard.sandbox.batch.wire.errors import BatchError, wrong_state
from batchyard.sandbox.world import Json

routes = web.RouteTableDef()

_RESTARTABLE_STATES = ("idle", "running", "offline", "starttaskfailed")


def _view_of(node: Node) -> Json:
    # A client that learns a node's port from this view must be able to reach it.
    announce_login_ports(node)
    return node.view()


@routes.get(POOL + "/nodes")
async def list_nodes(request: web.Request) -> web.Response:
    filterable = ("state", "stateTransitionTime", "startTaskInfo/state", "startTaskInfo/exitCode")
    return list_reply(request, pool_of(request).nodes.values(), _view_of, filterable=filterable)


@routes.get(NODE)
async def get_node(request: web.Request) -> web.Response:
    return item_reply(request, _view_of(node_of(request)))


@routes.post(NODE + "/{action:reboot|reimage}")
async def restart_node(request: web.Request) -> web.Response:
    action = request.match_info["action"]
    if action == "reboot":
        option_name = "nodeRebootOption"
        state_meanwhile = "rebooting"
    else:
        option_name = "nodeReimageOption"
        state_meanwhile = "reimaging"
    body = checked_fields(await body_of(request), optional=(option_name,))
    node = node_of(request)
    if node.state == "unusable":
        raise BatchError(409, "NodeStateUnusable", "The specified node is unusable.")
    if node.state not in _RESTARTABLE_STATES:
        raise wrong_state(node.state)
    node.restart(state_meanwhile, checked_option(body, option_name, *TASK_OPTIONS))
    node.world.record(action, pool=node.pool.id, node=node.id)
    return web.Response(status=202)


@routes.post(NODE + "/{action:enable|disable}scheduling")
async def switch_scheduling(request: web.Request) -> web.Response:
    body = checked_fields(await body_of(request), optional=("nodeDisableSchedulingOption",))
    node = node_of(request)
    task_option = checked_option(body, "nodeDisableSchedulingOption", *TASK_OPTIONS)
    enable = request.match_info["action"] == "enable"
    if node.is_schedulable == enable:
        raise BatchError(409, "NodeAlreadyInTargetSchedulingState", "The node is already in that scheduling state.")
    node.is_schedulable = enable
    if not enable:
        node.stop_tasks(task_option)
    node.update_state()
    return web.Response()
