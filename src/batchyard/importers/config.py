"""The parts from which an import builds a config: names, entries and their comments."""

import re
from collections.abc import Collection
from typing import Any

from batchyard.spec.values import FILL_IN

Config = dict[str, Any]
Place = tuple[str, ...]
"""The keys that lead from the top of the config to one of its entries, such as `("pools", "cpu")`."""

TOP: Place = ()
"""A comment on something that has no entry of its own goes at the top of the file."""

LONGEST_NAME = 44
"""This is less than a config allows, to leave room for the number that `unique` may add."""
_MOST_NAMES_LISTED = 3


class Commented(str):
    """A key of the config that is written with a comment above it. It is equal to the plain key."""

    comment: str

    def __new__(cls, key: str, comment: str) -> "Commented":
        commented = super().__new__(cls, key)
        commented.comment = comment
        return commented


def slug(text: str, longest: int = LONGEST_NAME) -> str:
    """Turns any text into a valid name for an entry. If none of it is left, the name is a mark for the user to fix."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).lstrip("-_")[:longest].rstrip("-") or FILL_IN


def unique(name: str, taken: Collection[str]) -> str:
    """Returns the name, with a number added if it is taken. As in Azure, case does not count."""
    taken_in_lower_case = {taken_name.lower() for taken_name in taken}
    candidate = name
    number = 1
    while candidate.lower() in taken_in_lower_case:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def present(**entries: Any) -> Config:
    """Returns the entries that are worth writing. None, False and anything empty are left out, but 0 stays."""
    return {key: value for key, value in entries.items() if value not in (None, "", [], {}) and value is not False}


def comment_on(config: Config, key: str, comment: str) -> None:
    """Adds a comment to a key that the map already has. The map is rebuilt, since an assignment keeps the old key."""
    entries = list(config.items())
    config.clear()
    for name, value in entries:
        if name == key:
            config[Commented(key, comment)] = value
        else:
            config[name] = value


def as_subject(names: list[str]) -> str:
    """Lists the names so that a verb in the singular can follow, as in "each of a, b, c and 2 more"."""
    if len(names) == 1:
        return names[0]
    listed = ", ".join(names[:_MOST_NAMES_LISTED])
    if len(names) > _MOST_NAMES_LISTED:
        listed += f" and {len(names) - _MOST_NAMES_LISTED} more"
    return f"each of {listed}"
