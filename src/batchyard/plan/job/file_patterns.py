"""Patterns for a task's files.

A sign such as `*` acts as a wildcard where the config's own text has it. In a sweep's value, it stands for itself.
"""

import re
from collections.abc import Mapping

from batchyard.plan.commands.template import Template

_WILDCARD = re.compile(r"[*?[]")
# These signs need an escape: the wildcards, and the start of a variable, since Batch expands those in a pattern too.
# Batch documents that a sign in brackets stands for itself.
_SIGN_ON_LINUX = re.compile(r"[*?[$]")
_SIGN_ON_WINDOWS = re.compile(r"[*?[%]")
_LETTER_OR_DIGIT = re.compile("[A-Za-z0-9]")


def upload_pattern(text: str, values: Mapping[str, str], *, windows: bool) -> str:
    """Fills a sweep's values into the pattern of an output, escaped so that each matches only itself."""
    template = Template.parse(text)
    sign = _SIGN_ON_WINDOWS if windows else _SIGN_ON_LINUX
    return template.render({name: _escaped(values[name], sign) for name in template.names})


def has_wildcard(pattern: str) -> bool:
    return bool(_WILDCARD.search(pattern))


def parts_between_stars(text: str, values: Mapping[str, str]) -> list[str]:
    """Fills a sweep's values into an `expectFiles` entry, and splits it at each `*` of the entry's own text."""
    template = Template.parse(text)
    parts = template.literals[0].split("*")
    for name, literal in zip(template.names, template.literals[1:], strict=True):
        first, *rest = literal.split("*")
        parts[-1] += values[name] + first
        parts += rest
    return parts


def _escaped(value: str, sign: re.Pattern[str]) -> str:
    """Escapes a sweep's value so that, in a file pattern, it matches only itself."""
    if not sign.search(value):
        return value
    return "".join(_escaped_name(name, sign) for name in re.split(r"([/\\])", value))


def _escaped_name(name: str, sign: re.Pattern[str]) -> str:
    """Escapes the name of one file or folder in a path. For example, `ab*` becomes `[a-a]b[*]`."""
    escaped, count = sign.subn(r"[\g<0>]", name)
    if not count:
        return name
    # An upload's destination is a folder if the pattern has a wildcard, and otherwise a blob. Batch does not say if
    # an escape counts as a wildcard. So the first letter or digit becomes a range, which counts for certain, and still
    # matches nothing else.
    return _LETTER_OR_DIGIT.sub(r"[\g<0>-\g<0>]", escaped, count=1)
