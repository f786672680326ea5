"""Runs a formula over a pool's history, by Batch's rules."""

import contextlib
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from batchyard.autoscale import operations
from batchyard.autoscale.history import METRICS, RETIRED_METRICS, SAMPLE_PERIOD, History, Sample
from batchyard.autoscale.parser import FormulaError, parse
from batchyard.autoscale.values import INTERVALS, Interval, Value, Vector, number, parse_time, shown, truth, type_name

DEDICATED = "$TargetDedicatedNodes"
SPOT = "$TargetLowPriorityNodes"
OPTION = "$NodeDeallocationOption"
ALIASES = {"$TargetDedicated": DEDICATED, "$TargetLowPriority": SPOT, "$CurrentDedicated": "$CurrentDedicatedNodes"}
"""Batch still accepts these older names of its variables."""
LACKS_SAMPLES = "InsufficientSampleData"
"""Batch gives this error code when a window has fewer samples than the formula demands."""

_OPTIONS = ("requeue", "terminate", "taskcompletion", "retaineddata")
_CONSTANTS: dict[str, Value] = {**INTERVALS, **{option: option for option in _OPTIONS}}
_METRIC_VARIABLES = {f"${metric}" for metric in (*METRICS, *RETIRED_METRICS)}
_DEFAULT_PERCENT = 70.0
"""`GetSample` demands this percentage of a window's samples, unless the formula gives another."""


@dataclass(frozen=True)
class Dialect:
    """A dialect gives one answer to each question about the language that no source settles.

    A formula is only called faulty if it fails under both `STRICT` and `LENIENT`.
    """

    empty_window_fails: bool = True
    """A window without samples fails, even when the formula demands 0% of them."""
    no_samples_read_as_zero: bool = False
    """When there are no samples, `GetSample` gives one sample of 0 in place of an empty list."""
    logic_reads_both_sides: bool = True
    """`&&` and `||` evaluate their right side even when the left has decided the result."""
    retired_metrics_fail: bool = False
    """Reading a retired metric fails the run. Even `STRICT` allows it, and only the sandbox sets this."""
    sunday: int = 0
    """The `weekday` of a Sunday is this number, which is 0 or 7."""


STRICT = Dialect()
LENIENT = Dialect(empty_window_fails=False, no_samples_read_as_zero=True, logic_reads_both_sides=False, sunday=7)


@dataclass(frozen=True)
class Decision:
    """The result of a formula: the targets, and what to do with the tasks on nodes that are removed."""

    dedicated: int
    spot: int
    deallocation: str
    variables: Mapping[str, Value] = field(default_factory=dict, compare=False)
    """These are the formula's own variables, by their names as written."""

    @property
    def target(self) -> tuple[int, int]:
        return self.dedicated, self.spot

    def __str__(self) -> str:
        """Returns the text that Batch shows as the results of a run."""
        own = [f"{name}={shown(self.variables[name])}" for name in sorted(self.variables)]
        return ";".join([f"{DEDICATED}={self.dedicated}", f"{SPOT}={self.spot}", f"{OPTION}={self.deallocation}", *own])


class NotFinite(FormulaError):
    """A target is infinite or not a number, which mostly comes from a division by zero."""


class _Stop(Exception):
    """The formula has called `stop()`, which ends the run with the targets that it has set so far."""


def evaluate(formula: str, history: History, dialect: Dialect = STRICT) -> Decision:
    """Runs a formula once. It raises `FormulaError` where Batch would fail, and so leave the pool as it is."""
    run = _Run(history, dialect)
    with contextlib.suppress(_Stop):
        for statement in parse(formula).children:
            run.execute(statement)
    return run.decision()


