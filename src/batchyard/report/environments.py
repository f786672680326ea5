"""Writes an environment's name into its Pulumi type for the program, and reads it back for the report.

An environment is the `Environment` component, which declares a whole config. A name tells one from the others.

A resource's URN holds the types of its parents, but not their names. So an environment's name goes into its type, and
that keeps the URNs of two environments apart even where their pools and jobs have the same names.
"""

from collections.abc import Iterable

_BEFORE_NAME = "batchyard:index/"
_AFTER_NAME = ":Environment"


def environment_type(name: str) -> str:
    return f"{_BEFORE_NAME}{name}{_AFTER_NAME}"


def environment_among(types: Iterable[str]) -> str:
    """Returns the name of the environment among a resource's parents, or an empty string if it is in no named one."""
    for token in types:
        if token.startswith(_BEFORE_NAME) and token.endswith(_AFTER_NAME):
            return token.removeprefix(_BEFORE_NAME).removesuffix(_AFTER_NAME)
    return ""
