"""Blob Storage's operation Get User Delegation Key, which gives a principal a key with which to sign URLs."""

import base64
from datetime import UTC, datetime, timedelta
from xml.etree.ElementTree import Element

from aiohttp import web

from batchyard.sandbox.blob.bodies import read_xml
from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.replies import add_fields, xml_reply
from batchyard.sandbox.settings import TENANT_ID
from batchyard.sandbox.storage.delegation import DelegationKey, format_time, parse_time
from batchyard.sandbox.storage.errors import StorageError, not_modelled

_FURTHEST_FROM_NOW = timedelta(days=7)
"""A key's start and its expiry must each be this close to the present."""
_BLOB_SERVICE = "b"
"""A signed URL names the service that issued its key by this letter."""


async def get_user_delegation_key(call: Call) -> web.Response:
    key_info = await read_xml(call)
    if key_info.findtext("DelegatedUserTid"):
        raise not_modelled("a key for the users of another tenant")
    start = _time_in(key_info, "Start")
    expiry = _time_in(key_info, "Expiry")
    if expiry <= start:
        raise _invalid_value("Expiry", "It must be after the start.")
    if "x-ms-version" not in call.headers:
        raise StorageError(400, "MissingRequiredHeader", "The request lacks the header x-ms-version.")
    version = call.headers["x-ms-version"]
    key = DelegationKey(call.address.account, str(call.caller), TENANT_ID, start, expiry, _BLOB_SERVICE, version)
    fields = {
        "SignedOid": key.principal,
        "SignedTid": key.tenant,
        "SignedStart": format_time(key.start),
        "SignedExpiry": format_time(key.expiry),
        "SignedService": key.service,
        "SignedVersion": key.version,
        "Value": base64.b64encode(key.value(call.world)).decode(),
    }
    return xml_reply(add_fields(Element("UserDelegationKey"), fields))


def _time_in(key_info: Element, name: str) -> datetime:
    moment = parse_time(key_info.findtext(name, ""))
    if moment is None or abs(moment - datetime.now(UTC)) > _FURTHEST_FROM_NOW:
        raise _invalid_value(name, "It must be a time within 7 days of now.")
    return moment


def _invalid_value(name: str, rule: str) -> StorageError:
    return StorageError(400, "InvalidXmlNodeValue", f"The value for the XML node {name} is not valid. {rule}")
