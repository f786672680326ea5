"""What a pool costs: its VMs, their disks, and its public addresses.

A parameter `pool: PoolSpec | None` takes `BilledPool.sized`. It is None if overrides leave the number of nodes unclear.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from batchyard.cost.billed_pool import BilledPool, Disk, billed_pool
from batchyard.cost.items import Item, NodeHourly, disk_price, times
from batchyard.cost.prices import ADDRESS, HOURS_A_MONTH, LOAD_BALANCER, PriceList
from batchyard.plan.pool.capacity import least_nodes, split_nodes
from batchyard.plan.pool.sizes import on_each_size
from batchyard.spec import AutoscaleSpec, PoolSpec

_MINUTES_A_DAY = 24 * 60
_WEEK = timedelta(weeks=1)
_NODES_PER_LOAD_BALANCER = 100
"""Batch makes a load balancer and a public address for every group of this many nodes."""


class Average(NamedTuple):
    """The numbers of nodes that a pool has on average over a month."""

    dedicated: float
    spot: float

    @property
    def total(self) -> float:
        return self.dedicated + self.spot


class Span(NamedTuple):
    """The least and the most that something costs. None means unknown."""

    least: float | None
    most: float | None


def node_hourly(pool: PoolSpec, prices: PriceList) -> NodeHourly:
    return _node_hourly(billed_pool(pool), prices)


def _node_hourly(pool: BilledPool, prices: PriceList) -> NodeHourly:
    # With Hybrid Benefit, a Windows node is billed as a Linux one.
    pays_for_windows = pool.is_windows and not pool.has_hybrid_benefit
    return NodeHourly(
        dedicated=prices.vm(pool.vm_size, windows=pays_for_windows),
        spot=prices.vm(pool.vm_size, windows=pays_for_windows, spot=True),
    )


def disks_hourly(pool: PoolSpec, prices: PriceList) -> tuple[float, float] | None:
    """Returns the least and the most that the disks of one node cost an hour, or None if that is not known."""
    least = 0.0
    most = 0.0
    for disk in billed_pool(pool).disks:
        monthly = _disk_monthly(disk, prices)
        if monthly.least is None or monthly.most is None:
            return None
        least += monthly.least
        most += monthly.most
    return least / HOURS_A_MONTH, most / HOURS_A_MONTH


def cost_of_hours(hourly: NodeHourly, dedicated_hours: float, spot_hours: float) -> float | None:
    """Returns what these node-hours cost, or None if the price of a kind of node that has hours is not known."""
    cost = 0.0
    for hours, price in ((dedicated_hours, hourly.dedicated), (spot_hours, hourly.spot)):
        if not hours:
            continue
        if price is None:
            return None
        cost += hours * price
    return cost


def pool_items(name: str, pool: PoolSpec, prices: PriceList) -> Iterator[Item]:
    path = f"pools.{name}"
    billed = billed_pool(pool)
    fewest, most = _averages(billed.sized)
    hourly = _node_hourly(billed, prices)
    count_fix = _node_count_fix(billed.sized)
    # The pool may spend the month on any of its sizes.
    on_sizes = [node_hourly(each, prices) for each in on_each_size(pool)]
    floor = _extreme(min, [_monthly(each, fewest) for each in on_sizes])
    ceiling = _extreme(max, [_monthly(each, most) for each in on_sizes])
    yield Item(path, _nodes_text(billed, pool.fallback_sizes), floor, ceiling, hourly, count_fix)

    for disk in billed.disks:
        monthly = _disk_monthly(disk, prices)
        least = _on_each_node(fewest, monthly.least)
        greatest = _on_each_node(most, monthly.most)
        yield Item(f"{path}.{disk.key}", _disk_text(disk), least, greatest, fix=_disk_fix(disk) or count_fix)

    if billed.has_load_balancers:
        yield _public_item(path, "load balancer", billed.sized, prices.meter(LOAD_BALANCER))
    if billed.has_addresses:
        yield _public_item(path, "public address", billed.sized, prices.meter(ADDRESS))


def _extreme(choose: Callable[[list[float]], float], amounts: list[float | None]) -> float | None:
    """Returns the least or the greatest of the amounts, or None if one of them is not known."""
    known = [amount for amount in amounts if amount is not None]
    return choose(known) if len(known) == len(amounts) else None


def _node_count_fix(pool: PoolSpec | None) -> str | None:
    """Says how to make the pool's largest number of nodes known, or returns None if it is known."""
    if pool is None:
        return "Size each pool with `nodes` or `autoscale` in place of `overrides.scaleSettings`."
    if pool.max_nodes is None:
        return "Give each pool `maxNodes` in place of a formula."
    return None


def _disk_monthly(disk: Disk, prices: PriceList) -> Span:
    if disk.gib is None or not disk.types:
        return Span(None, None)
    # The types that the disk may have go from the cheapest to the dearest.
    return Span(disk_price(prices, disk.types[0], disk.gib), disk_price(prices, disk.types[-1], disk.gib))


def _on_each_node(nodes: Average | None, price: float | None) -> float | None:
    """Multiplies a price by the nodes. Without nodes the cost is 0, even if the price is not known."""
    if nodes is None:
        return None
    return times(nodes.total, price) if nodes.total else 0


def _disk_text(disk: Disk) -> str:
    kind = "system" if disk.is_system else " or ".join(disk.types) or "data"
    if disk.gib is None:
        return f"{kind} disk of unknown size on each node"
    return f"{disk.gib} GiB {kind} disk on each node"


