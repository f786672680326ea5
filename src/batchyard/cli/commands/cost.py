"""The command `batchyard cost`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from batchyard.cli.advice import usage_errors


def cost(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The stack file.")] = None,
    stack: Annotated[str | None, typer.Option("--stack", "-s", metavar="NAME", help="Or the stack's name.")] = None,
    form: Annotated[Literal["text", "json", "markdown"], typer.Option("--format", help="How to print.")] = "text",
    update: Annotated[
        bool, typer.Option("--update-prices", help="First fetch today's prices into a file of the project.")
    ] = False,
) -> None:
    """Show the least and the most that a stack costs a month, at list prices."""
    from batchyard.cli.output import terminal
    from batchyard.cli.output.cost import estimate_json, estimate_markdown, estimate_text
    from batchyard.client.project.costing import estimate_stack, read_stack, update_prices
    from batchyard.client.project.stack_files import chosen_stack_file

    if file and stack:
        raise typer.BadParameter("Give a file or --stack, not both.")
    with usage_errors():
        priced_stack = read_stack(file or chosen_stack_file(stack))
    if update:
        written = update_prices(priced_stack)
        terminal.say(f"Wrote {os.path.relpath(written)}. Commit it, so that everyone gets the same figures.")
    render = {"text": estimate_text, "json": estimate_json, "markdown": estimate_markdown}[form]
    typer.echo(render(estimate_stack(priced_stack)))
