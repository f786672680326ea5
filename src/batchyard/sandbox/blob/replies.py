"""Builds the replies of Blob Storage.

Storage answers in XML, and gives an error's code in a header too, since a reply to HEAD has no body.
"""

import email.utils
import re
from collections.abc import Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from aiohttp import web

from batchyard.sandbox.settings import TENANT_ID
from batchyard.sandbox.storage.errors import StorageError

NOT_FOR_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
"""XML cannot carry these characters, or its parsers change them."""
_CHALLENGE = (
    f"Bearer authorization_uri=https://login.microsoftonline.com/{TENANT_ID}/oauth2/authorize "
    "resource_id=https://storage.azure.com"
)
"""A reply of 401 has this, to tell the client where to get a token and for which resource."""
_NOT_MODIFIED = 304
"""The sandbox raises this status like an error, but HTTP allows its reply no body."""


def add_fields(parent: Element, fields: Mapping[str, object]) -> Element:
    """Gives an element one child for each field, and returns it."""
    for name, value in fields.items():
        SubElement(parent, name).text = NOT_FOR_XML.sub("\N{REPLACEMENT CHARACTER}", str(value))
    return parent


def xml_reply(root: Element, status: int = 200) -> web.Response:
    body = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return web.Response(status=status, body=body, content_type="application/xml")


def error_reply(error: StorageError) -> web.Response:
    if error.status == _NOT_MODIFIED:
        response = web.Response(status=error.status)
    else:
        response = xml_reply(add_fields(Element("Error"), {"Code": error.code, "Message": error.message}), error.status)
    response.headers["x-ms-error-code"] = error.code
    if error.status == 401:
        response.headers["WWW-Authenticate"] = _CHALLENGE
    return response


def http_date(seconds: float) -> str:
    return email.utils.formatdate(seconds, usegmt=True)


def version_headers(etag: str, modified: float) -> dict[str, str]:
    return {"ETag": f'"{etag}"', "Last-Modified": http_date(modified)}
