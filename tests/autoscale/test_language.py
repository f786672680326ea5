from datetime import UTC, datetime

import pytest

from batchyard.autoscale.evaluator import SAMPLE_PERIOD, Decision, History, Sample, evaluate
from batchyard.autoscale.parser import FormulaError

FRIDAY = datetime(2026, 12, 25, 9, 30, tzinfo=UTC)
# Ten minutes of samples, 1 to 20.
HISTORY = History(
    FRIDAY, [Sample(FRIDAY - SAMPLE_PERIOD * (20 - n), {"ActiveTasks": n}) for n in range(1, 21)], 4, (7, 2)
)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - -1", 8),
        ("7 / 2", 3),
        ("0 - 5", 0),
        ("1 < 2 && !(2 <= 1) || 0", 1),
        ("0 ? 1 : 0 ? 2 : 3", 3),
        ("1 ? 4 : $ActiveTasks.GetSample(TimeInterval_Hour, 99)", 4),
        ("$ActiveTasks", 20),
        ("$TaskSlotsPerNode + $TargetLowPriorityNodes", 6),
        ("$ActiveTasks.Count()", 20),
        ("sum($ActiveTasks.GetSample(3))", 57),
        ("val($ActiveTasks.GetSample(3) * 2, 0)", 36),
        ("len($ActiveTasks.GetSample(TimeInterval_Minute * 2, 100))", 4),
        ("max($ActiveTasks.GetSample(1 * TimeInterval_Minute, 6 * TimeInterval_Minute))", 18),
        ("$ActiveTasks.GetSamplePercent(20 * TimeInterval_Minute)", 50),
        ("avg($ActiveTasks.GetSample(2), 3)", 14),
        ("percentile($ActiveTasks.GetSample(20), 50) + range(1, 4) + norm(3, 4) + lg(8) + log(100) + ceil(0.1)", 24),
        ("time().weekday * 100 + (time() + -2 * TimeInterval_Hour).hour", 507),
        ('time() - time("2026-12-25T09:00:00Z") == 30 * TimeInterval_Minute', 1),
    ],
)
def test_expressions(expression, value):
    assert evaluate(f"$TargetDedicatedNodes = {expression}", HISTORY).dedicated == value


def test_statements_comments_aliases_and_stop():
    formula = "// start\r\nn = 3; $n = n + 1;;\n$TargetLowPriority = $n; // é\n"
    formula += "$NodeDeallocationOption = taskcompletion; stop(); n = x"
    assert evaluate(formula, HISTORY) == Decision(7, 4, "taskcompletion")


@pytest.mark.parametrize(
    ("formula", "code", "message"),
    [
        ("a = 1;\nb = 5 % 2", "Syntax", "Line 2, column 7: unexpected '%'"),
        ("a = (1", "Syntax", "ends too early"),
        ("a = 1;" * 101, "TooLong", "101 statements"),
        ("a = 1 // " + "x" * 8192, "TooLong", "8,192"),
        ("a = 1;\nb = c", "Evaluation", "Line 2: c has no value"),
        ("$ActiveTasks = 1", "Evaluation", "read-only"),
        ("a = $ActiveTasks.GetSample(2) > 1", "Evaluation", "doubleVec > double"),
        ("a = 2 * $ActiveTasks.GetSample(2)", "Evaluation", r"double \* doubleVec"),
        ("$TargetDedicatedNodes = $ActiveTasks.GetSample(1)", "Evaluation", "not a doubleVec"),
        ("$TargetDedicatedNodes = 1 / 0", "Evaluation", "finite"),
        ('$NodeDeallocationOption = "retaineddata"', "Evaluation", "one of"),
        ("a = $DiskBytes.GetSample(1)", "Evaluation", "not a metric"),
        ("a = sqrt(4)", "Evaluation", "no function sqrt"),
        ("a = " + "-" * 5000 + "1", "Evaluation", "recursion"),
        ("a = $ActiveTasks.GetSample(TimeInterval_Hour, 70)", "InsufficientSampleData", "wanted 70%"),
    ],
    ids=lambda value: value[:30],
)
def test_errors(formula, code, message):
    with pytest.raises(FormulaError, match=message) as failure:
        evaluate(formula, HISTORY)
    assert code in failure.value.code
