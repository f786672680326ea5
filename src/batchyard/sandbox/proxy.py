"""The proxy through which configs and clients reach the sandbox by the real URLs of Azure's services."""

import asyncio
import contextlib
import re

VAULT_SUFFIXES = ("vault.azure.net", "vault.azure.cn", "vault.usgovcloudapi.net")
BLOB_SUFFIXES = ("blob.core.windows.net", "blob.core.chinacloudapi.cn", "blob.core.usgovcloudapi.net")
SERVED_SUFFIXES = (*VAULT_SUFFIXES, *BLOB_SUFFIXES)
"""The sandbox serves each host that is a vault's or account's name followed by one of these."""
SIGN_IN_HOSTS = ("login.microsoftonline.com", "login.microsoft.com", "login.windows.net")
SERVED_HOSTS = (*SIGN_IN_HOSTS, "management.azure.com", "prices.azure.com")
_CHUNK_BYTES = 2**16


async def start_proxy(server_port: int) -> asyncio.Server:
    """Starts an HTTPS proxy on a free port. It tunnels each served host to the sandbox's server, and refuses others."""

    async def serve(client_reader: asyncio.StreamReader, client_writer: asyncio.StreamWriter) -> None:
        # If either side hangs up, or the request's head is too long, the connection is just closed.
        with contextlib.closing(client_writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            request_head = await client_reader.readuntil(b"\r\n\r\n")
            if not _asks_for_served_host(request_head):
                client_writer.write(b"HTTP/1.1 403 The sandbox reaches no other host\r\n\r\n")
                return
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", server_port)
            client_writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            to_server = _pass_on(client_reader, server_writer)
            to_client = _pass_on(server_reader, client_writer)
            await asyncio.gather(to_server, to_client, return_exceptions=True)

    return await asyncio.start_server(serve, "127.0.0.1", 0)


def _asks_for_served_host(request_head: bytes) -> bool:
    target = re.match(rb"CONNECT (?P<host>[\w.-]+):443 ", request_head)
    if target is None:
        return False
    host = target["host"].decode().lower()
    return host in SERVED_HOSTS or host.partition(".")[2] in SERVED_SUFFIXES


async def _pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
