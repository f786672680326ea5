"""These routes manage a node's users, and say at which address and port they can log in."""

from aiohttp import web

from batchyard.sandbox.batch.nodes.logins import RDP_PORT, SSH_PORT, Logins
from batchyard.sandbox.batch.nodes.node import Node
from batchyard.sandbox.batch.routes.lookup import NODE, body_of, node_of
from batchyard.sandbox.batch.routes.replies import reply
from batchyard.sandbox.batch.wire.bodies import checked_fields
from batchyard.sandbox.batch.wire.errors import BatchError, wrong_state
from batchyard.sandbox.settings import LOGIN_PORTS_FOLDER

routes = web.RouteTableDef()

_USER = NODE + "/users/{user}"
_CHANGEABLE_FIELDS = ("expiryTime", "password", "sshPublicKey")


def announce_login_ports(node: Node) -> None:
    """Lets commands under `sandbox run` reach the ports on which the sandbox serves logins to a node.

    Those commands run in a network of their own, which lets a login's port through once a file is named after it.
    """
    for endpoint in node.logins.endpoints:
        # An endpoint on which the sandbox does not listen has a made-up address instead.
        if endpoint["publicIPAddress"] == "127.0.0.1":
            folder = node.world.directory / LOGIN_PORTS_FOLDER
            folder.mkdir(exist_ok=True)
            (folder / str(endpoint["frontendPort"])).touch()


def _logins_of(request: web.Request) -> Logins:
    """Returns the logins of the request's node. Batch changes users only on one that is idle or running."""
    node = node_of(request)
    if not node.is_usable:
        raise wrong_state(node.state)
    return node.logins


@routes.post(NODE + "/users")
async def add_user(request: web.Request) -> web.Response:
    body = checked_fields(await body_of(request), required=("name",), optional=("isAdmin", *_CHANGEABLE_FIELDS))
    name = body.pop("name")
    logins = _logins_of(request)
    if name in logins.users:
        raise BatchError(409, "NodeUserExists", "The specified node user already exists.")
    logins.put_user(name, body)
    return web.Response(status=201)


@routes.put(_USER)
async def replace_user(request: web.Request) -> web.Response:
    body = checked_fields(await body_of(request), optional=_CHANGEABLE_FIELDS)
    name = request.match_info["user"]
    logins = _logins_of(request)
    old_user = logins.require_user(name)
    # The request replaces every field but `isAdmin`, which cannot be changed.
    logins.put_user(name, {"isAdmin": old_user["isAdmin"], **body})
    return web.Response()


@routes.delete(_USER)
async def delete_user(request: web.Request) -> web.Response:
    name = request.match_info["user"]
    logins = _logins_of(request)
    logins.require_user(name)
    del logins.users[name]
    return web.Response()


@routes.get(NODE + "/remoteloginsettings")
async def get_remote_login_settings(request: web.Request) -> web.Response:
    node = node_of(request)
    announce_login_ports(node)
    login_port = RDP_PORT if node.pool.is_windows else SSH_PORT
    for endpoint in node.logins.endpoints:
        if endpoint["backendPort"] == login_port:
            body = {"remoteLoginIPAddress": endpoint["publicIPAddress"], "remoteLoginPort": endpoint["frontendPort"]}
            return reply(request, body)
    raise BatchError(409, "OperationNotValidOnNode", "The pool has no inbound NAT pool for remote login.")
