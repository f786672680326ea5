from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.autoscale.evaluator import METRICS, SAMPLE_PERIOD, History, Sample, evaluate
from batchyard.autoscale.presets import formula_for
from batchyard.spec.autoscale import WEEKDAYS, AutoscaleSpec

FRIDAY = datetime(2026, 12, 25, 9, 30, tzinfo=UTC)


@st.composite
def specs(draw):
    most = draw(st.integers(1, 1000))
    keys = {"maxNodes": most, "minNodes": draw(st.integers(0, most)), "spotPercent": draw(st.integers(0, 100))}
    keys |= {"dedicatedFallback": draw(st.integers(0, 2000))} if keys["spotPercent"] else {}
    keys["policy"] = draw(st.sampled_from(["pendingTasks", "activeTasks", "workingHours"]))
    if keys["policy"] == "workingHours":
        hours = "{}:00-{}:30".format(*draw(st.tuples(st.integers(0, 23), st.integers(0, 23))))
        days = draw(st.lists(st.sampled_from(WEEKDAYS), min_size=1))
        keys["workingHours"] = {"days": days, "hours": hours, "utcOffset": draw(st.floats(-12, 14))}
    else:
        keys |= {"initialNodes": draw(st.integers(0, most)), "slotsPerTask": draw(st.integers(1, 256))}
    return AutoscaleSpec.model_validate(keys)


@st.composite
def histories(draw):
    now = draw(st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC)))  # noqa: DTZ001
    ages = sorted(draw(st.sets(st.integers(0, 80), max_size=60)), reverse=True)
    values = draw(st.lists(st.dictionaries(st.sampled_from(METRICS), st.integers(0, 10**6)), min_size=1, max_size=3))
    samples = [Sample(now - SAMPLE_PERIOD * age, values[age % len(values)]) for age in ages]
    return History(now, samples, draw(st.integers(1, 256)), draw(st.tuples(st.integers(0, 5000), st.integers(0, 5000))))


@settings(max_examples=300)
@given(specs(), histories())
def test_a_preset_never_fails_or_leaves_its_bounds(spec, history):
    decision = evaluate(formula_for(spec, history.task_slots), history)
    assert spec.min_nodes <= decision.dedicated + decision.spot <= spec.max_nodes
    assert decision.deallocation == "taskcompletion"


def target(keys, minutes=30, slots=1, now=FRIDAY, **metrics):
    samples = [Sample(now - SAMPLE_PERIOD * age, metrics) for age in range(2 * minutes + 1, 1, -1)]
    decision = evaluate(
        formula_for(AutoscaleSpec.model_validate({"maxNodes": 20, **keys}), slots), History(now, samples)
    )
    return decision.dedicated, decision.spot


def test_slots_are_counted():
    assert target({}, slots=4, PendingTasks=9) == (3, 0)
    assert target({"slotsPerTask": 2}, slots=4, PendingTasks=9) == (5, 0)
    assert target({"policy": "activeTasks"}, PendingTasks=9, ActiveTasks=2) == (2, 0)


def test_a_cold_start_gives_the_initial_nodes_and_later_the_minimum():
    keys = {"minNodes": 1, "initialNodes": 4}
    assert [target(keys, minutes) for minutes in (0, 10, 20)] == [(4, 0), (4, 0), (1, 0)]


def test_evicted_nodes_are_replaced_with_a_capped_fallback():
    spot = {"spotPercent": 80}
    assert target(spot, PendingTasks=10) == (2, 8)
    assert target(spot, PendingTasks=10, PreemptedNodeCount=3) == (2, 11)
    assert target({**spot, "dedicatedFallback": 2}, PendingTasks=10, PreemptedNodeCount=3) == (4, 9)
    assert target({**spot, "dedicatedFallback": 2}, PreemptedNodeCount=3) == (0, 0)


@pytest.mark.parametrize(
    ("hours", "day", "hour", "is_open"),
    [
        ({}, 25, 8, True),
        ({}, 25, 18, False),
        ({}, 26, 9, False),
        ({"utcOffset": -5}, 25, 8, False),
        ({"utcOffset": -5}, 25, 22, True),
        ({"hours": "19:00-07:00"}, 26, 3, True),
        ({"hours": "19:00-07:00"}, 28, 3, False),
        ({"days": "Sunday", "hours": "0:00-24:00"}, 27, 23, True),
    ],
)
def test_working_hours(hours, day, hour, is_open):
    keys = {"policy": "workingHours", "minNodes": 1, "workingHours": hours}
    assert target(keys, now=datetime(2026, 12, day, hour, tzinfo=UTC)) == (20 if is_open else 1, 0)
