"""Checks a request's conditions, by which it takes effect only if the blob is, or is not, as last seen.

The `headers` here are aiohttp's, which find a name in any letter case.
"""

import email.utils
from collections.abc import Mapping

from batchyard.sandbox.blob.properties import Properties
from batchyard.sandbox.storage.errors import StorageError

CONDITION_HEADERS = ("if-match", "if-none-match", "if-modified-since", "if-unmodified-since")
"""An operation that checks conditions lists these among its headers, or the sandbox would refuse them."""


def check_for_read(headers: Mapping[str, str], blob: Properties) -> None:
    if _is_unexpectedly_changed(headers, blob):
        raise _not_met(412)
    if _is_unexpectedly_the_same(headers, blob):
        raise _not_met(304)


def check_for_change(headers: Mapping[str, str], blob: Properties) -> None:
    if _is_unexpectedly_changed(headers, blob) or _is_unexpectedly_the_same(headers, blob):
        raise _not_met(412)


def check_for_upload(headers: Mapping[str, str], old_blob: Properties | None) -> None:
    if old_blob is None:
        if "If-Match" in headers:
            raise _not_met(412)
    elif headers.get("If-None-Match") == "*":
        raise StorageError(409, "BlobAlreadyExists", "The specified blob already exists.")
    else:
        check_for_change(headers, old_blob)


def _is_unexpectedly_changed(headers: Mapping[str, str], blob: Properties) -> bool:
    if "If-Match" in headers and not _has_etag(blob, headers["If-Match"]):
        return True
    return "If-Unmodified-Since" in headers and _is_modified_since(blob, headers["If-Unmodified-Since"])


def _is_unexpectedly_the_same(headers: Mapping[str, str], blob: Properties) -> bool:
    if "If-None-Match" in headers and _has_etag(blob, headers["If-None-Match"]):
        return True
    return "If-Modified-Since" in headers and not _is_modified_since(blob, headers["If-Modified-Since"])


def _has_etag(blob: Properties, etags: str) -> bool:
    """Tells whether a blob has one of the ETags that a header lists.

    A listing gives ETags without quotes, and Storage takes them back in either form.
    """
    return any(etag.strip(' "') in ("*", blob.etag) for etag in etags.split(","))


def _is_modified_since(blob: Properties, date: str) -> bool:
    """Tells whether a blob has changed since a header's date, which has only whole seconds."""
    try:
        moment = email.utils.parsedate_to_datetime(date)
    except ValueError:
        raise StorageError(400, "InvalidHeaderValue", f"{date!r} is not a date as HTTP writes it.") from None
    return int(blob.modified) > moment.timestamp()


def _not_met(status: int) -> StorageError:
    return StorageError(
        status, "ConditionNotMet", "The condition specified using HTTP conditional header(s) is not met."
    )
