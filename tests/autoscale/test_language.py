from datetime import UTC, datetime

import pytest

from batchyard.autoscale.evaluator import LENIENT, STRICT, Decision, Dialect, evaluate
from batchyard.autoscale.history import METRICS, RETIRED_METRICS, SAMPLE_PERIOD, History, Sample
from batchyard.autoscale.parser import FormulaError

FRIDAY = datetime(2026, 12, 25, 9, 30, tzinfo=UTC)
# The history has ten minutes of samples, whose values are 1 to 20.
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
        (f"percentile(vec({', '.join(map(str, range(1, 26)))}), 28)", 7),
        ("time().weekday * 100 + (time() + -2 * TimeInterval_Hour).hour", 507),
        ('time() - time("2026-12-25T09:00:00Z") == 30 * TimeInterval_Minute', 1),
        ('time("Fri, 25 Dec 2026 09:30:00 GMT") == time("") && time("2026-12-25T10:30+01:00") == time()', 1),
        ('time("2026").month + time("2026-03").month + time("2026-03-04").day', 8),
        ('time("2026-12-25T09:00:07.8800110Z").second + time().year + time().minute', 2063),
        ("10000000 * TimeInterval_100ns == TimeInterval_Second", 1),
        ("1000 * TimeInterval_Microsecond == TimeInterval_Millisecond + TimeInterval_Zero", 1),
        ("TimeInterval_Week / 7 == TimeInterval_Day && TimeInterval_Year - TimeInterval_Day > TimeInterval_Week", 1),
        ("(-TimeInterval_Hour + time()).hour", 8),
        ('("a" < "b") + ("a" != "a") + (time() >= time()) + (1 < 2 == 3 < 4)', 3),
        ("sum($ActiveTasks.GetSample(2) - $ActiveTasks.GetSample(2) / 2) * 2", 39),
        ("sum(lg(2, 4, 8)) + len(ln(vec(1))) + ln(1) + val(log(10, 1000), 1)", 10),
        ("round(2.5) - round(-2.5) + floor(1.9) + sum(ceil(0.1, 1.1)) + sum(floor(vec(2.5)))", 12),
        ("std(2, 4, 6) + min(3, $ActiveTasks.GetSample(2)) + len() + sum()", 5),
        ("max(1, lg(0)) + min(2, ceil(1 / 0))", 3),
        ("(1 / -0 < 0) + (-1 / -0 > 0) + (-1 / 0 < 0)", 3),
        ("rand() >= 0 && rand() < 1 && rand() != rand()", 1),
        ("$ActiveTasks.GetSamplePeriod() == 30 * TimeInterval_Second", 1),
        ("$ActiveTasks.HistoryBeginTime().minute", 20),
        ('len($ActiveTasks.GetSample(time("2026-12-25T09:25:00Z")))', 10),
        ('len($ActiveTasks.GetSample(time("2026-12-25T09:25:00Z"), TimeInterval_Minute, 100))', 8),
        ("$ActiveTasks.GetSamplePercent(5 * TimeInterval_Minute, 15 * TimeInterval_Minute)", 50),
        ("max($TaskSlotsPerNode.GetSample(1))", 4),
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
        ('$NodeDeallocationOption = "wait"', "Evaluation", "one of"),
        ("a = $QueuedTasks.GetSample(1)", "Evaluation", "not a metric"),
        ("a = PendingTasks", "Evaluation", r"Batch's own variable is \$PendingTasks"),
        ("$TargetDedicatedNodes == 1", "Syntax", "assigns nothing"),
        ("a = time() - TimeInterval_Hour", "Evaluation", "Add a negative interval"),
        ('a = time("tomorrow")', "Evaluation", "not a time"),
        ("a = time() + TimeInterval_Year * 1e9", "Evaluation", "Line 1"),
        ("a = time() + TimeInterval_Hour / 0", "Evaluation", "Line 1"),
        ("a = time() + TimeInterval_Zero / 0", "Evaluation", "Line 1"),
        ("a = -$ActiveTasks.GetSample(2)", "Evaluation", "-doubleVec"),
        ("a = $ActiveTasks.GetSample(2) + $ActiveTasks.GetSample(3)", "Evaluation", "2 value"),
        ("a = val($ActiveTasks.GetSample(2), 2)", "Evaluation", "index 2 of 2"),
        ("a = $ActiveTasks.GetSample(TimeInterval_Hour)", "InsufficientSampleData", "wanted 70%, received 16%"),
        ("a = $ActiveTasks.GetSample(time(), TimeInterval_Hour)", "InsufficientSampleData", "wanted 70%"),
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


@pytest.mark.parametrize("metric", [*METRICS, *RETIRED_METRICS])
def test_every_documented_metric_can_be_sampled(metric):
    formula = f"$TargetDedicatedNodes = len(${metric}.GetSample(5 * TimeInterval_Minute))"
    assert evaluate(formula, HISTORY).dedicated == 10


@pytest.mark.parametrize("option", ["requeue", "terminate", "taskcompletion", "retaineddata"])
def test_every_deallocation_option(option):
    assert evaluate(f"$NodeDeallocationOption = {option}", HISTORY).deallocation == option


def test_a_targets_full_name_wins_over_its_alias():
    assert evaluate("$TargetDedicatedNodes = 1; $TargetDedicated = 2", HISTORY).dedicated == 1
    assert evaluate("$TargetDedicated = 2; $TargetDedicatedNodes = 1", HISTORY).dedicated == 1


def test_a_name_without_the_dollar_sign_is_never_batchs_own():
    formula = "PendingTasks = 3; TargetDedicatedNodes = 1; $TargetLowPriorityNodes = PendingTasks"
    assert evaluate(formula, HISTORY).target == (7, 3)


def test_a_choice_can_stop_a_run():
    assert evaluate("$ActiveTasks > 5 ? stop() : 0; $TargetDedicatedNodes = 0", HISTORY).dedicated == 7


@pytest.mark.parametrize(
    ("expression", "failing", "working", "value"),
    [
        ("len($ActiveTasks.GetSample(TimeInterval_Hour, 0))", STRICT, Dialect(empty_window_fails=False), 0),
        ("1 + max($ActiveTasks.GetSample(1))", STRICT, LENIENT, 1),
        ("1 || max($ActiveTasks.GetSample(TimeInterval_Hour))", STRICT, LENIENT, 1),
        ("0 && max($ActiveTasks.GetSample(TimeInterval_Hour))", STRICT, LENIENT, 0),
        ("2 + $MemoryBytes", Dialect(retired_metrics_fail=True), STRICT, 2),
    ],
)
def test_what_is_unknown_follows_the_dialect(expression, failing, working, value):
    formula = f"$TargetDedicatedNodes = {expression}"
    assert evaluate(formula, History(FRIDAY), working).dedicated == value
    with pytest.raises(FormulaError):
        evaluate(formula, History(FRIDAY), failing)
