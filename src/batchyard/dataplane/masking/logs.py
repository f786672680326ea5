"""Reads the end of a log for an error message, without its secrets and control characters."""

import contextlib
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from batchyard.dataplane.masking.secret_search import mask
from batchyard.dataplane.transport.client import Batch, path
from batchyard.errors import BatchyardError

__all__ = ["READ_BYTES", "log_tail", "mask", "masked_end", "masked_tail", "masking", "quoted_output"]

_SHOWN_CHARACTERS = 2000
_SHOWN_LINES = 20
READ_BYTES = 16_000
"""This much of a log's end is read. It is more than is shown, so that a secret at the edge is still recognised."""
_UNSURE_CHARACTERS = 1000
"""This much is dropped from the start of a read that began in the middle of a file. The read may have begun inside a
secret, and what is left of that may be too little to recognise."""


@contextlib.contextmanager
def masking(secrets: Iterable[str]) -> Iterator[None]:
    """Masks the secrets in any error that leaves the block, since Batch quotes a value that it refuses."""
    try:
        yield
    except BatchyardError as error:
        error.args = (mask(str(error), secrets),)
        raise


def log_tail(batch: Batch, file: str, secrets: Iterable[str] = ()) -> str:
    """Reads a log from its node, and returns its last few lines without secrets."""
    return masked_tail(batch.tail(file, READ_BYTES), [*secrets, *batch.secrets])


def masked_end(batch: Batch, file: str, size: int, secrets: Iterable[str]) -> str:
    """Returns up to the last `size` bytes of a file as text, without secrets. Unlike `log_tail`, it keeps all lines."""
    text = batch.tail(file, size)
    start = _UNSURE_CHARACTERS if len(text.encode()) >= size else 0
    return mask(text, [*secrets, *batch.secrets], start=start)


def masked_tail(text: str, secrets: Iterable[str]) -> str:
    """Returns the lines to show of a log whose last `READ_BYTES` have been read."""
    is_cut = len(text.encode()) >= READ_BYTES
    start = _UNSURE_CHARACTERS if is_cut else 0
    masked = mask(text, secrets, start=start)
    lines = [_printable(line) for line in masked[-_SHOWN_CHARACTERS:].splitlines()]
    return "\n".join(lines[-_SHOWN_LINES:]).strip("\n")


def _printable(line: str) -> str:
    return "".join(character for character in line if character.isprintable() or character == "\t")


def quoted_output(batch: Batch, files: str, secrets: Sequence[str], folder: str = "") -> str:
    """Quotes the end of a command's stderr, or else of its stdout, where many scripts report their failure.

    :param files: The path of the files of a task or node.
    :param folder: The folder among those that holds the command's logs.
    """
    prefix = f"{folder}/" if folder else ""
    # A node answers 403 for a file that it cannot open, which no wait for a role would mend.
    batch = batch.without_waiting()
    try:
        stderr = log_tail(batch, files + path(f"{prefix}stderr.txt"), secrets)
        stdout = log_tail(batch, files + path(f"{prefix}stdout.txt"), secrets)
    except BatchyardError:
        return "    Its output could not be read."
    if stderr:
        return _quoted("stderr", stderr)
    if stdout:
        return _quoted("stdout", stdout)
    return "    It wrote no output."


def _quoted(stream: str, text: str) -> str:
    # Without the predicate, blank lines would get no bar.
    return f"    End of {stream}:\n" + textwrap.indent(text, "      | ", predicate=lambda line: True)
