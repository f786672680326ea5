"""Plain JSON through azure-batch's pipeline, with bounded retries."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import tenacity
from azure.core.exceptions import AzureError, HttpResponseError
from azure.core.rest import HttpRequest, HttpResponse

from batchyard.dataplane.waiting import Progress, polls
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body, compact
from batchyard.spec.values import format_duration

if TYPE_CHECKING:
    from azure.batch import BatchClient

API_VERSION = "2026-10-01"
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_BACK_OFF = tenacity.wait_exponential(0.2, max=15) + tenacity.wait_random(0, 0.2)


class ServiceError(BatchyardError):
    """Batch's answer to a request. Branch on `code`: the SDK's exception classes do not follow it."""

    def __init__(self, request: str, status: int, body: Any, retry_after: str | None = None) -> None:
        self.status = status
        self.code: str = body.get("code", "") if isinstance(body, dict) else ""
        self.retry_after = float(retry_after) if retry_after and retry_after.isdigit() else 0.0
        super().__init__(f"Batch answered {request} with {status} {describe_error(body)}".strip())


class Unreachable(BatchyardError):
    pass


def describe_error(error: Any) -> str:
    """One line for an error reply, or for an error inside a resource, which Batch spells differently."""
    if not isinstance(error, dict):
        return ""
    message = error.get("message") or ""
    text = (message.get("value", "") if isinstance(message, dict) else message).partition("\nRequestId")[0]
    entries = error.get("values") or error.get("details") or error.get("errorDetails") or []
    details = "; ".join(f"{entry.get('key') or entry.get('name')}: {entry.get('value', '')}" for entry in entries)
    return f"{error.get('code', '')}: {text}" + (f" ({details})" if details else "")


def path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def any_of(field: str, *values: str) -> str:
    """An OData filter. Batch documents only `eq` for states."""
    return " or ".join(f"{field} eq '{value.replace(chr(39), chr(39) * 2)}'" for value in values)


def metadata_of(resource: Body) -> dict[str, str]:
    return {item["name"]: item["value"] for item in resource.get("metadata") or []}


@contextlib.contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        if error.code not in codes:
            raise


class Batch:
    """One account. Every request may be sent twice, so callers make each step safe to repeat."""

    def __init__(self, url: str, client: "BatchClient", access_timeout: timedelta, progress: Progress) -> None:
        self.url, self.progress = url, progress
        self._client, self._access_timeout = client, access_timeout

    def get(self, resource: str, select: str | None = None) -> Body:
        body: Body = self.send("GET", resource, query={"$select": select}).json()
        return body

    def find(self, resource: str, select: str | None = None) -> Body | None:
        with ignoring("PoolNotFound", "NodeNotFound", "JobNotFound", "TaskNotFound"):
            return self.get(resource, select)
        return None

    def list(
        self,
        collection: str,
        *,
        select: str | None = None,
        where: str | None = None,
        limit: int | None = None,
        page_size: int | None = None,
    ) -> Iterator[Body]:
        """Fetches a page only when it is needed."""
        query = {"$select": select, "$filter": where, "maxresults": page_size or limit}
        return itertools.islice(self._pages(collection, query), limit)

    def tail(self, file: str, size: int) -> str:
        """The end of a node's or task's file, or nothing if Batch no longer has it."""
        try:
            length = int(self.send("HEAD", file).headers["Content-Length"])
            wanted = {"ocp-range": f"bytes={max(0, length - size)}-{length - 1}"}
            return self.send("GET", file, headers=wanted).content.decode(errors="replace") if length else ""
        except ServiceError as error:
            if error.status in (404, 409, 416):
                return ""
            raise

    def send(
        self,
        method: str,
        resource: str,
        body: Body | bytes | None = None,
        *,
        query: Body | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> HttpResponse:
        request = HttpRequest(
            method,
            resource,
            # A link to the next page comes with its whole query.
            params=None if resource.startswith("https://") else {"api-version": API_VERSION, **_query(query or {})},
            headers={"Content-Type": "application/json; odata=minimalmetadata", **(headers or {})},
            content=json.dumps(body).encode() if isinstance(body, dict) else body,
        )
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_passing), stop=_has_tried_enough, wait=_pause, reraise=True
        )
        for _ in polls(self._access_timeout):
            try:
                return retrying(self._send_once, request, f"{method} {resource.partition('?')[0]}")
            except ServiceError as error:
                if error.status not in (401, 403) or error.code == "AccountIsDisabled":
                    raise
                refusal = error
            self.progress("waiting for access to the Batch account; a new role takes minutes to work")
        raise BatchyardError(self._explain_refusal(refusal, method))

    def _pages(self, collection: str, query: Body) -> Iterator[Body]:
        link: str | None = collection
        while link:
            page = self.send("GET", link, query=query).json()
            yield from page.get("value", [])
            link = page.get("odata.nextLink")

    def _send_once(self, request: HttpRequest, summary: str) -> HttpResponse:
        try:
            # Streamed, or azure-core would try to parse every file by its content type.
            return self._client.send_request(request, stream=True, raw_response_hook=_read_body)
        except AzureError as error:
            response: Any = error.response if isinstance(error, HttpResponseError) else None
            if response is None or response.status_code < 300:
                raise Unreachable(
                    f"Could not reach the Batch account at {self.url}: {error}\n"
                    "Check this machine's network and proxy settings, and that the account still exists."
                ) from None
            body = None
            with contextlib.suppress(ValueError):
                body = response.json()
            raise ServiceError(summary, response.status_code, body, response.headers.get("Retry-After")) from None

    def _explain_refusal(self, refusal: ServiceError, method: str) -> str:
        role = "Azure Batch Data Contributor" + (" (or Azure Batch Account Reader, to read)" if method == "GET" else "")
        network = (
            "\nThe account's network rules give the same answer: check that they admit this machine."
            if refusal.code == "AuthorizationFailure"
            else ""
        )
        return (
            f"{self.url} still refuses this principal after {format_duration(self._access_timeout)}. {refusal}\n"
            f"It needs the role {role} on the Batch account. "
            f"Add its object id under batchyard:account.deployers (or readers).{network}"
        )


def _read_body(exchange: Any) -> None:
    exchange.http_response.read()


def _query(query: Body) -> dict[str, str]:
    # azure-core joins parameters as they are.
    return {key: quote(str(value), safe="") for key, value in compact(query).items()}


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, ServiceError) and error.status in _PASSING_STATUSES)


def _error_of(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _has_tried_enough(state: tenacity.RetryCallState) -> bool:
    """About half a minute for an endpoint that does not answer, and three minutes for one that is busy."""
    return state.attempt_number >= (8 if isinstance(_error_of(state), Unreachable) else 18)


def _pause(state: tenacity.RetryCallState) -> float:
    error = _error_of(state)
    return max(_BACK_OFF(state), min(error.retry_after, 60) if isinstance(error, ServiceError) else 0)
