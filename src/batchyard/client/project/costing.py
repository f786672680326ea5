"""Prices the stack in a stack file, and keeps the project's file of prices."""

from dataclasses import replace
from pathlib import Path

from batchyard.checks.rules.dates import today
from batchyard.client.project.whole_stack import Stack, read_whole_stack
from batchyard.cost import price_file
from batchyard.cost.estimate import Estimate, estimate
from batchyard.cost.items import Item
from batchyard.cost.prices import region_key

_UNREAD_FIX = "Only a preview reads other stacks and ESC environments."


def read_stack(file: Path) -> Stack:
    return read_whole_stack(file, "prices")


def estimate_stack(stack: Stack) -> Estimate:
    """Prices the stack. Each part that could not be read is an item of unknown price, since it may be billed."""
    result = estimate(stack.spec, price_file.prices_for(stack.project, stack.location, stack.spec.cost))
    unread = [
        Item(path, "config that only Pulumi can read", None, None, fix=_UNREAD_FIX) for path in stack.unread_paths
    ]
    return replace(result, items=[*result.items, *unread])


def update_prices(stack: Stack) -> Path:
    """Fetches today's prices into the project's file, and returns its path. A failure leaves the file as it was."""
    # The HTTP client is slow to import, and an estimate does not need it.
    from batchyard.client.project.retail_prices import fetch_prices

    currency = stack.spec.cost.currency
    prices = fetch_prices(region_key(stack.location), currency, today())
    file = price_file.path_of(stack.project, stack.location, currency)
    # Every size is written, since all the stacks of a region share the file.
    prices = price_file.with_sizes_kept(prices, file)

    file.parent.mkdir(exist_ok=True)
    draft = file.with_suffix(".tmp")
    draft.write_text(price_file.text_of(prices), encoding="utf-8", newline="\n")
    draft.replace(file)
    return file
