"""A Batch account owns pools, jobs and schedules. It holds their shared quota, and runs the scheduler for them."""

import asyncio
import itertools
import logging
from collections import Counter
from ipaddress import IPv4Address
from typing import Protocol

from batchyard.sandbox.batch.jobs.job import Job
from batchyard.sandbox.batch.jobs.schedule import Schedule
from batchyard.sandbox.batch.machine.network import Network
from batchyard.sandbox.batch.pools.pool import Pool
from batchyard.sandbox.batch.pools.sizes import cores_of, family_of
from batchyard.sandbox.batch.scheduler import start_queued_tasks
from batchyard.sandbox.world import Json, World

_FIRST_ADDRESS = IPv4Address("10.0.0.4")
"""The first node's address. Azure reserves the first four addresses of a subnet."""
_SCHEDULER_DELAY_SECONDS = 0.005


class Subscription(Protocol):
    """This is what an account in user-subscription mode needs from the subscription that its nodes are in."""

    def refusal(self, image: Json) -> str | None:
        """Says why Batch can make no VM of this image, or returns None if it can."""

    def free_cores(self, quota: str) -> int: ...


class Account:
    """A Batch account, with its pools, jobs and schedules."""

    def __init__(self, world: World, name: str, resource_id: str) -> None:
        self.world = world
        self.name = name
        self.resource_id = resource_id
        self.url = f"https://{world.address}/batch/{name}"
        # Batch compares ids without regard to case, so the keys of these three are in lower case.
        self.pools: dict[str, Pool] = {}
        self.jobs: dict[str, Job] = {}
        self.schedules: dict[str, Schedule] = {}
        self.network = Network()
        self._address_offsets = itertools.count()
        self._is_scheduler_due = False
        self._subscription: Subscription | None = None

    def use_subscription(self, subscription: Subscription) -> None:
        """Puts the account in user-subscription mode, in which its nodes use up the subscription's Compute quotas."""
        self._subscription = subscription
        self.world.own_nodes[self.resource_id] = self._cores_by_compute_quota

    def _cores_by_compute_quota(self) -> Counter[str]:
        """Returns the cores of the account's nodes, by the name of each of Compute's quotas in lower case."""
        used: Counter[str] = Counter()
        for pool in self.pools.values():
            used["cores"] += _used_cores(pool, dedicated=True)
            used[family_of(pool.settings.vm_size)] += _used_cores(pool, dedicated=True)
            used["lowprioritycores"] += _used_cores(pool, dedicated=False)
        return used

    def allocation_refusal(self, image: Json) -> str | None:
        return self._subscription.refusal(image) if self._subscription else None

    def next_address(self) -> str:
        """Hands out the private address for a new node. No address is used twice."""
        return str(_FIRST_ADDRESS + next(self._address_offsets))

    def free_cores(self, *, dedicated: bool) -> int:
        if self._subscription:
            return self._subscription.free_cores("cores" if dedicated else "lowPriorityCores")
        # The sandbox's quotas are set among its faults, so that a script can lower them.
        quota = self.world.faults.dedicated_cores if dedicated else self.world.faults.spot_cores
        return quota - sum(_used_cores(pool, dedicated=dedicated) for pool in self.pools.values())

    def free_family_cores(self, vm_size: str) -> int | None:
        """Returns the dedicated cores that a size's family has left, or None if no quota by family applies."""
        quotas = {family.lower(): cores for family, cores in self.world.faults.family_cores.items()}
        family = family_of(vm_size)
        if self._subscription and family:
            return self._subscription.free_cores(family)
        if not quotas or not family:
            return None
        pools = [pool for pool in self.pools.values() if family_of(pool.settings.vm_size) == family]
        # Once any family has a quota, one that is not listed has no cores.
        return quotas.get(family, 0) - sum(_used_cores(pool, dedicated=True) for pool in pools)

    def count_queued_tasks(self, pool_id: str) -> int:
        """Counts the tasks that could start on a pool now. Those of a disabled job, or that await others, cannot."""
        count = 0
        for job in self.jobs.values():
            if job.state == "active" and job.settings.pool_id.lower() == pool_id.lower():
                # A task stays in the queue when it is terminated or deleted there.
                count += len([task for task in job.queue if task.state == "active"])
        return count

    async def delete_pool(self, pool_id: str) -> None:
        pool = self.pools.get(pool_id.lower())
        if pool is None:
            return
        await pool.empty()
        self.pools.pop(pool_id.lower(), None)
        self.world.resources.pop(f"{self.resource_id}/pools/{pool_id}".lower(), None)

    def forget_job(self, job_id: str) -> None:
        del self.jobs[job_id.lower()]

    def forget_schedule(self, schedule_id: str) -> None:
        del self.schedules[schedule_id.lower()]

    def wake_scheduler(self) -> None:
        """Makes the scheduler run in a moment. It runs only once for all the changes that happen until then."""
        if not self._is_scheduler_due:
            self._is_scheduler_due = True
            asyncio.get_running_loop().call_later(_SCHEDULER_DELAY_SECONDS, self._run_scheduler)

    def _run_scheduler(self) -> None:
        for job in sorted(self.jobs.values(), key=lambda job: job.settings.priority, reverse=True):
            try:
                pool = self.pools.get(job.settings.pool_id.lower())
                if pool and job.state == "active" and job.queue:
                    start_queued_tasks(job, pool)
            except Exception:
                # One job's trouble must not stop the account's other jobs.
                logging.getLogger(__name__).exception("The tasks of the job %s were not scheduled.", job.settings.id)
        # Starting a task calls `wake_scheduler` too. The flag is cleared last, so those calls cause no further run.
        self._is_scheduler_due = False


Accounts = dict[str, Account]
"""The server has one map of all Batch accounts by name. Resource Manager fills it, and the data plane reads it."""


def _used_cores(pool: Pool, *, dedicated: bool) -> int:
    return len(pool.nodes_of_kind(dedicated=dedicated)) * cores_of(pool.settings.vm_size)
