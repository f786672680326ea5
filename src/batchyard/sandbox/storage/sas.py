"""A shared access signature, or SAS, is the part of a URL that lets its holder use a container or a blob.

The sandbox verifies those that are signed with a user delegation key, and those that its own Batch hands out.
"""

import base64
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from batchyard.sandbox.storage.addresses import BlobAddress, blob_endpoint
from batchyard.sandbox.storage.delegation import DelegationKey, format_time, parse_time
from batchyard.sandbox.storage.errors import StorageError, authentication_failed, not_modelled
from batchyard.sandbox.world import World

_FIRST_VERSION = "2018-11-09"
"""This is the first version of the storage API that has the user delegation SAS."""
_RESOURCE = "the resource"
"""This stands for the signed line that names the container or blob. It comes from a URL's path, not from its query."""
_SIGNED_FIELDS = (
    (_FIRST_VERSION, ("sp", "st", "se", _RESOURCE, "skoid", "sktid", "skt", "ske", "sks", "skv")),
    ("2020-02-10", ("saoid", "suoid", "scid")),
    ("2025-07-05", ("skdutid", "sduoid")),
    (_FIRST_VERSION, ("sip", "spr", "sv", "sr", "snapshot")),
    ("2020-12-06", ("ses",)),
    ("2026-04-06", ("srh", "srq")),
    (_FIRST_VERSION, ("rscc", "rscd", "rsce", "rscl", "rsct")),
)
"""These are the lines that a signature covers, in their order, each group with the version that brought it."""
_REQUIRED_FIELDS = ("sv", "sr", "sp", "se", "skoid", "sktid", "ske", "sks", "skv")
_FIELDS_NOT_MODELLED = ("saoid", "suoid", "skdutid", "sduoid", "sip", "ses", "srh", "srq", "si")
SAS_PARAMETERS = frozenset({"sig"}.union(*(fields for _, fields in _SIGNED_FIELDS)) - {"snapshot", _RESOURCE})
"""These are the query parameters that make up a SAS. `snapshot` is signed too, but it belongs to the request itself."""


@dataclass(frozen=True)
class Sas:
    """What a verified SAS allows."""

    permissions: str
    """This has a letter for each permission, such as `r` for reading."""
    signer: str | None
    """The principal who signed the SAS, and whose roles limit what it allows. It is None if Batch has signed."""


def signed_url(world: World, account: str, container: str, blob: str = "") -> str:
    """Returns a URL as Batch signs it for its auto-storage: to read and write a blob, or else to read a container."""
    if blob:
        path = f"{container}/{quote(blob)}"
        query = {"sv": _FIRST_VERSION, "sr": "b", "sp": "rw"}
    else:
        path = container
        query = {"sv": _FIRST_VERSION, "sr": "c", "sp": "rl"}
    signature = _signature_by_batch(world, BlobAddress(account, container, blob, query))
    return f"{blob_endpoint(account)}{path}?{urlencode({**query, 'sig': signature})}"


def verified_sas(world: World, address: BlobAddress) -> Sas:
    """Returns the SAS of an address if it is genuine, is valid now, and was signed for that container or blob."""
    query = address.query
    # Only a user delegation SAS names its signer. Any other is from the sandbox's Batch, or made with an account's key.
    if "skoid" not in query:
        if not _is_signed_with(address, _signature_by_batch(world, address)):
            raise account_key_refusal(world, address.account)
        return Sas(query["sp"], signer=None)

    _require_known_form(query)
    key_start = _time_of(query, "skt")
    key_expiry = _time_of(query, "ske")
    key = DelegationKey(
        address.account, query["skoid"], query["sktid"], key_start, key_expiry, query["sks"], query["skv"]
    )
    if not _is_signed_with(address, _signature(key.value(world), address)):
        raise authentication_failed(f"Signature did not match. String to sign used was {_string_to_sign(address)!r}")
    _require_now_within(key_start, key_expiry, "key time frame")
    _require_now_within(_time_of(query, "st"), _time_of(query, "se"), "time frame")
    return Sas(query["sp"], signer=key.principal)


def account_key_refusal(world: World, account_name: str) -> StorageError:
    """Returns the answer to a request or a SAS that is signed with an account's key."""
    account = world.storage_account(account_name)
    if account and account.inputs.get("allowSharedKeyAccess") is False:
        message = "Key based authentication is not permitted on this storage account."
        return StorageError(403, "KeyBasedAuthenticationNotPermitted", message)
    return not_modelled("signing with an account's key", "Sign in with Entra, or use a user delegation SAS.")


def _require_known_form(query: Mapping[str, str]) -> None:
    for name in _REQUIRED_FIELDS:
        if not query.get(name):
            raise authentication_failed(f"Signature fields not well formed: `{name}` is missing.")
    if query["sv"] < _FIRST_VERSION:
        raise authentication_failed(f"A user delegation SAS needs the version {_FIRST_VERSION} or a later one.")
    if query["sr"] not in ("b", "c"):
        raise not_modelled(f"a SAS with `sr={query['sr']}`", "Sign for a container or for a blob.")
    for name in _FIELDS_NOT_MODELLED:
        if name in query:
            raise not_modelled(f"a SAS with the field `{name}`")


def _time_of(query: Mapping[str, str], name: str) -> datetime:
    """Returns the start or the expiry of a SAS or of its key, from the query parameter with this name.

    A missing start means the moment of the request. `_require_known_form` has already refused a missing expiry.
    """
    if name not in query:
        return datetime.now(UTC)
    moment = parse_time(query[name])
    if moment is None:
        raise authentication_failed(f"Signature fields not well formed: `{name}` is no time in UTC.")
    return moment


def _require_now_within(start: datetime, expiry: datetime, frame: str) -> None:
    now = datetime.now(UTC)
    if not start <= now < expiry:
        times = f"Start [{format_time(start)}] - Expiry [{format_time(expiry)}] - Current [{format_time(now)}]"
        raise authentication_failed(f"Signature not valid in the specified {frame}: {times}")


def _string_to_sign(address: BlobAddress) -> str:
    """Returns the text over which a SAS is signed.

    The resource is taken from the request, so a SAS that was signed for another has the wrong signature.
    """
    resource = f"/blob/{address.account}/{address.container}"
    if address.query.get("sr") == "b":
        resource += f"/{address.blob}"
    values = {**address.query, _RESOURCE: resource}
    lines: list[str] = []
    for first_version, fields in _SIGNED_FIELDS:
        if values.get("sv", "") >= first_version:
            lines += [values.get(name, "") for name in fields]
    return "\n".join(lines)


def _signature(key: bytes, address: BlobAddress) -> str:
    return base64.b64encode(hmac.digest(key, _string_to_sign(address).encode(), "sha256")).decode()


def _signature_by_batch(world: World, address: BlobAddress) -> str:
    return _signature(world.secret.encode(), address)


def _is_signed_with(address: BlobAddress, signature: str) -> bool:
    return hmac.compare_digest(address.query["sig"].encode(), signature.encode())
