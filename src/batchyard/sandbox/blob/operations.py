"""This table has each operation that the sandbox models, with what it takes. Whatever else is asked for is refused."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from batchyard.sandbox.blob import changes, container_calls, delegation_keys, downloads, listing, uploads
from batchyard.sandbox.blob.authorisation import Action, Need
from batchyard.sandbox.blob.call import Call
from batchyard.sandbox.blob.conditions import CONDITION_HEADERS
from batchyard.sandbox.blob.properties import METADATA_PREFIX, SETTING_HEADERS
from batchyard.sandbox.storage.access import CREATE, DELETE, LIST, READ, WRITE
from batchyard.sandbox.storage.errors import not_modelled
from batchyard.sandbox.storage.sas import SAS_PARAMETERS


@dataclass(frozen=True)
class Operation:
    """One operation of Blob Storage: its handler, the right that it needs, and what a request may carry."""

    serve: Callable[[Call], Awaitable[web.Response]]
    need: Need
    headers: tuple[str, ...] = ()
    """Here `METADATA_PREFIX` stands for every header that starts with it."""
    parameters: tuple[str, ...] = ()


_SERVICE = "Microsoft.Storage/storageAccounts/blobServices"
_READ_CONTAINERS = Action(f"{_SERVICE}/containers/read")
_COMMON_HEADERS = ("x-ms-version", "x-ms-date", "x-ms-client-request-id")
_COMMON_PARAMETERS = frozenset({"restype", "comp", "timeout", *SAS_PARAMETERS})
_PAGING = ("prefix", "marker", "maxresults", "include")
_NEW_BLOB_HEADERS = (*CONDITION_HEADERS, *SETTING_HEADERS, METADATA_PREFIX)
_RANGE_HEADERS = ("x-ms-range", "x-ms-range-get-content-md5")
_GET_CONTAINER = Operation(container_calls.get_properties, _READ_CONTAINERS)

# Each key is what `_name_of` makes of a request. It is in plain words, since a refusal quotes that name.
_OPERATIONS = {
    "GET an account with comp=list": Operation(listing.list_containers, _READ_CONTAINERS, parameters=_PAGING),
    "POST an account with restype=service&comp=userdelegationkey": Operation(
        delegation_keys.get_user_delegation_key, Action(f"{_SERVICE}/generateUserDelegationKey/action")
    ),
    "PUT a container with restype=container": Operation(
        container_calls.create, Action(f"{_SERVICE}/containers/write"), (METADATA_PREFIX,)
    ),
    "GET a container with restype=container": _GET_CONTAINER,
    "HEAD a container with restype=container": _GET_CONTAINER,
    "DELETE a container with restype=container": Operation(
        container_calls.delete, Action(f"{_SERVICE}/containers/delete")
    ),
    "GET a container with restype=container&comp=list": Operation(
        listing.list_blobs, LIST, parameters=(*_PAGING, "delimiter")
    ),
    "PUT a blob": Operation(uploads.put_blob, CREATE, (*_NEW_BLOB_HEADERS, "x-ms-blob-type")),
    "PUT a blob with comp=block": Operation(uploads.put_block, CREATE, parameters=("blockid",)),
    "PUT a blob with comp=blocklist": Operation(uploads.put_block_list, CREATE, _NEW_BLOB_HEADERS),
    "GET a blob with comp=blocklist": Operation(uploads.get_block_list, READ, parameters=("blocklisttype",)),
    "GET a blob": Operation(downloads.get_blob, READ, (*CONDITION_HEADERS, *_RANGE_HEADERS)),
    "HEAD a blob": Operation(downloads.get_properties, READ, CONDITION_HEADERS),
    "PUT a blob with comp=metadata": Operation(changes.set_metadata, WRITE, (*CONDITION_HEADERS, METADATA_PREFIX)),
    "PUT a blob with comp=properties": Operation(changes.set_properties, WRITE, (*CONDITION_HEADERS, *SETTING_HEADERS)),
    "DELETE a blob": Operation(changes.delete, DELETE, (*CONDITION_HEADERS, "x-ms-delete-snapshots")),
}


def operation_of(call: Call) -> Operation:
    """Returns the operation that a request asks for. Raises if it, or a parameter or header of it, is not modelled."""
    name = _name_of(call)
    operation = _OPERATIONS.get(name)
    if operation is None:
        raise not_modelled(f"the request to {name}")
    for parameter in call.query:
        if parameter not in _COMMON_PARAMETERS and parameter not in operation.parameters:
            raise not_modelled(f"the parameter {parameter} in a request to {name}")
    for header in call.headers:
        if not _takes_header(operation, header.lower()):
            raise not_modelled(f"the header {header} in a request to {name}")
    return operation


def _name_of(call: Call) -> str:
    if call.address.blob:
        target = "a blob"
    elif call.address.container:
        target = "a container"
    else:
        target = "an account"
    selectors = "&".join(f"{name}={call.query[name]}" for name in ("restype", "comp") if name in call.query)
    if selectors:
        return f"{call.request.method} {target} with {selectors}"
    return f"{call.request.method} {target}"


def _takes_header(operation: Operation, header: str) -> bool:
    """Tells whether a request may carry this header. One that cannot change its meaning is always allowed."""
    if header.startswith(METADATA_PREFIX):
        return METADATA_PREFIX in operation.headers
    # Content-Encoding counts because aiohttp unpacks a body that has it, whereas Azure stores the body as it is.
    changes_the_meaning = header.startswith(("x-ms-", "if-")) or header == "content-encoding"
    return not changes_the_meaning or header in _COMMON_HEADERS or header in operation.headers
