"""Turns the failures of the storage SDK into errors for users."""

import contextlib
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Literal
from urllib.parse import urlsplit

from azure.core.exceptions import AzureError, HttpResponseError

from batchyard.errors import BatchyardError

Verb = Literal["list", "read", "write"]
AccessAdvice = Callable[[str, bool], str]
"""Given a container, and whether it was to be written, this says how to get the role."""

_REFUSED_BY_NETWORK = "AuthorizationFailure"
"""Despite its name, this error code means that the network rules refused a request, and not that a role is missing."""
_CHANGED = "it changed or was deleted meanwhile. Try again."
_PROBLEMS_BY_CODE = {
    "BlobNotFound": _CHANGED,
    "ConditionNotMet": _CHANGED,
    "BlobArchived": "it is in the archive tier. Move it to another tier first.",
    "InvalidBlockList": "someone else wrote it meanwhile. Try again.",
    "InvalidBlobOrBlock": "another program has left blocks that do not fit. Delete the blob, and try again.",
    "Md5Mismatch": "it was damaged on the way. Try again.",
}


class BlobProblem(BatchyardError):
    """One blob or file cannot be moved, though others may be."""


class StorageRefused(BatchyardError):
    """The caller lacks a role on the container."""


class StorageFirewalled(BatchyardError):
    """The account's network rules keep this machine out, whatever roles its user has."""


def advise_role(container: str, writes: bool) -> str:
    """Says which role to ask for. This is the default `AccessAdvice`."""
    role = "Contributor" if writes else "Reader"
    return f"Ask the account's owner for the role Storage Blob Data {role} on {container}."


@contextlib.contextmanager
def explaining(url: str, container: str, name: str, verb: Verb, advise: AccessAdvice) -> Iterator[None]:
    """Turns a failure of the storage SDK inside the block into a `BatchyardError` that says what to do."""
    try:
        yield
    except AzureError as error:
        raise _explained(error, urlsplit(url).hostname or url, container, name, verb, advise) from None


def _explained(
    error: AzureError, host: str, container: str, name: str, verb: Verb, advise: AccessAdvice
) -> BatchyardError:
    cause = error.message.partition("\n")[0].rstrip(".")
    if not isinstance(error, HttpResponseError) or error.response is None:
        return BatchyardError(f"Could not reach {host}: {cause}. Check the connection, and try again.")
    status = error.status_code or 0
    code = getattr(error.response, "headers", {}).get("x-ms-error-code", "")
    if code == _REFUSED_BY_NETWORK:
        return StorageFirewalled(
            f"The network rules of {host} keep this machine out, as `storage.publicAccess: false` does. "
            "No role helps: work from inside the stack's network."
        )
    if status == HTTPStatus.FORBIDDEN and code in ("AuthorizationPermissionMismatch", ""):
        action = "write to" if verb == "write" else "read"
        return StorageRefused(f"You may not {action} the container {container}. {advise(container, verb == 'write')}")
    if status == HTTPStatus.UNAUTHORIZED:
        return BatchyardError(f"{host} does not accept your sign-in ({code}). Sign in to the account's tenant.")
    if code == "ContainerNotFound":
        return BatchyardError(f"{host} has no container {container}. Check the name.")
    if code in _PROBLEMS_BY_CODE:
        return BlobProblem(f"{container}/{name}: {_PROBLEMS_BY_CODE[code]}")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return BatchyardError(f"Could not {verb} {container}/{name}: storage answers {status} {code}. Try again.")
    if status == HTTPStatus.FORBIDDEN:
        return BatchyardError(f"Could not {verb} {container}/{name}: {cause} ({code}).")
    return BlobProblem(f"{container}/{name}: {cause} ({code or status}).")
