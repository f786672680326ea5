"""Shows blobs, and the progress and result of a transfer to or from storage."""

from collections.abc import Callable, Iterable

from rich.filesize import decimal

from batchyard.cli.output import columns, tables, terminal
from batchyard.cli.output.tables import View
from batchyard.client.data import Blob, OnTransfer, TransferIncomplete, TransferProgress, Transferred


def show_blobs(blobs: Iterable[Blob], source: str, *, as_json: bool) -> None:
    tables.show(map(_row, blobs), columns.FILES, as_json=as_json, if_none=f"There is nothing at {source}.")


def _row(blob: Blob) -> View:
    return {
        "name": blob.name,
        "size": blob.size,
        "modified": f"{blob.modified:%Y-%m-%dT%H:%M:%SZ}",
        "md5": blob.md5.hex() if blob.md5 else None,
    }


def transfer_with_progress(transfer: Callable[[OnTransfer], Transferred], verb: str, destination: str) -> None:
    """Runs the transfer under a progress bar, and says what it did, even if some of its files failed.

    :param verb: The word that begins the summary, such as "Uploaded".
    """
    try:
        with terminal.progress_bar(in_bytes=True) as update:

            def show(progress: TransferProgress) -> None:
                files = f"{progress.files_done:,} of {progress.files_total:,} file(s)"
                update(completed=progress.bytes_done, total=progress.bytes_total, description=files)

            transferred = transfer(show)
    except TransferIncomplete as error:
        terminal.say(_summary(error.transferred, verb, destination))
        raise
    terminal.say(_summary(transferred, verb, destination))


def _summary(transferred: Transferred, verb: str, destination: str) -> str:
    summary = f"{verb} {transferred.files:,} file(s) to {destination} ({decimal(transferred.bytes)})."
    if transferred.skipped:
        summary += f" Skipped {transferred.skipped:,} unchanged."
    return summary
