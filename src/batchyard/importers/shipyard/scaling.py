"""A pool's size: fixed, or by the autoscale policy that is nearest to Shipyard's scenario."""

from batchyard.importers.config import Commented, Config, present
from batchyard.importers.shipyard.draft import Draft
from batchyard.importers.shipyard.source import Node
from batchyard.plan.pool.capacity import Nodes

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
# Shipyard's other scenarios go by the clock.
_POLICIES_BY_TASKS = {"active_tasks": "activeTasks", "pending_tasks": "pendingTasks"}
_IN_PLACE_OF_NO_LIMIT = 100
_SHIPYARDS_INTERVAL = "15m"
_SHIPYARDS_WEEKDAYS = (1, 5)
_SHIPYARDS_WORK_HOURS = (8, 17)
_LAST_HOUR = 23


def node_counts(section: Node) -> Nodes:
    """Reads a section such as `vm_count`. Shipyard's low-priority nodes are called Spot nodes today."""
    return Nodes(dedicated=section["dedicated"].number or 0, spot=section["low_priority"].number or 0)


def scale_entries(draft: Draft, pool: Node, *, only_for_work: bool) -> Config:
    """Returns the pool's `nodes` or `autoscale`.

    :param only_for_work: The pool takes the place of an auto pool, which exists only while its job runs. So a fixed
        size becomes a policy that scales from zero to that size.
    """
    nodes = node_counts(pool["vm_count"])
    total = nodes.dedicated + nodes.spot
    autoscale = pool["autoscale"]
    interval = autoscale["evaluation_interval"].text or _SHIPYARDS_INTERVAL
    if autoscale["formula"]:
        pool["vm_count"].changed("The formula sizes the pool.")
        return {"autoscale": {"formula": autoscale["formula"].text, "interval": interval}}
    if autoscale["scenario"]:
        policy = _policy(draft, autoscale["scenario"], least=nodes)
        key = "autoscale"
        mixes_both_kinds = 0 < policy.get("spotPercent", 0) < 100
        if mixes_both_kinds and total:
            note = "`spotPercent` splits `minNodes` too. For a floor of dedicated nodes, write a `formula`."
            pool["vm_count"].changed(note)
            key = Commented(key, f"CHANGED: {note}")
        return {key: {**policy, "interval": interval}}
    if only_for_work and total:
        pool["vm_count"].changed("In place of an auto pool, this is the `maxNodes` of a pool that scales from zero.")
        return {"autoscale": present(maxNodes=total, spotPercent=_spot_percent(nodes) or None)}
    fixed_nodes = present(dedicated=nodes.dedicated or None, spot=nodes.spot or None)
    return present(nodes=fixed_nodes, resizeTimeout=pool["resize_timeout"].text)


def _spot_percent(nodes: Nodes) -> int:
    """Returns the percentage of a pool's nodes that are Spot.

    A policy rounds its number of dedicated nodes up. So this is rounded up too, or the pool would get one too many.
    """
    if not nodes.dedicated:
        return 100
    percent, remainder = divmod(100 * nodes.spot, nodes.dedicated + nodes.spot)
    if remainder:
        percent += 1
    # 100 would leave no dedicated node at all.
    return min(percent, 99)


def _policy(draft: Draft, scenario: Node, least: Nodes) -> Config:
    """Returns the keys of `autoscale` for a scenario. `least` is the pool's `vm_count`, which is its smallest size."""
    name = scenario["name"].text
    limits = scenario["maximum_vm_count"]
    most = node_counts(limits)
    max_nodes_key = "maxNodes"
    # To Shipyard, a negative number means no limit.
    if most.dedicated < 0 or most.spot < 0:
        # A limit below the pool's smallest size would be refused.
        stand_in = max(_IN_PLACE_OF_NO_LIMIT, least.dedicated, least.spot)
        most = Nodes(*(stand_in if count < 0 else count for count in most))
        limits.changed(f"A policy needs a limit, so no limit became {stand_in}.")
        comment = draft.gap(limits, f"the most nodes, in `autoscale`, in place of {stand_in}.")
        max_nodes_key = Commented(max_nodes_key, comment)
    most = _within_bias(scenario, least, most)
    if most.dedicated < least.dedicated or most.spot < least.spot or not most.dedicated + most.spot:
        limits.fail("This must be at least vm_count, and more than zero.", "Raise it.")
    if "offpeak" in name:
        # This is `workday_with_offpeak_max_low_priority`, which keeps its Spot nodes outside working hours too.
        return _formula_with_constant_spot(scenario, least, most)

    _note_what_a_policy_lacks(scenario, most)
    policy: Config = {"policy": _POLICIES_BY_TASKS.get(name, "workingHours")}
    policy |= present(minNodes=least.dedicated + least.spot or None)
    policy[max_nodes_key] = most.dedicated + most.spot
    policy |= present(spotPercent=_spot_percent(most) or None)
    # With this key Shipyard replaces evicted nodes with dedicated ones. A policy has no percentage at which to start.
    if most.spot and most.dedicated and scenario["rebalance_preemption_percentage"].text:
        policy["dedicatedFallback"] = most.dedicated
    if name not in _POLICIES_BY_TASKS:
        policy["workingHours"] = _working_hours(scenario)
    return policy


