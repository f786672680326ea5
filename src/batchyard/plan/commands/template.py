"""Fills a sweep's values into the `{{name}}` of a task's text. In a shell command, a value always stays literal.

A value is "inert" if it has no sign that a shell acts on. A "place" is where a parameter stands in a script, with the
quoting that applies there.
"""

import functools
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from batchyard.errors import BatchyardError
from batchyard.plan.commands import cmd
from batchyard.plan.commands.shell_scanner import HOLE, Place, Quoting, scan

_PLACEHOLDER = re.compile(r"(\\?)\{\{(.*?)\}\}")
_INERT = re.compile(r"[A-Za-z0-9_./:@%+-]+")
_INERT_IN_CMD = re.compile(r"[\w./:+-]+")
_NUMBER = re.compile(r"-?[0-9]+")
_RESERVED_WORDS = frozenset(
    {"if", "then", "elif", "else", "fi", "case", "in", "esac", "for", "select", "while", "until", "do", "done"}
    | {"function", "time", "coproc"}
)
_TAKE_NUMBERS = (Quoting.ARITHMETIC, Quoting.NUMBER_TEST)
_TAKE_NO_VARIABLE = (*_TAKE_NUMBERS, Quoting.NAME, Quoting.QUOTED_HEREDOC)
"""No variable is safe in these kinds of quoting, so a value must go in as it is, or be refused."""


@dataclass(frozen=True)
class Template:
    """A text with parameters, held as their names and the literal texts before, between and after them."""

    literals: tuple[str, ...]
    names: tuple[str, ...]

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def parse(cls, text: str) -> "Template":
        """Splits a text into its literals and placeholders. `\\{{x}}` is the literal text `{{x}}`."""
        # For each placeholder, `split` gives its two groups and then the text that follows it.
        first, *rest = _PLACEHOLDER.split(text)
        literals = [first]
        names = []
        for escape, inside, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            if escape:
                literals[-1] += "{{" + inside + "}}" + after
            else:
                names.append(inside.strip())
                literals.append(after)
        return cls(tuple(literals), tuple(names))

    @property
    def with_holes(self) -> str:
        """Returns the text as the shell scanner takes it, with a NUL for each parameter."""
        # A NUL of the text's own must not count as a hole.
        return HOLE.join(literal.replace(HOLE, " ") for literal in self.literals)

    @functools.cached_property
    def _names_with_following_text(self) -> list[tuple[str, str]]:
        """Pairs each name with the text after it, once for all the tasks of a sweep."""
        return list(zip(self.names, self.literals[1:], strict=True))

    def render(self, values: Mapping[str, str]) -> str:
        text = self.literals[0]
        for name, after in self._names_with_following_text:
            text += values[name] + after
        return text


class ShellTemplate:
    """A shell script with parameters, whose values can never become commands.

    A value that means nothing to the shell goes in as it is. Any other is assigned to a variable at the top of the
    script, so that even a misjudged quote cannot make it run. The task's environment would not do for those variables,
    because Batch expands `$NAME` inside their values.
    """

    def __init__(self, text: str) -> None:
        self._template = Template.parse(text)
        scanned = scan(self._template.with_holes)
        self.places = list(zip(self._template.names, scanned.places, strict=True))
        self._has_only_plain_places = all(map(_is_plain, scanned.places))

    @staticmethod
    def fits(value: str, place: Place) -> bool:
        """Says whether there is any way to keep this value literal at this place."""
        if place.quoting in _TAKE_NUMBERS:
            return bool(_NUMBER.fullmatch(value))
        if place.quoting in _TAKE_NO_VARIABLE:
            return is_inert(value) and value not in place.closing_values
        return True

    def render(self, values: Mapping[str, str]) -> str:
        # In most sweeps every value can go in as it is, and a plain substitution is much quicker.
        if self._has_only_plain_places and self._are_plain(values):
            return self._template.render(values)
        return self._render_with_care(values)

    def _are_plain(self, values: Mapping[str, str]) -> bool:
        for name in self._template.names:
            value = values[name]
            if value in _RESERVED_WORDS or not _INERT.fullmatch(value):
                return False
        return True

    def _render_with_care(self, values: Mapping[str, str]) -> str:
        parts = [self._template.literals[0]]
        variables = {}
        for (name, place), after in zip(self.places, self._template.literals[1:], strict=True):
            value = values[name]
            if not self.fits(value, place):
                raise BatchyardError(
                    f"The value {value!r} of {{{{{name}}}}} stands in {place.quoting.value}. Pass it with `env`."
                )
            if place.quoting is Quoting.ARITHMETIC and value.startswith("-"):
                # Without the space, its sign would join a `-` or `:` before it.
                parts.append(f" {value}")
            elif place.quoting in _TAKE_NO_VARIABLE or _can_stand_as_it_is(value, place):
                parts.append(value)
            else:
                if place.follows_dollar:
                    parts[-1] = _with_last_dollar_escaped(parts[-1], place.backtick_depth)
                variables[_variable(name)] = value
                # Here the enum's value is the form in which a variable is written, such as `"${%s}"`.
                parts.append(place.quoting.value % _variable(name))
            parts.append(after)
        assignments = [f"{name}={shlex.quote(value)}\n" for name, value in variables.items()]
        return "".join([*assignments, *parts])


def is_inert(value: str) -> bool:
    """Says whether the value is free of all signs that a shell acts on."""
    return bool(_INERT.fullmatch(value))


def _is_plain(place: Place) -> bool:
    """Says whether every inert value that is no reserved word can stand at this place as it is."""
    return place.quoting not in _TAKE_NO_VARIABLE and not place.needs_variable and not place.closing_values


def _can_stand_as_it_is(value: str, place: Place) -> bool:
    if place.needs_variable or value in place.closing_values:
        return False
    if place.quoting is Quoting.BARE and value in _RESERVED_WORDS:
        return False
    return is_inert(value)


def _with_last_dollar_escaped(text: str, backtick_depth: int) -> str:
    # Each surrounding pair of backticks takes a layer of backslashes off, so it takes 1, 3, 7 or more of them.
    backslashes = "\\" * (2 ** (backtick_depth + 1) - 1)
    return f"{text[:-1]}{backslashes}$"


def _variable(name: str) -> str:
    """Returns the name of the variable that holds a parameter: the script's on Linux, and the task's on Windows.

    A column of a CSV file may be called anything, so each sign that a variable's name cannot have is encoded.
    """
    return "BATCHYARD_PARAM_" + re.sub("[^A-Za-z0-9_]", lambda sign: f"_{ord(sign[0]):x}_", name)


def cmd_script(template: Template, values: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Returns a Windows command line, and the environment variables that carry the values which cmd would act on."""
    # Only the command's own line breaks make it a script, and not those of a value.
    is_script = cmd.is_script(template.render(dict.fromkeys(template.names, "value")))
    texts: dict[str, str] = {}
    variables: dict[str, str] = {}
    for name in template.names:
        value = values[name]
        # A variable carries any letter, whatever the code page of a script's file is.
        if _INERT_IN_CMD.fullmatch(value) and (value.isascii() or not is_script):
            texts[name] = value
        else:
            pieces = cmd.value_variables(_variable(name), value)
            texts[name] = "".join(f"!{variable}!" for variable in pieces)
            variables.update(pieces)
    wrap = cmd.script_line if is_script else cmd.one_line
    return wrap(template.render(texts), has_variables=bool(variables)), variables
