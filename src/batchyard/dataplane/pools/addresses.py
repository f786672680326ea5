"""Finds out whether the public addresses that a new pool is to get are free."""

from collections.abc import Collection

from batchyard.dataplane.transport.client import Batch, metadata_of
from batchyard.errors import BatchyardError
from batchyard.plan.pool.deployed import OWN_ADDRESSES, value_at
from batchyard.plan.wire import POOL_KEY
from batchyard.spec.resource_ids import name_of


def require_free_addresses(batch: Batch, name: str, pool_id: str, addresses: Collection[str]) -> None:
    """Raises if another pool of the account has one of the addresses. A pool holds its addresses even when empty.

    `name` is the new pool's name in the config. A pool with the same id does not count, since it is deleted before the
    new one is made.
    """
    wanted = {address.lower() for address in addresses}
    for pool in batch.list("/pools"):
        taken = [address for address in value_at(pool, OWN_ADDRESSES) or () if address.lower() in wanted]
        if not taken or pool["id"].lower() == pool_id.lower():
            continue
        if metadata_of(pool).get(POOL_KEY) == name:
            # The holder is the pool that the new one replaces in a roll.
            fix = (
                f"A roll makes the new pool before it deletes the old one, so list other addresses under "
                f"pools.{name}.publicIps. A pool that already has a poolId is deleted first, and keeps its addresses."
            )
        else:
            fix = "List other addresses, or free these in one `up` and use them in the next."
        raise BatchyardError(
            f"The new pool {name} would get the address {name_of(taken[0])}, which the pool {pool['id']} still has. "
            f"{fix}"
        )
