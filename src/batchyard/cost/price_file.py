"""The file of prices that a project commits, and the choice between it and the built-in prices."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from batchyard.cost import built_in
from batchyard.cost.errors import PricesUnavailable
from batchyard.cost.prices import PriceList, VmPrices, is_commercial, region_key, size_key
from batchyard.spec.cost import CostSpec

_Price = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_T = TypeVar("_T")
_MOST_NAMES_IN_A_NOTE = 10
_LONGEST_NAME = 40
_EXPECTED_ENTRIES = {
    "vms": "Give four prices above zero, or null for each unknown one: [Linux, Linux Spot, Windows, Windows Spot]",
    "meters": "Give a number above zero",
}
"""An error in one entry of these sections gets this advice in place of pydantic's message."""


class _Content(BaseModel):
    model_config = ConfigDict(defer_build=True, strict=True)

    as_of: date = Field(alias="asOf")
    meters: dict[str, _Price]
    vms: dict[str, tuple[_Price | None, _Price | None, _Price | None, _Price | None]]
    older: dict[str, date] = {}
    """The prices of these sizes are not of `asOf`, but were kept from the day that is given here."""


def path_of(root: Path, location: str, currency: str) -> Path:
    return root / "prices" / f"{region_key(location)}-{currency}.json"


def text_of(prices: PriceList) -> str:
    """Returns the file's JSON. Each size or meter has a line of its own, so that a diff shows what has changed."""
    sections: dict[str, Mapping[str, object]] = {"meters": prices.meters, "vms": prices.vms}
    if prices.older_sizes:
        sections["older"] = prices.older_sizes
    parts = [f' "asOf": "{prices.as_of}"']
    for name, entries in sections.items():
        lines = [f"  {json.dumps(key)}: {json.dumps(value, default=str)}" for key, value in sorted(entries.items())]
        parts.append(f' "{name}": {{\n' + ",\n".join(lines) + "\n }")
    return "{\n" + ",\n".join(parts) + "\n}\n"


def with_sizes_kept(prices: PriceList, file: Path) -> PriceList:
    """Adds the sizes that only the file has, with their date. A stack may still need one that was typed by hand."""
    try:
        earlier = _read(file, prices.region, prices.currency)
    except PricesUnavailable:
        # An update is also how a file that is missing or broken gets mended.
        return prices
    older_sizes = {size: earlier.older_sizes.get(size, earlier.as_of) for size in earlier.vms if size not in prices.vms}
    return replace(prices, vms={**earlier.vms, **prices.vms}, older_sizes=older_sizes)


def prices_for(root: Path, location: str, cost: CostSpec) -> PriceList:
    """Returns a stack's prices, with its discount. They are those of the project's file, if there is one."""
    file = path_of(root, location, cost.currency)
    region = region_key(location)
    if file.exists():
        prices = _with_missing_meters(_read(file, region, cost.currency))
    elif cost.currency == built_in.CURRENCY:
        prices = built_in.price_list(region)
    else:
        raise PricesUnavailable(f"The built-in prices are in {built_in.CURRENCY}, and there is no {file}.")
    return prices.with_discount(cost.discount_percent)


def _read(file: Path, region: str, currency: str) -> PriceList:
    try:
        content = _Content.model_validate_json(file.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise PricesUnavailable(f"Cannot read {file}: {error.strerror}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        # The location starts with the section, and then has the entry if the problem is inside one.
        place = "".join(f"{step}: " for step in problem["loc"][:2])
        message = problem["msg"]
        if len(problem["loc"]) > 1:
            message = _EXPECTED_ENTRIES.get(str(problem["loc"][0]), message)
        raise PricesUnavailable(f"{file} is not a file of prices: {place}{message}.") from None
    vms = {size: VmPrices(*each) for size, each in _by_size(content.vms, file).items()}
    older_sizes = {size: day for size, day in _by_size(content.older, file).items() if size in vms}
    notes = []
    if older_sizes:
        sizes = _few([f"{_shown(size)} ({day})" for size, day in sorted(older_sizes.items())])
        notes.append(f"Azure did not list these sizes on {content.as_of}, so their prices are older: {sizes}.")
    unused = [_shown(meter) for meter in sorted(content.meters.keys() - built_in.meters().keys())]
    if unused:
        notes.append(f"The project's file has meters that batchyard does not know: {_few(unused)}.")
    return PriceList(region, currency, content.as_of, vms, content.meters, tuple(notes), older_sizes=older_sizes)


def _shown(name: str) -> str:
    """Returns a name from the file as a short code span, with `?` in place of each unusual character.

    A note also goes into the comment on a pull request, where the name must not act as Markdown.
    """
    text = re.sub(r"[^\w.-]", "?", name[:_LONGEST_NAME]) or "?"
    return f"`{text}`"


def _few(names: list[str]) -> str:
    text = ", ".join(names[:_MOST_NAMES_IN_A_NOTE])
    if len(names) > _MOST_NAMES_IN_A_NOTE:
        text += f" and {len(names) - _MOST_NAMES_IN_A_NOTE:,} more"
    return text


def _by_size(entries: Mapping[str, _T], file: Path) -> dict[str, _T]:
    """Returns the entries by `size_key`, so that a size may be typed as a config has it."""
    spellings: dict[str, str] = {}
    for name in entries:
        first = spellings.setdefault(size_key(name), name)
        if first != name:
            raise PricesUnavailable(f"{file} has one size twice, as {first} and as {name}. Remove one.")
    return {size: entries[name] for size, name in spellings.items()}


def _with_missing_meters(prices: PriceList) -> PriceList:
    """Adds the built-in price of each meter that the project's file lacks, which happens if Azure renames a meter.

    The built-in prices are in one currency and of the public cloud, so a file for any other gets none of them.
    """
    missing = sorted(built_in.meters().keys() - prices.meters.keys())
    if not missing or prices.currency != built_in.CURRENCY or not is_commercial(prices.region):
        return prices
    note = (
        f"The project's file lacks these prices, so they are the built-in ones and not of {prices.as_of}: "
        f"{', '.join(missing)}. Of the built-in prices: {built_in.METERS_NOTE}"
    )
    return replace(
        prices,
        meters={**built_in.meters(), **prices.meters},
        notes=(*prices.notes, note),
        lowest_tiers=built_in.LOWEST_TIERS.intersection(missing),
    )
