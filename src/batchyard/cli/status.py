"""`batchyard status` and `batchyard images`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from batchyard.cli.options import AccountUrl, AsJson, Stack, Timeout, after, duration_option, workspace
from batchyard.cli.text import one_line


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")] = False,
    interval: Annotated[timedelta, duration_option("--interval", help="The pause between updates.")] = after("5s"),
    timeout: Timeout = after("24h"),
    as_json: AsJson = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Show pools, jobs and quota on one screen."""
    from batchyard.cli import overview

    overview.show(workspace(stack, account_url), timeout if watch else timedelta(0), interval, as_json=as_json)


def images(
    words: Annotated[list[str] | None, typer.Argument(metavar="[FILTER]...", help="Words that it must hold.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Also unverified images, and those past their end.")] = False,
    as_json: AsJson = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """List the account's verified images, newest first, as config to paste."""
    from batchyard.cli import columns, terminal
    from batchyard.dataplane.views import image_views

    today, wanted = datetime.now(UTC).date().isoformat(), " ".join(words or []).lower().split()
    rows = [
        image
        for image in image_views(workspace(stack, account_url).batch.list("/supportedimages"))
        if every or (image["verified"] and (image["endOfLife"] or today) >= today)
        if all(word in " ".join(text for text in image.values() if isinstance(text, str)) for word in wanted)
    ]
    if as_json or not rows:
        terminal.show(rows, (), as_json=as_json, if_none="No image matches. Try fewer words, or --all.")
    else:
        typer.echo("\n".join(one_line(columns.image_line(image)) for image in rows))
