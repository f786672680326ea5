"""Replays tasks through the autoscale formula of a pool in a stack file."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from batchyard.autoscale import workload
from batchyard.autoscale.presets import formula_for
from batchyard.autoscale.simulator import Outcome, PoolModel, simulate
from batchyard.client.project.stack_files import check_stack_file, location_of, project_of
from batchyard.cost.errors import PricesUnavailable
from batchyard.cost.pools import cost_of_hours, disks_hourly, node_hourly
from batchyard.cost.price_file import prices_for
from batchyard.cost.prices import PriceList
from batchyard.errors import BatchyardError
from batchyard.findings import ConfigError, Finding
from batchyard.plan.pool.deployed import as_deployed, with_deployed_scale
from batchyard.spec import AutoscaleSpec, PoolSpec, StackSpec

_A_MONDAY_MORNING = datetime(2029, 1, 1, 9, tzinfo=UTC)
_NODES_FOR_OWN_FORMULA = 10
"""A scenario is sized to the pool's largest size. A formula that a user wrote states none, so this is assumed."""


@dataclass(frozen=True)
class Timings:
    """How long things take in a simulation, and when it starts."""

    task_time: timedelta
    boot: timedelta
    """A new node takes its first task after this long."""
    sample_lag: timedelta
    """The formula sees a sample this long after Batch has taken it."""
    start: datetime | None = None
    """By default a workload starts at its own time, or else on a Monday at 09:00 UTC."""


@dataclass(frozen=True)
class Simulation:
    """What a pool's formula did with each workload."""

    vm_size: str
    """This is the size that the nodes get. It differs from that of `pool` if an override sets it."""
    outcomes: Sequence[Outcome]
    warnings: Sequence[Finding]
    """These are about the formula, for instance that its result depends on the lag of the samples."""
    pool: PoolSpec
    prices: PriceList | None

    def cost_of(self, outcome: Outcome) -> float | None:
        """Returns what an outcome's VMs cost, or None if that is not known."""
        if self.prices is None:
            return None
        return cost_of_hours(node_hourly(self.pool, self.prices), outcome.dedicated_hours, outcome.spot_hours)

    def disk_cost_of(self, outcome: Outcome) -> tuple[float, float] | None:
        """Returns the least and the most that the nodes' disks cost in an outcome, or None if that is not known."""
        hourly = disks_hourly(self.pool, self.prices) if self.prices else None
        if hourly is None:
            return None
        least, most = hourly
        hours = outcome.dedicated_hours + outcome.spot_hours
        return least * hours, most * hours


def simulate_pool(
    file: Path, pool_name: str, scenarios: Sequence[str], arrivals: Path | None, timings: Timings
) -> Simulation:
    """Returns an outcome for the CSV file of arrivals, if there is one, and then one for each built-in scenario."""
    spec, findings = _read_stack(file, pool_name)
    pool = spec.pools[pool_name]
    autoscale = _deployed_autoscale(pool_name, pool)
    deployed = as_deployed(pool)
    tasks_per_node = max(1, deployed.slots // autoscale.slots_per_task)
    model = PoolModel(
        # The formula is written for the config's slots, whatever an override makes of those.
        formula=formula_for(autoscale, pool.slots),
        interval=autoscale.interval,
        task_slots=deployed.slots,
        tasks_per_node=tasks_per_node,
        packs=pool.fill == "pack",
        boot=timings.boot,
        sample_lag=timings.sample_lag,
    )

    workloads = []
    if arrivals:
        workloads.append(workload.read_arrivals(arrivals, timings.task_time))
    capacity = tasks_per_node * (autoscale.max_nodes or _NODES_FOR_OWN_FORMULA)
    for scenario in dict.fromkeys(scenarios):
        workloads.append(workload.scenario(scenario, capacity, timings.task_time))

    outcomes = []
    for tasks in workloads:
        start = timings.start or tasks.start or _A_MONDAY_MORNING
        outcomes.append(simulate(model, tasks, start.astimezone(UTC)))
    warnings = [finding for finding in findings if finding.path == f"pools.{pool_name}.autoscale.formula"]
    return Simulation(deployed.vm_size, outcomes, warnings, pool, _prices_of(spec, findings, file))


def _deployed_autoscale(name: str, pool: PoolSpec) -> AutoscaleSpec:
    sized = with_deployed_scale(pool)
    if sized is None:
        raise BatchyardError(
            f"With its overrides.scaleSettings, the pool {name} has neither one valid size nor one valid formula. "
            "Remove that override."
        )
    if sized.autoscale is None:
        setting = "overrides.scaleSettings" if pool.autoscale else "nodes"
        raise BatchyardError(f"The pool {name} has a fixed size. Give it `autoscale` in place of `{setting}`.")
    return sized.autoscale


def _prices_of(spec: StackSpec, findings: Sequence[Finding], file: Path) -> PriceList | None:
    """Returns the stack's prices, or None. A simulation is of use without prices too."""
    location = location_of(file)
    if not location or any(map(_hides_the_cost_section, findings)):
        return None
    try:
        return prices_for(project_of(file), location, spec.cost)
    except PricesUnavailable:
        return None


def _hides_the_cost_section(finding: Finding) -> bool:
    """Tells whether the parser has left out `cost`, so that the spec has a currency and discount that nobody chose."""
    if finding.path.partition(".")[0] != "cost":
        return False
    if finding.rule in ("cost-limit", "cost-unknown"):
        # These errors compare the stack's cost with `cost.maxMonthly`, so the section has been read.
        return False
    # `not-checked` marks a value that only a preview can read, such as another stack's output.
    return finding.severity == "error" or finding.rule == "not-checked"


def _read_stack(file: Path, name: str) -> tuple[StackSpec, list[Finding]]:
    """Returns the stack and its findings.

    Errors stop a simulation only if the pool could not be parsed, or if they are in its `autoscale`.
    """
    # `_hides_the_cost_section` needs the findings about unread values, even if the config ignores their rule.
    spec, findings = check_stack_file(file, shows_unread=True)
    errors = [finding for finding in findings if finding.severity == "error"]
    if name in spec.existing_pools:
        raise BatchyardError(f"The pool {name} has `existing`, so {file} does not say how it scales.")
    if name not in spec.pools:
        # The parser leaves out a pool that has an error.
        if errors:
            raise ConfigError(errors)
        raise BatchyardError(f"{file} has no pool {name}. It has: {', '.join(spec.pools) or 'none'}.")
    autoscale_errors = [error for error in errors if error.path.startswith(f"pools.{name}.autoscale.")]
    if autoscale_errors:
        raise ConfigError(autoscale_errors)
    return spec, findings
