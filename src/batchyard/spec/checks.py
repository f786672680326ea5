"""Settings for the checks."""

from typing import Annotated

from pydantic import AfterValidator

from batchyard.spec.base import Model
from batchyard.spec.values import Count, Many, Text


class QuotasSpec(Model):
    dedicated_cores: Count | None = None
    """Of all VM families together."""
    families: dict[Text, Count] = {}
    """Dedicated cores by VM family, as `batchyard status` names it."""
    spot_cores: Count | None = None
    """Spot cores."""
    pools: Count | None = None
    """Pools."""
    jobs: Count | None = None
    """Jobs that have not ended, and schedules."""


class ChecksSpec(Model):
    ignore: Many[Annotated[Text, AfterValidator(lambda rule: rule.strip().lower())]] = ()
    """The ids of [rules](checks.md) to leave out."""
    quotas: QuotasSpec = QuotasSpec()
    """The account's quotas, for `batchyard check`. A preview also reads them from the account, once that exists."""
