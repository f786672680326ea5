"""Prices one resource of a preview from its inputs, as `batchyard.cost.estimate` prices the config behind it.

A preview has each resource's inputs before and after, whichever release wrote the state and whatever program declares
it. So the old cost needs no record in the state, and both sides are priced from one list.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from batchyard.cost import prices as meters
from batchyard.cost.estimate import SLURM_IMAGE_GIB
from batchyard.cost.items import Item, disk_price, fixed_item
from batchyard.cost.nodes import sum_if_known
from batchyard.cost.pools import Span, pool_items
from batchyard.cost.prices import HOURS_A_MONTH, PriceList
from batchyard.plan.pool.capacity import Nodes
from batchyard.plan.pool.deployed import with_deployed_scale
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.sizes import on_each_size
from batchyard.plan.pool.stored_config import billed_fields, pool_from
from batchyard.report.preview import Change, Inputs
from batchyard.report.slurm import vm_size
from batchyard.spec.pool import NodesSpec, PoolSpec

_AZURE = "azure-native:"


class _FlatRate(NamedTuple):
    """The price of a type of resource that costs the same whatever its inputs are."""

    what: str
    units_a_month: int
    meter: str


_FLAT_RATES = {
    "monitor:MetricAlert": _FlatRate("metric alert", 1, meters.METRIC_ALERT),
    "monitor:ScheduledQueryRule": _FlatRate("log alert", 1, meters.LOG_ALERT),
    "network:NatGateway": _FlatRate("NAT gateway", HOURS_A_MONTH, meters.NAT_GATEWAY),
    "network:PrivateEndpoint": _FlatRate("private endpoint", HOURS_A_MONTH, meters.ENDPOINT),
    "network:PublicIPAddress": _FlatRate("public address", HOURS_A_MONTH, meters.ADDRESS),
    "privatedns:PrivateZone": _FlatRate("private DNS zone", 1, meters.DNS_ZONE),
}
_NOT_BILLED_BY_TIME = {
    "applicationinsights:Workbook",
    "authorization:ManagementLockByScope",
    "authorization:RoleAssignment",
    "batch:Application",
    "batch:BatchAccount",
    # A pool is priced by its `PoolReady`, which describes the one that is in service.
    "batch:Pool",
    "compute:AvailabilitySet",
    "compute:VirtualMachineRunCommandByVirtualMachine",
    "consumption:Budget",
    "keyvault:Secret",
    "keyvault:Vault",
    "managedidentity:UserAssignedIdentity",
    "monitor:ActionGroup",
    "monitor:DiagnosticSetting",
    "network:NetworkInterface",
    "network:NetworkSecurityGroup",
    "network:PrivateDnsZoneGroup",
    "network:Subnet",
    "network:VirtualNetwork",
    "operationalinsights:Workspace",
    "privatedns:VirtualNetworkLink",
    "resources:ResourceGroup",
    "storage:BlobContainer",
    "storage:ManagementPolicy",
    "storage:StorageAccount",
}
"""These types are free, or billed by use. A type that this module neither lists nor prices has an unknown cost, so
that a new one cannot pass for free."""


def billed_facts(resource: Change, inputs: Inputs | None) -> Mapping[str, Any] | None:
    """Returns what a resource's cost depends on apart from its region, or None if it is not billed by time.

    `inputs` are those from before the change or from after it, and are None if the resource does not exist then. The
    result is None in that case too, and for a resource that batchyard does not declare.
    """
    if inputs is None or resource.is_foreign:
        return None
    if resource.kind == "PoolReady":
        return billed_fields(PoolDescription.read(inputs.get("description")))
    token = resource.token.removeprefix(_AZURE)
    if not resource.token.startswith(_AZURE) or token in _NOT_BILLED_BY_TIME:
        return None
    if token in _FLAT_RATES:
        # It is billed, but no input changes its price.
        return {}
    match resource.kind:
        case "FileShare":
            # An NFS share is billed for its provisioned size, and an SMB share for what it holds.
            return {"gib": inputs.get("shareQuota")} if inputs.get("enabledProtocols") == "NFS" else None
        case "Disk":
            return {"gib": inputs.get("diskSizeGB")}
        case "VirtualMachine":
            return {"size": vm_size(inputs)}
    # The type has no known price, so any input but its tags might change its cost.
    return {key: value for key, value in inputs.items() if key != "tags"}


def billed_items(resource: Change, facts: Mapping[str, Any], prices: PriceList) -> list[Item]:
    """Returns the lines that a resource adds to a month's bill. `facts` are those of `billed_facts`."""
    name = resource.name
    token = resource.token.removeprefix(_AZURE)
    if token in _FLAT_RATES:
        rate = _FLAT_RATES[token]
        return [fixed_item(name, rate.what, rate.units_a_month, prices.meter(rate.meter))]
    gib = facts.get("gib")
    match resource.kind:
        case "PoolReady":
            pool = pool_from(facts)
            return list(pool_items(name, pool, prices)) if pool else [_of_unknown_cost(f"pools.{name}", "nodes")]
        case "FileShare" if isinstance(gib, int):
            return [fixed_item(name, f"{gib} GiB NFS share", gib, prices.meter(meters.PREMIUM_SHARE))]
        case "Disk" if isinstance(gib, int):
            # The only disks that batchyard declares are Slurm's, which are standard SSDs.
            return [fixed_item(name, f"{gib} GiB ssd disk", 1, disk_price(prices, "ssd", gib))]
        case "VirtualMachine":
            # The only VMs that batchyard declares are Slurm's.
            size = facts["size"]
            return [
                fixed_item(name, size.removeprefix("Standard_"), HOURS_A_MONTH, prices.vm(size)),
                fixed_item(name, f"{SLURM_IMAGE_GIB} GiB system disk", 1, disk_price(prices, "ssd", SLURM_IMAGE_GIB)),
            ]
    return [_of_unknown_cost(name, token)]


def _of_unknown_cost(name: str, what: str) -> Item:
    return Item(name, what, least=None, most=None)


def hourly_cost(pool: PoolDescription, nodes: Nodes, prices: PriceList) -> Span:
    """Returns what an hour of so many of a pool's nodes costs on its cheapest size and on its dearest.

    The sizes are its `vmSize` and its `fallbackSizes`. Both figures include any public address, and take the upper
    price for disks whose price is known only as a range.
    """
    spec = pool_from(billed_fields(pool))
    unknown = Span(None, None)
    if spec is None:
        return unknown
    if with_deployed_scale(spec) is None:
        # Its `scaleSettings` override cannot be read. The report gives no monthly cost for such a pool either.
        return unknown
    hourly_costs = []
    for on_one_size in _as_fixed_pools(spec, nodes):
        monthly = sum_if_known(*(item.most for item in pool_items("", on_one_size, prices)))
        if monthly is None:
            return unknown
        hourly_costs.append(monthly / HOURS_A_MONTH)
    return Span(min(hourly_costs), max(hourly_costs))


def _as_fixed_pools(spec: PoolSpec, nodes: Nodes) -> list[PoolSpec]:
    """Returns a copy of the pool for each size that it may have, with exactly these nodes and no other size.

    Pools are priced by the month, and such a pool costs the same in every hour of it.
    """
    fixed = {
        "autoscale": None,
        "nodes": NodesSpec(dedicated=nodes.dedicated, spot=nodes.spot),
        "overrides": {key: value for key, value in spec.overrides.items() if key != "scaleSettings"},
    }
    return [sized.model_copy(update={"fallback_sizes": ()}) for sized in on_each_size(spec.model_copy(update=fixed))]
