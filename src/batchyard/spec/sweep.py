"""The config of a sweep, which turns one task into many, each with its own values of some parameters.

This module only describes and counts the values. `batchyard.plan.job.sweep` makes the tasks.
"""

import fnmatch
import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationInfo, model_validator

from batchyard.spec.base import Invalid, Model, suggest
from batchyard.spec.resource_ids import StorageAccountId
from batchyard.spec.storage import StorageName
from batchyard.spec.table import CsvFile, columns_called
from batchyard.spec.values import ExactText, Integer, Many, Text, VariableName, by_shape, matching, require_declared

Bound = Annotated[Integer, Field(ge=-(10**15), le=10**15)]
"""A whole number that is small enough for a float to hold exactly, and for `len` to count a range of."""


class RangeSpec(Model):
    start: Bound = Field(alias="from")
    """The range starts at this whole number."""
    to: Bound
    """The range ends at this whole number, which is included."""
    step: Bound = 1
    """Each value is this much more than the last. A negative step counts down."""
    chunk: Annotated[Bound, Field(ge=1)] | None = None
    """Each task gets this many values in place of one. They run from `{{name.from}}` to `{{name.to}}`, and `{{name}}`
    is then `FROM-TO`."""

    @model_validator(mode="after")
    def _has_values(self) -> Self:
        if self.step == 0 or not self.values:
            raise Invalid("This range has no values.", "Give it a step that leads from `from` towards `to`.")
        return self

    @property
    def values(self) -> range:
        past_the_end = self.to + 1 if self.step > 0 else self.to - 1
        return range(self.start, past_the_end, self.step)

    def __len__(self) -> int:
        """Counts the tasks that the range makes, which is one for each chunk."""
        return len(self.values[:: self.chunk or 1])


def _fraction_as_text(value: Any) -> Any:
    """Lets a sweep's value be a number such as 0.5 without quotes, which `Text` alone would refuse."""
    return repr(value) if isinstance(value, float) else value


def _range_or_list(value: Any) -> str:
    return "<map>" if by_shape(value) == "<map>" else "<list>"


Value = Annotated[Text, BeforeValidator(_fraction_as_text)]
Parameter = Annotated[
    Annotated[Many[Value], Field(min_length=1), Tag("<list>")] | Annotated[RangeSpec, Tag("<map>")],
    Discriminator(_range_or_list),
]


class BlobsSpec(Model):
    container: StorageName
    """The sweep is over the blobs of this container. Whoever submits the job lists them."""
    account: StorageAccountId | None = None
    """If the container is not in the stack's own storage, give the resource id of the storage account that holds it."""
    include: Annotated[Many[Text], Field(min_length=1)] = ("*",)
    """A blob gets a task if its whole name matches one of these patterns, in which `*` also matches `/`."""
    exclude: Many[Text] = ()
    """A blob gets no task if its name matches one of these patterns."""

    @model_validator(mode="after")
    def _is_declared(self, info: ValidationInfo) -> Self:
        if not self.account:
            require_declared(self.container, "storage.containers", info, at=("container",))
        return self

    def takes(self, name: str) -> bool:
        """Tells whether the blob of this name gets a task."""
        is_included = any(fnmatch.fnmatchcase(name, pattern) for pattern in self.include)
        is_excluded = any(fnmatch.fnmatchcase(name, pattern) for pattern in self.exclude)
        return is_included and not is_excluded

    @staticmethod
    def values_of(path: str) -> dict[str, str]:
        """Returns the parameters that the task of this blob gets."""
        name = path.rpartition("/")[2]
        return {"blob.path": path, "blob.name": name, "blob.stem": name.partition(".")[0]}


