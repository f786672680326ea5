"""Writes the formula for each `policy` of a pool's `autoscale`.

Batch's samples arrive late, and there are none just after autoscale is switched on, however busy the pool is. Asking
for samples that are missing fails the whole run. So a preset asks only for those that it has counted, and without any
it holds the pool as it is.

Each formula first sets `$demand`, the nodes that the policy would like. `$wanted` is that within the pool's limits, and
the targets for dedicated and Spot nodes follow from it. If you change how a formula is written, the next deploy
changes every pool that uses it.
"""

import math

from batchyard.autoscale.clock_changes import clock_changes
from batchyard.spec.autoscale import WEEKDAYS, AutoscaleSpec, WorkingHoursSpec

_RECENT_MINUTES = 3
_FALLBACK_MINUTES = 30
"""Dedicated nodes stand in for evicted Spot nodes, up to `dedicatedFallback`, for this long after an eviction."""
_MINUTES_A_DAY = 24 * 60

_HELD_NODES = [
    # Just after autoscale is switched on, the targets may read as zero on a pool that has nodes.
    "$hasTarget = $TargetDedicatedNodes + $TargetLowPriorityNodes > 0",
    "$heldDedicated = $hasTarget ? $TargetDedicatedNodes : $CurrentDedicatedNodes",
    "$held = $heldDedicated + ($hasTarget ? $TargetLowPriorityNodes : $CurrentLowPriorityNodes)",
]
"""These statements set `$held` to the size that the pool keeps while there are no samples."""


def formula_for(spec: AutoscaleSpec, task_slots: int) -> str:
    if spec.formula is not None:
        return spec.formula
    if spec.policy != "workingHours":
        statements = [*_HELD_NODES, *_demand_of_tasks(spec, task_slots)]
    elif spec.spot_percent:
        sampled = f"$sampled = {_has_samples('PreemptedNodeCount', _RECENT_MINUTES)}"
        # A shift needs no samples itself, but `_targets_with_spot` reads `$sampled` and `$held`.
        statements = [*_HELD_NODES, sampled, *_demand_of_shift(spec.working_hours, spec)]
    else:
        statements = _demand_of_shift(spec.working_hours, spec)
    statements.append(f"$wanted = max({spec.min_nodes}, min({spec.max_nodes}, $demand))")
    if spec.spot_percent:
        statements += _targets_with_spot(spec)
    else:
        statements += ["$TargetDedicatedNodes = $wanted", "$TargetLowPriorityNodes = 0"]
    statements.append("$NodeDeallocationOption = taskcompletion")
    return "".join(f"{statement};\n" for statement in statements)


def _percent_sampled(metric: str, minutes: int) -> str:
    return f"${metric}.GetSamplePercent({minutes} * TimeInterval_Minute)"


def _has_samples(metric: str, minutes: int) -> str:
    """Writes the condition that Batch has at least 1% of the samples of these minutes, as `_peak` demands."""
    return f"{_percent_sampled(metric, minutes)} >= 1"


def _peak(metric: str, minutes: int) -> str:
    """Writes the metric's highest value in these minutes, or 0 without samples.

    `GetSample` is told to demand 1% of the samples, because it would otherwise demand 70%.
    """
    samples = f"${metric}.GetSample({minutes} * TimeInterval_Minute, 1)"
    return f"{_has_samples(metric, minutes)} ? max(0, {samples}) : 0"


