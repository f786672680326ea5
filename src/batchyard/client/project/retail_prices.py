"""Reads Azure's Retail Prices API, which needs no sign-in."""

from collections.abc import Iterator
from datetime import date
from urllib.parse import quote, urlencode, urlsplit

import requests
from pydantic import BaseModel, Field, ValidationError
from requests.adapters import HTTPAdapter, Retry

from batchyard.cost import retail
from batchyard.cost.prices import PriceList
from batchyard.errors import BatchyardError

URL = "https://prices.azure.com/api/retail/prices"
MOST_PAGES = 50
"""A query is given up after this many pages. The longest, for the VMs of a large region, has about ten."""
BACKOFF_SECONDS = 1.0
_RETRIES = 6
_TIMEOUT_SECONDS = 60


class _Page(BaseModel):
    rows: list[retail.Row] = Field(alias="Items")
    currency: str = Field(default="USD", alias="BillingCurrency")
    next_link: str | None = Field(default=None, alias="NextPageLink")


def fetch_prices(region: str, currency: str, day: date) -> PriceList:
    """Fetches the list prices of a region, and keeps those that hold on `day`."""
    # The waits double, and come to about a minute. `Retry-After` is not followed, because it has no bound.
    retry = Retry(
        total=_RETRIES,
        backoff_factor=BACKOFF_SECONDS,
        status_forcelist=(429, 500, 502, 503, 504),
        respect_retry_after_header=False,
        raise_on_status=False,
    )
    rows: list[retail.Row] = []
    with requests.Session() as session:
        session.mount("https://", HTTPAdapter(max_retries=retry))
        for condition in retail.filters(region):
            query = urlencode({"currencyCode": f"'{currency}'", "$filter": condition}, quote_via=quote)
            rows += _rows(session, f"{URL}?{query}", currency)
    prices = retail.price_list(rows, region, currency, day)
    if not prices.vms:
        raise BatchyardError(
            f"Azure lists no prices of VMs in {region}. Check azure-native:location. "
            "The list has the regions of Azure's public cloud and of Azure Government, and not those in China."
        )
    return prices


def _rows(session: requests.Session, url: str, currency: str) -> Iterator[retail.Row]:
    for _ in range(MOST_PAGES):
        page = _page(session, url)
        _require_currency(page, currency)
        yield from page.rows
        if not page.next_link:
            return
        # Azure's link has `:443` after the host. Only its query is taken, so that no link can lead elsewhere.
        url = f"{URL}?{urlsplit(page.next_link).query}"
    raise BatchyardError(f"{URL} sent more than {MOST_PAGES} pages for one query. Try again later.")


def _require_currency(page: _Page, currency: str) -> None:
    for row in page.rows:
        stated = row.currency_code or page.currency
        if stated.upper() != currency:
            raise BatchyardError(f"{URL} answered in {stated} when it was asked for {currency}. Check cost.currency.")


def _page(session: requests.Session, url: str) -> _Page:
    try:
        response = session.get(url, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
    except requests.RequestException as error:
        raise BatchyardError(f"Cannot reach {URL} ({type(error).__name__}). Check your network and proxy.") from None
    if response.status_code != requests.codes.ok:
        fix = "Check cost.currency." if response.status_code == requests.codes.bad_request else "Try again later."
        raise BatchyardError(f"{URL} answered {response.status_code} {response.reason}. {fix}")
    try:
        return _Page.model_validate_json(response.content)
    except ValidationError:
        raise BatchyardError(f"{URL} answered with something other than prices. Check your proxy.") from None
