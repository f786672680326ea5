"""The `batchyard` command.

A module in `commands` parses its arguments, calls `batchyard.client`, and hands the result to `output` to draw. Each
command imports what it needs of `client` and `output` only when it runs, so that `--help` is quick.
"""

import os
import sys

import typer

from batchyard.cli.advice import with_advice
from batchyard.cli.commands import (
    autoscale,
    cost,
    data,
    doctor,
    firewall,
    images,
    importing,
    job,
    login,
    new,
    node,
    pool,
    recover,
    review,
    roles,
    sandbox,
    slurm,
    status,
    task,
    usage,
)
from batchyard.cli.options import take_common_options
from batchyard.cli.output.text import printable
from batchyard.errors import BatchyardError

_INTERRUPTED = 130
"""typer ends with this status after Ctrl-C."""

app = typer.Typer(
    help="Azure Batch environments as one Pulumi stack config.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(take_common_options)
app.command()(new.new)
app.command()(review.check)
app.command()(cost.cost)
app.command()(roles.roles)
app.command()(doctor.doctor)
app.command()(firewall.firewall)
app.command()(review.report)
app.command()(status.status)
app.command()(usage.usage)
app.command()(recover.recover)
app.command()(images.images)
app.command(cls=login.WithRemoteCommand)(login.ssh)
app.command()(login.tunnel)
app.add_typer(importing.app, name="import")
app.add_typer(pool.app, name="pool")
app.add_typer(node.app, name="node")
app.add_typer(job.app, name="job")
app.add_typer(task.app, name="task")
app.add_typer(data.app, name="data")
app.add_typer(slurm.app, name="slurm")
app.add_typer(autoscale.app, name="autoscale")
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    try:
        app()
    except BatchyardError as error:
        typer.echo(f"error: {printable(with_advice(error))}", err=True)
        sys.exit(1)
    except OSError as error:
        # Standard output may go to a disk that is full. A normal exit would try to flush it once more, and fail again.
        typer.echo(f"error: {error}", err=True)
        os._exit(1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            # A normal exit would wait for every thread that still has a request under way.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
