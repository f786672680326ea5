"""These operations upload a blob, in one piece or in blocks. Either way it appears whole or not at all."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from aiohttp import web

from batchyard.sandbox.blob import blocks
from batchyard.sandbox.blob.authorisation import require_may_overwrite
from batchyard.sandbox.blob.bodies import read_xml, receive, require_md5
from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.conditions import check_for_upload
from batchyard.sandbox.blob.containers import Container
from batchyard.sandbox.blob.properties import (
    CONTENT_MD5,
    DEFAULT_SETTINGS,
    Block,
    Properties,
    metadata_in,
    new_etag,
    settings_in,
    stamp_of,
)
from batchyard.sandbox.blob.replies import add_fields, version_headers, xml_reply
from batchyard.sandbox.storage.errors import StorageError, blob_not_found, container_not_found, not_modelled
from batchyard.sandbox.storage.files import new_draft, require_storable_name, temporary_draft

# These are Azure's limits for one request.
_MAX_BLOB_BYTES_AT_ONCE = 5000 * 2**20
_MAX_BLOCK_BYTES = 4000 * 2**20
_SETTINGS_FROM_PLAIN_HEADERS = ("Content-Type", "Content-Language", "Cache-Control")
"""`put_blob` takes these from the request's own headers, unless an `x-ms-blob-` one says otherwise."""
_ENCRYPTED = {"x-ms-request-server-encrypted": "true"}
"""Azure answers every upload with this header. The sandbox sends it too, although it encrypts nothing."""


async def put_blob(call: Call) -> web.Response:
    """Stores a blob that comes in one piece, and works out its MD5."""
    container = _container_to_upload_to(call)
    _require_block_blob(call.headers)
    plain_settings = {name: call.headers[name] for name in _SETTINGS_FROM_PLAIN_HEADERS if name in call.headers}
    settings = plain_settings | settings_in(call.headers)
    with temporary_draft(call.world) as draft:
        md5 = str(await receive(call, draft, _MAX_BLOB_BYTES_AT_ONCE, wants_md5=True))
        require_md5(settings.get(CONTENT_MD5), md5)
        async with container.lock(call.address.blob):
            response = _commit(call, container, draft, {**settings, CONTENT_MD5: md5})
    response.headers[CONTENT_MD5] = md5
    return response


async def put_block(call: Call) -> web.Response:
    """Stages one block, which becomes part of the blob only when `put_block_list` names it."""
    container = _container_to_upload_to(call)
    name = call.address.blob
    block_id = call.query.get("blockid", "")
    if call.request.content_length == 0:
        raise StorageError(400, "InvalidHeaderValue", "A block cannot be empty.")
    with temporary_draft(call.world) as draft:
        md5 = await receive(call, draft, _MAX_BLOCK_BYTES, wants_md5=False)
        async with container.lock(name):
            blocks.require_valid_id(block_id, container.staged_blocks(name))
            # The block outlives this request, so it is moved away from the temporary draft's path.
            container.stage_block(name, block_id, draft.rename(new_draft(call.world)))
    response = web.Response(status=201, headers=_ENCRYPTED)
    if md5:
        response.headers[CONTENT_MD5] = md5
    return response


async def put_block_list(call: Call) -> web.Response:
    """Joins uploaded blocks into a blob.

    A blob of blocks has only the MD5 that its client claims, which Storage does not check.
    """
    container = _container_to_upload_to(call)
    name = call.address.blob
    settings = settings_in(call.headers)
    block_list = await read_xml(call)
    async with container.lock(name):
        old_blob = _replaceable_blob(call, container)
        pieces = blocks.pieces_of(block_list, container.staged_blocks(name), old_blob.blocks if old_blob else ())
        # The list may name blocks of the old blob, whose bytes are then copied from its file.
        old_file = container.files.open(name) or contextlib.nullcontext()
        with old_file as old_content, temporary_draft(call.world) as draft:
            try:
                await asyncio.to_thread(blocks.join, pieces, old_content, draft)
            except FileNotFoundError:
                # Under the lock, only the deletion of the container takes staged blocks away.
                raise container_not_found() from None
            return _commit(call, container, draft, settings, tuple(piece.block for piece in pieces))


async def get_block_list(call: Call) -> web.Response:
    container = call.container()
    blob = container.find_blob(call.address.blob)
    staged = container.staged_blocks(call.address.blob)
    if blob is None and not staged:
        raise blob_not_found()
    kind = call.query.get("blocklisttype", "committed").lower()
    if kind not in ("committed", "uncommitted", "all"):
        raise StorageError(400, "InvalidQueryParameterValue", "blocklisttype must be committed, uncommitted or all.")
    root = Element("BlockList")
    if kind != "uncommitted":
        _add_blocks(SubElement(root, "CommittedBlocks"), blob.blocks if blob else ())
    if kind != "committed":
        staged_blocks = [Block(block_id, staged[block_id].stat().st_size) for block_id in sorted(staged)]
        _add_blocks(SubElement(root, "UncommittedBlocks"), staged_blocks)
    response = xml_reply(root)
    if blob:
        response.headers.update(version_headers(blob.etag, blob.modified))
        response.headers["x-ms-blob-content-length"] = str(blob.size)
    return response


def _add_blocks(parent: Element, listed_blocks: Iterable[Block]) -> None:
    for block in listed_blocks:
        add_fields(SubElement(parent, "Block"), {"Name": block.id, "Size": block.size})


def _container_to_upload_to(call: Call) -> Container:
    container = call.container()
    require_storable_name(call.address.blob)
    return container


def _require_block_blob(headers: Mapping[str, str]) -> None:
    if "x-ms-blob-type" not in headers:
        raise StorageError(400, "MissingRequiredHeader", "The request lacks the header x-ms-blob-type.")
    if headers["x-ms-blob-type"] != "BlockBlob":
        raise not_modelled(f"the type {headers['x-ms-blob-type']}", "It has only block blobs.")


def _replaceable_blob(call: Call, container: Container) -> Properties | None:
    """Returns the blob that an upload would replace, if there is one. It refuses an upload that may not do so."""
    old_blob = container.find_blob(call.address.blob)
    if old_blob:
        require_may_overwrite(call)
    check_for_upload(call.headers, old_blob)
    return old_blob


def _commit(
    call: Call, container: Container, draft: Path, settings: Mapping[str, str], committed: tuple[Block, ...] = ()
) -> web.Response:
    """Makes a finished draft the blob.

    The request's conditions, such as If-Match, are checked here. Nothing is awaited after that, so they still hold at
    the moment when the blob appears.
    """
    if call.container() is not container:
        # The container was deleted during the upload, and another has been made under its name.
        raise container_not_found()
    name = call.address.blob
    old_blob = _replaceable_blob(call, container)
    status = draft.stat()
    now = time.time()
    blob = Properties(
        stamp=stamp_of(status),
        size=status.st_size,
        etag=new_etag(),
        created=old_blob.created if old_blob else now,
        modified=now,
        settings={**DEFAULT_SETTINGS, **settings},
        metadata=metadata_in(call.headers),
        blocks=committed,
    )
    container.files.install(draft, name)
    container.record(name, blob)
    container.discard_blocks(name)
    return web.Response(status=201, headers={**version_headers(blob.etag, blob.modified), **_ENCRYPTED})
