"""The commands under `batchyard pool`."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from batchyard.cli.options import (
    AccountUrl,
    AsJson,
    Pool,
    RunningTasks,
    Stack,
    Timeout,
    Wait,
    Yes,
    after,
    complete_pools,
    duration_option,
    open_workspace,
)

if TYPE_CHECKING:
    from batchyard.client.workspace import Workspace

app = typer.Typer(help="List, wait for, resize and repair pools.", no_args_is_help=True)

_MOST_NODES = 100_000
"""The Python client's `resize` has the same bound."""

NodeCount = Annotated[int | None, typer.Option(min=0, max=_MOST_NODES, help="By default as it is.")]


@app.command("list")
def list_pools(as_json: AsJson = False, stack: Stack = None, account_url: AccountUrl = None) -> None:
    """List the pools."""
    from batchyard.cli.output import columns, tables
    from batchyard.client import pools

    views = pools.list_pools(open_workspace(stack, account_url))
    tables.show(views, columns.POOLS, as_json=as_json, if_none="There are no pools.")


@app.command()
def nodes(pool: Pool, as_json: AsJson = False, stack: Stack = None, account_url: AccountUrl = None) -> None:
    """List a pool's nodes, oldest first."""
    from batchyard.cli.output import columns, tables
    from batchyard.client.nodes import list_nodes

    workspace = open_workspace(stack, account_url)
    views = [node.view for node in list_nodes(workspace, workspace.pool_id(pool))]
    tables.show(views, columns.NODES, as_json=as_json, if_none=f"{pool} has no nodes.")


@app.command()
def top(pool: Pool, as_json: AsJson = False, stack: Stack = None, account_url: AccountUrl = None) -> None:
    """Show the CPU, memory, disk and GPU load of a pool that has nodeMetrics, and whether it is too large."""
    from batchyard.cli.output.pool_top import show_top
    from batchyard.client.node_metrics import read_pool_load
    from batchyard.client.pool_top import top_view

    show_top(pool, top_view(read_pool_load(open_workspace(stack, account_url), pool)), as_json=as_json)


@app.command()
def wait(
    pool: Pool,
    min_ready: Annotated[int, typer.Option(metavar="PERCENT", min=1, max=100, help="The share that must work.")] = 100,
    timeout: Timeout = after("30m"),
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Wait until a pool's nodes work. It repairs nothing."""
    _wait_for(open_workspace(stack, account_url), pool, timeout, min_ready)


@app.command()
def resize(
    pool: Pool,
    dedicated: NodeCount = None,
    spot: NodeCount = None,
    tasks: RunningTasks = "wait",
    stop_autoscale: Annotated[bool, typer.Option("--stop-autoscale", help="Switch the pool's formula off.")] = False,
    wait: Wait = False,
    timeout: Timeout = after("30m"),
    yes: Yes = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Set a pool's number of nodes. The next `pulumi up` may undo it."""
    if dedicated is None and spot is None:
        raise typer.BadParameter("Give --dedicated, --spot or both.")
    from batchyard.cli.output import terminal
    from batchyard.client.pools import plan_resize, start_resize

    workspace = open_workspace(stack, account_url)
    plan = plan_resize(workspace, pool, dedicated=dedicated, spot=spot, stop_autoscale=stop_autoscale)
    if plan.nodes_leaving:
        question = f"Remove {plan.nodes_leaving} node(s) of {pool} with their files (running tasks: {tasks})?"
        terminal.confirm(question, yes=yes)
    start_resize(workspace, plan, tasks)
    if workspace.owns_pool(plan.pool_id):
        name = workspace.pool_name(plan.pool_id)
        outlook = f"The next `pulumi up` may undo this: to keep it, set pools.{name}.nodes."
    else:
        outlook = "The stack did not make this pool, so no deploy of it undoes this."
    terminal.say(
        f"{pool} is resizing to {plan.after.dedicated} dedicated and {plan.after.spot} Spot node(s). {outlook}"
    )
    if wait:
        _wait_for(workspace, pool, timeout)


@app.command()
def repair(
    pools: Annotated[
        list[str] | None,
        typer.Argument(metavar="POOL...", help="Names in the config, or ids.", autocompletion=complete_pools),
    ] = None,
    every_pool: Annotated[bool, typer.Option("--all", help="Repair all the stack's pools.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Also try nodes that earlier repairs gave up on.")] = False,
    timeout: Annotated[
        timedelta | None, duration_option("--timeout", help="How long to wait. By default readiness.timeout.")
    ] = None,
    as_json: AsJson = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Reboot or replace failed nodes, and repeat failed resizes. It ends no task, and is safe beside a deploy."""
    if bool(pools) == every_pool:
        raise typer.BadParameter("Name the pools, or pass --all.")
    from batchyard.cli.output import columns, tables, terminal
    from batchyard.client.repairing import repair_pools

    views = repair_pools(open_workspace(stack, account_url), pools or None, timeout=timeout, again=again)
    tables.show(views, columns.REPAIRS, as_json=as_json, if_none="There are no pools that batchyard has made.")
    for view in views:
        if view["leftAlone"]:
            terminal.say(f"{view['name']} was left alone. {view['leftAlone']}")
        if view["error"]:
            terminal.say(f"error: {view['error']}")
    if not all(view["ok"] for view in views):
        raise typer.Exit(1)


def _wait_for(workspace: "Workspace", pool: str, timeout: timedelta, min_ready_percent: int = 100) -> None:
    from batchyard.cli.output import terminal
    from batchyard.client.pools import wait_for_pool

    with terminal.progress_bar() as update:

        def show(usable_nodes: int, target: int) -> None:
            update(completed=usable_nodes, total=target)

        wait_for_pool(workspace, pool, timeout, min_ready_percent=min_ready_percent, on_progress=show)
    terminal.say(f"{pool} is ready.")