def _within_bias(scenario: Node, least: Nodes, most: Nodes) -> Nodes:
    """Returns the most nodes that a scenario really grows to.

    In a scenario that goes by the clock, Shipyard grows only the kind of node that it is biased to.
    """
    name = scenario["name"].text
    bias = scenario["bias_node_type"].text
    if name in _POLICIES_BY_TASKS:
        return most
    if bias == "low_priority":
        return Nodes(least.dedicated, most.spot)
    if bias == "dedicated" and "offpeak" not in name:
        return Nodes(most.dedicated, least.spot)
    return most


def _note_what_a_policy_lacks(scenario: Node, most: Nodes) -> None:
    deallocation = scenario["node_deallocation_option"]
    if deallocation.text not in ("", "taskcompletion"):
        deallocation.partly_kept("A policy always lets running tasks finish. For another option, write a `formula`.")
    bias = scenario["bias_node_type"]
    goes_by_tasks = scenario["name"].text in _POLICIES_BY_TASKS
    if goes_by_tasks and bias.text not in ("", "auto") and most.dedicated and most.spot:
        note = "A policy mixes the two kinds by a fixed `spotPercent`. To fill one kind first, write a `formula`."
        bias.partly_kept(note)


def _span(source: Node, default: tuple[int, int], highest: int) -> tuple[int, int]:
    """Reads a section that has a `start` and an `end`."""
    if not source:
        return default
    start = source["start"].number or 0
    end = source["end"].number or 0
    if not start <= end <= highest:
        source.fail(f"This must run upwards, to {highest} at most.", "Correct start and end.")
    return start, end


def _weekdays(scenario: Node) -> tuple[int, int]:
    """Returns the first and the last working day, where Sunday is 0."""
    return _span(scenario["time_ranges"]["weekdays"], _SHIPYARDS_WEEKDAYS, highest=len(_DAYS) - 1)


def _work_hours(scenario: Node) -> tuple[int, int]:
    """Returns the first and the last working hour. Shipyard includes the whole of the last."""
    return _span(scenario["time_ranges"]["work_hours"], _SHIPYARDS_WORK_HOURS, highest=_LAST_HOUR)


def _working_hours(scenario: Node) -> Config:
    name = scenario["name"].text
    first_day, last_day = _weekdays(scenario)
    days = [day for number, day in enumerate(_DAYS) if first_day <= number <= last_day]
    if name == "weekend":
        days = [day for day in _DAYS if day not in days]
    # The scenarios `weekday` and `weekend` take whole days.
    first_hour, last_hour = _work_hours(scenario) if name == "workday" else (0, _LAST_HOUR)
    return {"days": days, "hours": f"{first_hour:02}:00-{last_hour + 1:02}:00"}


def _formula_with_constant_spot(scenario: Node, least: Nodes, most: Nodes) -> Config:
    first_day, last_day = _weekdays(scenario)
    first_hour, last_hour = _work_hours(scenario)
    scenario.changed("No policy keeps Spot nodes at all hours, so this became an `autoscale.formula`.")
    is_weekday = f"$now.weekday >= {first_day} && $now.weekday <= {last_day}"
    is_work_hour = f"$now.hour >= {first_hour} && $now.hour <= {last_hour}"
    lines = [
        "$now = time()",
        f"$open = {is_weekday} && {is_work_hour}",
        f"$TargetDedicatedNodes = $open ? {most.dedicated} : {least.dedicated}",
        f"$TargetLowPriorityNodes = {most.spot}",
        f"$NodeDeallocationOption = {scenario['node_deallocation_option'].text or 'taskcompletion'}",
    ]
    return {"formula": "".join(f"{line};\n" for line in lines)}
