"""A stack's state, as `pulumi stack export` prints it. Its secrets stay encrypted."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from batchyard.plan.wire import Body

_AZURE_NATIVE = "azure-native:"
_DYNAMIC = "pulumi-python:dynamic/batchyard:"
_COMPONENT = "batchyard:index:"
_SIGNATURE = "4dabf18193072939515e22adb298388d"
"""Pulumi stores a value that is not plain JSON, such as a secret, as a map that has this key."""


class _Urn(NamedTuple):
    """The parts of urn:pulumi:STACK::PROJECT::PARENT_TYPE$TYPE::NAME."""

    stack: str
    project: str
    type_with_parents: str
    name: str

    @classmethod
    def parse(cls, urn: str) -> Self:
        # Only the name may itself hold two colons.
        return cls(*urn.removeprefix("urn:pulumi:").split("::", maxsplit=3))


@dataclass(frozen=True)
class Entry:
    """One resource in the state. `fields` holds all that Pulumi wrote, so that what a newer CLI adds is kept.

    Of `token`, `kind` and `component` at most one is set, depending on what sort of resource it is.
    """

    fields: Body

    @property
    def urn(self) -> str:
        return str(self.fields["urn"])

    @property
    def stack(self) -> str:
        return _Urn.parse(self.urn).stack

    @property
    def project(self) -> str:
        return _Urn.parse(self.urn).project

    @property
    def name(self) -> str:
        return _Urn.parse(self.urn).name

    @property
    def type(self) -> str:
        return str(self.fields["type"])

    @property
    def id(self) -> str:
        return str(self.fields.get("id", ""))

    @property
    def inputs(self) -> Body:
        return self.fields.get("inputs") or {}

    @property
    def outputs(self) -> Body:
        return self.fields.get("outputs") or {}

    @property
    def token(self) -> str | None:
        """Returns the type, such as `batch:Pool`, if this is an azure-native resource."""
        return _after_prefix(_AZURE_NATIVE, self.type)

    @property
    def kind(self) -> str | None:
        """Returns the type, such as `Job`, if this is one of batchyard's dynamic resources."""
        return _after_prefix(_DYNAMIC, self.type)

    @property
    def component(self) -> str | None:
        """Returns the type, such as `Account`, if this is one of batchyard's components."""
        return _after_prefix(_COMPONENT, self.type)

    @property
    def is_in_a_cloud(self) -> bool:
        """Tells whether the resource exists outside the state, which a component or a provider does not."""
        return bool(self.fields.get("custom")) and not self.type.startswith("pulumi:")

    @property
    def is_batchyards(self) -> bool:
        """Tells whether batchyard declared the resource.

        A user's program may declare azure-native resources too. Those of batchyard lie inside its components.
        """
        if self.kind is not None:
            return True
        return self.token is not None and _COMPONENT in _Urn.parse(self.urn).type_with_parents

    @property
    def is_replaced(self) -> bool:
        """Tells whether the resource's successor has been made, and the resource itself waits to be deleted."""
        return bool(self.fields.get("delete"))

    @property
    def awaits_replacement(self) -> bool:
        """Tells whether the resource has been deleted to make room for a successor that has not been made yet."""
        return bool(self.fields.get("pendingReplacement"))

    @property
    def label(self) -> str:
        return f"{self.type.rpartition(':')[2]} {self.name}"

    def changed(self, **fields: Any) -> Self:
        """Returns a copy with these fields set. A field that is set to None is removed."""
        merged = {**self.fields, **fields}
        return type(self)({key: value for key, value in merged.items() if value is not None})


@dataclass(frozen=True)
class Operation:
    """A step that Pulumi began, and whose end it never saw."""

    verb: str
    """This is `creating`, `updating`, `deleting`, `reading` or `importing`."""
    entry: Entry


@dataclass(frozen=True)
class State:
    """A stack's exported state: its resources, and the operations that were left pending."""

    export: Body

    @property
    def _deployment(self) -> Body:
        return self.export.get("deployment") or {}

    @property
    def entries(self) -> list[Entry]:
        """Returns the state's resources, in their order.

        Pulumi lists each resource after those that it depends on, and refuses a state in another order.
        """
        return [Entry(fields) for fields in self._deployment.get("resources") or []]

    @property
    def operations(self) -> list[Operation]:
        pending = self._deployment.get("pending_operations") or []
        return [Operation(operation["type"], Entry(operation["resource"])) for operation in pending]

    @property
    def lost_entries(self) -> list[Entry]:
        """Returns a bare entry for each resource that others depend on, and that the state lacks.

        A Pulumi CLI before 3.131 can drop a resource in this way, when it resumes a replacement that had failed.
        """
        entries = self.entries
        needed = {urn for entry in entries for urn in entry.fields.get("dependencies") or []}
        lost = []
        for urn in sorted(needed - {entry.urn for entry in entries}):
            own_type = _Urn.parse(urn).type_with_parents.rpartition("$")[2]
            lost.append(Entry({"urn": urn, "type": own_type}))
        return lost

    @property
    def written_at(self) -> datetime:
        return datetime.fromisoformat(self._deployment["manifest"]["time"])

    def with_entries(self, entries: list[Entry]) -> Self:
        """Returns a copy that has these entries, and no pending operations."""
        deployment = {key: value for key, value in self._deployment.items() if key != "pending_operations"}
        deployment["resources"] = [entry.fields for entry in entries]
        return type(self)({**self.export, "deployment": deployment})


def is_secret(value: Any) -> bool:
    """Tells whether a value of the state is a secret. Any other value that is not plain JSON counts as one too."""
    return isinstance(value, dict) and _SIGNATURE in value


def _after_prefix(prefix: str, text: str) -> str | None:
    return text.removeprefix(prefix) if text.startswith(prefix) else None
