"""Fills in a Batch template or a Resource Manager template, from its variables and its parameters' defaults."""

import re
from typing import Any

from batchyard.errors import BatchyardError
from batchyard.importers.pools.source import Sensitive, Unresolved
from batchyard.spec.values import FILL_IN

_DECLARATIONS = ("parameters", "variables")
_WHOLE_EXPRESSION = re.compile(r"(?s)\[\s*([A-Za-z]+\s*\(.*[)\w\]])\s*\]")
"""This matches a text that is a call in brackets, such as `[variables('pool').size]`."""
_CALL_IN_TEXT = re.compile(r"\[((?:parameters|variables|concat)\((?:'[^']*'|[^'\[\]])*)\]")
"""A Batch template may also have a call in brackets within a longer text, as in `run [parameters('file')]`."""
_TOKEN = re.compile(r"'(?:[^']|'')*'|-?\w+|\S")
"""A token is a quoted text, in which `''` stands for a quote, or a name or number, or any other single character."""
_PLACE_IN_FORMAT = re.compile(r"\{(\d{1,3})([ ,:][^{}]*)?\}")
"""This matches a place for a value, such as `{0}` or `{0:D3}`. Its groups are the number and the style."""
_PIECE_OF_FORMAT = re.compile(r"\{\{|\}\}|" + _PLACE_IN_FORMAT.pattern + r"|[^{}]+|[{}]")
"""A piece of `format`'s pattern is a doubled brace, which stands for one, or a place, or plain text."""
_LEAST_DIGITS = re.compile(r":[Dd](\d{0,2})")
"""This matches the style that pads a whole number with zeros."""
# Variables that each repeat another can make a small template expand beyond any time or memory.
_MOST_STEPS = 100_000
_LONGEST_TEXT = 1_000_000


class _Unknown(Exception):
    """An expression cannot be evaluated here. The message says why."""


def is_template(document: Any) -> bool:
    return isinstance(document, dict) and bool({"pool", "resources"} & document.keys())


def with_values(template: dict[str, Any], file: str) -> dict[str, Any]:
    """Returns the template's pool or resources, with a value in place of each expression."""
    evaluator = _Evaluator(template, file)
    try:
        return {key: evaluator.resolve(template.get(key)) for key in ("pool", "resources")}
    except RecursionError:
        raise BatchyardError(f"{file}: A variable or parameter refers to itself. Give it a value.") from None


