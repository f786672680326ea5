"""Plain JSON through an Azure SDK pipeline, with bounded retries and a bounded wait for new roles."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any, ClassVar, Protocol, Self
from urllib.parse import quote, urlsplit

import tenacity
from azure.core.exceptions import AzureError, HttpResponseError
from azure.core.rest import HttpRequest, HttpResponse

from batchyard.dataplane.masking.secret_search import mask
from batchyard.dataplane.transport.option_names import OptionNames
from batchyard.dataplane.transport.waiting import Progress, polls
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body, compact
from batchyard.spec.times import format_duration

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_BUSY_STATUSES = (429, 503)
# With `_BACK_OFF`, these attempts give a busy endpoint about three minutes, and one that refuses connections half a
# minute. At a silent endpoint each attempt lasts until its timeout, so `_SILENT_SECONDS` ends them sooner.
_ATTEMPTS_WHEN_BUSY = 18
_ATTEMPTS_WHEN_UNREACHABLE = 8
_SILENT_SECONDS = 150
_LONGEST_RETRY_AFTER_SECONDS = 60
_NOT_FREE_TEXT = ("code", "category", "key", "name", "lang")
"""These fields of an error hold Azure's own identifiers and never quote a request, so they are not masked."""
_BACK_OFF = tenacity.wait_exponential(0.2, max=15) + tenacity.wait_random(0, 0.2)


class ServiceError(BatchyardError):
    """Azure answered with an error. Callers branch on `code`, since the SDK's exception classes do not follow it."""

    def __init__(self, request: str, status: int, body: Any, retry_after: str | None = None) -> None:
        self.status = status
        self.code: str = ""
        if isinstance(body, dict):
            # Resource Manager and Key Vault wrap the error, and Batch does not.
            body = body.get("error", body)
        if isinstance(body, dict):
            self.code = body.get("code", "")
        self.retry_after = 0.0
        if retry_after and retry_after.isdigit():
            self.retry_after = float(retry_after)
        self.description = describe_error(body)
        super().__init__(f"Azure answered {request} with {status} {self.description}".strip())


class Refused(BatchyardError):
    """The caller lacks a role."""


class Unreachable(BatchyardError):
    """No answer came from the endpoint."""


def describe_error(error: Any) -> str:
    """Returns one line for an error reply, or for an error inside a resource, which Batch spells differently."""
    if not isinstance(error, dict):
        return ""
    message = error.get("message") or ""
    if isinstance(message, dict):
        message = message.get("value", "")
    # Batch ends a message with lines that give the request's id and time.
    text = message.partition("\nRequestId")[0]
    entries = error.get("values") or error.get("details") or error.get("errorDetails") or []
    # Batch repeats a failed task's message among its details.
    details = "; ".join(_describe_detail(entry) for entry in entries if entry.get("value") != text)
    line = f"{error.get('code', '')}: {text}"
    if details:
        line += f" ({details})"
    return line


def _describe_detail(entry: Body) -> str:
    return ": ".join(str(entry[key]) for key in ("key", "name", "code", "value", "message") if key in entry)


@contextlib.contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Leaves the block without an error when Azure answers with one of these codes."""
    try:
        yield
    except ServiceError as error:
        if error.code not in codes:
            raise


class Pipeline(Protocol):
    """What a `Service` needs of an Azure SDK's pipeline."""

    def send_request(self, request: HttpRequest, *, stream: bool = False, **options: Any) -> HttpResponse: ...


