"""The lines of an estimate, and the arithmetic of prices that may not be known."""

from dataclasses import dataclass
from typing import NamedTuple

from batchyard.cost.prices import PriceList

_DISK_SERIES = {"hdd": "S", "ssd": "E", "premium": "P"}
"""A disk's meter is named by this letter for its type, and by the number of its tier, as in P10."""
_DISK_TIERS = {
    4: 1,
    8: 2,
    16: 3,
    32: 4,
    64: 6,
    128: 10,
    256: 15,
    512: 20,
    1024: 30,
    2048: 40,
    4096: 50,
    8192: 60,
    16384: 70,
    32767: 80,
}
"""This maps the GiB that a tier holds to the tier's number. A disk is billed as the smallest tier that holds it."""
_SMALLEST_HDD_GIB = 32
"""The S series lacks the smaller tiers."""


class NodeHourly(NamedTuple):
    """What the VM of one node costs an hour, without its disks."""

    dedicated: float | None
    spot: float | None


@dataclass(frozen=True)
class Item:
    """Something that is billed by time, with the least and the most that it costs a month. None means unknown."""

    path: str
    """This is the item's place in the config, such as `pools.cpu`."""
    what: str
    least: float | None
    most: float | None
    node_hourly: NodeHourly | None = None
    fix: str | None = None
    """If it is the config that keeps the cost unknown, and not a missing price, this says what to do about it."""

    @property
    def is_known(self) -> bool:
        return self.least is not None and self.most is not None


class UsageItem(NamedTuple):
    """Something that is billed by how much it is used, which the config does not tell."""

    path: str
    what: str
    price: float | None
    unit: str
    is_lowest_tier: bool = False
    """If so, `price` is the cheapest of several rates that depend on volume, and the real one may be higher."""


def times(quantity: float | None, price: float | None) -> float | None:
    if quantity is None or price is None:
        return None
    return quantity * price


def fixed_item(path: str, what: str, quantity: float, price: float | None) -> Item:
    """Returns an item that costs the same in every month."""
    monthly = times(quantity, price)
    return Item(path, what, monthly, monthly)


def disk_price(prices: PriceList, disk_type: str, gib: int) -> float | None:
    """Returns what a managed disk costs a month."""
    if disk_type == "hdd":
        gib = max(gib, _SMALLEST_HDD_GIB)
    tier = next(number for tier_gib, number in _DISK_TIERS.items() if gib <= tier_gib)
    return prices.meter(f"{_DISK_SERIES[disk_type]}{tier}")
