"""Waits until no running work needs what is about to be deleted.

This is the last step of a deploy before Pulumi deletes anything, and the first step of a destroy.
"""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dataplane.departures import Departures, ServingPool
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.foresight import is_still_declared
from batchyard.dynamic.properties import OwnedProps, access_timeout, changed, is_another_account
from batchyard.dynamic.provider import IN_ANOTHER_ACCOUNT, Provider
from batchyard.plan.inventory import Inventory, Item


class ServingPoolProps(TypedDict):
    name: str
    id: str
    identity: str


class ClearanceProps(OwnedProps):
    inventory: str
    pools: list[ServingPoolProps]
    presentNames: NotRequired[dict[str, str]]


class Clearance(dynamic.Resource, module="batchyard", name="Clearance"):
    """A resource that holds up a deploy's deletions until no running work needs what they delete.

    It must depend on every pool, job and schedule. Pulumi then updates it after them, and deletes it before them.
    """

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        owner: str,
        inventory: pulumi.Input[str],
        pools: pulumi.Input[Sequence[dict[str, pulumi.Input[str]]]],
        present_names: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the clearance.

        :param inventory: The record of the stack's `Inventory`.
        :param pools: The name, id and identity of each pool that stays.
        :param present_names: The name of each renamed pool, by its `previousName`. `diff` leaves these out, so that
            removing `previousName` from the config shows as no change.
        """
        inputs = {"account": account.as_input(), "owner": owner, "inventory": inventory, "pools": pools}
        if present_names:
            inputs["presentNames"] = dict(present_names)
        super().__init__(_ClearanceProvider(), name, inputs, with_provider(opts, account))


class _ClearanceProvider(Provider, kind="clearance"):
    def diff(self, _id: str, olds: ClearanceProps, news: ClearanceProps) -> dynamic.DiffResult:
        if is_another_account(olds, news):
            return IN_ANOTHER_ACCOUNT
        return dynamic.DiffResult(changes=bool(changed(olds, news, ("account", "owner", "inventory", "pools"))))

    def create(self, props: ClearanceProps) -> dynamic.CreateResult:
        # No earlier clearance has waited for anything, so all that the inventory remembers as having left counts.
        self._await_what_has_left(props, since_edit=0)
        return dynamic.CreateResult("clearance", dict(props))

    def update(self, _id: str, olds: ClearanceProps, news: ClearanceProps) -> dynamic.UpdateResult:
        self._await_what_has_left(news, since_edit=Inventory.read(olds["inventory"]).edit)
        return dynamic.UpdateResult(dict(news))

    def delete(self, _id: str, props: ClearanceProps) -> None:
        everything = Inventory.read(props["inventory"]).declared
        # In a destroy, everything leaves. But if the program still declares any of the jobs or schedules, this is no
        # destroy: only this resource goes, as when a program renames its `Safeguard`, and there is nothing to wait for.
        if everything and not any(_is_declared_work(item, props) for item in everything):
            self._departures(props, leaving=everything, staying=[], serving=[]).await_clearance()

    def _await_what_has_left(self, props: ClearanceProps, since_edit: int) -> None:
        """Waits until all can go that has left the config after this edit. The inventory numbers the config's edits."""
        inventory = Inventory.read(props["inventory"])
        leaving = [item for item in inventory.left_since(since_edit) if not _is_declared_work(item, props)]
        if leaving:
            serving = [ServingPool(**pool) for pool in props["pools"]]
            self._departures(props, leaving, inventory.declared, serving).await_clearance()

    def _departures(
        self, props: ClearanceProps, leaving: Sequence[Item], staying: Sequence[Item], serving: Sequence[ServingPool]
    ) -> Departures:
        batch = self.batch(props)
        present_names = props.get("presentNames", {})
        return Departures(batch, props["owner"], leaving, staying, serving, access_timeout(props), present_names)


def _is_declared_work(item: Item, props: ClearanceProps) -> bool:
    """Says whether the item is a job or schedule that today's program declares.

    The inventory alone cannot tell. If a program declares its `Safeguard` and then waits for something, as it does in
    a provider's `get_*` function, the inventory is taken at that moment, and lacks any job that is added later.
    """
    if item.kind == "job":
        return is_still_declared("job", item.name, props)
    if item.kind == "schedule":
        return is_still_declared("schedule", item.name, props)
    return False
