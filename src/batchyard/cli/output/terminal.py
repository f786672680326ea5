"""Messages, questions and progress bars. They go to stderr, which leaves stdout to results.

The module also passes on a node's output, and formats the lists and ages that messages contain.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import typer
from rich import progress
from rich.console import Console

from batchyard.cli.output.text import printable
from batchyard.spec.times import format_duration

_MOST_NAMES_LISTED = 10
_EXIT_FOR_WRONG_USAGE = 2
_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR


def say(line: str) -> None:
    # sys.stderr is looked up on each call, because a progress bar replaces it in order to print lines above itself.
    sys.stderr.write(f"{printable(line)}\n")
    sys.stderr.flush()


def warn(warning: object) -> None:
    say(f"warning: {warning}")


def progress_printer() -> Callable[[str], None]:
    """Returns a `say` that drops a line if it repeats the one before. A wait reports the same thing on every poll."""
    # The cache holds only the last line, and a hit does not call `say`.
    return functools.lru_cache(maxsize=1)(say)


def confirm(question: str, *, yes: bool) -> None:
    """Ends the command unless the user agrees, or has agreed beforehand with --yes."""
    if yes:
        return
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        say(f"error: {question} There is no terminal to ask on, so nothing was done. Pass --yes to go ahead.")
        raise typer.Exit(_EXIT_FOR_WRONG_USAGE)
    try:
        is_agreed = typer.confirm(printable(question), err=True)
    except typer.Abort:
        # Ctrl-C at the question gets the same exit status as anywhere else.
        raise KeyboardInterrupt from None
    if not is_agreed:
        say("Nothing was done.")
        raise typer.Exit(1)


def write_verbatim(text: str, *, to_stderr: bool = False) -> None:
    """Writes a node's output without adding anything.

    A pipe gets the very bytes that the text was decoded from. A terminal gets only what is harmless.
    """
    stream = sys.stderr if to_stderr else sys.stdout
    if stream.isatty():
        stream.buffer.write(printable(text).encode())
    else:
        stream.buffer.write(text.encode(errors="surrogateescape"))
    stream.buffer.flush()


@contextlib.contextmanager
def progress_bar(*, in_bytes: bool = False) -> Iterator[Callable[..., None]]:
    """Gives a function that takes rich's `description`, `total`, `completed` and `advance`. A pipe gets no bar."""
    columns = [progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)]
    if in_bytes:
        columns += [progress.FileSizeColumn(), progress.TransferSpeedColumn()]
    else:
        columns.append(progress.TimeElapsedColumn())
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    update = functools.partial(bar.update, bar.add_task("", total=None))
    if sys.stderr.isatty():
        with bar:
            yield update
    else:
        yield update


def listed(names: Sequence[str]) -> str:
    """Joins the first few names into a list, and counts the rest."""
    text = ", ".join(names[:_MOST_NAMES_LISTED])
    if len(names) > _MOST_NAMES_LISTED:
        text += f" and {len(names) - _MOST_NAMES_LISTED:,} more"
    return text


def ago(timestamp: str) -> str:
    return f"{age(timestamp)} ago"


def age(timestamp: str) -> str:
    return rough_duration((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds())


def rough_duration(seconds: float) -> str:
    """Rounds down to the two largest units, as in 2d3h or 4m10s."""
    if seconds >= _DAY:
        smallest_unit = _HOUR
    elif seconds >= _HOUR:
        smallest_unit = _MINUTE
    else:
        smallest_unit = 1
    whole_units = max(seconds, 0) // smallest_unit
    return format_duration(timedelta(seconds=whole_units * smallest_unit))
