"""Notes what the config declares, early in each deploy."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.properties import changed
from batchyard.dynamic.provider import Provider
from batchyard.plan import inventory


class InventoryProps(TypedDict):
    items: list[dict[str, Any]]
    record: NotRequired[str]
    """This output is the inventory as text. Each update builds on the last one, and so learns what has left."""


class Inventory(dynamic.Resource, module="batchyard", name="Inventory"):
    """A resource that records the pools, jobs, roles and files of the config, and those that have lately left it.

    It waits for no pool and no job, so it is saved even by a deploy that fails later. If that config is then reverted,
    the record still has what the failed deploy may have made.
    """

    @property
    def record(self) -> pulumi.Output[str]:
        """Returns a `plan.inventory.Inventory`, as text."""
        # Pulumi puts each output into the instance's `__dict__`, where this property hides it.
        output: pulumi.Output[str] = vars(self)["record"]
        return output

    def __init__(
        self, name: str, items: pulumi.Input[Sequence[dict[str, Any]]], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        """Declares the inventory.

        :param items: The fields of each `plan.inventory.Item`.
        """
        # Pulumi makes an output only for a name that is among the inputs, so `record` is passed as None.
        super().__init__(_InventoryProvider(), name, {"items": items, "record": None}, with_provider(opts))


class _InventoryProvider(Provider, kind="inventory"):
    def diff(self, _id: str, olds: InventoryProps, news: InventoryProps) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=bool(changed(olds, news, ["items"])))

    def create(self, props: InventoryProps) -> dynamic.CreateResult:
        return dynamic.CreateResult("inventory", _recorded(inventory.Inventory(), props))

    def update(self, _id: str, olds: InventoryProps, news: InventoryProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_recorded(inventory.Inventory.read(olds["record"]), news))


def _recorded(before: inventory.Inventory, props: InventoryProps) -> dict[str, object]:
    """Returns the resource's outputs, whose record is the earlier inventory brought up to date with today's items."""
    after = before.after(inventory.Item(**item) for item in props["items"])
    return {**props, "record": str(after)}
