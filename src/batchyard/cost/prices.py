"""A list of prices for one region, and the names under which it holds them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

HOURS_A_MONTH = 730
"""Azure's monthly prices take a month to be a twelfth of a year of 365 days."""

# A meter is something that Azure bills for. These are keys of `PriceList.meters`, and each ends in its price's unit.
# Managed disks have meters too, which are named after their tiers, such as `P15`, and are priced by the month.
NAT_GATEWAY = "natGatewayHour"
NAT_TRAFFIC = "natGatewayGB"
ADDRESS = "addressHour"
ENDPOINT = "endpointHour"
ENDPOINT_TRAFFIC = "endpointGB"
LOAD_BALANCER = "loadBalancerHour"
LOAD_BALANCER_TRAFFIC = "loadBalancerGB"
DNS_ZONE = "dnsZoneMonth"
PREMIUM_SHARE = "premiumShareGBMonth"
STANDARD_SHARE = "standardShareGBMonth"
BLOBS = "blobGBMonth"
METRIC_ALERT = "metricAlertMonth"
LOG_ALERT = "logAlertMonth"
LOG_ALERT_SERIES = "logAlertSeriesMonth"
LOG_INGESTION = "logGB"


class VmPrices(NamedTuple):
    """What a VM size costs an hour. A price that is not known is None."""

    linux: float | None = None
    linux_spot: float | None = None
    windows: float | None = None
    windows_spot: float | None = None


def size_key(name: str) -> str:
    """Returns the one spelling of a size that Azure writes as `D4ds v6`, `Standard_D4ds_v6` or `D4dsv6`."""
    return re.sub(r"[ _]", "", name.lower()).removeprefix("standard")


def region_key(location: str) -> str:
    """Returns a region's name as the price list has it, such as `westeurope` for `West Europe`."""
    return re.sub(r"[^a-z0-9]", "", location.lower())


def is_government(region: str) -> bool:
    return region.startswith(("usgov", "usdod"))


def is_commercial(region: str) -> bool:
    """Tells whether a region is in Azure's public cloud. The other clouds have their own prices for everything."""
    return not is_government(region) and not region.startswith("china")


@dataclass(frozen=True)
class PriceList:
    """The prices of one region on one day."""

    region: str
    currency: str
    as_of: date
    vms: Mapping[str, VmPrices]
    """The keys come from `size_key`."""
    meters: Mapping[str, float]
    notes: tuple[str, ...] = ()
    """Sentences that warn the user about this list, such as that some prices are from another day or region."""
    discount_percent: float = 0
    lowest_tiers: frozenset[str] = frozenset()
    """Azure prices these meters by volume, and this list has only the cheapest rate, so the real one may be higher."""
    older_sizes: Mapping[str, date] = field(default_factory=dict)
    """The sizes that Azure no longer listed on `as_of`, each with the earlier day that its prices are from."""
    is_of_region: bool = True
    """This is False if there are no prices for the region, so that any meters here are another region's."""

    def with_discount(self, percent: float) -> "PriceList":
        return replace(self, discount_percent=percent)

    def vm(self, size: str, *, windows: bool = False, spot: bool = False) -> float | None:
        """Returns what a VM of this size costs an hour after the discount, or None if that is not known."""
        prices = self.vms.get(size_key(size), VmPrices())
        if windows:
            return self._discounted(prices.windows_spot if spot else prices.windows)
        return self._discounted(prices.linux_spot if spot else prices.linux)

    def meter(self, name: str) -> float | None:
        return self._discounted(self.meters.get(name))

    def _discounted(self, price: float | None) -> float | None:
        return None if price is None else price * (1 - self.discount_percent / 100)

    @property
    def basis(self) -> str:
        """Says in a few words what kind of prices these are, to go beside any figure that comes from them."""
        if self.is_of_region:
            text = f"list prices of {self.as_of} for {self.region}, in {self.currency}"
        else:
            text = f"list prices in {self.currency}, of which batchyard has none for {self.region}"
        if self.discount_percent:
            text += f", less {self.discount_percent:g}%"
        return text
