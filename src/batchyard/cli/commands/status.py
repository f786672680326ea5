"""The command `batchyard status`."""

import functools
import sys
from datetime import timedelta
from typing import Annotated

import typer

from batchyard.cli.advice import usage_errors
from batchyard.cli.options import AccountUrl, AsJson, Stack, after, duration_option, open_workspace


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Update it until Ctrl-C or --timeout.")] = False,
    check: Annotated[bool, typer.Option("--check", help="List what needs a person, and exit with 1 if any.")] = False,
    whole_account: Annotated[bool, typer.Option("--all", help="The account's other pools and jobs too.")] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="RULE[/NAME]", help="With --check: leave this out. Repeatable.")
    ] = None,
    threshold: Annotated[
        list[str] | None, typer.Option(metavar="RULE[/NAME]=DURATION", help="With --check: tune a rule. Repeatable.")
    ] = None,
    interval: Annotated[
        timedelta, duration_option("--interval", help="With --watch: the pause between updates.")
    ] = after("5s"),
    timeout: Annotated[timedelta, duration_option("--timeout", help="With --watch: stop after this.")] = after("24h"),
    as_json: AsJson = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Show pools, their hourly cost, jobs and quota on one screen."""
    if check and watch:
        raise typer.BadParameter("Give --check or --watch, not both.")
    if check:
        _check(stack, account_url, ignore or [], threshold or [], whole_account=whole_account, as_json=as_json)
        return
    if ignore or threshold:
        raise typer.BadParameter("--ignore and --threshold go only with --check.")

    from batchyard.cli.output import overview, terminal
    from batchyard.client.status import read_quota_limits, read_status, watch_status

    workspace = open_workspace(stack, account_url)
    limits = read_quota_limits(workspace)
    if limits.why_unknown:
        terminal.say(f"note: {limits.why_unknown}")

    # A watch that lasts no time yields a single status.
    duration = timeout if watch else timedelta(0)
    read_statuses = functools.partial(watch_status, workspace, limits, duration, interval, whole_account=whole_account)
    if as_json:
        overview.print_json(read_statuses())
    elif not sys.stdout.isatty():
        overview.print_lines(read_statuses())
    elif duration:
        overview.draw_live(read_statuses(most_jobs=overview.JOBS_ON_SCREEN, with_map=True))
    else:
        overview.draw_once(
            read_status(workspace, limits, most_jobs=overview.JOBS_ON_SCREEN, whole_account=whole_account)
        )


def _check(
    stack: str | None,
    account_url: str | None,
    ignored: list[str],
    thresholds: list[str],
    *,
    whole_account: bool,
    as_json: bool,
) -> None:
    """Does the work of `--check`: shows what needs a person, and exits with 1 if anything does."""
    from batchyard.cli.output.health import show_health
    from batchyard.client.health.check import check_health
    from batchyard.client.health.settings import Settings

    workspace = open_workspace(stack, account_url)
    with usage_errors():
        settings = Settings.read(workspace.config, ignored, thresholds)
    health = check_health(workspace, settings, whole_account=whole_account)
    show_health(health, as_json=as_json)
    if health.problems:
        raise typer.Exit(1)
