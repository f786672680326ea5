"""Imports how many nodes a pool has, and how tasks are spread over them.

Each `to_…` call reads a property of the old pool, and reports it as mapped to the config key that it is given.
`changed` reports a property with a note, and does nothing if the old pool lacks that property.
"""

from datetime import timedelta

from batchyard.importers.config import present
from batchyard.importers.pools.draft import Twin
from batchyard.spec.times import format_duration

_BATCH_DEFAULT = timedelta(minutes=15)
"""This is Batch's default both for a resize's timeout and for a formula's interval."""


def add_scaling(twin: Twin) -> None:
    pool = twin.pool
    switch = pool["enableAutoScale"]
    # The flag is None if the file does not give it. A formula is then taken to be in use.
    is_switched_off = switch.to_flag("autoscale") is False
    if pool["autoScaleFormula"] and not is_switched_off:
        _add_formula(twin)
    else:
        _add_fixed_size(twin)
        if switch.is_on:
            twin.fill_in(switch, "The pool scales itself, but the file has no formula. Fill in `autoscale`.")

    slots = pool.either("taskSlotsPerNode", "maxTasksPerNode").to_number("taskSlots")
    if slots not in (None, 1):
        twin.config["taskSlots"] = slots
    policy = pool["taskSchedulingPolicy"]
    # Spreading is the config's default, and so needs no key.
    fill = policy["nodeFillType"].to_choice("fill", {"Pack": "pack", "Spread": None})
    # The config has no key for this order, so any value but `none` is reported as left out.
    if policy["jobDefaultOrder"].text.lower() == "none":
        policy["jobDefaultOrder"].mapped_to_default()
    communication = pool.either("interNodeCommunication", "enableInterNodeCommunication")
    states = {"Enabled": True, "true": True, "Disabled": False, "false": False}
    inter_node = communication.to_choice("interNode", states)
    twin.config.update(present(fill=fill, interNode=inter_node))


def _add_formula(twin: Twin) -> None:
    pool = twin.pool
    interval = pool["autoScaleEvaluationInterval"].to_duration("autoscale.interval") or _BATCH_DEFAULT
    formula = pool["autoScaleFormula"].to_text("autoscale.formula")
    twin.config["autoscale"] = {"formula": formula, "interval": format_duration(interval)}
    for name in ("targetDedicatedNodes", "targetDedicated", "targetLowPriorityNodes", "resizeTimeout"):
        pool[name].changed("The formula decides this.")


def _add_fixed_size(twin: Twin) -> None:
    pool = twin.pool
    dedicated = pool.either("targetDedicatedNodes", "targetDedicated").to_number("nodes.dedicated") or 0
    spot = pool["targetLowPriorityNodes"].to_number("nodes.spot")
    twin.config["nodes"] = {"dedicated": dedicated}
    if spot:
        twin.config["nodes"]["spot"] = spot
    timeout = pool["resizeTimeout"].to_duration("resizeTimeout")
    if timeout and timeout != _BATCH_DEFAULT:
        twin.config["resizeTimeout"] = format_duration(timeout)
    pool["nodeDeallocationOption"].changed("A node leaves the pool only once its tasks have finished.")
    for name in ("autoScaleFormula", "autoScaleEvaluationInterval"):
        pool[name].changed("It has no effect, since the pool does not scale itself.")
