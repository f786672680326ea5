"""These operations list a container's blobs and an account's containers, a page at a time."""

import base64
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import TypeVar
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

from aiohttp import web

from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.properties import Properties, from_base64
from batchyard.sandbox.blob.replies import NOT_FOR_XML, add_fields, http_date, xml_reply
from batchyard.sandbox.storage.addresses import blob_endpoint
from batchyard.sandbox.storage.errors import StorageError, not_modelled

T = TypeVar("T")

_MAX_PAGE_SIZE = 5000
_ECHOED_PARAMETERS = {"prefix": "Prefix", "marker": "Marker", "maxresults": "MaxResults", "delimiter": "Delimiter"}
_NEVER_PRESENT = ("snapshots", "versions", "copy", "deleted", "tags", "immutabilitypolicy", "legalhold", "system")
"""A listing may ask to include these. That adds nothing to it, since the sandbox refuses to make any of them."""
_NOT_LEASED = {"LeaseStatus": "unlocked", "LeaseState": "available"}


async def list_blobs(call: Call) -> web.Response:
    container = call.container()
    has_metadata = _includes_metadata(call)
    prefix = call.query.get("prefix", "")
    blobs = container.files.walk(prefix, _first_name(call))
    page, next_marker = _page_of(call, _grouped(blobs, prefix, call.query.get("delimiter", "")))

    root = _results(call)
    root.set("ContainerName", call.address.container)
    entries = SubElement(root, "Blobs")
    for name, status in page:
        if status is None:
            _add_name(SubElement(entries, "BlobPrefix"), name)
            continue
        blob = container.properties(name, status)
        entry = SubElement(entries, "Blob")
        _add_name(entry, name)
        add_fields(SubElement(entry, "Properties"), _fields_of(blob))
        if has_metadata:
            add_fields(SubElement(entry, "Metadata"), blob.metadata)
    return xml_reply(add_fields(root, {"NextMarker": next_marker}))


async def list_containers(call: Call) -> web.Response:
    has_metadata = _includes_metadata(call)
    prefix = call.query.get("prefix", "")
    first_name = _first_name(call)
    containers = call.containers.of_account(call.address.account)
    names = [name for name in containers if name.startswith(prefix) and name >= first_name]
    page, next_marker = _page_of(call, [(name, containers[name]) for name in names])

    root = _results(call)
    entries = SubElement(root, "Containers")
    for name, container in page:
        entry = add_fields(SubElement(entries, "Container"), {"Name": name})
        fields = {"Last-Modified": http_date(container.created), "Etag": f'"{container.etag}"', **_NOT_LEASED}
        add_fields(SubElement(entry, "Properties"), fields)
        if has_metadata:
            add_fields(SubElement(entry, "Metadata"), container.metadata)
    return xml_reply(add_fields(root, {"NextMarker": next_marker}))


def _grouped(
    blobs: Iterable[tuple[str, os.stat_result]], prefix: str, delimiter: str
) -> Iterator[tuple[str, os.stat_result | None]]:
    """Groups a listing by a delimiter.

    All blobs whose names agree up to the next delimiter become one entry, which has no status.
    """
    last_group = None
    for name, status in blobs:
        position = name.find(delimiter, len(prefix)) if delimiter else -1
        if position < 0:
            yield name, status
            continue
        group = name[: position + len(delimiter)]
        if group != last_group:
            yield group, None
        last_group = group


def _page_of(call: Call, entries: Iterable[tuple[str, T]]) -> tuple[list[tuple[str, T]], str]:
    """Returns a page, and the marker of the next. That is the first name of the next page, or empty after the last."""
    size = _page_size(call)
    page = list(itertools.islice(entries, size + 1))
    if len(page) <= size:
        return page, ""
    next_name, _ = page.pop()
    return page, base64.b64encode(os.fsencode(next_name)).decode()


def _first_name(call: Call) -> str:
    """Returns the name at which the page starts, from the marker that `_page_of` made. It is empty without one."""
    marker = call.query.get("marker", "")
    name = os.fsdecode(from_base64(marker))
    if marker and not name:
        raise StorageError(400, "InvalidQueryParameterValue", "The marker must be the NextMarker of an earlier page.")
    return name


def _page_size(call: Call) -> int:
    try:
        size = int(call.query.get("maxresults", _MAX_PAGE_SIZE))
    except ValueError:
        raise StorageError(400, "InvalidQueryParameterValue", "maxresults must be a whole number.") from None
    if size < 1:
        raise StorageError(400, "OutOfRangeQueryParameterValue", "maxresults must be at least 1.")
    return min(size, _MAX_PAGE_SIZE)


def _includes_metadata(call: Call) -> bool:
    """Tells whether the listing is to include metadata. It raises if `include` asks for something not modelled."""
    included = call.query.get("include", "").lower().split(",")
    for item in included:
        if item not in ("", "metadata", *_NEVER_PRESENT):
            raise not_modelled(f"a listing that includes {item}")
    return "metadata" in included


def _results(call: Call) -> Element:
    """Returns the root of a listing's XML, with the request's parameters repeated in it.

    Clients take the prefix and the size of the next page from these fields, and not from their own request.
    """
    root = Element("EnumerationResults", ServiceEndpoint=blob_endpoint(call.address.account))
    echoed = {field: call.query[name] for name, field in _ECHOED_PARAMETERS.items() if name in call.query}
    return add_fields(root, echoed)


def _add_name(entry: Element, name: str) -> None:
    """Adds a blob's or group's name. One that XML cannot carry is percent-encoded, and marked for clients to decode."""
    if NOT_FOR_XML.search(name):
        SubElement(entry, "Name", Encoded="true").text = quote(os.fsencode(name))
    else:
        SubElement(entry, "Name").text = name


def _fields_of(blob: Properties) -> dict[str, object]:
    return {
        "Creation-Time": http_date(blob.created),
        "Last-Modified": http_date(blob.modified),
        # Azure's listings put quotes around a container's ETag, but not around a blob's.
        "Etag": blob.etag,
        "Content-Length": blob.size,
        **blob.settings,
        "BlobType": "BlockBlob",
        "AccessTier": "Hot",
        "AccessTierInferred": "true",
        **_NOT_LEASED,
        "ServerEncrypted": "true",
    }
