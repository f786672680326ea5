"""Reads the bodies of requests to Blob Storage, and checks their lengths and MD5s. An MD5 is always in base64.

A blob's content goes to disk as it comes, and is never held whole in memory.
"""

import base64
import hashlib
from pathlib import Path
from xml.etree import ElementTree

from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.properties import CONTENT_MD5
from batchyard.sandbox.storage.errors import StorageError

_MAX_XML_BYTES = 8 * 2**20


async def receive(call: Call, draft: Path, max_bytes: int, *, wants_md5: bool) -> str | None:
    """Writes the body to `draft`. Returns its MD5 if that is wanted, or if the client has sent one to check."""
    _require_length(call, max_bytes)
    is_hashed = wants_md5 or CONTENT_MD5 in call.headers
    digest = hashlib.md5(usedforsecurity=False)
    with draft.open("wb") as file:
        async for chunk in call.request.content.iter_any():
            file.write(chunk)
            if is_hashed:
                digest.update(chunk)
    if not is_hashed:
        return None
    md5 = base64.b64encode(digest.digest()).decode()
    require_md5(call.headers.get(CONTENT_MD5), md5)
    return md5


async def read_xml(call: Call) -> ElementTree.Element:
    _require_length(call, _MAX_XML_BYTES)
    body = await call.request.read()
    require_md5(call.headers.get(CONTENT_MD5), md5_of(body))
    try:
        return ElementTree.fromstring(body)
    except ElementTree.ParseError:
        raise StorageError(400, "InvalidXmlDocument", "XML specified is not syntactically valid.") from None


def md5_of(content: bytes) -> str:
    return base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()


def require_md5(claimed: str | None, actual: str | None) -> None:
    if claimed and claimed != actual:
        message = f"The MD5 value specified in the request, {claimed}, is not the one that was calculated, {actual}."
        raise StorageError(400, "Md5Mismatch", message)


def _require_length(call: Call, max_bytes: int) -> None:
    length = call.request.content_length
    if length is None:
        raise StorageError(411, "MissingContentLengthHeader", "The Content-Length header was not specified.")
    if length > max_bytes:
        raise StorageError(413, "RequestBodyTooLarge", f"The request body exceeds the limit of {max_bytes:,} bytes.")
