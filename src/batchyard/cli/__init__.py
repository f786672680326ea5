"""The `batchyard` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from batchyard.cli import new, sandbox
from batchyard.errors import BatchyardError

app = typer.Typer(
    help="Azure Batch environments as one Pulumi stack config.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(new.new)
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    try:
        app()
    except BatchyardError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
