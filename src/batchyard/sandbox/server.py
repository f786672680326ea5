"""This is the sandbox's one long-lived process: `python -m batchyard.sandbox.server DIRECTORY [BUBBLEWRAP]`.

DIRECTORY holds the sandbox's files. BUBBLEWRAP is the path of the program that isolates its nodes. Without it,
they are not isolated.
"""

import asyncio
import contextlib
import os
import secrets
import signal
import ssl
import sys
from pathlib import Path

import trustme
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from batchyard.sandbox import retail_prices, stack_key, transcript
from batchyard.sandbox.arm.api import resource_manager_routes
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.batch.account import Accounts
from batchyard.sandbox.batch.api import data_plane
from batchyard.sandbox.blob import add_blob_service
from batchyard.sandbox.control import ControlRoutes
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.proxy import SERVED_HOSTS, SERVED_SUFFIXES, start_proxy
from batchyard.sandbox.request_faults import fault_injector
from batchyard.sandbox.settings import CA_FILE, Server
from batchyard.sandbox.vault import VaultRoutes
from batchyard.sandbox.world import World

OWNER_VARIABLE = "BATCHYARD_SANDBOX_OWNER_PID"
"""If this environment variable holds a process's id, the server stops once that process has ended."""
_MAX_REQUEST_BYTES = 256 * 2**20
_ABANDONMENT_CHECK_SECONDS = 5


async def serve(directory: Path, bubblewrap: str | None) -> None:
    world = World(directory, secrets.token_hex(24), bubblewrap)
    runner = web.AppRunner(_application(world), access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=_tls_context(directory)).start()
    _, port = runner.addresses[0]
    world.address = f"127.0.0.1:{port}"
    proxy = await start_proxy(port)
    _, proxy_port = proxy.sockets[0].getsockname()

    stop_requested = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop_requested.set)
    # Whoever started the server waits for this file, so it is written last.
    Server(
        directory=str(directory),
        address=world.address,
        secret=world.secret,
        pid=os.getpid(),
        isolated=bubblewrap is not None,
        proxy=f"http://127.0.0.1:{proxy_port}",
    ).write()
    while not stop_requested.is_set() and not _is_abandoned(directory):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stop_requested.wait(), _ABANDONMENT_CHECK_SECONDS)
    await runner.cleanup()


@web.middleware
async def _tolerate_lost_clients(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Keeps a client that is killed while it sends a request from counting as a fault of the server."""
    try:
        return await handler(request)
    except ConnectionError:
        raise web.HTTPBadRequest from None


def _application(world: World) -> web.Application:
    accounts: Accounts = {}
    entra = Entra(world)
    manager = ResourceManager(world, accounts)
    middlewares: list[Middleware] = [_tolerate_lost_clients]
    if os.environ.get(transcript.VARIABLE):
        middlewares.append(transcript.transcriber(world.directory))
    middlewares.append(fault_injector(world))

    app = web.Application(client_max_size=_MAX_REQUEST_BYTES, middlewares=middlewares)
    app.add_routes(ControlRoutes(world, manager).routes)
    app.add_routes(stack_key.ROUTES)
    app.add_routes(retail_prices.ROUTES)
    app.add_routes(entra.routes)
    add_blob_service(app, world, entra, manager)
    app.add_routes(VaultRoutes(world, entra, manager).routes)
    app.add_routes(resource_manager_routes(world, entra, manager))
    app.add_subapp("/batch/", data_plane(accounts, entra))
    return app


def _tls_context(directory: Path) -> ssl.SSLContext:
    """Makes the server's certificate, and returns its TLS settings.

    Azure's SDKs send tokens only over HTTPS, so the server makes an authority of its own for clients to trust.
    """
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / CA_FILE)
    wildcards = [f"*.{suffix}" for suffix in SERVED_SUFFIXES]
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", *SERVED_HOSTS, *wildcards).configure_cert(context)
    return context


def _is_abandoned(directory: Path) -> bool:
    """Tells whether the server should stop, because its directory or its owner has gone.

    Once the directory has gone, as after `git clean`, nothing could find this process to stop it. The directory counts
    as gone when it lacks the certificate that this process wrote there at its start.
    """
    return not (directory / CA_FILE).exists() or _has_owner_ended()


def _has_owner_ended() -> bool:
    """Tells whether the process that owns the server has ended.

    A test run names itself as the owner, so that an interrupted one leaves no server behind.
    """
    owner = os.environ.get(OWNER_VARIABLE)
    if owner is None:
        return False
    try:
        # Signal 0 only asks whether the process exists.
        os.kill(int(owner), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        # The process exists, and belongs to another user.
        return False
    return False


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None))
