"""Passes connections on, between a port and a Unix socket. Two of them lead from a network namespace to loopback."""

import asyncio
import contextlib
import sys


async def pump(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)


async def main(source, target):
    async def connected(reader, writer):
        opening = (
            asyncio.open_connection("127.0.0.1", target) if target.isdigit() else asyncio.open_unix_connection(target)
        )
        other_reader, other_writer = await opening
        await asyncio.gather(pump(reader, other_writer), pump(other_reader, writer))

    if source.isdigit():
        return await asyncio.start_server(connected, "127.0.0.1", source)
    return await asyncio.start_unix_server(connected, source)


async def serve(pairs):
    servers = [await main(*pair.split("=")) for pair in pairs]
    await asyncio.gather(*(server.serve_forever() for server in servers))


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1:]))
