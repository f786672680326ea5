"""Arguments and options that several commands have."""

from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

import batchyard
from batchyard.cli.advice import usage_errors
from batchyard.errors import BatchyardError

if TYPE_CHECKING:
    from batchyard.client.files import IfExists
    from batchyard.client.workspace import Workspace
    from batchyard.outputs import StackOutputs


_saved_outputs: ContextVar[Path | None] = ContextVar("saved_outputs", default=None)
"""The file that --outputs names. That option comes before the command, so it is kept here for `open_workspace`."""


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"batchyard {batchyard.__version__}")
        raise typer.Exit


def take_common_options(
    outputs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar="BATCHYARD_OUTPUTS",
            help="A saved `pulumi stack output --json`, for use without access to the stack.",
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    # typer runs this before every command. `version` is unused, since its callback has already printed and exited.
    _saved_outputs.set(outputs)


def open_workspace(stack: str | None, account_url: str | None) -> "Workspace":
    """Opens the stack that --stack names, or else --outputs, --account-url or the selected stack.

    If --account-url is given beside one of the first two, it must mean the same account.
    """
    from batchyard.cli.output import terminal
    from batchyard.client.local.pulumi_cli import PulumiStack
    from batchyard.client.saved_outputs import read_saved_outputs
    from batchyard.client.workspace import Workspace
    from batchyard.dataplane.transport.option_names import OptionNames

    # Errors name the option that helps. Without these, they would name the arguments of the Python client.
    flags = OptionNames(
        retry="`batchyard job retry {job}`",
        repair="`batchyard pool repair {pool}`",
        again="--again",
        timeout="--timeout",
        recreate="--recreate",
        only_failed="--only-failed",
        follow="--follow",
        folder="--to",
        overwrite="--overwrite",
        skip_existing="--skip-existing",
    )
    progress = terminal.progress_printer()
    outputs_file = _saved_outputs.get()
    with usage_errors():
        if outputs_file and not stack:
            return Workspace.from_outputs(read_saved_outputs(outputs_file), progress, flags, expected_url=account_url)
        if account_url and not stack:
            return Workspace.from_account(account_url, progress, flags)
        return Workspace.from_stack(PulumiStack(stack), progress, flags, expected_url=account_url)


def if_file_exists(*, overwrite: bool, skip_existing: bool) -> "IfExists":
    if overwrite and skip_existing:
        raise typer.BadParameter("Give --overwrite or --skip-existing, not both.")
    if overwrite:
        return "overwrite"
    if skip_existing:
        return "skip"
    return "refuse"


def complete_pools(ctx: typer.Context, incomplete: str) -> list[str]:
    outputs = _outputs_for_completion(ctx)
    if outputs is None:
        return []
    return [name for name in outputs.pools if name.startswith(incomplete)]


def complete_jobs(ctx: typer.Context, incomplete: str) -> list[str]:
    outputs = _outputs_for_completion(ctx)
    if outputs is None:
        return []
    return [name for name in outputs.jobs if name.startswith(incomplete)]


def _outputs_for_completion(ctx: typer.Context) -> "StackOutputs | None":
    """Returns the stack's outputs, or None if they cannot be read.

    An error must not be printed into the line that the user is typing.
    """
    from batchyard.client.local.pulumi_cli import PulumiStack

    try:
        return PulumiStack(ctx.params.get("stack")).read_outputs()
    except BatchyardError:
        return None


def duration_option(*names: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, parser=_parse_duration, metavar="DURATION", help=help)
    return option


def after(text: str) -> timedelta:
    """Returns the default for a `duration_option`, as in `timeout: Timeout = after("1h")`.

    It stays text until typer parses it, so that the help shows it as it is typed. The cast is for the type checker.
    """
    return cast(timedelta, text)


def _parse_duration(text: str) -> timedelta:
    from batchyard.spec.base import Invalid
    from batchyard.spec.times import parse_duration

    try:
        return parse_duration(text)
    except Invalid as problem:
        raise typer.BadParameter(str(problem)) from None


Stack = Annotated[
    str | None, typer.Option("--stack", "-s", metavar="NAME", help="The Pulumi stack. By default the selected one.")
]
AccountUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="BATCHYARD_ACCOUNT_URL", help="A Batch account, in place of a stack."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until it is done.")]
Timeout = Annotated[timedelta, duration_option("--timeout", help="How long to wait at most.")]
Pool = Annotated[
    str, typer.Argument(metavar="POOL", help="Its name in the config, or its id.", autocompletion=complete_pools)
]
Job = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.", autocompletion=complete_jobs)]
NODE_HELP = "Its index in `pool nodes`, its id, or the start of its id."
Node = Annotated[str, typer.Argument(metavar="NODE", help=NODE_HELP)]
AnyNode = Annotated[str | None, typer.Argument(metavar="[NODE]", help=NODE_HELP)]
"""This is `Node` for a command that chooses a node itself if none is given."""
RunningTasks = Annotated[
    Literal["wait", "requeue", "terminate"], typer.Option("--tasks", help="What happens to running tasks.")
]
TargetFolder = Annotated[Path, typer.Option("--to", "-o", metavar="DIR", help="The folder to save in.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]
SkipExisting = Annotated[bool, typer.Option("--skip-existing", help="Keep files that exist, and go on.")]
