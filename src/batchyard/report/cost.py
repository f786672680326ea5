"""Describes what a deploy does to the bill: a sentence for the report's first line, and the items of a section.

The floor is a month's cost with every pool at its smallest, and the ceiling with every pool at its largest.
"""

from collections.abc import Iterator
from typing import NamedTuple

from batchyard.cost.errors import PricesUnavailable
from batchyard.cost.items import Item
from batchyard.report.cost_change import CostChange, ItemChange, Monthly, Prices, Roll, cost_change, total
from batchyard.report.markdown import bullet, code, quoted, row
from batchyard.report.preview import Preview

_UNKNOWN = "unknown"
_HEADER = "| A month | Before | After | Floor | Ceiling |\n|---|--:|--:|--:|--:|"


class CostReport(NamedTuple):
    """What the report says of cost."""

    sentence: str
    items: list[str]


def cost_report(preview: Preview, prices: Prices) -> CostReport:
    try:
        change = cost_change(preview, prices)
    except PricesUnavailable as error:
        return CostReport("**Cost:** unknown, since there are no prices.", [quoted(str(error))])
    return CostReport(_sentence(change, preview), list(_section(change, preview)))


def _sentence(change: CostChange, preview: Preview) -> str:
    floor, ceiling = map(_signed, change.difference)
    if not change.changed:
        text = "no monthly change"
    elif floor == ceiling == _UNKNOWN:
        text = "changes by an unknown amount"
    elif floor == ceiling:
        text = f"{floor} a month"
    else:
        text = f"floor {floor} and ceiling {ceiling} a month"
    if change.rolls:
        text += f", plus {_hourly(change.rolls)} while pools roll"
    if (change.changed or change.rolls) and change.price_lists:
        text += f", at {_basis(change)}"
    if any(resource.is_foreign for resource in preview.changes):
        text += ", apart from the resources that are not batchyard's"
    return f"**Cost:** {text}."


def _section(change: CostChange, preview: Preview) -> Iterator[str]:
    if not change.changed and not change.rolls:
        return
    yield " ".join(_notes(change, preview)) + "\n"
    for roll in change.rolls:
        title = f"{code(roll.pool)}{_within(roll.environment)}"
        yield bullet(f"The roll of {title} adds {_hourly([roll])}, for as long as it has both old and new nodes.")
    if not change.changed:
        return
    # A blank line ends the list of rolls, which the table would otherwise become part of.
    gap = "\n" if change.rolls else ""
    # The sums come first and the largest changes next, since a long table is cut short.
    yield f"{gap}{_HEADER}\n{_sum_row(change, preview)}"
    yield from map(_item_row, sorted(change.changed, key=_rank))


def _notes(change: CostChange, preview: Preview) -> Iterator[str]:
    if change.price_lists:
        yield f"The figures are {_basis(change)}, and leave out what is billed by usage."
    yield from dict.fromkeys(note for prices in change.price_lists.values() for note in prices.notes)
    if change.lacks_a_region:
        yield "The preview does not show the region of every item."
    if not preview.lists_everything and (change.changed or change.lacks_a_region):
        yield "For the whole stack's cost, make the preview with `--show-sames`."


def _sum_row(change: CostChange, preview: Preview) -> str:
    title = "The whole stack" if preview.lists_everything else "The items that change"
    others = change.unchanged if preview.lists_everything else []
    before = _span(total([*others, *change.old_items]))
    after = _span(total([*others, *change.new_items]))
    return row(*(f"**{cell}**" for cell in (title, before, after, *map(_signed, change.difference))))


def _item_row(change: ItemChange) -> str:
    sides = [item for item in (change.old, change.new) if item]
    what = " → ".join(dict.fromkeys(code(item.what) for item in sides))
    title = f"{code(sides[-1].path)}{_within(change.environment)}: {what}"
    return row(title, _item_span(change.old), _item_span(change.new), *map(_signed, change.difference))


def _rank(change: ItemChange) -> tuple[float, str, str]:
    """Sorts unknown changes first, then the largest. Text breaks ties, since a preview's steps have no fixed order."""
    size = max(float("inf") if amount is None else abs(amount) for amount in change.difference)
    return -size, change.environment, _item_row(change)


def _within(environment: str) -> str:
    return f" in {code(environment)}" if environment else ""


def _basis(change: CostChange) -> str:
    """Says which prices the figures are based on, for each region."""
    return " and ".join(prices.basis for _, prices in sorted(change.price_lists.items()))


def _hourly(rolls: list[Roll]) -> str:
    known = [roll.hourly for roll in rolls if roll.hourly is not None]
    return f"{_money(sum(known))} an hour" if len(known) == len(rolls) else "an unknown amount"


def _item_span(item: Item | None) -> str:
    return _span(total([item])) if item else "none"


def _span(monthly: Monthly) -> str:
    """Returns `FLOOR to CEILING`, or one amount if the two read the same."""
    return " to ".join(dict.fromkeys(map(_money, monthly)))


def _money(amount: float | None) -> str:
    return _UNKNOWN if amount is None else f"{amount:,.2f}"


def _signed(amount: float | None) -> str:
    """Returns an amount with its sign. The `z` of the format writes a saving that rounds to nothing as +0.00."""
    return _UNKNOWN if amount is None else f"{amount:+z,.2f}"
