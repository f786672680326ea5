"""These functions build the data plane's replies, with paging, `$select` and `$filter`."""

import itertools
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from aiohttp import web

from batchyard.sandbox.batch.odata import parse_filter
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.world import Json

T = TypeVar("T")


def reply(request: web.Request, body: Json, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response({"odata.metadata": f"{request.url.origin()}/$metadata", **body}, headers=headers)


def item_reply(request: web.Request, view: Json) -> web.Response:
    headers = {"ETag": view["eTag"]} if "eTag" in view else None
    return reply(request, _selected_fields(request, view), headers)


def list_reply(
    request: web.Request,
    items: Iterable[T],
    view_of: Callable[[T], Json],
    *,
    filterable: Collection[str],
    max_page_size: int = 1000,
) -> web.Response:
    """Answers with one page of the items that pass the request's filter, which may name only `filterable` fields.

    `view_of` turns an item into the JSON that Batch shows. For items that are JSON already, callers pass `dict`.
    """
    try:
        passes_filter = parse_filter(request.query.get("$filter", ""), filterable)
        page_size = int(request.query.get("maxresults", max_page_size))
        start = int(request.query.get("$skiptoken", 0))
        if not 1 <= page_size <= max_page_size:
            raise ValueError(f"maxresults runs from 1 to {max_page_size}.")
    except ValueError as error:
        raise BatchError(400, "InvalidQueryParameterValue", "A query parameter is invalid.", Reason=error) from None

    # The `$skiptoken` is a position among all the items, including those that the filter leaves out.
    page: list[Json] = []
    for position, item in enumerate(itertools.islice(items, start, None), start):
        if len(page) == page_size:
            next_link = request.url.update_query({"$skiptoken": position})
            return reply(request, {"value": page, "odata.nextLink": str(next_link)})
        view = view_of(item)
        if passes_filter(view):
            page.append(_selected_fields(request, view))
    return reply(request, {"value": page})


def _selected_fields(request: web.Request, view: Json) -> Json:
    """Returns the fields of a view that have a value and, if the request has a `$select`, that it names."""
    fields = {name: value for name, value in view.items() if value is not None}
    selected = [name.strip() for name in request.query.get("$select", "").split(",") if name]
    if not selected:
        return fields
    return {name: value for name, value in fields.items() if name in selected}
