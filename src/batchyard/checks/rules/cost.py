"""The rules that hold a stack to `cost.maxMonthly`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.cost.errors import PricesUnavailable
from batchyard.cost.estimate import estimate
from batchyard.cost.price_file import prices_for
from batchyard.spec import StackSpec

_PATH = "cost.maxMonthly"
_UPDATE = "Run `batchyard cost --update-prices`, and commit the file."


def _over_the_limit(spec: StackSpec, root: Path, location: str) -> Iterator[Problem]:
    limit = spec.cost.max_monthly
    if limit is None:
        return
    try:
        prices = prices_for(root, location, spec.cost)
    except PricesUnavailable:
        # `_no_known_ceiling` reports this.
        return
    result = estimate(spec, prices)
    # The ceiling is rounded as the message shows it, so that a limit of exactly that amount is enough.
    if round(result.known_ceiling, 2) <= limit:
        return
    dearest = max(result.items, key=lambda item: item.most or item.least or 0)
    amount = f"{result.known_ceiling:,.2f}"
    if result.unknown:
        amount += " or more"
    message = f"The stack could cost {amount} a month, at {prices.basis}. The dearest item is {dearest.path}."
    yield Problem(_PATH, None, message, f"Make the stack smaller, or raise the limit from {limit:,.2f}.")


def _no_known_ceiling(spec: StackSpec, root: Path, location: str) -> Iterator[Problem]:
    if spec.cost.max_monthly is None:
        return
    try:
        prices = prices_for(root, location, spec.cost)
    except PricesUnavailable as error:
        yield Problem(_PATH, None, f"The limit cannot be checked. {error}", _UPDATE)
        return
    result = estimate(spec, prices)
    if not result.unknown:
        return
    message = f"The limit cannot be checked, because the cost of these is not known: {', '.join(result.unknown)}."
    fixes = result.fixes
    if result.lacks_prices:
        fixes.append(_UPDATE)
    yield Problem(_PATH, None, message, f"{' '.join(fixes)} Or add this rule to checks.ignore.")


def rules(root: Path, location: str | None) -> tuple[Rule, ...]:
    """Returns the rules for a project's stack in this region. Without a region there are no prices, and no rules."""
    if not location:
        return ()
    # If one of these sections did not parse, the estimate would be for its defaults and not for the user's stack.
    needs = ("account", "network", "slurm")
    return (
        Rule("cost-limit", partial(_over_the_limit, root=root, location=location), needs),
        Rule("cost-unknown", partial(_no_known_ceiling, root=root, location=location), needs),
    )
