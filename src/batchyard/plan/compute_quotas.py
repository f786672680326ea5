"""Works out what a subscription's Compute quotas leave to a Batch account in user-subscription mode."""

from collections import Counter
from collections.abc import Iterable, Sequence

from batchyard.plan.pool.capacity import DEDICATED, SPOT, Nodes, cores
from batchyard.plan.wire import Body
from batchyard.spec import QuotasSpec

_TOTALS = {"cores": DEDICATED, "lowprioritycores": SPOT}
"""This maps Compute's names, in lower case, to batchyard's, for the two quotas that count every VM family's cores."""


def with_compute_cores(quotas: QuotasSpec, usages: Sequence[Body], pools: Iterable[Body]) -> QuotasSpec:
    """Returns an account's quotas, with the cores that the subscription's other VMs leave free.

    :param usages: Compute's limits in the region, each with how much of it is in use.
    :param pools: The account's pools, as Resource Manager lists them. Compute counts their nodes as in use too, so
        their cores are added back: an account's quota includes what the account already uses.
    """
    used_by_account = _cores_in_use(pools)
    totals = {}
    families = {}
    for usage in usages:
        name = usage["name"]["value"]
        quota = _TOTALS.get(name.lower(), name)
        unused = max(int(usage["limit"]) - int(usage["currentValue"]), 0)
        available = unused + used_by_account[quota.lower()]
        if quota in (DEDICATED, SPOT):
            totals[quota] = available
        elif "family" in name.lower():
            # Compute also limits other things than cores, such as disks. A VM family's quota has this word in its name.
            families[name] = available
    return quotas.model_copy(
        update={"dedicated_cores": totals.get(DEDICATED), "spot_cores": totals.get(SPOT), "families": families}
    )


def _cores_in_use(pools: Iterable[Body]) -> Counter[str]:
    """Returns the cores of the pools' nodes, by the name of each quota in lower case."""
    used: Counter[str] = Counter()
    for pool in pools:
        properties = pool["properties"]
        dedicated = int(properties.get("currentDedicatedNodes", 0))
        spot = int(properties.get("currentLowPriorityNodes", 0))
        for quota, count in cores(properties["vmSize"], Nodes(dedicated, spot)).items():
            used[quota.lower()] += count
    return used
