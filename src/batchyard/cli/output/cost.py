"""Words the estimate of a stack's cost, as text, JSON or Markdown."""

import json
from collections.abc import Sequence

from batchyard.cli.output.text import printable
from batchyard.cost.estimate import Estimate
from batchyard.cost.items import Item, UsageItem
from batchyard.cost.prices import HOURS_A_MONTH
from batchyard.report.markdown import code, row

_UNKNOWN = "unknown"
_UNIT_PRICE_DIGITS = 6
_BY_USAGE = "These are billed by usage, on top:"

_Row = tuple[str, str, str, str]
"""The cells of one item: its config path, what it is, and the least and the most that it costs a month."""


def estimate_json(estimate: Estimate) -> str:
    document = {
        "currency": estimate.prices.currency,
        # Without prices for the stack's region, the list's date would be that of another region's prices.
        "pricesAsOf": estimate.prices.as_of.isoformat() if estimate.prices.is_of_region else None,
        "monthly": _monthly_json(estimate.floor, estimate.ceiling),
        "items": [_item_json(item) for item in estimate.items],
        "unknown": estimate.unknown,
        "byUsage": [_usage_json(item) for item in estimate.by_usage],
        "notes": [_basis(estimate), *estimate.prices.notes],
    }
    return json.dumps(document, indent=1)


def estimate_text(estimate: Estimate) -> str:
    rows = [("PATH", "WHAT", "FLOOR", "CEILING"), *map(_row, estimate.items), ("total", "", *_totals(estimate))]
    paragraphs = [_aligned(rows)]
    if estimate.by_usage:
        lines = [f"  {item.path}: {_usage_text(item)}" for item in estimate.by_usage]
        paragraphs.append("\n".join([_BY_USAGE, *lines]))
    paragraphs.append("\n".join(_footnotes(estimate)))
    return printable("\n\n".join(paragraphs))


def estimate_markdown(estimate: Estimate) -> str:
    table = ["| Path | What | Floor | Ceiling |", "|---|---|--:|--:|"]
    for path, what, least, most in map(_row, estimate.items):
        table.append(row(code(path), code(what), least, most))
    floor, ceiling = _totals(estimate)
    table.append(f"| **Total** | | **{floor}** | **{ceiling}** |")
    paragraphs = ["## batchyard cost", "\n".join(table)]
    if estimate.by_usage:
        paragraphs.append(_BY_USAGE)
        paragraphs.append("\n".join(f"- {code(item.path)}: {_usage_text(item)}" for item in estimate.by_usage))
    paragraphs.append(" ".join(_footnotes(estimate)))
    return "\n\n".join(paragraphs)


def _rounded(amount: float | None, digits: int = 2) -> float | None:
    return None if amount is None else round(amount, digits)


def _monthly_json(least: float | None, most: float | None) -> dict[str, float | None]:
    return {"min": _rounded(least), "max": _rounded(most)}


def _item_json(item: Item) -> dict[str, object]:
    entry: dict[str, object] = {"path": item.path, "what": item.what, "monthly": _monthly_json(item.least, item.most)}
    if item.node_hourly:
        entry["nodeHourly"] = {
            "dedicated": _rounded(item.node_hourly.dedicated, _UNIT_PRICE_DIGITS),
            "spot": _rounded(item.node_hourly.spot, _UNIT_PRICE_DIGITS),
        }
    return entry


def _usage_json(item: UsageItem) -> dict[str, object]:
    price = _rounded(item.price, _UNIT_PRICE_DIGITS)
    entry: dict[str, object] = {"path": item.path, "what": item.what, "price": price, "per": item.unit}
    if item.is_lowest_tier and price is not None:
        entry["isLowestTier"] = True
    return entry


def _money(amount: float | None) -> str:
    return _UNKNOWN if amount is None else f"{amount:,.2f}"


def _row(item: Item) -> _Row:
    return item.path, item.what, _money(item.least), _money(item.most)


def _totals(estimate: Estimate) -> tuple[str, str]:
    """Words the floor and the ceiling. A floor that leaves out items of unknown cost is "at least" that much."""
    floor = _money(estimate.floor)
    if any(item.least is None for item in estimate.items):
        floor = f"at least {floor}" if estimate.floor else _UNKNOWN
    return floor, _money(estimate.ceiling)


def _usage_text(item: UsageItem) -> str:
    if item.price is None:
        return f"{item.what}, at an unknown price"
    price = f"{round(item.price, _UNIT_PRICE_DIGITS):g} per {item.unit}"
    # The lowest tier is the price for the largest volumes, so a smaller volume costs more for each unit.
    return f"{item.what}, from {price}" if item.is_lowest_tier else f"{item.what}, {price}"


def _aligned(rows: Sequence[_Row]) -> str:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join(
        f"{path:<{widths[0]}}  {what:<{widths[1]}}  {least:>{widths[2]}}  {most:>{widths[3]}}"
        for path, what, least, most in rows
    )


def _basis(estimate: Estimate) -> str:
    return f"The figures are for a month of {HOURS_A_MONTH} hours, at {estimate.prices.basis}."


def _footnotes(estimate: Estimate) -> list[str]:
    notes = [_basis(estimate), *estimate.prices.notes]
    if estimate.fixes:
        notes.append(f"The config does not tell every cost. {' '.join(estimate.fixes)}")
    if estimate.lacks_prices:
        notes.append("If a price is unknown, `batchyard cost --update-prices` may find it.")
    return notes
