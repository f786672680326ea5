"""The client for a Batch account's data plane, which holds its pools' nodes, its jobs and their tasks."""

import itertools
import json
from collections.abc import Iterator
from urllib.parse import quote

from batchyard.dataplane.transport.service import Service, ServiceError, ignoring
from batchyard.plan.wire import Body

_CHUNK_BYTES = 4 * 2**20
_LARGEST_PAGE = 1000
# A task, node, pool, formula or job holds its errors under one of these keys.
_ERROR_KEYS = frozenset({"failureInfo", "errors", "resizeErrors", "error", "schedulingError"})


def path(*parts: str) -> str:
    """Returns the path of a resource in a URL, such as `/jobs/nightly/tasks`."""
    return "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)


def literal(text: str) -> str:
    """Quotes a text for use in an OData filter."""
    return "'" + text.replace("'", "''") + "'"


def any_of(field: str, *values: str) -> str:
    """Returns an OData filter for a field that has one of the values. Batch documents only `eq` for states."""
    return " or ".join(f"{field} eq {literal(value)}" for value in values)


def metadata_of(resource: Body) -> dict[str, str]:
    return {item["name"]: item["value"] for item in resource.get("metadata") or []}


class Batch(Service):
    """A client of one Batch account's data plane."""

    api_version = "2026-10-01"
    content_type = "application/json; odata=minimalmetadata"

    def awaits_role(self, error: ServiceError) -> bool:
        """Tells whether a role could mend this refusal.

        No role mends a disabled account, or a file that a node cannot open.
        """
        return super().awaits_role(error) and error.code not in ("AccountIsDisabled", "IOError")

    def missing_role(self, error: ServiceError, method: str) -> str:
        """Returns advice on how to get the access that a refused request needs."""
        role = "Azure Batch Data Contributor"
        if method == "GET":
            role += " (or Azure Batch Account Reader, to read)"
        advice = (
            f"This principal needs the role {role} on the Batch account. "
            "Add its object id under batchyard:account.deployers (or readers). "
            "To run jobs and no more, account.submitters is enough."
        )
        if error.code == "AuthorizationFailure":
            advice += (
                "\nThe account's network rules give the same answer: check that account.allowFrom admits this machine."
            )
        return advice

    def get(self, resource: str, select: str | None = None) -> Body:
        return self._get_json(resource, {"$select": select})

    def find(self, resource: str, select: str | None = None) -> Body | None:
        """Fetches a resource as `get` does, but returns None if it does not exist."""
        with ignoring("PoolNotFound", "NodeNotFound", "JobNotFound", "JobScheduleNotFound", "TaskNotFound"):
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
        recursive: bool = False,
    ) -> Iterator[Body]:
        """Yields the items of a collection, and fetches a page only when it is needed.

        :param where: This is an OData filter.
        :param recursive: A listing of files then includes those in subfolders.
        """
        if limit and not page_size:
            page_size = min(limit, _LARGEST_PAGE)
        query = {"$select": select, "$filter": where, "maxresults": page_size}
        if recursive:
            query["recursive"] = "true"
        return itertools.islice(self._pages(collection, query), limit)

    def size_of(self, file: str) -> int | None:
        """Returns the size of a node's or task's file, or None if Batch does not have it yet, or any more."""
        try:
            return int(self.send("HEAD", file).headers["Content-Length"])
        except ServiceError as error:
            if error.status not in (404, 409):
                raise
            return None

    def read(self, file: str, start: int, stop: int) -> bytes:
        """Returns the bytes from `start` up to `stop`, or none if the file has gone or has shrunk."""
        try:
            return self.send("GET", file, headers={"ocp-range": f"bytes={start}-{stop - 1}"}).content
        except ServiceError as error:
            if error.status not in (404, 409, 416):
                raise
            return b""

    def chunks(self, file: str, start: int, stop: int) -> Iterator[bytes]:
        """Reads a file a range at a time, so that memory is constant and a retry repeats little.

        It ends early, without an error, if the file has gone or has shrunk.
        """
        while start < stop:
            chunk = self.read(file, start, min(stop, start + _CHUNK_BYTES))
            if not chunk:
                return
            yield chunk
            start += len(chunk)

    def tail(self, file: str, size: int) -> str:
        """Returns the last `size` bytes of a file as text, which is empty if Batch does not have the file."""
        length = self.size_of(file)
        if not length:
            return ""
        return self.read(file, max(0, length - size), length).decode(errors="replace")

    def post_if_allowed(self, resource: str, body: Body | None = None) -> bool:
        """Posts an action, and returns False if the resource is gone or its state does not allow the action.

        A pool or node may have moved on since the caller observed it. The caller's next poll will show that.
        """
        try:
            self.send("POST", resource, body)
        except ServiceError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True

    def _get_json(self, resource: str, query: Body) -> Body:
        response = self.send("GET", resource, query=query)
        if self.secrets:
            return dict(json.loads(response.text(), object_hook=self._with_errors_masked))
        return dict(response.json())

    def _with_errors_masked(self, part: Body) -> Body:
        for key in _ERROR_KEYS & part.keys():
            part[key] = self.masked(part[key])
        return part

    def _pages(self, collection: str, query: Body) -> Iterator[Body]:
        link: str | None = collection
        while link:
            page = self._get_json(link, query)
            yield from page.get("value", [])
            link = page.get("odata.nextLink")
