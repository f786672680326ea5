"""Works out what a preview's resources cost a month before and after the deploy, and what its rolls add."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple

from batchyard.cost.items import Item
from batchyard.cost.nodes import sum_if_known
from batchyard.cost.prices import PriceList, region_key
from batchyard.report.billing import billed_facts, billed_items, hourly_cost
from batchyard.report.pool_changes import PoolChange, pool_changes
from batchyard.report.preview import UNKNOWN, Change, Inputs, Preview

Prices = Callable[[str], PriceList]
"""This gives the prices of a region. It may raise `PricesUnavailable`."""

_NO_PRICES = PriceList("", "", date.min, {}, {})
"""This is the list for a resource whose region is not known. It has no prices, so the cost comes out as unknown."""


class Monthly(NamedTuple):
    """A floor and a ceiling for a month, or the change in them. None means unknown.

    The floor is the cost with every pool at its smallest, and the ceiling with every pool at its largest.
    """

    floor: float | None
    ceiling: float | None

    def minus(self, other: "Monthly") -> "Monthly":
        return Monthly(_difference(self.floor, other.floor), _difference(self.ceiling, other.ceiling))


class ItemChange(NamedTuple):
    """An item of the bill before and after. It is None on the side where it does not exist."""

    environment: str
    old: Item | None
    new: Item | None

    @property
    def difference(self) -> Monthly:
        return total([self.new]).minus(total([self.old]))


class Roll(NamedTuple):
    """What the nodes that a roll runs beside the old ones cost an hour."""

    environment: str
    pool: str
    hourly: float | None


@dataclass
class CostChange:
    """What a deploy does to the bill."""

    changed: list[ItemChange] = field(default_factory=list)
    unchanged: list[Item] = field(default_factory=list)
    """These are all the other items only if the preview lists every resource."""
    rolls: list[Roll] = field(default_factory=list)
    price_lists: dict[str, PriceList] = field(default_factory=dict)
    """These are the lists that were used, by region."""
    lacks_a_region: bool = False
    """The region of a resource that is billed, or of a roll, is not known."""

    @property
    def old_items(self) -> list[Item]:
        return [change.old for change in self.changed if change.old]

    @property
    def new_items(self) -> list[Item]:
        return [change.new for change in self.changed if change.new]

    @property
    def difference(self) -> Monthly:
        """An item that stays as it is does not count, so its price need not be known."""
        return total(self.new_items).minus(total(self.old_items))


def total(items: Iterable[Item | None]) -> Monthly:
    present = [item for item in items if item]
    return Monthly(sum_if_known(*(item.least for item in present)), sum_if_known(*(item.most for item in present)))


def cost_change(preview: Preview, prices: Prices) -> CostChange:
    comparison = _Comparison(preview, prices)
    for resource in (*preview.changes, *preview.unchanged, *_hidden_readiness(preview)):
        comparison.add_resource(resource)
    for environment, part in preview.by_environment().items():
        comparison.add_rolls(environment, part)
    return comparison.result


def _hidden_readiness(preview: Preview) -> Iterator[Change]:
    """Yields a stand-in for each `PoolReady` that the preview leaves out, although its pool's config changes.

    That happens when Slurm's limits on a pool change, since its `PoolReady` then has nothing to do. A pool is priced
    from the `description` input of its `PoolReady`, and its `PoolGuard` has the same one, so that stands in.
    """
    resources = (*preview.changes, *preview.unchanged)
    listed = {(resource.environment, resource.name) for resource in resources if resource.kind == "PoolReady"}
    for guard in preview.of("PoolGuard"):
        if guard.old and guard.new and (guard.environment, guard.new["pool"]) not in listed:
            yield replace(guard, kind="PoolReady", name=guard.new["pool"])


class _Billed(NamedTuple):
    """All that the cost of one resource depends on."""

    facts: Mapping[str, Any]
    region: str


class _Comparison:
    """Builds up a `CostChange` in `result`, from the resources and rolls that are added to it."""

    def __init__(self, preview: Preview, prices: Prices) -> None:
        self.result = CostChange()
        self._prices = prices
        self._old_regions = _regions(preview, lambda resource: resource.old)
        self._new_regions = _regions(preview, lambda resource: resource.new)

    def add_resource(self, resource: Change) -> None:
        old = _billed(resource, resource.old, self._old_regions)
        new = _billed(resource, resource.new, self._new_regions)
        old_items = self._items(resource, old)
        new_items = self._items(resource, new)
        for key in old_items | new_items:
            change = ItemChange(resource.environment, old_items.get(key), new_items.get(key))
            # Two unknown amounts are the same only if nothing has changed that they depend on.
            is_same = old == new or (change.old == change.new and None not in change.difference)
            if is_same:
                self.result.unchanged.append(new_items[key])
            else:
                self.result.changed.append(change)

    def add_rolls(self, environment: str, part: Preview) -> None:
        for pool in pool_changes(part):
            if pool.rolls and any(sum(overlap.added) for overlap in pool.overlaps):
                prices = self._price_list(self._new_regions.get(environment, ""))
                self.result.rolls.append(Roll(environment, pool.name, _roll_cost(pool, prices)))

    def _items(self, resource: Change, billed: _Billed | None) -> dict[tuple[str, int], Item]:
        """Returns a resource's items, each under its path and its place among the items of that path."""
        if billed is None:
            return {}
        items: dict[tuple[str, int], Item] = {}
        for item in billed_items(resource, billed.facts, self._price_list(billed.region)):
            place = sum(path == item.path for path, _ in items)
            items[item.path, place] = item
        return items

    def _price_list(self, region: str) -> PriceList:
        if not region:
            self.result.lacks_a_region = True
            return _NO_PRICES
        if region not in self.result.price_lists:
            self.result.price_lists[region] = self._prices(region)
        return self.result.price_lists[region]