class _Run:
    """This holds the variables during one run of a formula, and walks its syntax tree."""

    def __init__(self, history: History, dialect: Dialect) -> None:
        self._history = history
        self._dialect = dialect
        self._batch_variables: dict[str, Value] = {
            DEDICATED: float(history.target[0]),
            SPOT: float(history.target[1]),
            OPTION: "requeue",
        }
        self._set_by_full_name: set[str] = set()
        self._own_variables: dict[str, Value] = {}
        self._random: random.Random | None = None

    def decision(self) -> Decision:
        # Batch does not round a target, but cuts off its fraction: 2.9 asks for 2 nodes.
        dedicated = max(0, int(number(self._batch_variables[DEDICATED])))
        spot = max(0, int(number(self._batch_variables[SPOT])))
        return Decision(dedicated, spot, str(self._batch_variables[OPTION]), self._own_variables)

    def execute(self, statement: Any) -> None:
        line = statement.meta.line
        try:
            if statement.data == "assign":
                self._assign(str(statement.children[0]), self._value(statement.children[1]))
            else:
                # The value is dropped, but the statement may call `stop()` or fail.
                self._value(statement)
        except FormulaError as error:
            if error.code == LACKS_SAMPLES:
                # This error's message has a line and a column already.
                raise
            raise type(error)(f"Line {line}: {error}", error.code) from None
        except (ArithmeticError, ValueError, RecursionError) as error:
            raise FormulaError(f"Line {line}: {error}") from None

    def _assign(self, written: str, value: Value) -> None:
        name = ALIASES.get(written, written)
        if name in _METRIC_VARIABLES or name in _CONSTANTS:
            raise FormulaError(f"{written} is read-only.")
        if name not in self._batch_variables:
            self._own_variables[self._own_name(name)] = value
            return
        if name == OPTION and value not in _OPTIONS:
            raise FormulaError(f"{name} is one of {', '.join(_OPTIONS)}.")
        if name != OPTION and not math.isfinite(number(value)):
            raise NotFinite(f"{name} is not a finite number.")
        if written == name:
            self._set_by_full_name.add(name)
        elif name in self._set_by_full_name:
            # The full name wins over its alias, whichever comes last.
            return
        self._batch_variables[name] = value

    def _own_name(self, written: str) -> str:
        """Returns the name under which a formula's own variable is kept.

        The dollar sign of a formula's own variable is optional, so the first spelling stands for both.
        """
        other = written[1:] if written.startswith("$") else f"${written}"
        return other if other in self._own_variables else written

    def _value(self, node: Any) -> Value:
        match str(node.data), node.children:
            case "number", [text]:
                return float(text)
            case "string", [text]:
                # The token includes its quotation marks.
                return str(text)[1:-1]
            case "variable", [name]:
                return self._variable(str(name))
            case "choose", [condition, if_true, if_false]:
                return self._value(if_true if self._is_true(condition) else if_false)
            case "or_else", [left, right]:
                return self._logic(left, right, decided_by=True)
            case "and_then", [left, right]:
                return self._logic(left, right, decided_by=False)
            case "binary", [left, symbol, right]:
                return operations.binary(self._value(left), str(symbol), self._value(right))
            case "unary", [symbol, operand]:
                return operations.unary(str(symbol), self._value(operand))
            case "member", [operand, name]:
                return operations.member(self._value(operand), name, sunday=self._dialect.sunday)
            case "variable_member", [variable, name]:
                return operations.member(self._variable(str(variable)), name, sunday=self._dialect.sunday)
            case "method", [variable, name, arguments]:
                return self._method(self._metric(str(variable)), name, self._arguments(arguments))
            case _:
                # The only kind of node that is left is "call".
                return self._call(str(node.children[0]), self._arguments(node.children[1]))

    def _is_true(self, node: Any) -> bool:
        return number(self._value(node)) != 0

    def _logic(self, left: Any, right: Any, *, decided_by: bool) -> float:
        """Evaluates `||` or `&&`. A left side equal to `decided_by` settles the result by itself."""
        if self._is_true(left) != decided_by:
            return truth(self._is_true(right))
        if self._dialect.logic_reads_both_sides:
            # The value is not needed, but an error on that side still fails the run.
            self._is_true(right)
        return truth(decided_by)

    def _arguments(self, node: Any) -> list[Value]:
        return [self._value(child) for child in node.children] if node else []

    def _variable(self, written: str) -> Value:
        name = ALIASES.get(written, written)
        if name in self._batch_variables:
            return self._batch_variables[name]
        if name in _METRIC_VARIABLES:
            return self._history.latest(self._metric(name))
        if self._own_name(name) in self._own_variables:
            return self._own_variables[self._own_name(name)]
        if name.removeprefix("$") in _CONSTANTS:
            return _CONSTANTS[name.removeprefix("$")]
        if f"${name}" in _METRIC_VARIABLES or f"${name}" in self._batch_variables:
            raise FormulaError(f"{written} has no value. Batch's own variable is ${written}.")
        raise FormulaError(f"{written} has no value.")

    def _metric(self, written: str) -> str:
        """Returns the metric that a variable stands for, without its dollar sign, and raises if there is none."""
        name = ALIASES.get(written, written)
        if name not in _METRIC_VARIABLES:
            metrics = ", ".join(f"${metric}" for metric in METRICS)
            raise FormulaError(f"{written} is not a metric. There are: {metrics}.")
        metric = name.removeprefix("$")
        if metric in RETIRED_METRICS and self._dialect.retired_metrics_fail:
            raise FormulaError(f"{written} is retired.")
        return metric

    def _call(self, name: str, arguments: list[Value]) -> Value:
        match name, arguments:
            case "stop", []:
                raise _Stop
            case "time", [] | [""]:
                return self._history.now
            case "time", [str() as text]:
                return parse_time(text)
            case "rand", []:
                if self._random is None:
                    # The seed is the time of the run, so that a check or a simulation can be repeated.
                    self._random = random.Random(self._history.now.timestamp())
                return self._random.random()
        return operations.call(name, arguments)

    def _method(self, metric: str, name: Any, arguments: list[Value]) -> Value:
        """Calls a metric's method. `name` is the parser's token, which also has the position that an error names."""
        samples = self._history.samples
        match str(name), arguments:
            case "Count", []:
                return float(len(samples))
            case "GetSamplePeriod", []:
                return Interval.of(SAMPLE_PERIOD)
            case "HistoryBeginTime", []:
                return samples[0].time if samples else self._history.now
            case "GetSamplePercent", [_] | [_, _]:
                _, percent_received = self._window(arguments)
                return percent_received
            case "GetSample", [float() as count]:
                first = max(0, len(samples) - int(count))
                return self._vector(metric, samples[first:])
            case "GetSample", [*bounds, float() as percent] if len(bounds) <= 2:
                return self._sampled_window(metric, bounds, percent, name)
            case "GetSample", [_] | [_, _]:
                return self._sampled_window(metric, arguments, _DEFAULT_PERCENT, name)
        raise FormulaError(f"${metric} has no method {name}({', '.join(map(type_name, arguments))}).")

    def _sampled_window(self, metric: str, bounds: Sequence[Value], wanted: float, method: Any) -> Vector:
        """Returns a metric's values in a window, and raises if less than `wanted` percent of them have arrived."""
        samples, received = self._window(bounds)
        if received < wanted or (not samples and self._dialect.empty_window_fails):
            # The message has Batch's own wording, in which the column is that of the opening bracket.
            place = f"Line {method.line}, Col {method.end_column}"
            shortfall = f"${metric} wanted {wanted:g}%, received {int(received)}%"
            raise FormulaError(f"{place}: Insufficient data from data set: {shortfall}", LACKS_SAMPLES)
        return self._vector(metric, samples)

    def _vector(self, metric: str, samples: Sequence[Sample]) -> Vector:
        if not samples and self._dialect.no_samples_read_as_zero:
            return (0.0,)
        return self._history.values_of(metric, samples)

    def _window(self, bounds: Sequence[Value]) -> tuple[Sequence[Sample], float]:
        """Returns a window's samples, and what percentage of them has arrived. With one bound, it ends now."""
        times = [self._moment(bound) for bound in bounds]
        if len(times) == 1:
            times.append(self._history.now)
        return self._history.between(min(times), max(times))

    def _moment(self, bound: Value) -> datetime:
        """Returns the time that one end of a window stands for. An interval counts back from now."""
        if isinstance(bound, Interval):
            return self._history.now - bound.span
        if isinstance(bound, datetime):
            return bound
        raise FormulaError("A window's ends are timestamps or intervals.")
