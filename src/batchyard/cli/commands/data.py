"""The commands under `batchyard data`."""

from pathlib import Path
from typing import Annotated

import typer

from batchyard.cli.advice import usage_errors
from batchyard.cli.options import AsJson, Stack, TargetFolder, open_workspace

app = typer.Typer(help="Upload, download and list the files in the stack's blob containers.", no_args_is_help=True)

_PLACE = "CONTAINER[/PREFIX]"
Source = Annotated[str, typer.Argument(metavar=_PLACE, help="A container, a folder in it, or one blob.")]


@app.command()
def upload(
    path: Annotated[Path, typer.Argument(metavar="PATH", exists=True, help="A file, or a folder of files.")],
    destination: Annotated[str, typer.Argument(metavar=_PLACE, help="A container, or a folder in it.")],
    stack: Stack = None,
) -> None:
    """Upload a file or a folder. What is unchanged is skipped, and a blob that differs is replaced."""
    from batchyard.cli.output.transfers import transfer_with_progress
    from batchyard.client import data

    workspace = open_workspace(stack, account_url=None)
    with usage_errors():
        transfer_with_progress(lambda show: data.upload(workspace, path, destination, show), "Uploaded", destination)


@app.command()
def download(source: Source, to: TargetFolder = Path(), stack: Stack = None) -> None:
    """Download a blob or a folder. What is unchanged is skipped, and a file that differs is replaced."""
    from batchyard.cli.output.transfers import transfer_with_progress
    from batchyard.client import data

    workspace = open_workspace(stack, account_url=None)
    with usage_errors():
        transfer_with_progress(lambda show: data.download(workspace, source, to, show), "Downloaded", str(to))


@app.command("list")
def list_blobs(source: Source, as_json: AsJson = False, stack: Stack = None) -> None:
    """List the blobs in a container or a folder, and in all folders below it."""
    from batchyard.cli.output.transfers import show_blobs
    from batchyard.client import data

    with usage_errors():
        blobs = data.list_data(open_workspace(stack, account_url=None), source)
    show_blobs(blobs, source, as_json=as_json)
