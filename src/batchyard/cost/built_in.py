"""The prices that come with batchyard. The files under `data/` name their sources and dates."""

import csv
import functools
from datetime import date
from importlib import resources

from batchyard.cost.prices import BLOBS, PriceList, VmPrices, is_commercial, size_key

CURRENCY = "USD"
_FULL_TABLE_DATE = date(2026, 8, 20)
"""The day of the prices in `vms.csv`."""
_LINUX_TABLE_DATE = date(2026, 6, 18)
"""The day of the prices in `linux_vms.csv`."""
METERS_NOTE = "Disks and storage are at westeurope's prices of 2026-08-20. Most network prices are of 2024."
LOWEST_TIERS = frozenset({BLOBS})
"""Azure prices these meters by volume, and `meters.csv` has only the tier that seems to be the cheapest."""


def _lines(file: str) -> list[str]:
    text = (resources.files("batchyard.cost") / "data" / file).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]


@functools.cache
def meters() -> dict[str, float]:
    """Returns the prices of what is not a VM, such as disks and addresses. One table serves every region."""
    return {row["meter"]: float(row["usd"]) for row in csv.DictReader(_lines("meters.csv"))}


@functools.cache
def price_list(region: str) -> PriceList:
    """Returns the prices of a region.

    If the tables lack the region, the list has meters but no VMs. Outside Azure's public cloud it has neither, since
    the other clouds have their own prices for everything.
    """
    if not is_commercial(region):
        return PriceList(region, CURRENCY, _FULL_TABLE_DATE, {}, {}, is_of_region=False)
    vms = {}
    # A row has a region, a size, and then its prices in the order of the fields of `VmPrices`.
    for _, size, *cells in csv.reader(line for line in _lines("vms.csv") if line.startswith(f"{region},")):
        vms[size_key(size)] = VmPrices(*(float(cell) if cell else None for cell in cells))
    if vms:
        return _with_meters(region, _FULL_TABLE_DATE, vms)
    # The regions that the full table lacks are in an older one, which has only the prices of dedicated Linux VMs.
    for row in csv.DictReader(_lines("linux_vms.csv")):
        if row.get(region):
            vms[size_key(row["Size"])] = VmPrices(linux=float(row[region]))
    return _with_meters(region, _LINUX_TABLE_DATE if vms else _FULL_TABLE_DATE, vms)


def _with_meters(region: str, as_of: date, vms: dict[str, VmPrices]) -> PriceList:
    notes = (METERS_NOTE,)
    return PriceList(region, CURRENCY, as_of, vms, meters(), notes, lowest_tiers=LOWEST_TIERS, is_of_region=bool(vms))
