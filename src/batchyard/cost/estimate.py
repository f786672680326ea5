"""What a whole stack costs a month, item by item. docs/cost.md lists what it assumes and what it leaves out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from batchyard.cost import prices as meters
from batchyard.cost.billed_pool import billed_pool
from batchyard.cost.items import Item, UsageItem, disk_price, fixed_item
from batchyard.cost.monitoring import alert_items, monitoring_usage
from batchyard.cost.pools import pool_items
from batchyard.cost.prices import HOURS_A_MONTH, PriceList
from batchyard.plan import auto_storage
from batchyard.plan.clouds import PUBLIC
from batchyard.plan.network.egress import private_registry_servers
from batchyard.plan.slurm.cluster import sized_pools
from batchyard.spec import ShareSpec, SlurmSpec, StackSpec

SLURM_IMAGE_GIB = 30
"""A Slurm machine's system disk is given no size, so it is as large as its Ubuntu image."""


@dataclass(frozen=True)
class Estimate:
    """The items of a stack's bill, and the prices that they were worked out from."""

    prices: PriceList
    items: Sequence[Item]
    by_usage: Sequence[UsageItem]

    @property
    def floor(self) -> float:
        """The stack costs at least this a month, whatever the items that are not known cost."""
        return sum(item.least for item in self.items if item.least is not None)

    @property
    def ceiling(self) -> float | None:
        """The stack costs at most this a month, apart from usage. It is None if any item is not known."""
        return None if self.unknown else self.known_ceiling

    @property
    def known_ceiling(self) -> float:
        """This adds up the most that is known of each item, so the true ceiling is no lower."""
        return sum(item.most or item.least or 0 for item in self.items)

    @property
    def unknown(self) -> list[str]:
        """These are the config paths of the items that lack a price or a largest size."""
        return list(dict.fromkeys(item.path for item in self.items if not item.is_known))

    @property
    def lacks_prices(self) -> bool:
        """Tells whether anything is unknown for want of a price, which a newer list may have."""
        return any(not item.is_known and not item.fix for item in self.items)

    @property
    def fixes(self) -> list[str]:
        """These say what to do about each item whose cost is unknown because of the config, and not of a price."""
        return list(dict.fromkeys(item.fix for item in self.items if item.fix and not item.is_known))


def estimate(spec: StackSpec, prices: PriceList) -> Estimate:
    items: list[Item] = []
    for name, pool in sorted(sized_pools(spec).items()):
        items += pool_items(name, pool, prices)
    if spec.slurm:
        items += _slurm_items(spec.slurm, prices)
    for name, share in _own_shares(spec).items():
        # An NFS share is billed for its size. An SMB share is billed for what it holds, and is a usage item.
        if share.protocol == "nfs":
            what = f"{share.size_gib} GiB NFS share"
            items.append(fixed_item(f"storage.shares.{name}", what, share.size_gib, prices.meter(meters.PREMIUM_SHARE)))
    items += _network_items(spec, prices)
    items += alert_items(spec, prices)
    return Estimate(prices, items, [*_usage_items(spec, prices), *monitoring_usage(spec, prices)])


def _slurm_items(slurm: SlurmSpec, prices: PriceList) -> Iterator[Item]:
    for kind, machines in (("controller", slurm.controller), ("login", slurm.login)):
        if not machines.count:
            continue
        path = f"slurm.{kind}"
        hours = machines.count * HOURS_A_MONTH
        size = machines.vm_size.removeprefix("Standard_")
        yield fixed_item(path, f"{machines.count} x {size}", hours, prices.vm(machines.vm_size))
        system_disk = disk_price(prices, "ssd", SLURM_IMAGE_GIB)
        yield fixed_item(path, f"{SLURM_IMAGE_GIB} GiB system disk on each VM", machines.count, system_disk)
        if machines.allow_from:
            yield fixed_item(f"{path}.allowFrom", "public address of each VM", hours, prices.meter(meters.ADDRESS))
    # Only the first controller has this disk, which holds Slurm's state.
    gib = slurm.controller.disk_gib
    yield fixed_item("slurm.controller.diskGiB", f"{gib} GiB ssd disk", 1, disk_price(prices, "ssd", gib))


