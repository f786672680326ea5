"""These operations read a blob: all of it, a range of it, or only its properties."""

import contextlib
import os
import re
from collections.abc import AsyncIterator
from typing import BinaryIO

from aiohttp import web

from batchyard.sandbox.blob.bodies import md5_of
from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.conditions import check_for_read
from batchyard.sandbox.blob.properties import CONTENT_MD5, Properties, metadata_headers
from batchyard.sandbox.blob.replies import http_date, version_headers
from batchyard.sandbox.storage.errors import StorageError, blob_not_found

_RANGE = re.compile(r"bytes=(?P<first>[0-9]{1,19})-(?P<last>[0-9]{0,19})")
_CHUNK_BYTES = 2**18
_MAX_HASHED_RANGE_BYTES = 4 * 2**20
_SETTING_BY_SAS_FIELD = {
    "rscc": "Cache-Control",
    "rscd": "Content-Disposition",
    "rsce": "Content-Encoding",
    "rscl": "Content-Language",
    "rsct": "Content-Type",
}
"""With each of these fields, a SAS replaces one of the blob's own headers in the reply."""


async def get_properties(call: Call) -> web.Response:
    blob = call.container().blob(call.address.blob)
    check_for_read(call.headers, blob)
    # The sandbox has no access tiers, so every blob is in the default one.
    tier = {"x-ms-access-tier": "Hot", "x-ms-access-tier-inferred": "true"}
    return web.Response(headers={**_headers_of(call, blob), **tier})


async def get_blob(call: Call) -> web.Response:
    container = call.container()
    file = container.files.open(call.address.blob)
    if file is None:
        raise blob_not_found()
    with contextlib.ExitStack() as on_error:
        on_error.enter_context(file)
        blob = container.properties(call.address.blob, os.fstat(file.fileno()))
        check_for_read(call.headers, blob)
        wanted = _wanted_range(call, blob.size)
        if wanted is None:
            response = web.Response(body=_chunks(file, range(blob.size)), headers=_headers_of(call, blob))
        else:
            headers = _headers_of_range(call, blob, file, wanted)
            response = web.Response(status=206, body=_chunks(file, wanted), headers=headers)
        # The body is sent after this function returns, so the file stays open. `_chunks` closes it.
        on_error.pop_all()
    return response


def _headers_of(call: Call, blob: Properties) -> dict[str, str]:
    headers = {
        **version_headers(blob.etag, blob.modified),
        **blob.settings,
        **metadata_headers(blob.metadata),
        "Content-Length": str(blob.size),
        "Accept-Ranges": "bytes",
        "x-ms-blob-type": "BlockBlob",
        "x-ms-creation-time": http_date(blob.created),
        "x-ms-lease-status": "unlocked",
        "x-ms-lease-state": "available",
        "x-ms-server-encrypted": "true",
    }
    if call.address.has_sas:
        for field, setting in _SETTING_BY_SAS_FIELD.items():
            value = call.query.get(field, "")
            if not value.isprintable():
                raise StorageError(400, "InvalidQueryParameterValue", f"The field {field} cannot be a header's value.")
            if value:
                headers[setting] = value
    return headers


def _headers_of_range(call: Call, blob: Properties, file: BinaryIO, wanted: range) -> dict[str, str]:
    """Returns the headers of a reply with a part of a blob.

    In such a reply Content-MD5 means the MD5 of the range, so that of the whole blob moves to another header.
    """
    headers = _headers_of(call, blob)
    headers["Content-Length"] = str(len(wanted))
    headers["Content-Range"] = f"bytes {wanted.start}-{wanted.stop - 1}/{blob.size}"
    if CONTENT_MD5 in headers:
        headers["x-ms-blob-content-md5"] = headers.pop(CONTENT_MD5)
    if call.headers.get("x-ms-range-get-content-md5", "").lower() == "true":
        if len(wanted) > _MAX_HASHED_RANGE_BYTES:
            raise StorageError(400, "OutOfRangeInput", "Storage gives the MD5 only of a range of at most 4 MiB.")
        headers[CONTENT_MD5] = md5_of(os.pread(file.fileno(), len(wanted), wanted.start))
    return headers


def _wanted_range(call: Call, size: int) -> range | None:
    """Returns the range of bytes that a request asks for, if any.

    A range may end beyond the blob, but it must start within it. So an empty blob has no range at all.
    """
    text = call.headers.get("x-ms-range") or call.headers.get("Range")
    if not text:
        return None
    match = _RANGE.fullmatch(text)
    if match is None:
        raise StorageError(400, "InvalidHeaderValue", "A range must be `bytes=FIRST-LAST` or `bytes=FIRST-`.")
    stop = min(int(match["last"]) + 1, size) if match["last"] else size
    wanted = range(int(match["first"]), stop)
    if not wanted:
        raise StorageError(416, "InvalidRange", "The range specified is invalid for the current size of the resource.")
    return wanted


async def _chunks(file: BinaryIO, wanted: range) -> AsyncIterator[bytes]:
    """Yields a part of a file, and then closes it."""
    with file:
        position = wanted.start
        while position < wanted.stop:
            chunk = os.pread(file.fileno(), min(_CHUNK_BYTES, wanted.stop - position), position)
            if not chunk:
                raise ConnectionResetError("A node cut the blob short while it was being read.")
            position += len(chunk)
            yield chunk