class _Evaluator:
    """Knows the functions `parameters`, `variables`, `concat` and `format`. Any other leaves its value open."""

    def __init__(self, template: dict[str, Any], file: str) -> None:
        self._file = file
        self._declared = {kind: _by_lower_case(template.get(kind)) for kind in _DECLARATIONS}
        self._steps = 0

    def resolve(self, value: Any) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS or (isinstance(value, str) and len(value) > _LONGEST_TEXT):
            raise self._too_large()
        if isinstance(value, dict):
            return {key: self.resolve(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.resolve(inner) for inner in value]
        if not isinstance(value, str):
            return value
        if value.startswith("[[") and value.endswith("]"):
            # This is how a template writes a text that is in brackets.
            return value[1:]
        # Splitting gives plain texts and calls in turn, so the calls are at the odd positions.
        pieces = _CALL_IN_TEXT.split(value)
        whole = _WHOLE_EXPRESSION.fullmatch(value)
        calls = pieces[1::2]
        # A text such as `[concat('a')]-[concat('b')]` also looks like one whole expression, but has two calls.
        if whole and len(calls) <= 1:
            return self._value_of(whole[1])
        return self._joined([self._value_of(piece) if index % 2 else piece for index, piece in enumerate(pieces)])

    def _too_large(self) -> BatchyardError:
        return BatchyardError(f"{self._file}: This template expands to too much. Save the pool in a file of its own.")

    def _value_of(self, expression: str) -> Any:
        """Returns an expression's value, or an `Unresolved` placeholder that says why it cannot be evaluated."""
        # The tokens are reversed, so that the next one can be popped.
        tokens = _TOKEN.findall(expression)[::-1]
        try:
            value = self._expression(tokens)
        except _Unknown as error:
            return Unresolved(FILL_IN, str(error))
        except IndexError:
            return Unresolved(FILL_IN, "The template's expression is not complete.")
        if tokens:
            return Unresolved(FILL_IN, "The template's expression is more than the import can evaluate.")
        return value

    def _expression(self, tokens: list[str]) -> Any:
        """Evaluates the next text, number or call, and pops its tokens. It raises IndexError if they run out."""
        token = tokens.pop()
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        # A number of up to 18 digits always fits in a template's 64-bit integer. A longer one is not evaluated.
        if re.fullmatch(r"-?\d{1,18}", token):
            return int(token)
        if tokens.pop() != "(":
            raise _Unknown("The template's expression is more than the import can evaluate.")
        arguments = []
        while tokens[-1] != ")":
            arguments.append(self._expression(tokens))
            if tokens[-1] == ",":
                tokens.pop()
        tokens.pop()
        value = self._call(token.lower(), arguments)
        while tokens and tokens[-1] == ".":
            tokens.pop()
            value = _property_of(value, tokens.pop())
        return value

    def _call(self, function: str, arguments: list[Any]) -> Any:
        if function == "parameters":
            return self._parameter(str(arguments[0]))
        if function == "variables":
            return self.resolve(_property_of(self._declared["variables"], str(arguments[0])))
        if function == "concat" and all(isinstance(argument, list) for argument in arguments):
            return [item for argument in arguments for item in argument]
        if function == "concat":
            return self._joined(arguments)
        if function == "format":
            return self._format(self._joined([arguments[0]]), arguments[1:])
        raise _Unknown(f"The import does not evaluate the template's function {function}.")

    def _format(self, pattern: str, values: list[Any]) -> str:
        text = self._joined([_formatted(piece[0], values) for piece in _PIECE_OF_FORMAT.finditer(pattern)])
        if isinstance(pattern, Unresolved):
            return Unresolved(text, pattern.reason)
        return text

    def _parameter(self, name: str) -> Any:
        declaration = _by_lower_case(self._declared["parameters"].get(name.lower()))
        if str(declaration.get("type")).lower().startswith("secure"):
            return Sensitive(FILL_IN)
        if "defaultvalue" not in declaration:
            return Unresolved(FILL_IN, f"The template's parameter {name} has no default.")
        return self.resolve(declaration["defaultvalue"])

    def _joined(self, parts: list[Any]) -> str:
        """Joins texts. The result is `Unresolved` if any part is unresolved or sensitive."""
        text = "".join(str(part).lower() if isinstance(part, bool) else str(part) for part in parts)
        if len(text) > _LONGEST_TEXT:
            raise self._too_large()
        for part in parts:
            if isinstance(part, Sensitive):
                return Unresolved(text, "A secure parameter is part of it. Pass that in `env`, as a secret.")
        for part in parts:
            if isinstance(part, Unresolved):
                return Unresolved(text, part.reason)
        return text


def _formatted(piece: str, values: list[Any]) -> Any:
    """Returns what one piece of `format`'s pattern stands for."""
    if piece in ("{{", "}}"):
        return piece[0]
    place = _PLACE_IN_FORMAT.fullmatch(piece)
    if not place:
        return piece
    value = values[int(place[1])]
    style = place[2]
    if not style or isinstance(value, Unresolved | Sensitive):
        return value
    least_digits = _LEAST_DIGITS.fullmatch(style)
    if least_digits and type(value) is int:
        sign = "-" if value < 0 else ""
        return sign + str(abs(value)).zfill(int(least_digits[1] or 0))
    return Unresolved(FILL_IN, f"The import does not evaluate {piece} in the template's function format.")


def _by_lower_case(value: Any) -> dict[str, Any]:
    """Returns a map's entries by their names in lower case, since case does not count in a template."""
    if not isinstance(value, dict):
        return {}
    return {key.lower(): inner for key, inner in value.items()}


def _property_of(value: Any, name: str) -> Any:
    """Returns a map's entry. A placeholder for a whole map also stands for each of its entries."""
    if isinstance(value, Unresolved | Sensitive):
        return value
    entries = _by_lower_case(value)
    if name.lower() not in entries:
        raise _Unknown(f"The template gives no value for {name}.")
    return entries[name.lower()]
