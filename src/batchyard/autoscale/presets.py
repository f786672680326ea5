"""Formulas for the common ways to scale. They use only what Microsoft's own examples do, and `ceil`."""

from batchyard.spec.autoscale import WEEKDAYS, AutoscaleSpec, WorkingHoursSpec


def formula_for(spec: AutoscaleSpec, task_slots: int) -> str:
    if spec.formula is not None:
        return spec.formula
    demand = _working_hours(spec.working_hours, spec) if spec.policy == "workingHours" else _tasks(spec, task_slots)
    statements = [
        *demand,
        f"$wanted = max({spec.min_nodes}, min({spec.max_nodes}, $demand))",
        *_split(spec),
        "$NodeDeallocationOption = taskcompletion",
    ]
    return "".join(f"{statement};\n" for statement in statements)


def _peak(metric: str, minutes: int) -> str:
    """Samples come late or not at all, and asking for ones that are missing fails the whole run."""
    window = f"{minutes} * TimeInterval_Minute"
    return f"${metric}.GetSamplePercent({window}) > 0 ? max(0, ${metric}.GetSample({window})) : 0"


def _tasks(spec: AutoscaleSpec, task_slots: int) -> list[str]:
    metric = "ActiveTasks" if spec.policy == "activeTasks" else "PendingTasks"
    # Batch counts tasks, not the slots that they take.
    statements = [
        f"$tasks = {_peak(metric, 3)}",
        f"$demand = ceil($tasks / {max(1, task_slots // spec.slots_per_task)})",
    ]
    if spec.initial_nodes:
        # A formula cannot know when its pool was made, but a young pool has little history.
        is_young = f"${metric}.GetSamplePercent(20 * TimeInterval_Minute) < 70"
        statements.append(f"$demand = {is_young} ? max({spec.initial_nodes}, $demand) : $demand")
    return statements


def _working_hours(hours: WorkingHoursSpec, spec: AutoscaleSpec) -> list[str]:
    start, end = hours.minutes
    # Monday is 1. Sunday is 0 or 7: Microsoft does not say.
    days = sorted({WEEKDAYS.index(day) + 1 for day in hours.days} | ({0} if "sun" in hours.days else set()))
    return [
        # Counting from the start of the shift lets one run past midnight.
        f"$shift = time() + ({round(hours.utc_offset * 60) - start} * TimeInterval_Minute)",
        f"$workday = {' || '.join(f'$shift.weekday == {day}' for day in days)}",
        f"$open = $workday && $shift.hour * 60 + $shift.minute < {(end - start) % 1440 or 1440}",
        f"$demand = $open ? {spec.max_nodes} : {spec.min_nodes}",
    ]


def _split(spec: AutoscaleSpec) -> list[str]:
    if not spec.spot_percent:
        return ["$TargetDedicatedNodes = $wanted", "$TargetLowPriorityNodes = 0"]
    return [
        f"$dedicated = ceil($wanted * {100 - spec.spot_percent} / 100)",
        "$spot = $wanted - $dedicated",
        # Evicted nodes still count towards the target, so ask for as many more. The fallback looks further back,
        # so that it does not let go as soon as they have left the pool.
        f"$evicted = {_peak('PreemptedNodeCount', 3)}",
        f"$scarce = {_peak('PreemptedNodeCount', 30)}",
        f"$fallback = min({spec.dedicated_fallback}, $scarce, $spot)",
        "$TargetDedicatedNodes = $dedicated + $fallback",
        "$spot = $spot - $fallback",
        f"$TargetLowPriorityNodes = $spot > 0 ? min({spec.max_nodes} - $dedicated - $fallback, $spot + $evicted) : 0",
    ]
