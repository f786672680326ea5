"""Makes the report on a preview, with the prices of the project that it belongs to."""

from pathlib import Path

from pydantic import ValidationError

from batchyard.checks.raw_config import RawConfig
from batchyard.cost.errors import PricesUnavailable
from batchyard.cost.price_file import prices_for
from batchyard.report import report
from batchyard.report.preview import Preview
from batchyard.spec.cost import CostSpec
from batchyard.stackfile.stack_file import decoded, find_project_root

_PRICING_KEYS = ("currency", "discountPercent")


def report_on(preview: Preview, directory: Path, max_bytes: int) -> str:
    """Returns the report as Markdown. The prices are those of the project around `directory`."""
    project = find_project_root(directory) or directory
    return report(preview, max_bytes, lambda region: prices_for(project, region, _cost_spec(preview)))


def _cost_spec(preview: Preview) -> CostSpec:
    """Returns the currency and the discount, from the config that the preview ran with."""
    values = {key: decoded(text) for key, text in preview.config.items()}
    # `RawConfig` is used only to merge the section over `batchyard:defaults`, so its other arguments are empty.
    section = RawConfig(values, encrypted=(), project="", source=None).sections.get("cost") or {}
    # Only the pricing keys are kept, so that a mistake in another key does not hide the prices. A section with the key
    # `stack` refers to another stack's output. It is left whole so that it is refused, and does not pass for empty.
    if isinstance(section, dict) and "stack" not in section:
        section = {key: section[key] for key in _PRICING_KEYS if section.get(key) is not None}
    try:
        return CostSpec.model_validate(section)
    except ValidationError:
        message = "The preview does not show cost.currency and cost.discountPercent as plain values."
        raise PricesUnavailable(f"{message} Write them in the stack's config.") from None