def _demand_of_tasks(spec: AutoscaleSpec, task_slots: int) -> list[str]:
    metric = "ActiveTasks" if spec.policy == "activeTasks" else "PendingTasks"
    # Batch counts tasks, not the slots that they take.
    tasks_a_node = max(1, task_slots // spec.slots_per_task)
    statements = [
        f"$sampled = {_has_samples(metric, _RECENT_MINUTES)}",
        f"$tasks = {_peak(metric, _RECENT_MINUTES)}",
        f"$demand = $sampled ? ceil($tasks / {tasks_a_node}) : $held",
    ]
    if spec.initial_nodes:
        # A formula cannot know when its pool was made, and an old pool's history starts again with autoscale.
        # So only a pool with neither nodes nor history is given these nodes. A short history only keeps them.
        # It counts as short until it fills 70% of 20 minutes, which is about a quarter of an hour.
        statements += [
            f"$isNew = $held == 0 && {_percent_sampled(metric, 60)} == 0",
            f"$isYoung = {_percent_sampled(metric, 20)} < 70",
            f"$initial = $isNew ? {spec.initial_nodes} : ($isYoung ? min({spec.initial_nodes}, $held) : 0)",
            "$demand = max($initial, $demand)",
        ]
    return statements


def _demand_of_shift(hours: WorkingHoursSpec, spec: AutoscaleSpec) -> list[str]:
    start, end = hours.minutes
    days = [WEEKDAYS.index(day) + 1 for day in hours.days]
    if "sun" in hours.days:
        # Monday is 1. Sunday is 0 or 7: Microsoft does not say.
        days.append(0)
    # A shift that ends at the time when it starts lasts all day.
    shift_minutes = (end - start) % _MINUTES_A_DAY or _MINUTES_A_DAY
    is_workday = " || ".join(f"$shift.weekday == {day}" for day in sorted(set(days)))
    return [
        *_clock_of_shift(hours),
        f"$workday = {is_workday}",
        f"$open = $workday && $shift.hour * 60 + $shift.minute < {shift_minutes}",
        f"$demand = $open ? {spec.max_nodes} : {spec.min_nodes}",
    ]


def _clock_of_shift(hours: WorkingHoursSpec) -> list[str]:
    """Sets `$shift` to a clock that shows midnight when the shift starts, so that it can run past real midnight."""
    start, _ = hours.minutes
    if hours.time_zone is None:
        return [f"$shift = time() + ({round(hours.utc_offset * 60) - start} * TimeInterval_Minute)"]
    first, *changes = clock_changes(hours.time_zone)
    # Each change has its own statement, since no source says how deeply Batch lets expressions nest.
    return [
        "$now = time()",
        f"$ahead = {first.minutes_ahead}",
        *(f'$ahead = $now >= time("{moment:%Y-%m-%dT%H:%M:%SZ}") ? {ahead} : $ahead' for moment, ahead in changes),
        f"$shift = $now + (($ahead - {start}) * TimeInterval_Minute)",
    ]


def _targets_with_spot(spec: AutoscaleSpec) -> list[str]:
    """Writes the statements that share `$wanted` out between dedicated and Spot nodes."""
    assert spec.max_nodes is not None
    dedicated_percent = 100 - spec.spot_percent
    fewest_dedicated = math.ceil(spec.min_nodes * dedicated_percent / 100)
    most_dedicated = math.ceil(spec.max_nodes * dedicated_percent / 100) + spec.dedicated_fallback
    return [
        f"$dedicated = ceil($wanted * {dedicated_percent} / 100)",
        # Evicted nodes still count towards the target, so the formula asks for `$evicted` more. `$scarce` looks
        # further back, so that the dedicated nodes that stand in do not go as soon as the evicted ones have left.
        f"$evicted = {_peak('PreemptedNodeCount', _RECENT_MINUTES)}",
        f"$scarce = {_peak('PreemptedNodeCount', _FALLBACK_MINUTES)}",
        f"$dedicated = $dedicated + min({spec.dedicated_fallback}, $scarce, $wanted - $dedicated)",
        f"$spot = $wanted > $dedicated ? min({spec.max_nodes}, $wanted + $evicted) - $dedicated : 0",
        # A pool that keeps its size for lack of samples also keeps its number of dedicated nodes, including those
        # that stand in, as far as today's settings allow that mix.
        "$holds = !$sampled && $wanted == $held",
        f"$kept = max({fewest_dedicated}, min({most_dedicated}, $heldDedicated))",
        "$TargetDedicatedNodes = $holds ? $kept : $dedicated",
        "$TargetLowPriorityNodes = $holds ? $held - $kept : $spot",
    ]
