"""The commands under `batchyard task`."""

import itertools
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from batchyard.cli.options import (
    AccountUrl,
    AsJson,
    Job,
    Overwrite,
    SkipExisting,
    Stack,
    TargetFolder,
    Timeout,
    Yes,
    after,
    if_file_exists,
    open_workspace,
)
from batchyard.errors import BatchyardError

if TYPE_CHECKING:
    from batchyard.client.jobs.tasks import TaskEnding
    from batchyard.client.workspace import Workspace
    from batchyard.dataplane.jobs.attempts import Attempts

app = typer.Typer(help="List and stop tasks, and read their logs and files.", no_args_is_help=True)

State = Annotated[
    Literal["queued", "active", "running", "completed", "succeeded", "failed"] | None,
    typer.Option(help="Only tasks in this state. `active` is Batch's word for queued."),
]
Prefix = Annotated[str | None, typer.Option(metavar="TEXT", help="Only tasks whose ids start with this.")]
Tasks = Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", help="Task ids.")]
Every = Annotated[bool, typer.Option("--all", help="Every task of the job.")]
_PATTERN_HELP = "A file or folder in the task's folder or working directory. * and ** match."
Patterns = Annotated[list[str] | None, typer.Argument(metavar="[GLOB]...", help=_PATTERN_HELP)]


