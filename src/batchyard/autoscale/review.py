"""Finds a formula's faults without a pool, in the branches that a new pool would not take as well."""

import difflib
from datetime import UTC, datetime

from batchyard.autoscale.evaluator import METRICS, SAMPLE_PERIOD, History, Sample, evaluate
from batchyard.autoscale.parser import FormulaError, parse

_TARGETS = ("TargetDedicatedNodes", "TargetLowPriorityNodes", "TargetDedicated", "TargetLowPriority")
_SAMPLES = 480


def require_sound(formula: str, task_slots: int) -> None:
    """Raises `FormulaError`."""
    now = datetime.now(UTC)
    evaluate(formula, History(now, task_slots=task_slots))
    assigned = [str(node.children[0]).removeprefix("$") for node in parse(formula).find_data("assign")]
    if not set(assigned) & set(_TARGETS):
        close = [name for name in assigned if difflib.get_close_matches(name, _TARGETS, cutoff=0.8)]
        hint = f"${close[0]} is only a variable of your own." if close else "Under `>`, a comment swallows the rest."
        raise FormulaError(f"It sets neither $TargetDedicatedNodes nor $TargetLowPriorityNodes. {hint}")
    for level in (1, 100):
        values = dict.fromkeys(METRICS, level)
        samples = [Sample(now - SAMPLE_PERIOD * age, values) for age in reversed(range(_SAMPLES))]
        try:
            evaluate(formula, History(now, samples, task_slots, (level, level)))
        except FormulaError as error:
            # These made-up samples may themselves be too few, or divide by zero.
            if error.code != "InsufficientSampleData" and "by zero" not in str(error):
                raise
