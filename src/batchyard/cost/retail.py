"""What to ask Azure's Retail Prices API, and how to tell its rows apart."""

import re
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from batchyard.cost import prices
from batchyard.cost.prices import PriceList, VmPrices, is_government, size_key

_VIRTUAL_MACHINES = "Virtual Machines"
# Cloud Services' rows have a VM size's name and the Windows price, so they would pass for the Linux price.
# The sizes Basic_A0 to Basic_A4 have the same `skuName` as the Standard ones.
_OTHER_PRODUCTS = re.compile(r"Cloud ?Services|Dedicated ?Host|Promo|Series Basic")
_IRREGULAR_SIZES = {"nd96asra100v4": "nd96asrv4"}
"""This maps the price list's name for a size to the one that a config has, where their `size_key` differs."""
_DISK_PRODUCTS = ("Premium SSD Managed Disks", "Standard SSD Managed Disks", "Standard HDD Managed Disks")
_DISK_METER = re.compile(r"([PES]\d+) LRS Disk")
# The row of a meter that is not regional has one of these areas in place of a region.
_COMMERCIAL_AREAS = ("Global", "")
_GOVERNMENT_AREAS = ("US Gov", "US Gov Zone 1")


class Row(BaseModel):
    """One price of the API's reply."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, allow_inf_nan=False, defer_build=True)

    service_name: str
    product_name: str
    sku_name: str
    meter_name: str
    arm_region_name: str
    retail_price: float
    type: str
    currency_code: str | None = None
    arm_sku_name: str | None = None
    tier_minimum_units: float = 0
    effective_start_date: str | None = None
    effective_end_date: str | None = None


class _Meter(NamedTuple):
    """How to find the rows of something that Azure bills, other than a VM or a managed disk."""

    service: str
    name: str
    product: str | None = None
    """If this is None, a row of any product counts."""
    is_regional: bool = False
    """Asking for a real region returns nothing for a meter that is not regional."""
    has_allowance: bool = False
    """The first units are free, so the price is that of the tier after them."""


_METERS = {
    prices.NAT_GATEWAY: _Meter("NAT Gateway", "Standard Gateway"),
    prices.NAT_TRAFFIC: _Meter("NAT Gateway", "Standard Data Processed"),
    prices.ADDRESS: _Meter("Virtual Network", "Standard IPv4 Static Public IP", is_regional=True),
    prices.ENDPOINT: _Meter("Virtual Network", "Standard Private Endpoint"),
    prices.ENDPOINT_TRAFFIC: _Meter("Virtual Network", "Standard Data Processed - Ingress"),
    prices.LOAD_BALANCER: _Meter("Load Balancer", "Standard Included LB Rules and Outbound Rules"),
    prices.LOAD_BALANCER_TRAFFIC: _Meter("Load Balancer", "Standard Data Processed"),
    prices.DNS_ZONE: _Meter("Azure DNS", "Private Zone"),
    prices.PREMIUM_SHARE: _Meter("Storage", "Premium LRS Provisioned", "Premium Files", is_regional=True),
    prices.STANDARD_SHARE: _Meter("Storage", "LRS Data Stored", "Files v2", is_regional=True),
    prices.BLOBS: _Meter("Storage", "Hot LRS Data Stored", "General Block Blob v2", is_regional=True),
    prices.METRIC_ALERT: _Meter("Azure Monitor", "Alerts Metric Monitored", has_allowance=True),
    prices.LOG_ALERT: _Meter("Azure Monitor", "Alerts System Log Monitored at 15 Minute Frequency"),
    prices.LOG_ALERT_SERIES: _Meter("Azure Monitor", "Alerts Resource Monitored at 15 Minute Frequency"),
    prices.LOG_INGESTION: _Meter(
        "Log Analytics", "Analytics Logs Data Ingestion", is_regional=True, has_allowance=True
    ),
}
_WITH_ALLOWANCE = {(meter.service, meter.name) for meter in _METERS.values() if meter.has_allowance}


def filters(region: str) -> list[str]:
    """Returns the values of `$filter` whose rows together hold every price of a region that a stack can need."""
    in_region = f"armRegionName eq '{region}'"
    conditions = [f"serviceName eq '{_VIRTUAL_MACHINES}' and {in_region}"]
    conditions += [f"productName eq '{product}' and {in_region}" for product in _DISK_PRODUCTS]
    for meter in _METERS.values():
        condition = f"serviceName eq '{meter.service}' and meterName eq '{meter.name}'"
        conditions.append(f"{condition} and {in_region}" if meter.is_regional else condition)
    return [f"{condition} and priceType eq 'Consumption'" for condition in conditions]


def price_list(rows: Iterable[Row], region: str, currency: str, day: date) -> PriceList:
    """Picks the pay-as-you-go prices that hold in a region on a day."""
    vms: dict[str, VmPrices] = {}
    meters = {}
    current = [row for row in rows if _applies(row, region, day)]
    # A later row overwrites an earlier one, so the newest price wins.
    for row in sorted(current, key=lambda row: row.effective_start_date or ""):
        if _is_vm(row):
            size = _size_of(row)
            vms[size] = vms.get(size, VmPrices())._replace(**{_kind_of(row): row.retail_price})
        elif meter := _meter_of(row):
            meters[meter] = row.retail_price
    return PriceList(region, currency, day, vms, meters)


def _applies(row: Row, region: str, day: date) -> bool:
    # A reservation's price is for its whole term, although its unit is an hour. A price of zero is a free allowance.
    if row.type != "Consumption" or row.retail_price <= 0:
        return False
    # A tier that starts above zero is a price for large volumes, unless the units below it are free.
    if row.tier_minimum_units and (row.service_name, row.meter_name) not in _WITH_ALLOWANCE:
        return False
    # These are ISO timestamps, whose first ten characters are the day.
    if row.effective_start_date and row.effective_start_date[:10] > day.isoformat():
        return False
    if row.effective_end_date and row.effective_end_date[:10] < day.isoformat():
        return False
    areas = _GOVERNMENT_AREAS if is_government(region) else _COMMERCIAL_AREAS
    return row.arm_region_name in (region, *areas)


def _is_vm(row: Row) -> bool:
    if row.service_name != _VIRTUAL_MACHINES or _OTHER_PRODUCTS.search(row.product_name):
        return False
    # Azure still lists Low Priority rows, but Batch's Spot nodes have paid the Spot price since March 2026.
    return not row.sku_name.endswith(" Low Priority")


def _size_of(row: Row) -> str:
    size = size_key(row.arm_sku_name or row.sku_name.removesuffix(" Spot"))
    return _IRREGULAR_SIZES.get(size, size)


def _kind_of(row: Row) -> str:
    """Returns the field of `VmPrices` that a VM's row gives."""
    system = "windows" if row.product_name.endswith((" Windows", " Win")) else "linux"
    return f"{system}_spot" if row.sku_name.endswith(" Spot") else system


def _meter_of(row: Row) -> str | None:
    """Returns the row's key in `PriceList.meters`, or None if it is not needed. A disk's is its tier, such as `P15`."""
    if row.product_name in _DISK_PRODUCTS:
        disk = _DISK_METER.fullmatch(row.meter_name)
        return disk[1] if disk else None
    for key, meter in _METERS.items():
        has_its_name = (row.service_name, row.meter_name) == (meter.service, meter.name)
        if has_its_name and meter.product in (None, row.product_name):
            return key
    return None
