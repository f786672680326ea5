"""A JSON document as a tree that remembers where each property was, and what became of it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

from batchyard.errors import BatchyardError
from batchyard.importers.report import Status
from batchyard.spec.base import Invalid
from batchyard.spec.times import parse_duration

T = TypeVar("T")

_PYTHON_DAYS = re.compile(r"^(\d+) days?, ")
"""The Azure CLI prints a long duration as Python does, such as `1 day, 0:00:00`."""


class Unresolved(str):
    """Text in which the file leaves a value open, as a template does with a parameter that has no default."""

    reason: str

    def __new__(cls, text: str, reason: str) -> "Unresolved":
        unresolved = super().__new__(cls, text)
        unresolved.reason = reason
        return unresolved


class Sensitive(str):
    """Text that its file marks as secret."""


class Verdict(NamedTuple):
    """A verdict says what became of a property in the import."""

    status: Status
    note: str


def folded(name: str) -> str:
    """Returns a name without the letter case and underscores in which Azure's APIs and tools differ."""
    return name.lower().replace("_", "")


@dataclass(eq=False)
class Node:
    """One property or list item of a JSON document. It has nothing to do with a pool's compute nodes.

    Looking up a property that is absent or null gives a node that is false, so any path can be followed.

    The methods that start with `to_` return the value, and report the property as mapped. Their `key` is the key of
    the config that it went to. `mapped`, `mapped_to_default` and `changed` give a verdict without reading the value.
    """

    file: str
    path: str
    """Where the property is in its file. This stays the same when the node is moved or renamed in the tree."""
    name: str = ""
    kind: Literal["map", "list", "scalar", "absent"] = "absent"
    value: Any = None
    children: list["Node"] = field(default_factory=list)
    verdict: Verdict | None = None
    held_credential: bool = False
    """This is True if the value had a credential in it, which the import has taken out."""

    @classmethod
    def of(cls, value: Any, file: str, path: str = "", name: str = "") -> "Node":
        if isinstance(value, dict):
            entries = [cls.of(inner, file, _joined(path, key), key) for key, inner in value.items()]
            return cls(file, path, name, "map", children=[entry for entry in entries if entry.kind != "absent"])
        if isinstance(value, list):
            items = [cls.of(inner, file, f"{path}[{index}]") for index, inner in enumerate(value)]
            return cls(file, path, name, "list", children=[item for item in items if item.kind != "absent"])
        if value is None:
            return cls(file, path, name)
        return cls(file, path, name, "scalar", value)

    def __bool__(self) -> bool:
        """Tells whether the property holds anything. Terraform writes an empty text or list for one that is not set."""
        if self.kind == "scalar":
            return bool(self.value != "")
        return any(self.children)

    def __getitem__(self, path: str) -> "Node":
        """Follows a path of names that are separated by dots."""
        name, _, rest = path.partition(".")
        found = next((entry for entry in self.entries if folded(entry.name) == folded(name)), None)
        if found is None:
            found = Node(self.file, _joined(self.path, name), name)
        return found[rest] if rest else found

    def either(self, *paths: str) -> "Node":
        """Returns the first of these properties that is set. It is for one that each API or version names otherwise."""
        return next((self[path] for path in paths if self[path]), self[paths[0]])

    @property
    def place(self) -> str:
        return f"{self.file}: {self.path}".removesuffix(": ")

    @property
    def is_open(self) -> bool:
        """Tells whether the value is, in whole or in part, for the user to fill in.

        That is so if a credential was taken out of it, or if its template leaves it unresolved.
        """
        return self.held_credential or isinstance(self.value, Unresolved)

    @property
    def entries(self) -> list["Node"]:
        """Returns the properties of a map."""
        self._require("map", "an object")
        return self.children

    @property
    def items(self) -> list["Node"]:
        """Returns the items of a list that hold anything."""
        self._require("list", "a list")
        return [item for item in self.children if item]

    @property
    def text(self) -> str:
        self._require("scalar", "text")
        if isinstance(self.value, bool):
            return str(self.value).lower()
        return "" if self.value is None else str(self.value)

    @property
    def is_on(self) -> bool:
        return self.text.lower() == "true"

    def pairs(self) -> Iterator[tuple[str, "Node", "Node"]]:
        """Reads a map, or Batch's list of names and values. It yields each name, its value, and its whole entry."""
        if self.kind == "list":
            for item in self.items:
                yield item["name"].text, item["value"], item
        else:
            for entry in self.entries:
                yield entry.name, entry, entry

    def to_text(self, key: str) -> str:
        text = self.text
        self.mapped(key)
        return text

    def to_texts(self, key: str) -> list[str]:
        return [item.to_text(key) for item in self.items]

    def to_number(self, key: str) -> int | None:
        if not self or self.is_open:
            return None
        # JSON may write a whole number as 2.0. Any number of up to 18 digits fits in 64 bits.
        digits = self.to_text(key).strip().removesuffix(".0")
        if not re.fullmatch(r"-?\d{1,18}", digits):
            self.fail("This must be a whole number.")
        return int(digits)

    def to_flag(self, key: str) -> bool | None:
        if not self or self.is_open:
            return None
        if self.text.lower() not in ("true", "false"):
            self.fail("This must be true or false.")
        self.mapped(key)
        return self.is_on

    def to_choice(self, key: str, choices: Mapping[str, T]) -> T | None:
        """Translates one of Azure's values. Any other gets no verdict, and so is reported as left out."""
        for azure_value, own_value in choices.items():
            if folded(azure_value) == folded(self.text):
                self.mapped(key)
                return own_value
        return None

    def to_duration(self, key: str) -> timedelta | None:
        if not self or self.is_open:
            return None
        try:
            # This turns `1 day, 0:00:00` into `1.0:00:00`, which `parse_duration` reads.
            return parse_duration(_PYTHON_DAYS.sub(r"\1.", self.to_text(key)))
        except Invalid:
            self.fail("This must be a duration, such as PT15M.")

    def mapped(self, key: str) -> None:
        self.judge(Verdict("mapped", f"`{key}`"))

    def mapped_to_default(self) -> None:
        self.judge(Verdict("mapped", "the default"))

    def changed(self, note: str) -> None:
        self.judge(Verdict("changed", note))

    def judge(self, verdict: Verdict) -> None:
        """Gives this verdict to every value at or below the node, in place of any earlier one."""
        for leaf in self.leaves():
            leaf.verdict = verdict

    def leaves(self) -> Iterator["Node"]:
        if self.kind == "scalar":
            yield self
        for child in self.children:
            yield from child.leaves()

    def take(self, name: str) -> "Node":
        """Removes a property from this map, and returns it."""
        entry = self[name]
        if entry.kind != "absent":
            self.children.remove(entry)
        return entry

    def put(self, path: str, node: "Node") -> None:
        """Adds a property at this path, with the maps that lead to it."""
        if node.kind == "absent":
            return
        name, _, rest = path.partition(".")
        if not rest:
            node.name = name
            self.children.append(node)
            return
        if self[name].kind == "absent":
            self.children.append(Node(self.file, node.path, name, "map"))
        self[name].put(rest, node)

    def fail(self, message: str) -> NoReturn:
        raise BatchyardError(f"{self.place}: {message} Correct it, or save the definition again as Azure gives it.")

    def _require(self, kind: str, kind_in_words: str) -> None:
        """Raises if the node is of another kind. One that is empty, or for the user to fill in, passes as any kind."""
        if self and self.kind != kind and not self.is_open:
            self.fail(f"This must be {kind_in_words}.")


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
