"""The formula language's types, operators and functions."""

import math
import operator
import random
import statistics
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from batchyard.autoscale.parser import FormulaError

Vector = tuple[float, ...]
Value = float | Vector | str | datetime | timedelta

_TYPE_NAMES = {float: "double", tuple: "doubleVec", str: "string", datetime: "timestamp", timedelta: "timeinterval"}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_TIME_ARITHMETIC = {
    (float, "*", timedelta),
    (timedelta, "*", float),
    (timedelta, "/", float),
    (timedelta, "+", timedelta),
    (timedelta, "-", timedelta),
    (timedelta, "+", datetime),
    (datetime, "+", timedelta),
    (datetime, "-", datetime),
}

INTERVALS = {
    "TimeInterval_Zero": timedelta(0),
    "TimeInterval_100ns": timedelta(microseconds=0.1),
    "TimeInterval_Microsecond": timedelta(microseconds=1),
    "TimeInterval_Millisecond": timedelta(milliseconds=1),
    "TimeInterval_Second": timedelta(seconds=1),
    "TimeInterval_Minute": timedelta(minutes=1),
    "TimeInterval_Hour": timedelta(hours=1),
    "TimeInterval_Day": timedelta(days=1),
    "TimeInterval_Week": timedelta(weeks=1),
    "TimeInterval_Year": timedelta(days=365),
}


def number(value: Value) -> float:
    if not isinstance(value, float):
        raise FormulaError(f"A double is needed here, not a {_TYPE_NAMES[type(value)]}.")
    return value


def binary(left: Value, symbol: str, right: Value) -> Value:
    if symbol in _COMPARISONS and type(left) is type(right) and not isinstance(left, tuple):
        return float(_COMPARISONS[symbol](left, right))
    if symbol in _ARITHMETIC:
        if isinstance(left, tuple) and isinstance(right, tuple | float):
            others = right if isinstance(right, tuple) else (right,) * len(left)
            return tuple(number(binary(a, symbol, b)) for a, b in zip(left, others, strict=True))
        if isinstance(left, float) and right == 0.0 and symbol == "/":
            return left * math.inf
        if type(left) is type(right) is float or (type(left), symbol, type(right)) in _TIME_ARITHMETIC:
            result: Value = _ARITHMETIC[symbol](left, right)
            return result
    raise FormulaError(f"There is no operation {_TYPE_NAMES[type(left)]} {symbol} {_TYPE_NAMES[type(right)]}.")


def member(value: Value, name: str) -> float:
    if not isinstance(value, datetime) or name not in ("year", "month", "day", "weekday", "hour", "minute", "second"):
        raise FormulaError(f"A {_TYPE_NAMES[type(value)]} has no member {name}.")
    return float(value.isoweekday() % 7 if name == "weekday" else getattr(value, name))


def _percentile(values: Vector, percent: float) -> float:
    return sorted(values)[max(0, math.ceil(percent / 100 * len(values)) - 1)]


_OVER_LISTS: dict[str, Callable[[Sequence[float]], float]] = {
    "avg": statistics.fmean,
    "len": len,
    "max": max,
    "min": min,
    "norm": lambda values: math.hypot(*values),
    "range": lambda values: max(values) - min(values),
    "std": statistics.stdev,
    "sum": math.fsum,
}
_ELEMENTWISE: dict[str, Callable[[float], float]] = {
    "lg": math.log2,
    "ln": math.log,
    "log": math.log10,
    "ceil": math.ceil,
    "floor": math.floor,
    "round": lambda value: math.floor(value + 0.5),
}


def call(name: str, arguments: Sequence[Value]) -> Value:
    match name, arguments:
        case "rand", []:
            return random.random()
        case "val", [tuple() as values, float() as index] if 0 <= index < len(values):
            return float(values[int(index)])
        case "percentile", [tuple() as values, float() as percent] if values and 0 <= percent <= 100:
            return _percentile(values, percent)
        case _, [float() as value] if name in _ELEMENTWISE:
            return float(_ELEMENTWISE[name](value))
        case _, [_, *_] if name in _ELEMENTWISE or name in _OVER_LISTS:
            flat = [number(item) for each in arguments for item in (each if isinstance(each, tuple) else (each,))]
            if name in _ELEMENTWISE:
                return tuple(float(_ELEMENTWISE[name](item)) for item in flat)
            if flat or name in ("len", "sum"):
                return float(_OVER_LISTS[name](flat))
            raise FormulaError(f"{name}() was given no samples. Guard it with GetSamplePercent, or add a 0.")
    types = ", ".join(_TYPE_NAMES[type(argument)] for argument in arguments)
    raise FormulaError(f"There is no function {name}({types}), or its arguments are out of range.")
