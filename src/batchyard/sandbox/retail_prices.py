"""This route serves Azure's Retail Prices API, with batchyard's built-in prices in the shape of Azure's rows."""

import re
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from batchyard.cost import built_in, prices
from batchyard.spec import catalogue

_PAGE_ROWS = 1000
_RATES = {"USD": 1, "EUR": 0.9}
"""The rate of the euro is made up."""
_CONDITION = re.compile(r"(\w+) eq '([^']*)'")
_DISK_PRODUCTS = {"P": "Premium SSD", "E": "Standard SSD", "S": "Standard HDD"}
"""The meter of a disk, such as P10, starts with a letter that stands for its product."""
_GLOBAL_METERS = {
    prices.NAT_GATEWAY: ("NAT Gateway", "NAT Gateway", "Standard Gateway"),
    prices.NAT_TRAFFIC: ("NAT Gateway", "NAT Gateway", "Standard Data Processed"),
    prices.ENDPOINT: ("Virtual Network", "Virtual Network Private Link", "Standard Private Endpoint"),
    prices.ENDPOINT_TRAFFIC: ("Virtual Network", "Virtual Network Private Link", "Standard Data Processed - Ingress"),
    prices.LOAD_BALANCER: ("Load Balancer", "Load Balancer", "Standard Included LB Rules and Outbound Rules"),
    prices.LOAD_BALANCER_TRAFFIC: ("Load Balancer", "Load Balancer", "Standard Data Processed"),
    prices.METRIC_ALERT: ("Azure Monitor", "Azure Monitor", "Alerts Metric Monitored"),
    prices.LOG_ALERT: ("Azure Monitor", "Azure Monitor", "Alerts System Log Monitored at 15 Minute Frequency"),
    prices.LOG_ALERT_SERIES: ("Azure Monitor", "Azure Monitor", "Alerts Resource Monitored at 15 Minute Frequency"),
}
"""Here and below, each of batchyard's meters maps to Azure's names for its service, its product and the meter."""
_REGIONAL_METERS = {
    prices.LOG_INGESTION: ("Log Analytics", "Log Analytics", "Analytics Logs Data Ingestion"),
    prices.ADDRESS: ("Virtual Network", "IP Addresses", "Standard IPv4 Static Public IP"),
    prices.PREMIUM_SHARE: ("Storage", "Premium Files", "Premium LRS Provisioned"),
    prices.STANDARD_SHARE: ("Storage", "Files v2", "LRS Data Stored"),
    prices.BLOBS: ("Storage", "General Block Blob v2", "Hot LRS Data Stored"),
}

_Row = dict[str, Any]


async def _list_prices(request: web.Request) -> web.Response:
    currency = request.query.get("currencyCode", "USD").strip("'")
    skip = request.query.get("$skip", "0")
    condition = request.query.get("$filter", "")
    wanted = dict(_CONDITION.findall(condition))
    is_understood = not _CONDITION.sub("", condition).replace(" and ", "")
    if currency not in _RATES or not skip.isdecimal() or not is_understood:
        message = "The sandbox takes USD or EUR, and a filter of `eq` conditions that are joined by `and`."
        return web.json_response({"Error": {"Code": "BadRequest", "Message": message}}, status=400)
    # The field that a filter calls `priceType` is called `type` in a row.
    if "priceType" in wanted:
        wanted["type"] = wanted.pop("priceType")

    # Rows are made up for one region at a time, so a filter that names none gets those of one region, and not of all.
    region = wanted.get("armRegionName", "westeurope")
    candidates = list(_other_rows(region))
    if wanted.get("serviceName", "Virtual Machines") == "Virtual Machines":
        candidates += _vm_rows(region)
    rows = [row for row in candidates if wanted.items() <= row.items()]
    end = int(skip) + _PAGE_ROWS
    page = [_in_currency(row, currency) for row in rows[int(skip) : end]]
    link = None
    if end < len(rows):
        link = f"https://{request.url.host}:{request.url.port}{request.rel_url.update_query({'$skip': end})}"
    return web.json_response({"BillingCurrency": currency, "Items": page, "NextPageLink": link, "Count": len(page)})


def _in_currency(row: _Row, currency: str) -> _Row:
    price = round(row["retailPrice"] * _RATES[currency], 6)
    return {**row, "currencyCode": currency, "retailPrice": price, "unitPrice": price}


def _row(region: str, service: str, product: str, meter: str, price: float, size: str = "") -> _Row:
    return {
        "armRegionName": region,
        "serviceName": service,
        "productName": product,
        "meterName": meter,
        "skuName": meter,
        "armSkuName": size,
        "retailPrice": price,
        "tierMinimumUnits": 0,
        "effectiveStartDate": "2024-01-01T00:00:00Z",
        "type": "Consumption",
    }


def _vm_rows(region: str) -> Iterator[_Row]:
    """Yields the rows of each VM size.

    Azure also lists Low Priority and Cloud Services prices under a size's name. They are included as decoys, so that a
    client which fails to skip them gets a wrong price here too. Their amounts are made up.
    """
    vms = built_in.price_list(region).vms
    for size in catalogue.vm_sizes().values():
        each = vms.get(prices.size_key(size.name), prices.VmPrices())
        name = size.name.removeprefix("Standard_").replace("_", " ")
        for product, sku, price in (
            ("Virtual Machines", name, each.linux),
            ("Virtual Machines", f"{name} Spot", each.linux_spot),
            ("Virtual Machines Windows", name, each.windows),
            ("Virtual Machines Windows", f"{name} Spot", each.windows_spot),
            ("Virtual Machines", f"{name} Low Priority", each.linux and each.linux / 5),
            ("Cloud Services", name, each.windows),
        ):
            if price:
                yield _row(region, "Virtual Machines", product, sku, price, size.name)


def _other_rows(region: str) -> Iterator[_Row]:
    """Yields the rows of all that is not a VM. Every meter that is not named in this module is a managed disk's."""
    for meter, price in built_in.meters().items():
        if meter in _GLOBAL_METERS:
            yield _row("Global", *_GLOBAL_METERS[meter], price)
        elif meter in _REGIONAL_METERS:
            yield _row(region, *_REGIONAL_METERS[meter], price)
        elif meter == prices.DNS_ZONE:
            yield _row("", "Azure DNS", "Azure DNS", "Private Zone", price)
        else:
            yield _row(region, "Storage", f"{_DISK_PRODUCTS[meter[0]]} Managed Disks", f"{meter} LRS Disk", price)


ROUTES = [web.get("/api/retail/prices", _list_prices)]
