"""The commands of `batchyard import`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from batchyard.cli.output.text import printable

if TYPE_CHECKING:
    from batchyard.client.project.importing import Imported

app = typer.Typer(help="Make a stack config from another tool's, or from pools that exist.", no_args_is_help=True)

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The stack file to write.")]
Form = Annotated[Literal["text", "json"], typer.Option("--format", help="How to print the report.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the stack file.")]
_DEFAULT_OUTPUT = Path("Pulumi.imported.yaml")


@app.command()
def account(
    account_id: Annotated[str, typer.Argument(metavar="ID", help="The Batch account's resource id.")],
    output: Output = _DEFAULT_OUTPUT,
    form: Form = "text",
    force: Force = False,
) -> None:
    """Write a stack config that uses a Batch account, with a twin of each of its pools. Azure is only read."""
    from batchyard.cli.advice import usage_errors
    from batchyard.client.project.importing import import_account

    # A malformed ID is reported as wrong usage of the command.
    with usage_errors():
        imported = import_account(account_id, output, overwrite=force)
    _show(imported, output, form)


@app.command()
def pool(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE…", help="JSON from Azure, its CLI, a template or `terraform show -json`."),
    ],
    output: Output = _DEFAULT_OUTPUT,
    form: Form = "text",
    force: Force = False,
) -> None:
    """Turn the JSON of pools into a stack config, and report what became of each property."""
    from batchyard.client.project.importing import import_pools

    _show(import_pools(files, output, overwrite=force), output, form)


@app.command()
def shipyard(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Holds pool.yaml and Shipyard's other files.")],
    output: Output = Path("Pulumi.shipyard.yaml"),
    form: Form = "text",
    force: Force = False,
) -> None:
    """Turn Batch Shipyard's files into a stack config, and report what became of each key."""
    from batchyard.client.project.importing import import_shipyard

    _show(import_shipyard(folder, output, overwrite=force), output, form)


def _show(imported: "Imported", output: Path, form: str) -> None:
    from batchyard.cli.output.findings import finding_json, finding_text

    if form == "json":
        findings = [finding_json(finding) for finding in imported.findings]
        typer.echo(json.dumps({**imported.report.as_json(output), "findings": findings}, indent=1))
        return
    paragraphs = [imported.report.as_text(output)]
    if imported.findings:
        paragraphs.append("`batchyard check` finds:")
        paragraphs += [finding_text(finding) for finding in imported.findings]
    typer.echo(printable("\n\n".join(paragraphs)))
