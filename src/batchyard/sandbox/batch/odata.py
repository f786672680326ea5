"""This module turns a `$filter` of the kinds that Batch documents into a test of an item's view.

An item is a pool, job, task or the like, and its view is the JSON that the API shows for it.
"""

import functools
import operator
from collections.abc import Callable, Collection
from typing import Any

import lark

from batchyard.sandbox.world import Json

Predicate = Callable[[Json], bool]

# This is Lark's notation. The `.2` gives TEXT priority, so that the start of `datetime'...'` is not read as a FIELD.
_GRAMMAR = r"""
?either: both ("or" both)*
?both: term ("and" term)*
?term: "(" either ")" | FIELD OPERATOR (TEXT | NUMBER | FIELD) -> compare
    | "startswith" "(" FIELD "," TEXT ")" -> prefix
OPERATOR: "eq" | "ne" | "gt" | "ge" | "lt" | "le"
FIELD: /[A-Za-z][\w\/]*/
TEXT.2: /(?i:datetime)?'([^']|'')*'/
NUMBER: /-?\d+/
%ignore " "
"""
_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "ge": operator.ge,
    "lt": operator.lt,
    "le": operator.le,
    "startswith": str.startswith,
}
_FIELDS_WITH_ONLY_EQUALITY = ("state", "allocationState")


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="either", parser="lalr")


def parse_filter(text: str, filterable: Collection[str]) -> Predicate:
    """Turns a `$filter` into a test of an item's view.

    Raises ValueError for a filter that does not parse, or that names a field which is not `filterable`.
    """
    if not text:
        return lambda view: True
    try:
        tree = _parser().parse(text)
    except lark.LarkError:
        raise ValueError(f"The filter does not parse: {text}") from None
    return _predicate(tree, filterable)


def _predicate(tree: Any, filterable: Collection[str]) -> Predicate:
    if tree.data in ("either", "both"):
        parts = [_predicate(child, filterable) for child in tree.children]
        combine = any if tree.data == "either" else all
        return lambda view: combine(part(view) for part in parts)
    if tree.data == "prefix":
        field, literal = tree.children
        relation = "startswith"
    else:
        field, relation, literal = tree.children
    if field not in filterable or (field in _FIELDS_WITH_ONLY_EQUALITY and relation != "eq"):
        raise ValueError(f"Batch does not filter by {field} {relation}.")
    return _comparison(field, _RELATIONS[relation], _value_of(literal))


def _value_of(literal: lark.Token) -> int | str:
    """Returns the value of a literal in a filter.

    Text is compared in lower case. So are times, whose ISO form sorts as text, and bare words such as `true`.
    """
    if literal.type == "NUMBER":
        return int(literal)
    if literal.type == "TEXT":
        between_quotes = literal.partition("'")[2].removesuffix("'")
        return between_quotes.replace("''", "'").lower()
    return literal.lower()


def _comparison(field: str, holds: Callable[[Any, Any], Any], wanted: int | str) -> Predicate:
    """Returns the test of one field, which may be a path such as `executionInfo/exitCode`.

    A view that lacks the field fails every test, even `ne`.
    """

    def matches(view: Json) -> bool:
        value: Any = view
        for step in field.split("/"):
            value = (value or {}).get(step)
        if value is None:
            return False
        if isinstance(wanted, str):
            return bool(holds(str(value).lower(), wanted))
        return isinstance(value, int) and bool(holds(value, wanted))

    return matches
