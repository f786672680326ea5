"""The command `batchyard recover`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from batchyard.cli.options import Stack, Timeout, Yes, after

if TYPE_CHECKING:
    from batchyard.recovery.plan import Step

_WHAT_NEXT = "Run `pulumi up`, with the new or the old config, or `pulumi destroy`."


def recover(yes: Yes = False, timeout: Timeout = after("30m"), stack: Stack = None) -> None:
    """Put the stack's state right after a deploy was killed or cancelled."""
    from batchyard.cli.output import terminal
    from batchyard.client import recovering
    from batchyard.client.local.pulumi_cli import PulumiStack

    def confirm_unlocking() -> None:
        terminal.confirm("A deploy that is still running must not be recovered. Has every deploy ended?", yes=yes)

    def confirm_plan(steps: Sequence["Step"]) -> None:
        for step in steps:
            marker = "!" if step.needs_a_person else " "
            terminal.write_verbatim(f"{marker} {step.entry.label}: {step.text}\n")
        if any(step.needs_a_person for step in steps):
            terminal.write_verbatim("A line that starts with ! names a resource that is left for you to look at.\n")
        terminal.confirm("Put the state right in this way?", yes=yes)

    outcome = recovering.recover(
        PulumiStack(stack),
        timeout,
        progress=terminal.progress_printer(),
        before_unlocking=confirm_unlocking,
        before_changing=confirm_plan,
    )
    if outcome is recovering.Outcome.RECOVERED:
        typer.echo(f"Recovered. {_WHAT_NEXT}")
    elif outcome is recovering.Outcome.UNLOCKED:
        typer.echo(f"Unlocked the stack. No step was left unfinished. {_WHAT_NEXT}")
    else:
        typer.echo("Nothing was interrupted.")
