"""What a stack declares that running work may need, and what has lately left its config.

Pulumi deletes what has left the config without asking who still uses it. The `Safeguard` component keeps this inventory
in the state, so that a deploy can first wait for that work, even if an earlier deploy failed halfway.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

_EDITS_REMEMBERED = 20
"""An item that has left the config is forgotten after this many edits. `Inventory.edit` says what counts as one."""

Kind = Literal["pool", "job", "schedule", "role", "file", "submitter"]
"""A `role` is one on storage, and a `submitter` is the role with which a pool's tasks submit jobs."""


@dataclass(frozen=True)
class Item:
    """One thing that a stack declares, and that running work may need. The fields' names are in users' state."""

    kind: Kind
    name: str
    """This is a pool's hash, a job's or schedule's id, or the URL of a file or of what a role is on.

    A submitter's name means nothing, since its identity tells it apart.
    """
    pool: str
    """This is the name in the config of the pool that the item is, runs on or serves."""
    identity: str = ""
    """The identity of the pool that uses a role or a file."""
    on_delete: str = ""
    """The `onDelete` setting of a job or schedule."""
    writes: bool = False
    """The role allows writing, and not only reading."""
    is_job_access: bool = False
    """Tasks may use the role from their own code, without naming the container to Batch."""
    drain_seconds: float = 0
    """A pool's `rollout.drainTimeout`."""
    requeue: bool = False
    """The pool's `rollout.onTimeout` is `requeue`."""
    left_at: int | None = None
    """The edit with this number took the item out of the config. It is None while the item is declared."""

    @property
    def key(self) -> tuple[str, ...]:
        """Returns what identifies an item, so that items with equal keys are one thing.

        Azure's ids have no case, so they are lowered. The key of a job or schedule leaves out its pool, since one that
        moves to another pool has not left.
        """
        if self.kind == "pool":
            return self.kind, self.pool, self.name
        if self.kind == "role":
            return self.kind, self.name.lower(), self.identity.lower(), str(self.writes)
        if self.kind == "submitter":
            return self.kind, self.identity.lower()
        if self.kind == "file":
            return self.kind, self.name
        return self.kind, self.name.lower()


@dataclass(frozen=True)
class Inventory:
    """The items that a stack declares, and those that have lately left its config."""

    edit: int = 0
    """This counts the deploys that began with a changed set of items, whether they succeeded or not."""
    items: tuple[Item, ...] = ()

    @classmethod
    def read(cls, text: str) -> Self:
        data = json.loads(text)
        return cls(data["edit"], tuple(Item(**item) for item in data["items"]))

    def __str__(self) -> str:
        return json.dumps({"edit": self.edit, "items": [_without_defaults(item) for item in self.items]})

    def after(self, declared: Iterable[Item]) -> "Inventory":
        """Returns the inventory after one more edit, which leaves the config with exactly these items."""
        edit = self.edit + 1
        items = {item.key: item for item in declared}
        for item in self.items:
            left_at = edit if item.left_at is None else item.left_at
            if item.key not in items and left_at > edit - _EDITS_REMEMBERED:
                items[item.key] = replace(item, left_at=left_at)
        return Inventory(edit, tuple(items.values()))

    @property
    def declared(self) -> list[Item]:
        return [item for item in self.items if item.left_at is None]

    def left_since(self, edit: int) -> list[Item]:
        """Returns the items that left the config in a later edit than this one."""
        return [item for item in self.items if item.left_at is not None and item.left_at > edit]


def _without_defaults(item: Item) -> Mapping[str, Any]:
    """Leaves out the fields that are empty, 0, False or None. Each of those is a default, which `read` restores."""
    return {name: value for name, value in asdict(item).items() if value}
