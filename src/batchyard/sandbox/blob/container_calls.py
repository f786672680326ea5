"""These operations create, describe and delete a container.

The sandbox has no operation that changes a container's properties, so its creation is also its last modification.
"""

from aiohttp import web

from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.properties import metadata_headers, metadata_in
from batchyard.sandbox.blob.replies import version_headers


async def create(call: Call) -> web.Response:
    call.containers.create(call.address.account, call.address.container, metadata_in(call.headers))
    container = call.container()
    return web.Response(status=201, headers=version_headers(container.etag, container.created))


async def get_properties(call: Call) -> web.Response:
    container = call.container()
    headers = {
        **version_headers(container.etag, container.created),
        **metadata_headers(container.metadata),
        "x-ms-lease-status": "unlocked",
        "x-ms-lease-state": "available",
        "x-ms-has-immutability-policy": "false",
        "x-ms-has-legal-hold": "false",
    }
    return web.Response(headers=headers)


async def delete(call: Call) -> web.Response:
    await call.containers.delete(call.container(), str(call.caller))
    return web.Response(status=202)
