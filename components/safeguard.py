"""Keeps a deploy or a destroy from removing what running work needs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import pulumi

from batchyard.components.account import Account
from batchyard.components.existing_pool import ExistingPool
from batchyard.components.pool import Pool
from batchyard.components.resource_group import ResourceGroup
from batchyard.dynamic import Clearance, Inventory

T = TypeVar("T")


class Safeguard(pulumi.ComponentResource):
    """Makes Pulumi wait until all pools, jobs, roles and uploaded files that leave can go, before it removes any.

    Jobs that the program adds to the pools after declaring the safeguard are covered too. That does not hold if the
    program waits for something in between, as it does when it calls a provider's `get_*` function.
    """

    def __init__(
        self,
        name: str,
        pools: Iterable[Pool | ExistingPool],
        *,
        group: ResourceGroup,
        account: Account,
        kept_with_pools: Sequence[pulumi.Resource] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the safeguard.

        :param kept_with_pools: Other resources that a refused destroy must leave in place, such as alerts.
        """
        super().__init__("batchyard:index:Safeguard", name, None, opts)
        pools = list(pools)
        items = _when_declared(lambda: [item for pool in pools for item in pool.inventory.items])
        guarded_resources = _when_declared(
            lambda: [*kept_with_pools, *(resource for pool in pools for resource in pool.inventory.resources)]
        )
        own_pools = [pool for pool in pools if isinstance(pool, Pool)]
        # An existing pool may have no identity. The stack then has given it no role that could be taken away.
        serving_pools: list[dict[str, Any]] = [
            {"name": pool.inventory.pool, "id": pool.id, "identity": pool.identity.id}
            for pool in pools
            if pool.identity
        ]
        names_by_previous_name = {
            pool.spec.previous_name: pool.inventory.pool for pool in own_pools if pool.spec.previous_name
        }
        inventory = Inventory(name, items, pulumi.ResourceOptions(parent=self))
        Clearance(
            name,
            account=account.access,
            owner=group.names.owner,
            inventory=inventory.record,
            pools=serving_pools,
            present_names=names_by_previous_name,
            opts=pulumi.ResourceOptions(parent=self, depends_on=guarded_resources),
        )
        self.register_outputs({})


def _when_declared(read: Callable[[], T]) -> pulumi.Output[T]:
    """Puts off `read` until the program's own code ends or waits, which is when Pulumi's event loop runs."""

    async def later() -> T:
        return read()

    return pulumi.Output.from_input(later())