class Service:
    """A client for one Azure endpoint. Any request may be sent twice, so callers make each step safe to repeat."""

    api_version: ClassVar[str]
    content_type: ClassVar[str] = "application/json"

    def __init__(
        self,
        url: str,
        pipeline: Pipeline,
        access_timeout: timedelta,
        progress: Progress,
        option_names: OptionNames | None = None,
    ) -> None:
        """Sets up a client of the service at `url`.

        :param access_timeout: How long a refused request is repeated, since a new role takes minutes to work.
        """
        self.url = url
        self.progress = progress
        self.option_names = option_names or OptionNames()
        self.throttles = 0
        """How often the service has said that it is busy."""
        self.secrets: frozenset[str] = frozenset()
        """These are masked in Azure's errors as they arrive, so that no message, table or state can hold one."""
        self._pipeline = pipeline
        self._access_timeout = access_timeout

    def hiding(self, secrets: Iterable[str]) -> Self:
        """Adds to the secrets that this client masks."""
        self.secrets |= frozenset(filter(None, secrets))
        return self

    def masked(self, error: Any) -> Any:
        """Masks an error of Azure's, or a list of them. Codes stay as they are, since callers branch on them."""
        if isinstance(error, str):
            return mask(error, self.secrets)
        if isinstance(error, list):
            return [self.masked(item) for item in error]
        if isinstance(error, dict):
            return {key: value if key in _NOT_FREE_TEXT else self.masked(value) for key, value in error.items()}
        return error

    def without_waiting(self) -> Self:
        """Returns a copy that fails at once when it is refused, for a request that the caller may have no role for."""
        copy = type(self)(self.url, self._pipeline, timedelta(0), self.progress, self.option_names)
        return copy.hiding(self.secrets)

    def awaits_role(self, error: ServiceError) -> bool:
        """Tells whether a role that does not work yet could explain the error."""
        return error.status in (401, 403)

    def missing_role(self, error: ServiceError, method: str) -> str:
        """Says which role to assign, for when the wait has run out. A subclass can tell that from the arguments."""
        return "Check its roles."

    def send(
        self,
        method: str,
        resource: str,
        body: Body | bytes | None = None,
        *,
        query: Body | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> HttpResponse:
        """Sends one request, and returns the reply or raises the service's error.

        `resource` is a path, or the link to a listing's next page, which comes with its whole query. Every request
        carries the caller's token, so neither of them can choose the host.
        """
        if "://" in resource:
            link = urlsplit(resource)
            url = urlsplit(self.url)._replace(path=link.path, query=link.query).geturl()
            parameters = None
        else:
            url = f"{self.url}/{resource.removeprefix('/')}"
            parameters = {"api-version": self.api_version, **_query(query or {})}
        request = HttpRequest(
            method,
            url,
            params=parameters,
            headers={"Content-Type": self.content_type, **(headers or {})},
            content=json.dumps(body).encode() if isinstance(body, dict) else body,
        )
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_transient), stop=_has_tried_enough, wait=_wait_seconds, reraise=True
        )
        for _ in polls(self._access_timeout):
            try:
                return retrying(self._send_once, request, f"{method} {resource.partition('?')[0]}")
            except ServiceError as error:
                if not self.awaits_role(error):
                    raise
                refusal = error
            if self._access_timeout:
                self.progress(f"waiting for access to {self.url}; a new role takes minutes to work")
        verb = f"still refuses after {format_duration(self._access_timeout)}" if self._access_timeout else "refuses"
        raise Refused(f"{self.url} {verb}. {refusal}\n{self.missing_role(refusal, method)}")

    def _send_once(self, request: HttpRequest, summary: str) -> HttpResponse:
        response: Any
        try:
            # The reply is streamed, or azure-core would try to parse every file by its content type.
            response = self._pipeline.send_request(request, stream=True, raw_response_hook=_read_body)
        except AzureError as error:
            # An error status is handled below. With no reply, or a success whose body broke off, no answer has come.
            response = error.response if isinstance(error, HttpResponseError) else None
            if response is None or response.status_code < 300:
                raise Unreachable(
                    f"Could not reach {self.url}: {error}\n"
                    "Check this machine's network and proxy settings, and that the account still exists."
                ) from None
        if response.status_code < 300:
            reply: HttpResponse = response
            return reply
        if response.status_code in _BUSY_STATUSES:
            self.throttles += 1
        body = None
        with contextlib.suppress(ValueError):
            body = response.json()
        raise ServiceError(summary, response.status_code, self.masked(body), response.headers.get("Retry-After"))


def _read_body(exchange: Any) -> None:
    """Reads a streamed reply inside the pipeline, so that a connection that breaks midway is retried too."""
    exchange.http_response.read()


def _query(query: Body) -> dict[str, str]:
    # azure-core does not escape the parameters that it joins.
    return {key: quote(str(value), safe="") for key, value in compact(query).items()}


def is_transient(error: BaseException) -> bool:
    """Tells whether the error is of a kind for which a request is repeated."""
    return isinstance(error, Unreachable) or (isinstance(error, ServiceError) and error.status in _TRANSIENT_STATUSES)


def _error_of(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _has_tried_enough(state: tenacity.RetryCallState) -> bool:
    if not isinstance(_error_of(state), Unreachable):
        return state.attempt_number >= _ATTEMPTS_WHEN_BUSY
    # However long the first attempt took, there is a second.
    has_been_silent_too_long = state.attempt_number > 1 and (state.seconds_since_start or 0) > _SILENT_SECONDS
    return state.attempt_number >= _ATTEMPTS_WHEN_UNREACHABLE or has_been_silent_too_long


def _wait_seconds(state: tenacity.RetryCallState) -> float:
    """Returns the back-off before the next attempt, or longer if the service has asked for that, up to a limit."""
    seconds = _BACK_OFF(state)
    error = _error_of(state)
    if isinstance(error, ServiceError):
        return max(seconds, min(error.retry_after, _LONGEST_RETRY_AFTER_SECONDS))
    return seconds