@app.command("list")
def list_tasks(
    job: Job,
    state: State = None,
    prefix: Prefix = None,
    node: Annotated[str | None, typer.Option("--node", metavar="NODE", help="Only on this node.")] = None,
    exit_code: Annotated[int | None, typer.Option(metavar="N", help="Only tasks that ended with this.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="At most this many.")] = None,
    as_json: AsJson = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """List a job's tasks."""
    from batchyard.cli.output import columns, tables
    from batchyard.client.jobs import tasks
    from batchyard.client.jobs.lookup import find_job

    workspace = open_workspace(stack, account_url)
    attempts = find_job(workspace, job)
    views = tasks.list_tasks(workspace, attempts, tasks.TaskFilter(state, prefix), exit_code=exit_code, node=node)
    tables.show(itertools.islice(views, limit), columns.TASKS, as_json=as_json, if_none="No task matches.")


@app.command()
def terminate(
    job: Job,
    tasks: Tasks = None,
    every: Every = False,
    state: State = None,
    prefix: Prefix = None,
    yes: Yes = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """End tasks, on every node that they run on. They count as failed."""
    _require_choice(tasks, has_filter=bool(every or state or prefix))
    from batchyard.cli.output import terminal
    from batchyard.client.jobs.lookup import find_job
    from batchyard.client.jobs.tasks import TaskEnding, TaskFilter

    workspace = open_workspace(stack, account_url)
    attempts = find_job(workspace, job)
    ending = TaskEnding(workspace, attempts, tasks or [], TaskFilter(state, prefix), delete=False)
    if not ending.task_ids:
        terminal.say("No unfinished task matches.")
        return
    terminal.confirm(f"Terminate {_describe_tasks(attempts.name, ending.task_ids)}?", yes=yes)
    _end_with_progress(ending)
    terminal.say(f"Terminated {len(ending.task_ids):,} task(s).")


@app.command()
def delete(
    job: Job,
    tasks: Tasks = None,
    every: Every = False,
    state: State = None,
    prefix: Prefix = None,
    yes: Yes = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """End tasks, and delete them with their files."""
    _require_choice(tasks, has_filter=bool(every or state or prefix))
    from batchyard.cli.output import terminal
    from batchyard.client.jobs.lookup import find_job
    from batchyard.client.jobs.tasks import TaskEnding, TaskFilter

    workspace = open_workspace(stack, account_url)
    attempts = find_job(workspace, job)
    ending = TaskEnding(workspace, attempts, tasks or [], TaskFilter(state, prefix), delete=True)
    if not ending.task_ids:
        terminal.say("No task matches.")
        return
    # A deploy adds a deleted task again only if the job's metadata notes that the task had not succeeded.
    if ending.left_out_of_note:
        terminal.warn(
            f"The job's metadata has no room to name {ending.left_out_of_note:,} of those that have not "
            "succeeded, so no deploy will add them again. To avoid that, delete them by --state."
        )
    terminal.confirm(f"Delete {_describe_tasks(attempts.name, ending.task_ids)}, with their files?", yes=yes)
    added_by_next_deploy = _end_with_progress(ending)
    terminal.say(f"Deleted {len(ending.task_ids):,} task(s).")
    if added_by_next_deploy:
        terminal.say(
            f"The stack declares {added_by_next_deploy:,} of them that had not succeeded. The next `pulumi up` adds "
            "those again, unless you take them out of the config or the job ends first."
        )


def _require_choice(task_ids: list[str] | None, *, has_filter: bool) -> None:
    """Raises unless the tasks are chosen in exactly one way: by id, or by a filter.

    `--all` counts as a filter that leaves nothing out. It is needed only here, so that giving no choice is an error.
    """
    if (task_ids and has_filter) or not (task_ids or has_filter):
        raise typer.BadParameter("Give task ids, or else --state, --prefix or --all.")


def _describe_tasks(job_id: str, task_ids: list[str]) -> str:
    from batchyard.cli.output import terminal

    return f"{len(task_ids):,} task(s) of {job_id}: {terminal.listed(task_ids)}"


def _end_with_progress(ending: "TaskEnding") -> int:
    """Ends the tasks behind a progress bar. Returns how many of them the next deploy adds again."""
    from batchyard.cli.output import terminal

    total = len(ending.task_ids)
    with terminal.progress_bar() as update:
        return ending.run(on_ended=lambda: update(advance=1, total=total))


@app.command()
def logs(
    job: Job,
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="By default the first that is running.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the task ends, and fail if the task fails.")
    ] = False,
    file: Annotated[str | None, typer.Option(metavar="PATH", help="Only this file, such as wd/run.log.")] = None,
    state: State = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="With --state, at most this many tasks.")] = 10,
    timeout: Timeout = after("24h"),
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Print a task's stdout and stderr, or those of the tasks in a state."""
    if state and (task or follow):
        raise typer.BadParameter("Give --state without a task and without --follow.")
    from batchyard.cli.output.logs import print_log
    from batchyard.client.jobs.lookup import find_job
    from batchyard.client.jobs.tasks import read_task
    from batchyard.client.logs import follow_task_log, read_task_log

    workspace = open_workspace(stack, account_url)
    attempts = find_job(workspace, job)
    if state:
        _print_logs_in_state(workspace, attempts, state, file, limit)
        return
    if task is None:
        # Only `--follow` waits for a task to start.
        task = choose_task_to_show(workspace, attempts, timeout if follow else timedelta(0))
    if not follow:
        print_log(read_task_log(workspace, attempts, task, file))
        return
    print_log(follow_task_log(workspace, attempts, task, timeout, file))
    ended = read_task(workspace, attempts, task)
    if ended["state"] != "failed":
        return
    if ended["exitCode"]:
        raise BatchyardError(f"The task {ended['id']} failed with exit code {ended['exitCode']}.")
    raise BatchyardError(f"The task {ended['id']} failed. {ended['failure']}")


def _print_logs_in_state(
    workspace: "Workspace", attempts: "Attempts", state: str, file: str | None, limit: int
) -> None:
    """Prints the logs of the first `limit` tasks in a state.

    A task without logs does not keep the others from being shown, but fails the command.
    """
    from batchyard.cli.output import terminal
    from batchyard.cli.output.logs import print_log
    from batchyard.client.jobs import tasks as job_tasks
    from batchyard.client.logs import read_task_log

    # One task more than the limit is listed, to learn whether any are left out.
    tasks = list(itertools.islice(job_tasks.list_tasks(workspace, attempts, job_tasks.TaskFilter(state)), limit + 1))
    has_shown_every_log = True
    for task in tasks[:limit]:
        terminal.say(f"Task {task['id']}:")
        try:
            print_log(read_task_log(workspace, attempts, task["id"], file))
        except BatchyardError as error:
            terminal.say(str(error))
            has_shown_every_log = False
    if not tasks:
        terminal.say("No task matches.")
    if len(tasks) > limit:
        terminal.say(f"These are the first {limit:,}. Raise --limit to see more.")
    if not has_shown_every_log:
        raise typer.Exit(1)


def choose_task_to_show(workspace: "Workspace", attempts: "Attempts", timeout: timedelta) -> str:
    """Chooses a task for a user who has named none, and says which one the logs are from."""
    from batchyard.cli.output import terminal
    from batchyard.client.logs import task_to_show

    task_id = task_to_show(workspace, attempts, timeout)
    terminal.say(f"Task {task_id}:")
    return task_id


@app.command()
def files(
    job: Job,
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's id.")],
    patterns: Patterns = None,
    as_json: AsJson = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """List a task's files."""
    from batchyard.cli.output.files import show_files
    from batchyard.client.files import list_task_files
    from batchyard.client.jobs.lookup import find_job

    workspace = open_workspace(stack, account_url)
    show_files(list_task_files(workspace, find_job(workspace, job), task, patterns or []), as_json=as_json)


@app.command()
def download(
    job: Job,
    task: Annotated[
        str | None, typer.Argument(metavar="[TASK]", help="By default all that have ended, each into a folder.")
    ] = None,
    patterns: Patterns = None,
    more_patterns: Annotated[
        list[str] | None,
        typer.Option(
            "--files",
            metavar="GLOB",
            help="Only the files that match. Unlike a bare GLOB, it needs no TASK. Repeatable.",
        ),
    ] = None,
    state: State = None,
    prefix: Prefix = None,
    to: TargetFolder = Path(),
    overwrite: Overwrite = False,
    skip_existing: SkipExisting = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Download the files of a task, or of a whole job."""
    if task and (state or prefix):
        raise typer.BadParameter("Give a task, or else --state or --prefix.")
    from batchyard.cli.output import terminal
    from batchyard.cli.output.files import download_with_progress
    from batchyard.client.errors import HOW_TO_KEEP_FILES
    from batchyard.client.files import ChosenFile, choose_job_files, choose_task_files
    from batchyard.client.jobs.lookup import find_job
    from batchyard.client.jobs.tasks import TaskFilter

    workspace = open_workspace(stack, account_url)
    attempts = find_job(workspace, job)
    all_patterns = (patterns or []) + (more_patterns or [])
    tasks_without_files: list[str] = []
    chosen: Iterable[ChosenFile]
    if task:
        chosen = choose_task_files(workspace, attempts, task, all_patterns)
    else:
        task_filter = TaskFilter(state, prefix)
        chosen = choose_job_files(workspace, attempts, task_filter, all_patterns, on_gone=tasks_without_files.append)
    try:
        download_with_progress(workspace, chosen, to, if_file_exists(overwrite=overwrite, skip_existing=skip_existing))
    finally:
        # This is said after a failed download too, since it may be the reason why no file matched.
        if tasks_without_files:
            names = terminal.listed(tasks_without_files)
            terminal.say(
                f"{len(tasks_without_files):,} task(s) have no files any more, as their nodes are gone: {names}\n"
                + HOW_TO_KEEP_FILES
            )
    if tasks_without_files:
        raise typer.Exit(1)
