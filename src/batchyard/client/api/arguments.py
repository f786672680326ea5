"""Checks a Python caller's arguments, as the command line's parser does for a person's.

Where a function takes `name`, that is the argument's name, for the error message.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path, PurePath
from typing import Literal, get_args

from batchyard.client.errors import InvalidArgument
from batchyard.errors import BatchyardError
from batchyard.spec.base import Invalid, suggest
from batchyard.spec.times import parse_duration

Duration = timedelta | str | float
"""Text is read as in the config, such as `90m`. A number counts seconds."""
PathLike = str | os.PathLike[str]
TaskState = Literal["queued", "active", "running", "completed", "succeeded", "failed"]
"""The states by which a caller can select tasks. `active` is Batch's word for `queued`."""
JobState = Literal["active", "disabled", "completed", "stranded"]


def duration(value: Duration, name: str = "timeout") -> timedelta:
    if isinstance(value, timedelta):
        return value
    try:
        if isinstance(value, str):
            return parse_duration(value)
        return timedelta(seconds=value)
    except (Invalid, ValueError, OverflowError, TypeError):
        raise InvalidArgument(f"`{name}` is {value!r}. Give seconds, a timedelta, or text such as '90m'.") from None


def local_path(value: PathLike) -> Path:
    """Returns the path with its `~` expanded, which no shell has done in a notebook."""
    if not isinstance(value, str | os.PathLike):
        raise InvalidArgument(f"{value!r} is not a path.")
    # `Path.expanduser` would raise for a file name such as ~draft, where no user is called draft.
    return Path(os.path.expanduser(value))  # noqa: PTH111


def require_choice(name: str, value: str | None, choices: object) -> None:
    """Raises unless the value is one of a `Literal` type's, or None for an argument that was left out."""
    options = get_args(choices)
    if value is not None and value not in options:
        raise InvalidArgument(f"`{name}` cannot be {value!r}. {suggest(str(value), options)}")


def text(name: str, value: object) -> str:
    """Returns an id, a name or a pattern as text.

    It also takes an int, since a task's id may be a number, and a path, since a name may be that of a file.
    """
    if not isinstance(value, str | int | PurePath) or value == "":
        raise InvalidArgument(f"`{name}` cannot be {value!r}. Give it as text.")
    return str(value)


def optional_text(name: str, value: object) -> str | None:
    return None if value is None else text(name, value)


def texts(name: str, values: object) -> list[str]:
    """Returns one value or several as a list of texts."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [text(name, value) for value in values]
    return [text(name, values)]


def require_number(name: str, value: object, least: int, most: int) -> None:
    """Raises unless the value is a whole number in the range, or None for an argument that was left out."""
    if value is not None and not (isinstance(value, int) and least <= value <= most):
        raise InvalidArgument(f"`{name}` cannot be {value!r}. Give a whole number from {least:,} to {most:,}.")


def label_texts(labels: Mapping[str, str] | None) -> list[str]:
    """Returns each label as NAME=VALUE, which is how the commands take them."""
    if not isinstance(labels, Mapping | None):
        raise InvalidArgument(f"`labels` cannot be {labels!r}. Give a dict, such as {{'team': 'film'}}.")
    return [f"{name}={value}" for name, value in (labels or {}).items()]


@contextlib.contextmanager
def explaining_file_errors() -> Iterator[None]:
    """Turns what the local disk refuses into the one kind of error that the client raises."""
    try:
        yield
    except OSError as error:
        raise BatchyardError(f"Cannot use a local file: {error}") from error
