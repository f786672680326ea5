"""Formats amounts of money and of hours, which may be tiny or not wholly known. An unknown amount is None."""

from batchyard.cli.advice import with_advice
from batchyard.client.pricing import Pricing

_UNKNOWN = "unknown"
_SMALLEST_SHOWN = 0.0001
_DECIMALS_FOR_SCRIPTS = 6


def amount(value: float | None, known_part: float = 0) -> str:
    """Formats an amount for a person. One that is unknown or tiny never reads as zero.

    :param known_part: If `value` is None, this much of it is known, and is shown as a lower bound.
    """
    if value is None:
        return f"at least {amount(known_part)}" if known_part >= _SMALLEST_SHOWN else _UNKNOWN
    if value == 0:
        return "0"
    if value < _SMALLEST_SHOWN:
        return f"<{_SMALLEST_SHOWN}"
    return f"{value:.4f}" if value < 1 else f"{value:,.2f}"


def plain_amount(value: float | None) -> str:
    """Formats an amount for a script that reads the output, with neither commas nor an exponent."""
    return _UNKNOWN if value is None else f"{value:.{_DECIMALS_FOR_SCRIPTS}f}"


def pricing_line(pricing: Pricing) -> str:
    """Says which prices the figures are at, or else why there are none and what to do about it."""
    if pricing.problem:
        return f"No prices are known. {with_advice(pricing.problem)}"
    return pricing.basis


def json_amount(value: float | None) -> float | None:
    return None if value is None else round(value, _DECIMALS_FOR_SCRIPTS)
