"""With BATCHYARD_SANDBOX_TRANSCRIPT set, every request to Batch and Resource Manager is written to a file.

Tests hold that file against Azure's own descriptions of its APIs. It has the requests' secrets too.
"""

import json
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

VARIABLE = "BATCHYARD_SANDBOX_TRANSCRIPT"
FILE = "transcript.jsonl"
_TRANSCRIBED_PATHS = ("/batch/", "/subscriptions/", "/sandbox/create", "/sandbox/update")
"""The last two are how the sandbox's stand-in for azure-native sends a resource's inputs to Resource Manager."""


def transcriber(directory: Path) -> Middleware:
    file = (directory / FILE).open("a", buffering=1, encoding="utf-8")

    @web.middleware
    async def transcribe(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith(_TRANSCRIBED_PATHS):
            try:
                body = (await request.read()).decode(errors="replace")
            except ConnectionError:
                # The client went away before it had sent its whole request, so there is nothing to write down.
                return web.Response(status=400)
            entry = {"method": request.method, "path": request.rel_url.raw_path, "query": dict(request.query)}
            file.write(json.dumps({**entry, "body": body}) + "\n")
        return await handler(request)

    return transcribe
