"""Runs a formula over a pool's history, as Batch does."""

import bisect
import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from batchyard.autoscale import operations
from batchyard.autoscale.operations import Value, Vector, number
from batchyard.autoscale.parser import FormulaError, parse

SAMPLE_PERIOD = timedelta(seconds=30)
METRICS = (
    "ActiveTasks",
    "RunningTasks",
    "PendingTasks",
    "SucceededTasks",
    "FailedTasks",
    "CPUPercent",
    "CurrentDedicatedNodes",
    "CurrentLowPriorityNodes",
    "PreemptedNodeCount",
    "UsableNodeCount",
)
_OPTIONS = ("requeue", "terminate", "taskcompletion")
_DEDICATED, _SPOT, _OPTION = "$TargetDedicatedNodes", "$TargetLowPriorityNodes", "$NodeDeallocationOption"
_ALIASES = {"$TargetDedicated": _DEDICATED, "$TargetLowPriority": _SPOT, "$CurrentDedicated": "$CurrentDedicatedNodes"}


@dataclass(frozen=True)
class Sample:
    time: datetime
    values: Mapping[str, float]
    """By metric. One that is left out is 0."""


@dataclass(frozen=True)
class History:
    now: datetime
    samples: Sequence[Sample] = ()
    """Oldest first. A new pool has none."""
    task_slots: int = 1
    target: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Decision:
    dedicated: int
    spot: int
    deallocation: str

    def __str__(self) -> str:
        return f"{_DEDICATED}={self.dedicated};{_SPOT}={self.spot};{_OPTION}={self.deallocation}"


class _Stop(Exception):
    pass


def evaluate(formula: str, history: History) -> Decision:
    run = _Run(history, {_DEDICATED: float(history.target[0]), _SPOT: float(history.target[1]), _OPTION: "requeue"})
    with contextlib.suppress(_Stop):
        for statement in parse(formula).children:
            run.execute(statement)
    dedicated, spot = (max(0, int(number(run.variables[name]))) for name in (_DEDICATED, _SPOT))
    return Decision(dedicated, spot, str(run.variables[_OPTION]))


@dataclass
class _Run:
    history: History
    variables: dict[str, Value] = field(default_factory=dict)

    def execute(self, statement: Any) -> None:
        try:
            if statement.data == "assign":
                self._assign(_canonical(statement.children[0]), self._value(statement.children[1]))
            else:
                self._value(statement)
        except (FormulaError, ArithmeticError, ValueError, RecursionError) as error:
            code = error.code if isinstance(error, FormulaError) else "AutoScalingFormulaEvaluationError"
            raise FormulaError(f"Line {statement.meta.line}: {error}", code) from None

    def _assign(self, name: str, value: Value) -> None:
        if name[1:] in (*METRICS, "TaskSlotsPerNode") or name[1:] in operations.INTERVALS:
            raise FormulaError(f"{name} is read-only.")
        if name in (_DEDICATED, _SPOT) and not math.isfinite(number(value)):
            raise FormulaError(f"{name} is not a finite number.")
        if name == _OPTION and value not in _OPTIONS:
            raise FormulaError(f"{name} is one of {', '.join(_OPTIONS)}.")
        self.variables[name] = value

    def _value(self, node: Any) -> Value:
        match str(node.data), node.children:
            case "number", [text]:
                return float(text)
            case "string", [text]:
                return str(text)[1:-1]
            case "variable", [name]:
                return self._variable(name)
            case "choose", [test, chosen, other]:
                return self._value(chosen if self._holds(test) else other)
            case "or_else", [left, right]:
                return float(self._holds(left) or self._holds(right))
            case "and_then", [left, right]:
                return float(self._holds(left) and self._holds(right))
            case "binary", [left, symbol, right]:
                return operations.binary(self._value(left), str(symbol), self._value(right))
            case "unary", ["!", operand]:
                return float(not self._holds(operand))
            case "unary", [sign, operand]:
                return operations.binary(self._value(operand), "*", -1.0 if sign == "-" else 1.0)
            case "member", [operand, name]:
                return operations.member(self._value(operand), name)
            case "variable_member", [variable, name]:
                return operations.member(self._variable(variable), name)
            case "method", [metric, name, arguments]:
                return self._method(_canonical(metric)[1:], name, self._arguments(arguments))
            case _:
                return self._call(node.children[0], self._arguments(node.children[1]))

    def _holds(self, node: Any) -> bool:
        return number(self._value(node)) != 0

    def _arguments(self, node: Any) -> list[Value]:
        return [self._value(child) for child in node.children] if node else []

    def _variable(self, written: str) -> Value:
        name = _canonical(written)
        if name in self.variables:
            return self.variables[name]
        if name[1:] in METRICS:
            return next(iter(self._values(name[1:], self.history.samples[-1:])), 0.0)
        constants: dict[str, Value] = {
            **operations.INTERVALS,
            **{option: option for option in _OPTIONS},
            "TaskSlotsPerNode": float(self.history.task_slots),
        }
        if name[1:] not in constants:
            raise FormulaError(f"{written} has no value.")
        return constants[name[1:]]

    def _call(self, name: str, arguments: list[Value]) -> Value:
        match name, arguments:
            case "stop", []:
                raise _Stop
            case "time", []:
                return self.history.now
            case "time", [str() as text]:
                moment = datetime.fromisoformat(text)
                return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return operations.call(name, arguments)

    def _method(self, metric: str, name: str, arguments: list[Value]) -> Value:
        if metric not in METRICS:
            raise FormulaError(f"${metric} is not a metric. There are: {', '.join(METRICS)}.")
        samples = self.history.samples
        match name, arguments:
            case "Count", []:
                return float(len(samples))
            case "GetSamplePeriod", []:
                return SAMPLE_PERIOD
            case "HistoryBeginTime", []:
                return samples[0].time if samples else self.history.now
            case "GetSample", [float() as count]:
                return self._values(metric, samples[max(0, len(samples) - int(count)) :])
            case "GetSamplePercent", [_] | [_, _]:
                return self._window(arguments)[1]
            case "GetSample", [*bounds, float() as wanted] if len(bounds) <= 2:
                inside, percent = self._window(bounds)
                if percent < wanted:
                    message = f"Insufficient data from data set: ${metric} wanted {wanted:g}%, received {percent:g}%"
                    raise FormulaError(message, "InsufficientSampleData")
                return self._values(metric, inside)
            case "GetSample", [_] | [_, _]:
                return self._values(metric, self._window(arguments)[0])
        raise FormulaError(f"${metric} has no method {name} with {len(arguments)} argument(s).")

    def _window(self, bounds: Sequence[Value]) -> tuple[Sequence[Sample], float]:
        """The samples between two times, and their share of those there should be. An interval looks back from now."""
        now = self.history.now
        times = [now - bound if isinstance(bound, timedelta) else bound for bound in [*bounds, now][:2]]
        if not isinstance(times[0], datetime) or not isinstance(times[1], datetime):
            raise FormulaError("A window's ends are timestamps or intervals.")
        start, end = sorted((times[0], times[1]))
        first, last = (bisect.bisect(self.history.samples, time, key=lambda each: each.time) for time in (start, end))
        inside = self.history.samples[first:last]
        return inside, min(100.0, 100 * len(inside) / max(1.0, (end - start) / SAMPLE_PERIOD))

    @staticmethod
    def _values(metric: str, samples: Sequence[Sample]) -> Vector:
        return tuple(float(sample.values.get(metric, 0)) for sample in samples)


def _canonical(name: str) -> str:
    name = f"${name.removeprefix('$')}"
    return _ALIASES.get(name, name)
