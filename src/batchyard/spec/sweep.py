"""Parameters that turn one task into many."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.values import Integer, Many, Text, VariableName, by_shape

Bound = Annotated[Integer, Field(ge=-(10**15), le=10**15)]


class RangeSpec(Model):
    start: Bound = Field(alias="from")
    """The first value."""
    to: Bound
    """The last value, which is included."""
    step: Bound = 1
    """The distance between values; negative to count down."""

    @model_validator(mode="after")
    def _has_values(self) -> Self:
        if self.step == 0 or not self.values:
            raise Invalid("This range has no values.", "Give it a step that leads from `from` towards `to`.")
        return self

    @property
    def values(self) -> range:
        return range(self.start, self.to + (1 if self.step > 0 else -1), self.step)


def _fraction_as_text(value: Any) -> Any:
    return repr(value) if isinstance(value, float) else value


Value = Annotated[Text, BeforeValidator(_fraction_as_text)]
Parameter = Annotated[
    Annotated[Many[Value], Field(min_length=1), Tag("<list>")] | Annotated[RangeSpec, Tag("<map>")],
    Discriminator(lambda value: "<map>" if by_shape(value) == "<map>" else "<list>"),
]


class SweepSpec(Model):
    product: Annotated[dict[VariableName, Parameter], Field(min_length=1)]
    """One task for each combination of these parameters. Each is a list of values or a range."""

    @model_validator(mode="after")
    def _values_differ(self) -> Self:
        for name, values in self.product.items():
            if isinstance(values, tuple) and len(set(values)) < len(values):
                raise Invalid("A value is listed twice.", "Remove the repeat.", at=("product", name))
        return self

    @property
    def parameters(self) -> dict[str, Sequence[str | int]]:
        """In name order, since Pulumi does not keep the order of a map."""
        return {
            name: values.values if isinstance(values, RangeSpec) else values
            for name, values in sorted(self.product.items())
        }

    @property
    def size(self) -> int:
        return math.prod(len(values) for values in self.parameters.values())
