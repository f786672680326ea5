"""Judges whether a region has room for Slurm's controllers and login VMs.

They are plain VMs and not Batch nodes, so they count against the subscription's Compute quotas and not the account's.
"""

from collections import Counter
from collections.abc import Iterator

from batchyard.checks.doctor.diagnosis import Diagnosis, unchecked
from batchyard.checks.doctor.offerings import capability
from batchyard.plan import needs
from batchyard.plan.survey import Survey, Target, Unread
from batchyard.plan.wire import Body

_TOTAL_CORES = "cores"
"""Compute has a quota for each VM family, and one of this name for all of them together."""


def judge_slurm_machines(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    if target.spec.slurm is None:
        return
    if isinstance(survey.compute_sizes, Unread):
        yield unchecked("slurm", "The sizes that Compute offers", survey.compute_sizes)
        return
    sizes = {size["name"].lower(): size for size in survey.compute_sizes if size["resourceType"] == "virtualMachines"}
    zones = [str(zone) for zone in target.spec.slurm.zones]
    needed_cores: Counter[str] = Counter()
    problems = []
    for path, machines in needs.slurm_machines(target.spec).items():
        size = sizes.get(machines.vm_size.lower())
        # The VMs take the zones in turn, so a few VMs use only the first few.
        if size and _is_usable(size, set(zones[: machines.count])):
            for _ in range(machines.count):
                needed_cores += _cores_of(size)
        else:
            where = f"those zones of {target.region}" if zones else target.region
            message = f"{path}: The subscription cannot have {machines.vm_size} in {where}."
            fix = f"Set {path}.vmSize to one from: az vm list-skus --location {target.region} --output table"
            problems.append(Diagnosis("slurm", "error", message, fix))
    # The cluster's deployed VMs need no more quota, since Compute already counts them as used. `vm_sizes` has an
    # item for each of them.
    for name in target.deployed.vm_sizes:
        if name.lower() in sizes:
            needed_cores -= _cores_of(sizes[name.lower()])
    problems += _judge_usages(target.region, needed_cores, survey.compute_usages)
    if problems:
        yield from problems
    else:
        yield Diagnosis("slurm", "ok", "Compute offers the sizes of Slurm's VMs, and has quota for them.")


def _is_usable(size: Body, zones: set[str]) -> bool:
    """Tells whether the subscription may have a VM size in all of these zones.

    Compute lists a size even where this subscription may not have it, and names those places as restrictions.
    """
    open_zones: set[str] = set()
    for location in size.get("locationInfo") or []:
        open_zones.update(location.get("zones") or [])
    for restriction in size.get("restrictions") or []:
        if restriction["type"] == "Location":
            return False
        open_zones -= set(restriction.get("restrictionInfo", {}).get("zones", []))
    return zones <= open_zones


def _cores_of(size: Body) -> Counter[str]:
    """Returns the cores that one VM takes of each quota, by the quota's name in lower case."""
    cores = int(capability(size, "vCPUs") or 0)
    return Counter({_TOTAL_CORES: cores, size.get("family", "").lower(): cores})


def _judge_usages(region: str, needed_cores: Counter[str], usages: list[Body] | Unread) -> Iterator[Diagnosis]:
    """Reports each quota that has too few cores left, or that the quotas are not known."""
    if isinstance(usages, Unread):
        yield unchecked("slurm", "Compute's quotas", usages)
        return
    if not usages:
        yield Diagnosis("slurm", "unknown", f"Compute lists no quotas in {region}.")
    for usage in usages:
        quota = usage["name"]["value"]
        needed = needed_cores[quota.lower()]
        left = max(int(usage["limit"]) - int(usage["currentValue"]), 0)
        if needed > left:
            kind = "cores" if quota == _TOTAL_CORES else f"cores of {quota}"
            message = f"Slurm's VMs need {needed} more {kind}, and the subscription has {left} in {region}."
            fix = (
                "Ask for more under Quotas, Compute, in the Azure portal, or change vmSize under slurm.controller and "
                f"slurm.login. To see each family's quota, run: az vm list-usage --location {region} --output table"
            )
            yield Diagnosis("slurm", "error", message, fix)
