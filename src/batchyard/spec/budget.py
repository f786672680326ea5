"""The config of an Azure budget, which warns of what has really been spent."""

from typing import Annotated

from pydantic import AfterValidator, Field

from batchyard.spec.base import Model
from batchyard.spec.tags import TagName
from batchyard.spec.values import Integer, Many

# Azure allows a budget five notifications, each at up to 1000 percent. One of the five is kept for the forecast.
Percents = Annotated[
    Many[Annotated[Integer, Field(ge=1, le=1000)]],
    Field(min_length=1, max_length=4),
    AfterValidator(lambda percents: tuple(sorted(set(percents)))),
]


class BudgetSpec(Model):
    monthly: Annotated[Integer, Field(ge=1)]
    """This is the amount for a calendar month. It is in the currency that Azure bills you in, whatever `cost.currency`
    is."""
    percents: Percents = (80, 100)
    """Azure tells `monitoring.notify` when the month's spending passes each of these percentages of the amount. There
    may be four."""
    forecast: bool = True
    """Azure also tells it when it expects the month's spending to pass the amount."""
    tag: TagName | None = None
    """Only the resources that have this entry of the stack's `tags` count. Use it in a resource group that others
    share."""
