"""A blob's properties are all that Storage knows of it besides its content."""

import base64
import binascii
import hashlib
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from batchyard.sandbox.storage.errors import StorageError

METADATA_PREFIX = "x-ms-meta-"
CONTENT_MD5 = "Content-MD5"
_SETTINGS = (
    "Content-Type",
    "Content-Encoding",
    "Content-Language",
    CONTENT_MD5,
    "Cache-Control",
    "Content-Disposition",
)
"""A blob's settings are the headers with which it is served. A request sets one with `x-ms-blob-` before its name."""
_SETTING_BY_HEADER = {f"x-ms-blob-{setting.lower()}": setting for setting in _SETTINGS}
SETTING_HEADERS = tuple(_SETTING_BY_HEADER)
DEFAULT_SETTINGS = {"Content-Type": "application/octet-stream"}
_METADATA_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")
_MAX_METADATA_BYTES = 8192
_MD5_BYTES = 16
_ETAG_BYTES = 8

Stamp = tuple[int, int, int]
"""A file's modification time, size and inode. The file has changed if one of them has."""


def stamp_of(status: os.stat_result) -> Stamp:
    return (status.st_mtime_ns, status.st_size, status.st_ino)


@dataclass(frozen=True)
class Block:
    """One committed block of a blob."""

    id: str
    size: int


@dataclass(frozen=True)
class Properties:
    """The properties of one blob."""

    stamp: Stamp
    """These properties hold for as long as the blob's file has this stamp."""
    size: int
    etag: str
    created: float
    modified: float
    settings: Mapping[str, str]
    """These are the headers with which the blob is served, such as `Content-Type`."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    blocks: tuple[Block, ...] = ()

    @classmethod
    def of_file(cls, status: os.stat_result) -> Self:
        """Returns the properties of a blob that a node has written. Like Batch's output files, it has no MD5."""
        stamp = stamp_of(status)
        # The ETag comes from the stamp, so that it stays the same until the file changes.
        etag = _as_etag(hashlib.sha256(repr(stamp).encode()).digest()[:_ETAG_BYTES])
        return cls(stamp, status.st_size, etag, status.st_mtime, status.st_mtime, DEFAULT_SETTINGS)


def new_etag() -> str:
    return _as_etag(secrets.token_bytes(_ETAG_BYTES))


def _as_etag(value: bytes) -> str:
    return f"0x{value.hex().upper()}"


def settings_in(headers: Mapping[str, str]) -> dict[str, str]:
    settings = {setting: headers[name] for name, setting in _SETTING_BY_HEADER.items() if headers.get(name)}
    if not all(value.isascii() for value in settings.values()):
        raise StorageError(400, "InvalidHeaderValue", "A blob's content settings must be ASCII.")
    if CONTENT_MD5 in settings and len(from_base64(settings[CONTENT_MD5])) != _MD5_BYTES:
        raise StorageError(400, "InvalidMd5", "The MD5 value must be 128 bits and Base64-encoded.")
    return settings


def from_base64(text: str) -> bytes:
    """Decodes Base64. Text that is not Base64 gives no bytes."""
    try:
        return base64.b64decode(text.encode(errors="replace"), validate=True)
    except binascii.Error:
        return b""


def metadata_in(headers: Mapping[str, str]) -> dict[str, str]:
    metadata = {}
    for header, value in headers.items():
        if not header.lower().startswith(METADATA_PREFIX):
            continue
        name = header[len(METADATA_PREFIX) :]
        if not _METADATA_NAME.fullmatch(name) or not value.isascii():
            message = f"The metadata {name!r} needs a name of letters, digits and underscores, and a value in ASCII."
            raise StorageError(400, "InvalidMetadata", message)
        metadata[name] = value
    if sum(len(name) + len(value) for name, value in metadata.items()) > _MAX_METADATA_BYTES:
        raise StorageError(400, "MetadataTooLarge", "The metadata exceeds the maximum size permitted, 8 KiB.")
    return metadata


def metadata_headers(metadata: Mapping[str, str]) -> dict[str, str]:
    return {f"{METADATA_PREFIX}{name}": value for name, value in metadata.items()}
