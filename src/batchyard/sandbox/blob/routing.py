"""These middlewares take the requests for Blob Storage, and give each reply the headers that all of them have.

Routes would not do. A container may be called `batch` or `secrets`, and its paths would be those of another service.
"""

import re
import uuid
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.blob.authorisation import authorise, identify_caller
from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.containers import Containers
from batchyard.sandbox.blob.operations import operation_of
from batchyard.sandbox.blob.replies import error_reply
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.proxy import BLOB_SUFFIXES
from batchyard.sandbox.storage.addresses import BlobAddress
from batchyard.sandbox.storage.errors import StorageError, not_modelled
from batchyard.sandbox.world import World

_PATH_PREFIX = "/blob/"
_ACCOUNT_NAME = re.compile("[a-z0-9]{3,24}")
_CONTAINER_NAME = re.compile("(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*")
_ECHOED_HEADERS = ("x-ms-version", "x-ms-client-request-id")


def add_blob_service(app: web.Application, world: World, entra: Entra, manager: ResourceManager) -> None:
    containers = Containers(world, manager)

    @web.middleware
    async def serve(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith(_PATH_PREFIX):
            return await handler(request)
        try:
            address = _address_of(request)
            caller = identify_caller(world, entra, request, address)
            response = await _answer(Call(world, containers, request, address, caller))
        except StorageError as error:
            response = error_reply(error)
        except ConnectionError:
            # The client went away in the middle of its request, and nobody reads this.
            response = web.Response(status=400)
        response.headers["x-ms-request-id"] = str(uuid.uuid4())
        for name in _ECHOED_HEADERS:
            if name in request.headers:
                response.headers[name] = request.headers[name]
        return response

    # The path is rewritten first, since other middlewares, such as the fault script's, know a request for storage by
    # its path. The request is served last, so that they all see it.
    app.middlewares.insert(0, _move_account_into_path)
    app.middlewares.append(serve)


@web.middleware
async def _move_account_into_path(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turns a request for `ACCOUNT.blob.core.windows.net/PATH` into one for `/blob/ACCOUNT/PATH`."""
    account, _, suffix = request.host.lower().removesuffix(":443").partition(".")
    if suffix not in BLOB_SUFFIXES:
        return await handler(request)
    path = f"{_PATH_PREFIX}{account}{request.rel_url.raw_path}"
    url = URL.build(path=path, query_string=request.rel_url.raw_query_string, encoded=True)
    return await handler(request.clone(rel_url=url))


def _address_of(request: web.Request) -> BlobAddress:
    try:
        path = unquote(request.rel_url.raw_path, errors="strict")
    except UnicodeDecodeError:
        raise StorageError(400, "InvalidUri", "The requested URI is not UTF-8.") from None
    account, _, path_in_account = path.removeprefix(_PATH_PREFIX).partition("/")
    container, _, blob = path_in_account.partition("/")
    # Storage's special containers have such names, as `$root`, `$web` and `$logs` do.
    if container.startswith("$"):
        raise not_modelled(f"the container {container}")
    if not _ACCOUNT_NAME.fullmatch(account):
        raise StorageError(400, "InvalidUri", "An account's name has 3 to 24 lower-case letters and digits.")
    if path_in_account and not _CONTAINER_NAME.fullmatch(container):
        message = "A container's name has 3 to 63 lower-case letters, digits and single inner dashes."
        raise StorageError(400, "InvalidResourceName", message)
    return BlobAddress(account, container, blob, dict(request.query))


async def _answer(call: Call) -> web.Response:
    operation = operation_of(call)
    authorise(call, operation.need)
    return await operation.serve(call)