class SweepSpec(Model):
    product: dict[VariableName, Parameter] = {}
    """The sweep makes one task for each combination of these parameters' values. A parameter is a list of values, or a
    range."""
    zip: dict[VariableName, Parameter] = {}
    """The sweep makes one task with the first value of every parameter, one with the second, and so on. The parameters
    must have as many values as each other."""
    items: Many[Annotated[dict[VariableName, Value], Field(min_length=1)]] = ()
    """The sweep makes one task for each of these maps, which gives a value to every parameter."""
    repeat: Annotated[Bound, Field(ge=1)] | None = None
    """The sweep makes this many tasks, in which `{{index}}` counts from 1."""
    csv: CsvFile | None = None
    """The sweep makes one task for each row of this local CSV file. The first row names the parameters."""
    blobs: BlobsSpec | None = None
    """The sweep makes one task for each blob in a container. `{{blob.path}}` is the blob's whole name, `{{blob.name}}`
    is the part after the last `/`, and `{{blob.stem}}` is that part up to its first dot."""
    # Ids that start with `batchyard-` are batchyard's own. 57 of an id's 64 characters leave the number room to grow.
    first_id: (
        Annotated[ExactText, matching(r"(?i)(?!batchyard-)(?=.{1,57}$)[a-z0-9_-]*[0-9]", "an id that ends in a number")]
        | None
    ) = None
    """The tasks are numbered from this id, such as `task-00000`. By default a task's id is made from its values. With
    numbers, inserting a value changes the tasks after it, so they run again."""
    id_from: Many[Text] = ()
    """For `csv` or `items`, a task's id is made from the values in these columns. By default it is made from all of
    them."""
    name_by: Text | None = None
    """Each task's id is the sweep's key and this parameter's value, exactly as written, such as `qc-NA12878`. A value
    that is no valid id, or that two tasks share, is refused."""

    @model_validator(mode="after")
    def _gives_distinct_tasks(self) -> Self:
        self.require_one_of("product", "zip", "items", "repeat", "csv", "blobs")
        if len({len(values) for values in self.zip.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(values)}" for name, values in self.zip.items())
            raise Invalid(f"These differ in length: {lengths}.", "Give each as many values.", at=("zip",))
        if len({frozenset(item) for item in self.items}) > 1:
            raise Invalid("These do not all have the same keys.", "Give each item every parameter.", at=("items",))
        if self.id_from:
            self._require_distinct_ids()
        # With `firstId` the tasks are numbered, so their values may repeat.
        if self.name_by is not None:
            self._require_naming_parameter(self.name_by)
        elif not self.first_id:
            self._require_distinct_values()
        return self

    def _require_naming_parameter(self, name: str) -> None:
        """Raises unless `nameBy` names one parameter, and no other parameter of a product makes its values repeat.

        The job checks the values themselves, since only it knows the key with which each id starts.
        """
        self.require_one_of("name_by", "id_from", "first_id")
        if len(self.parameters_called(name)) != 1:
            raise Invalid(f"{name} is not the name of one parameter.", suggest(name, self.names), at=("nameBy",))
        for other, values in self.product.items():
            # `name` may be `frames.from` or `frames.to`, which belong to the parameter `frames`.
            if other != name.partition(".")[0] and len(values) > 1:
                message = f"Each value of {name} makes a task for every {other}, so those would have the same id."
                raise Invalid(message, "Remove it, and each id holds all its task's values.", at=("nameBy",))

    def _require_distinct_values(self) -> None:
        """Raises if two tasks of the sweep would have the same values, and so the same id."""
        for name, values in self.product.items():
            if isinstance(values, tuple):
                _require_distinct(values, ("product", name))
        lists = [values for values in self.zip.values() if isinstance(values, tuple)]
        # A range never repeats a value, so a zip that has one cannot repeat a row.
        if len(lists) == len(self.zip):
            _require_distinct(list(zip(*lists, strict=True)), ("zip",))
        _require_distinct([frozenset(item.items()) for item in self.items], ("items",))

    def _require_distinct_ids(self) -> None:
        if self.first_id or not (self.csv or self.items):
            message = "This is for a sweep over `csv` or `items`, without `firstId`."
            raise Invalid(message, "Remove it.", at=("idFrom",), rule="conflicting-keys")
        for name in self.id_from:
            if len(self.parameters_called(name)) != 1:
                raise Invalid(f"{name} is not the name of one column.", suggest(name, self.names), at=("idFrom",))
        columns = [self.parameters_called(name)[0] for name in self.id_from]
        seen = set()
        rows = self.csv.rows() if self.csv else self.items
        for row in rows:
            values = tuple(row[column] for column in columns)
            if values in seen:
                message = f"Two rows have {', '.join(map(repr, values))}, so their tasks would have the same id."
                raise Invalid(message, "Add a column that tells them apart.", at=("idFrom",))
            seen.add(values)

    def parameters_called(self, name: str) -> list[str]:
        """Returns the parameters that `{{name}}` could mean. CSV columns match in any case, so several may."""
        if self.csv:
            return columns_called(name, self.csv.columns)
        return [name] if name in self.names else []

    def numbered_id(self, index: int) -> str:
        """Returns the id that lies `index` after `first_id`, padded with zeros to as many digits."""
        stem = (self.first_id or "").rstrip("0123456789")
        digits = (self.first_id or "").removeprefix(stem)
        return f"{stem}{int(digits) + index:0{len(digits)}}"

    @property
    def parameters(self) -> dict[str, tuple[str, ...] | RangeSpec]:
        """Returns the values of each parameter of a `product`, `zip` or `repeat`. Other kinds of sweep have none.

        They are in name order, since Pulumi does not keep the order of a map.
        """
        parameters = {**self.product, **self.zip}
        if self.repeat:
            parameters["index"] = RangeSpec.model_validate({"from": 1, "to": self.repeat})
        return dict(sorted(parameters.items()))

    @property
    def names(self) -> set[str]:
        """Returns every name that may stand in `{{name}}`."""
        names = set()
        for name, values in self.parameters.items():
            names.add(name)
            if isinstance(values, RangeSpec) and values.chunk:
                names.update((f"{name}.from", f"{name}.to"))
        if self.csv:
            names.update(self.csv.columns)
        elif self.blobs:
            names.update(self.blobs.values_of(""))
        elif self.items:
            names.update(self.items[0])
        return names

    @property
    def size(self) -> int:
        """Counts the sweep's tasks. A sweep over blobs counts as 0 until a submission lists them into `items`."""
        lengths = [len(values) for values in self.parameters.values()]
        if lengths:
            return lengths[0] if self.zip else math.prod(lengths)
        return self.csv.size if self.csv else len(self.items)


def _require_distinct(values: tuple[Any, ...] | list[Any], at: tuple[str, ...]) -> None:
    if len(set(values)) < len(values):
        raise Invalid("The same values are listed twice.", "Remove the repeat.", at=at)
