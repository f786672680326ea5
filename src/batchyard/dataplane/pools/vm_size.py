"""Changes the VM size of a pool, which Resource Manager allows only while the pool is steady and has no nodes."""

from dataclasses import dataclass
from datetime import timedelta

from batchyard.dataplane.jobs.hardware_marks import note_size_change, read_hardware
from batchyard.dataplane.pools.formula_watch import has_work
from batchyard.dataplane.pools.pool_state import PoolState, observe
from batchyard.dataplane.pools.scale import Scale, try_scale
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.service import Refused, Service, ServiceError
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body

_EMPTYING_TIMEOUT = timedelta(minutes=30)


class SizeRefused(BatchyardError):
    """Resource Manager does not take this size for the pool, as when the region lacks it."""


@dataclass(frozen=True)
class SizeChanger:
    """Changes the VM size of one pool."""

    batch: Batch
    resource_manager: Service
    account_id: str
    pool_id: str

    def change(self, vm_size: str, empty: Scale) -> bool:
        """Waits until a pool that was told to empty has done so, and then changes its VM size.

        Returns False, with the VM size as it was, if the pool is gone, if work has come to its nodes, or if something
        else has resized it.

        :param empty: The scale of zero nodes that the pool was given.
        """
        old_hardware = read_hardware(self.batch, self.pool_id).get(self.pool_id.lower())
        for _ in polls(_EMPTYING_TIMEOUT):
            pool = observe(self.batch, self.pool_id)
            if pool is None or pool.deleting:
                return False
            if pool.has_size(vm_size):
                # The pool's jobs keep a note of the old size, so that the tasks that ran on it can still be priced.
                if old_hardware and old_hardware.vm_size != vm_size.lower():
                    note_size_change(self.batch, pool.id, old_hardware, pool.allocation_since or pool.observed)
                return True
            if not empty.is_in_force(pool):
                return False
            if pool.size and has_work(self.batch, pool.id):
                return False
            if pool.steady and pool.size:
                # The shrink has ended and left nodes behind, so it is asked for again.
                try_scale(self.batch, pool, empty)
            elif pool.steady:
                self._try_patch(pool, vm_size)
        raise BatchyardError(f"Azure has not changed the size of the pool {self.pool_id}. Run the command again later.")

    def _try_patch(self, pool: PoolState, vm_size: str) -> None:
        """Asks for the new VM size. A refusal is final only if it is a 400 and the pool is still steady and empty.

        Any other 400 or 409 may only mean that the pool has changed meanwhile. It is ignored, and the caller's next
        poll looks at the pool again.
        """
        try:
            self._patch(vm_size)
        except ServiceError as error:
            if error.status not in (400, 409):
                raise
            latest = observe(self.batch, pool.id)
            is_still_empty = latest is not None and latest.steady and not latest.size
            if error.status == 400 and is_still_empty:
                raise SizeRefused(f"Azure refuses {vm_size}. {error.description}") from None

    def _patch(self, vm_size: str) -> None:
        """Sends the size together with the pool's identities, in case Azure drops those that a PATCH leaves out.

        Naming an identity takes the right to assign it. A caller without that right sends the size alone.
        """
        resource = self.account_id + path("pools", self.pool_id)
        change: Body = {"properties": {"vmSize": vm_size}}
        identities = self._identities(resource)
        if not identities:
            self.resource_manager.send("PATCH", resource, change)
            return
        identity = {"type": "UserAssigned", "userAssignedIdentities": {each: {} for each in identities}}
        try:
            self.resource_manager.without_waiting().send("PATCH", resource, {**change, "identity": identity})
        except Refused:
            self.resource_manager.send("PATCH", resource, change)
        if not self._identities(resource):
            raise BatchyardError(
                f"The pool {self.pool_id} lost its managed identity when its size changed. "
                "Raise its `rollout.revision`, and run `pulumi up`."
            )

    def _identities(self, resource: str) -> list[str]:
        pool = self.resource_manager.send("GET", resource).json()
        return list((pool.get("identity") or {}).get("userAssignedIdentities") or {})
