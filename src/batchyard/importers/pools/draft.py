"""The stack config as it is being put together, and what the user must still supply."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from batchyard.importers.config import TOP, Config, Place, slug, unique
from batchyard.importers.pools.inventory import Definition, Inventory
from batchyard.importers.pools.source import Node, Verdict
from batchyard.importers.report import Gap
from batchyard.spec.resource_ids import name_of
from batchyard.spec.values import FILL_IN

_REFERENCES = ({"secret"}, {"secure"}, {"stack", "output"})
"""In a stack file, a map with exactly such keys is a reference to a secret or to another stack's output."""
_LONGEST_POOL_NAME_IN_SECRET = 20
"""A secret's name starts with its pool's. `slug` cuts a long name at its end, so this leaves room for the label."""


@dataclass
class Draft:
    """The stack config while the import puts it together."""

    inventory: Inventory
    today: date
    account_id: str | None = None
    """The stack uses this account. Without one, it makes its own."""
    sections: Config = field(default_factory=dict)
    """The stack file's `batchyard:` keys."""
    azure: Config = field(default_factory=dict)
    """The stack file's `azure-native:` keys."""
    secrets: dict[str, str] = field(default_factory=dict)
    """For each secret's name, where the user can find its value. The output never holds the value itself."""
    gaps: list[Gap] = field(default_factory=list)
    """What the user must settle, for the report."""
    marks: dict[Place, list[str]] = field(default_factory=dict)
    """The same gaps as FILL IN comments, by the entry of the stack file that they are written above."""

    def section(self, *path: str) -> Config:
        """Returns the map at this path of the config, and adds it if it is not there yet."""
        return _map_at(self.sections, path)

    def gap(self, file: str, path: str, note: str, place: Place = TOP) -> None:
        """Lists something for the user to settle, in the report and above an entry of the stack file."""
        gap = Gap(file, path, note)
        if gap not in self.gaps:
            self.gaps.append(gap)
            where = f"{path} ({file})" if path else file
            self.marks.setdefault(place, []).append(f"FILL IN: {where}: {note}")


@dataclass
class Twin:
    """The config of one new pool, while it is made from the definition of an old one."""

    draft: Draft
    definition: Definition
    name: str
    config: Config = field(default_factory=dict)
    overrides: Config = field(default_factory=dict)
    is_windows: bool = False
    identity: str | None = None
    """The resource id of the old pool's identity that the twin signs in as, or None if the twin gets its own."""
    settled: set[Node] = field(default_factory=set)
    """These values are dealt with, so they get no general FILL IN mark even if they are open (see `Node.is_open`)."""

    @property
    def pool(self) -> Node:
        """Returns the definition of the old pool."""
        return self.definition.root

    @property
    def machine(self) -> Node:
        """Returns the part of the old pool's definition that describes its virtual machines."""
        return self.pool["virtualMachineConfiguration"]

    @property
    def is_in_the_stacks_account(self) -> bool:
        """Tells whether the stack uses the old pool's account. A pool that names none is taken to be in the stack's."""
        account_id = self.draft.account_id
        return account_id is not None and self.definition.account_name in ("", name_of(account_id).lower())

    def ask(self, source: Node, note: str) -> None:
        """Marks the pool with something for the user to settle."""
        self.draft.gap(source.file, source.path, note, ("pools", self.name))

    def fill_in(self, source: Node, note: str) -> None:
        """Reports a property that is carried over only in part, or with a stand-in."""
        source.changed(note)
        self.settled.update(source.leaves())
        self.ask(source, note)

    def leave_out(self, source: Node, why: str) -> None:
        """Reports a property as unsupported and marks the pool with it, if the old pool has that property."""
        if source:
            source.judge(Verdict("unsupported", why))
            self.settled.update(source.leaves())
            self.ask(source, f"It is left out. {why}")

    def can_write_map(self, source: Node, keys: Collection[str]) -> bool:
        """Tells whether a map may have these keys. One that would read as a reference is reported as left out."""
        if set(keys) not in _REFERENCES:
            return True
        why = "In a stack file, a map of just these keys stands for a secret or another stack's output."
        self.leave_out(source, why)
        return False

    def override(self, path: str, value: Any) -> None:
        """Sets one of azure-native's inputs, for which the config has no key."""
        *parents, name = path.split(".")
        _map_at(self.overrides, tuple(parents))[name] = value

    def secret(self, source: Node, label: str) -> Config:
        """Returns a reference to a new secret of the stack, which stands for the property."""
        name = unique(slug(f"{self.name[:_LONGEST_POOL_NAME_IN_SECRET]}-{label}").lower(), self.draft.secrets)
        if source:
            self.draft.secrets[name] = source.place
        else:
            self.draft.secrets[name] = f"{source.place}, which Azure does not show"
        source.changed("It is never copied. It becomes a secret of the stack, which you set.")
        self.settled.update(source.leaves())
        return {"secret": name}

    def id_of(self, resource_type: str, name: str, source: Node) -> str:
        """Returns the id of a resource that the pool only names, and asks the user for any part that is unknown."""
        resource_id = self.draft.inventory.id_of(resource_type, name)
        if FILL_IN in resource_id:
            self.ask(source, f"Fill in the subscription and resource group of {name}, which `az resource list` shows.")
        return resource_id

    def report_sign_in(self, reference: Node) -> None:
        """Reports an `identityReference`. batchyard does everything as the pool's one identity."""
        source = reference["resourceId"]
        if self.identity and source.text.lower() == self.identity.lower():
            source.mapped("identity")
        else:
            source.changed(f"Nodes sign in as {name_of(self.identity or 'the new pool')}, which is given the role.")


def _map_at(config: Config, path: tuple[str, ...]) -> Config:
    for key in path:
        config = config.setdefault(key, {})
    return config
