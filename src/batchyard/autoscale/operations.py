"""The formula language's operators and functions."""

import math
import operator
import statistics
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from batchyard.autoscale.parser import FormulaError
from batchyard.autoscale.values import Interval, Value, Vector, number, truth, type_name

TIME_MEMBERS = ("year", "month", "day", "weekday", "hour", "minute", "second")


def _divide(left: float, right: float) -> float:
    """Divides as doubles do, so that dividing by zero gives infinity or NaN."""
    if right == 0:
        return left * math.copysign(math.inf, right)
    return left / right


_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def binary(left: Value, symbol: str, right: Value) -> Value:
    """Applies an operator. It takes exactly the pairs of types in Microsoft's table of operations."""
    # A tuple is a doubleVec, the language's list of numbers, which cannot be compared.
    if symbol in _COMPARISONS and type(left) is type(right) and not isinstance(left, tuple):
        return truth(_COMPARISONS[symbol](left, right))
    if symbol in _ARITHMETIC:
        result = _calculate(left, symbol, right)
        if result is not None:
            return result
    message = f"There is no operation {type_name(left)} {symbol} {type_name(right)}."
    if isinstance(left, datetime) and symbol == "-" and isinstance(right, Interval):
        message += " Add a negative interval instead."
    raise FormulaError(message)


def _calculate(left: Value, symbol: str, right: Value) -> Value | None:
    """Applies an arithmetic operator, or returns None if the language lacks it for these two types."""
    apply = _ARITHMETIC[symbol]
    match left, symbol, right:
        case float() as first, _, float() as second:
            return apply(first, second)
        case tuple() as values, _, float() as second:
            return tuple(apply(first, second) for first in values)
        case tuple() as values, _, tuple() as others:
            if len(values) != len(others):
                raise FormulaError(f"One doubleVec has {len(values)} value(s), and the other {len(others)}.")
            return tuple(map(apply, values, others))
        case float() as factor, "*", Interval(ticks):
            return Interval(factor * ticks)
        case Interval(ticks), "*" | "/", float() as factor:
            return Interval(apply(ticks, factor))
        case Interval(ticks), "+" | "-", Interval(other_ticks):
            return Interval(apply(ticks, other_ticks))
        case (datetime() as moment, "+", Interval() as interval) | (Interval() as interval, "+", datetime() as moment):
            return moment + interval.span
        case datetime() as later, "-", datetime() as earlier:
            return Interval.of(later - earlier)
    return None


def unary(symbol: str, value: Value) -> Value:
    match symbol, value:
        case "!", float():
            return truth(value == 0)
        case "+", float() | Interval():
            return value
        case "-", float() | Interval():
            return binary(value, "*", -1.0)
    raise FormulaError(f"There is no operation {symbol}{type_name(value)}.")


def member(value: Value, name: str, *, sunday: int) -> float:
    """Reads a part of a timestamp, as in `time().hour`. The `weekday` is 1 on Monday, and `sunday` on Sunday."""
    if not isinstance(value, datetime) or name not in TIME_MEMBERS:
        raise FormulaError(f"A {type_name(value)} has no member {name}.")
    if name != "weekday":
        return float(getattr(value, name))
    if value.isoweekday() == 7:
        return float(sunday)
    return float(value.isoweekday())


def _logarithm(function: Callable[[float], float]) -> Callable[[float], float]:
    """Extends a logarithm to every double.

    Python raises for the logarithm of zero or less, where the arithmetic of doubles has a result.
    """

    def of_any_double(value: float) -> float:
        if value == 0:
            return -math.inf
        return function(value) if value > 0 else math.nan

    return of_any_double


def _rounding(function: Callable[[float], float]) -> Callable[[float], float]:
    """Extends a rounding function to every double.

    Python raises when it rounds infinity or NaN, which the arithmetic of doubles leaves as they are.
    """

    def of_any_double(value: float) -> float:
        return float(function(value)) if math.isfinite(value) else value

    return of_any_double


def _round_half_away_from_zero(value: float) -> float:
    return math.copysign(math.floor(abs(value) + 0.5), value)


def _deviation(values: Vector) -> float:
    if len(values) < 2 or not all(map(math.isfinite, values)):
        return math.nan
    return statistics.stdev(values)


_OF_ANY_LIST: dict[str, Callable[[Vector], float]] = {
    "len": len,
    "norm": lambda values: math.hypot(*values),
    "sum": sum,
}
"""These functions make one number of a list, even of an empty one."""
_OF_SOME_VALUES: dict[str, Callable[[Vector], float]] = {
    "avg": lambda values: sum(values) / len(values),
    "max": max,
    "min": min,
    "range": lambda values: max(values) - min(values),
    "std": _deviation,
}
"""These functions make one number of a list, and fail on an empty one."""
_OF_EACH_VALUE: dict[str, Callable[[float], float]] = {
    "lg": _logarithm(math.log2),
    "ln": _logarithm(math.log),
    "log": _logarithm(math.log10),
    "ceil": _rounding(math.ceil),
    "floor": _rounding(math.floor),
    "round": _rounding(_round_half_away_from_zero),
}
"""These functions apply to a single number, or to each number of a list."""


def call(name: str, arguments: Sequence[Value]) -> Value:
    """Applies one of the functions whose result depends on its arguments alone."""
    match name, arguments:
        case "val", [tuple() as values, float() as index]:
            return _value_at(values, index)
        case "percentile", [tuple() as values, float() as percent]:
            return _percentile(values, percent)
        case "vec", _:
            return _flattened(arguments)
        case _, [float() as value] if name in _OF_EACH_VALUE:
            return _OF_EACH_VALUE[name](value)
        case _ if name in _OF_EACH_VALUE:
            return tuple(map(_OF_EACH_VALUE[name], _flattened(arguments)))
        case _ if name in _OF_ANY_LIST:
            return float(_OF_ANY_LIST[name](_flattened(arguments)))
        case _ if name in _OF_SOME_VALUES:
            values = _flattened(arguments)
            if not values:
                raise FormulaError(f"{name}() was given no samples.")
            return _OF_SOME_VALUES[name](values)
    raise FormulaError(f"There is no function {name}({', '.join(map(type_name, arguments))}).")


def _flattened(arguments: Sequence[Value]) -> Vector:
    values: list[float] = []
    for argument in arguments:
        if isinstance(argument, tuple):
            values.extend(argument)
        else:
            values.append(number(argument))
    return tuple(values)


def _value_at(values: Vector, index: float) -> float:
    if not values and index == 0:
        # Batch has been seen to accept `val($PendingTasks.GetSample(1), 0)` on a pool without samples.
        return 0.0
    if not 0 <= index < len(values):
        raise FormulaError(f"val() was asked for index {index:g} of {len(values)} value(s).")
    return values[int(index)]


def _percentile(values: Vector, percent: float) -> float:
    """Uses the nearest-rank method, so the result is always one of the values."""
    if not values:
        raise FormulaError("percentile() was given no samples.")
    if not 0 <= percent <= 100:
        raise FormulaError(f"percentile() takes 0 to 100, not {percent:g}.")
    # The division comes last, since 28 / 100 * 25 is slightly more than 7 in floating point.
    rank = max(1, math.ceil(percent * len(values) / 100))
    return sorted(values)[rank - 1]