def _roll_cost(pool: PoolChange, prices: PriceList) -> float | None:
    """Returns the most that an hour of a roll costs on top of the old pool."""
    assert pool.old and pool.new
    peak = 0.0
    for overlap in pool.overlaps:
        saved = hourly_cost(pool.old, overlap.released, prices).least if sum(overlap.released) else 0.0
        extra = _difference(hourly_cost(pool.new, overlap.added, prices).most, saved)
        if extra is None:
            return None
        peak = max(peak, extra)
    return peak


def _billed(resource: Change, inputs: Inputs | None, regions: Mapping[str, str]) -> _Billed | None:
    facts = billed_facts(resource, inputs)
    if facts is None:
        return None
    return _Billed(facts, _region_in(inputs) or regions.get(resource.environment, ""))


def _regions(preview: Preview, inputs_of: Callable[[Change], Inputs | None]) -> dict[str, str]:
    """Returns the region of each environment, before or after the deploy. It is for resources that name no region.

    Pools are such resources. The config's location is the default only for the unnamed environment, whose key is "". A
    named one may well be somewhere else, so only its own resources tell.
    """
    regions = {"": region_key(preview.location)}
    own = [resource for resource in (*preview.changes, *preview.unchanged) if not resource.is_foreign]
    # A pool is in its Batch account's region, so that one is written last.
    for resource in sorted(own, key=lambda resource: resource.kind == "BatchAccount"):
        region = _region_in(inputs_of(resource))
        if region:
            regions[resource.environment] = region
    return regions


def _region_in(inputs: Inputs | None) -> str:
    """Returns the region that a resource's inputs name, or an empty string if the preview shows none."""
    location = (inputs or {}).get("location")
    if not isinstance(location, str) or location.lower() in (UNKNOWN, "global", "[secret]"):
        return ""
    return region_key(location)


def _difference(new: float | None, old: float | None) -> float | None:
    return None if new is None or old is None else new - old