def _disk_fix(disk: Disk) -> str | None:
    if disk.gib is None and disk.is_system:
        return "Give each pool that has a gallery image its `osDiskGiB`."
    if disk.gib is None or not disk.types:
        return "Set each disk with `osDiskGiB` or `dataDisks` in place of `overrides`."
    return None


def _public_item(path: str, what: str, pool: PoolSpec | None, price: float | None) -> Item:
    """Prices a pool's load balancers or addresses.

    Batch does not document whether a pool that shrinks keeps them, so only the ceiling assumes that it does.
    """
    path = f"{path}.publicIps"
    if pool is None:
        return Item(path, what, None, None, fix=_node_count_fix(pool))
    # For an autoscaled pool, `least_nodes` would count `initialNodes`, which the pool need not keep.
    fewest_nodes = pool.autoscale.min_nodes if pool.autoscale else sum(least_nodes(pool))
    least = times(math.ceil(fewest_nodes / _NODES_PER_LOAD_BALANCER) * HOURS_A_MONTH, price)
    if pool.max_nodes is None:
        return Item(path, f"{what} for each {_NODES_PER_LOAD_BALANCER} nodes", least, None, fix=_node_count_fix(pool))
    count = max(1, math.ceil(pool.max_nodes / _NODES_PER_LOAD_BALANCER))
    if count > 1:
        what += f" for each {_NODES_PER_LOAD_BALANCER} nodes"
    return Item(path, what, least, times(count * HOURS_A_MONTH, price))


def _monthly(hourly: NodeHourly, nodes: Average | None) -> float | None:
    if nodes is None:
        return None
    return cost_of_hours(hourly, nodes.dedicated * HOURS_A_MONTH, nodes.spot * HOURS_A_MONTH)


def _averages(pool: PoolSpec | None) -> tuple[Average | None, Average | None]:
    """Returns the nodes of the cheapest month and of the dearest. A formula of the user's own has no dearest."""
    if pool is None:
        return None, None
    autoscale = pool.autoscale
    if autoscale is None:
        fixed = Average(*least_nodes(pool))
        return fixed, fixed
    if autoscale.max_nodes is None:
        return Average(0, 0), None
    smallest = Average(*split_nodes(autoscale.min_nodes, autoscale.spot_percent))
    largest = Average(*split_nodes(autoscale.max_nodes, autoscale.spot_percent))
    dearest_largest = _with_dedicated_fallback(largest, autoscale)
    if autoscale.policy != "workingHours":
        return smallest, dearest_largest
    least_share, most_share = _shares_at_full_size(autoscale)
    cheapest = _mixed(largest, smallest, least_share)
    return cheapest, _mixed(dearest_largest, _with_dedicated_fallback(smallest, autoscale), most_share)


def _with_dedicated_fallback(nodes: Average, autoscale: AutoscaleSpec) -> Average:
    """Returns the nodes at their dearest, when all of `dedicatedFallback` stands in for evicted Spot nodes."""
    replaced = min(autoscale.dedicated_fallback, nodes.spot)
    return Average(nodes.dedicated + replaced, nodes.spot - replaced)


def _shares_at_full_size(autoscale: AutoscaleSpec) -> tuple[float, float]:
    """Returns the least and the most of its time that a pool with working hours has `maxNodes`.

    Each run of the formula that falls into a shift keeps the pool at that size for a whole interval.
    """
    start, end = autoscale.working_hours.minutes
    # A shift that ends at the time when it starts lasts all day.
    shift = timedelta(minutes=(end - start) % _MINUTES_A_DAY or _MINUTES_A_DAY)
    shifts = len(set(autoscale.working_hours.days))
    if shifts * shift == _WEEK:
        return 1, 1
    runs = shift / autoscale.interval
    share_per_run = shifts * autoscale.interval / _WEEK
    return math.floor(runs) * share_per_run, min(1, math.ceil(runs) * share_per_run)


def _mixed(in_shift: Average, outside: Average, share: float) -> Average:
    """Returns the average of a pool that spends `share` of its time in working hours."""
    return Average(
        dedicated=share * in_shift.dedicated + (1 - share) * outside.dedicated,
        spot=share * in_shift.spot + (1 - share) * outside.spot,
    )


def _nodes_text(pool: BilledPool, fallback_sizes: Sequence[str]) -> str:
    sizes = " or ".join(size.removeprefix("Standard_") for size in (pool.vm_size, *fallback_sizes))
    parts = _size_texts(pool.sized, sizes)
    if pool.is_windows:
        parts.append("Hybrid Benefit" if pool.has_hybrid_benefit else "Windows")
    return ", ".join(parts)


def _size_texts(pool: PoolSpec | None, size: str) -> list[str]:
    if pool is None:
        return [size, "as many as the overrides ask for"]
    autoscale = pool.autoscale
    if autoscale is None:
        nodes = least_nodes(pool)
        parts = [f"{sum(nodes)} x {size}"]
        if nodes.spot:
            parts.append(f"{nodes.spot} Spot")
        return parts
    if autoscale.max_nodes is None:
        return [size, "as many as the formula asks for"]
    parts = [f"{autoscale.min_nodes} to {autoscale.max_nodes} x {size}"]
    if autoscale.dedicated_fallback:
        parts.append(f"{autoscale.spot_percent}% Spot with up to {autoscale.dedicated_fallback} dedicated as fallback")
    elif autoscale.spot_percent:
        parts.append(f"{autoscale.spot_percent}% Spot")
    if autoscale.policy == "workingHours":
        parts.append("working hours")
    return parts
