"""The command `batchyard roles`."""

from pathlib import Path
from typing import Annotated

import typer

from batchyard.cli.advice import usage_errors
from batchyard.cli.options import AsJson, Stack


def roles(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The stack file.")] = None,
    as_json: AsJson = False,
    as_az: Annotated[bool, typer.Option("--az", help="Print the `az` commands that assign them.")] = False,
    stack: Stack = None,
) -> None:
    """List each role assignment that a stack needs, and why."""
    from batchyard.cli.output import tables, terminal
    from batchyard.cli.output.roles import COLUMNS, as_row, az_script
    from batchyard.client.roles import list_roles

    if as_json and as_az:
        raise typer.BadParameter("Give --json or --az, not both.")
    # A file and --stack may be given together. The roles then come from the file, and their ids from that stack.
    with usage_errors():
        listed = list_roles(file, stack)
    if as_az:
        typer.echo(az_script(listed.roles), nl=False)
    else:
        tables.show(map(as_row, listed.roles), COLUMNS, as_json=as_json, if_none="The stack needs no role assignment.")
    for note in listed.notes:
        terminal.say(f"note: {note}")
