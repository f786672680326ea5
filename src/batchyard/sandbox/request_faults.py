"""This middleware makes requests to the services that the sandbox models fail as the fault script says."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from batchyard.sandbox.world import World

_AFFECTED_PATHS = ("/api/retail/", "/batch/", "/blob/", "/secrets/", "/subscriptions/")
"""The paths of the price list, Batch, Storage, Key Vault and Resource Manager.

Sign-in is spared. So are the calls of azure-native, since the real provider does its own retries.
"""
_ERROR_CODE_BY_FAULT = {"429": "TooManyRequests", "500": "InternalError", "503": "ServerBusy"}


def fault_injector(world: World) -> Middleware:
    """Returns the middleware that makes requests fail as the fault script says.

    The middleware also writes each request to Batch into the journal, with or without a fault.
    """

    @web.middleware
    async def inject(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith(_AFFECTED_PATHS):
            return await handler(request)
        if world.faults.requests.delay_seconds:
            await asyncio.sleep(world.faults.requests.delay_seconds)
        fault = _choose_fault(world)
        response = await _respond(request, handler, fault)
        if request.path.startswith("/batch/"):
            # The path has the form /batch/ACCOUNT/REST.
            path_in_account = "/" + request.path.split("/", 3)[-1]
            world.record("request", method=request.method, path=path_in_account, status=response.status, fault=fault)
        if fault in ("drop", "lostReply") and request.transport:
            request.transport.abort()
        return response

    return inject


def _choose_fault(world: World) -> str | None:
    script = world.faults.requests
    if world.dice.random() < script.rate:
        return world.dice.choice(script.kinds)
    return None


async def _respond(request: web.Request, handler: Handler, fault: str | None) -> web.StreamResponse:
    """Answers a request, with a fault if it has one.

    A request whose reply is lost still takes effect. One with any other fault does not.
    """
    if fault is None or fault == "lostReply":
        return await handler(request)
    if fault == "drop":
        # The client never gets this reply, since the middleware closes the connection first.
        return web.Response(status=500)
    status = int(fault)
    # Storage throttles with 503, and never with 429.
    if fault == "429" and request.path.startswith("/blob/"):
        status = 503
    error = {"code": _ERROR_CODE_BY_FAULT[fault], "message": {"lang": "en-US", "value": "A scripted fault."}}
    return web.json_response(error, status=status)