def _network_items(spec: StackSpec, prices: PriceList) -> Iterator[Item]:
    if _has_gateway(spec):
        yield fixed_item("network.outbound", "NAT gateway", HOURS_A_MONTH, prices.meter(meters.NAT_GATEWAY))
        yield fixed_item("network.outbound", "public address", HOURS_A_MONTH, prices.meter(meters.ADDRESS))
    path = "network.privateEndpoints"
    endpoints = _endpoints(spec)
    if endpoints:
        hours = len(endpoints) * HOURS_A_MONTH
        yield fixed_item(path, f"{len(endpoints)} x private endpoint", hours, prices.meter(meters.ENDPOINT))
    # The stack makes a zone for its endpoints unless `dnsZones` names one. Which endpoints share a zone is the same in
    # every cloud, so the public cloud's names serve for counting.
    zones = set(map(PUBLIC.private_zone, endpoints)) - set(map(PUBLIC.private_zone, spec.network.dns_zones))
    if zones:
        yield fixed_item(path, f"{len(zones)} x private DNS zone", len(zones), prices.meter(meters.DNS_ZONE))


def _usage_items(spec: StackSpec, prices: PriceList) -> Iterator[UsageItem]:
    if _has_own_storage(spec):
        yield _blobs_item(spec, prices)
    for name, share in _own_shares(spec).items():
        if share.protocol == "smb":
            yield UsageItem(f"storage.shares.{name}", "stored files", prices.meter(meters.STANDARD_SHARE), "GB a month")
    if _has_gateway(spec):
        yield UsageItem("network.outbound", "traffic", prices.meter(meters.NAT_TRAFFIC), "GB")
    if _endpoints(spec):
        yield UsageItem("network.privateEndpoints", "traffic", prices.meter(meters.ENDPOINT_TRAFFIC), "GB")
    for name, pool in sorted(spec.pools.items()):
        if billed_pool(pool).has_load_balancers:
            yield UsageItem(f"pools.{name}.publicIps", "traffic", prices.meter(meters.LOAD_BALANCER_TRAFFIC), "GB")


def _blobs_item(spec: StackSpec, prices: PriceList) -> UsageItem:
    # The meter is that of the hot tier, in a standard account that is locally redundant.
    is_other_kind = spec.storage is not None and spec.storage.overrides.keys() & {"sku", "kind", "accessTier"}
    price = None if is_other_kind else prices.meter(meters.BLOBS)
    return UsageItem("storage.containers", "stored blobs", price, "GB a month", meters.BLOBS in prices.lowest_tiers)


def _has_gateway(spec: StackSpec) -> bool:
    return not spec.network.existing and spec.network.outbound == "natGateway"


def _has_own_storage(spec: StackSpec) -> bool:
    return spec.storage is not None and not spec.storage.existing


def _own_shares(spec: StackSpec) -> dict[str, ShareSpec]:
    if spec.storage is None or spec.storage.existing:
        return {}
    return dict(sorted(spec.storage.shares.items()))


def _endpoints(spec: StackSpec) -> list[str]:
    """Returns the kind of each private endpoint that the stack makes. A kind appears once for each endpoint."""
    possible = [] if spec.account.existing else ["batchAccount", "nodeManagement"]
    if _has_own_storage(spec):
        possible.append("blob")
    if auto_storage.is_closed(spec):
        possible.append("blob")
    # Each protocol's shares have a storage account of their own.
    possible += ["file" for _ in {share.protocol for share in _own_shares(spec).values()}]
    possible += ["registry" for _ in private_registry_servers(spec)]
    # Slurm's secrets have a vault, and the certificates that name no vault of their own share another.
    if spec.slurm:
        possible.append("vault")
    if any(not certificate.vault_id for certificate in spec.certificates.values()):
        possible.append("vault")
    return [kind for kind in possible if kind in spec.network.private_endpoints]
