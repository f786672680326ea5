"""The commands under `batchyard job`."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from batchyard.cli.advice import usage_errors
from batchyard.cli.commands.task import choose_task_to_show
from batchyard.cli.options import (
    AccountUrl,
    AsJson,
    Job,
    RunningTasks,
    Stack,
    TargetFolder,
    Timeout,
    Wait,
    Yes,
    after,
    complete_jobs,
    complete_pools,
    duration_option,
    open_workspace,
)

if TYPE_CHECKING:
    from batchyard.client.jobs.control import Action, StateChange
    from batchyard.client.jobs.submission import Submitted, Submitter
    from batchyard.client.workspace import Workspace
    from batchyard.dataplane.jobs.attempts import Attempts
    from batchyard.dataplane.jobs.outcome import Outcome
    from batchyard.dataplane.jobs.retrying import Retried

app = typer.Typer(help="Submit, wait for and control jobs.", no_args_is_help=True)

_MOST_TASKS_PRICED = 50_000
"""Pricing a job takes a request for each thousand tasks, one after another, which must not hold up a wait for long."""
_WHEN_BEGUN = {"disable": "disabling", "enable": "enabling", "terminate": "terminating", "delete": "deleting"}
_WHEN_DONE = {"disable": "disabled", "enable": "enabled", "terminate": "terminated", "delete": "deleted"}

Jobs = Annotated[list[str] | None, typer.Argument(metavar="[JOB]...", help="Job ids.", autocompletion=complete_jobs)]
Every = Annotated[bool, typer.Option("--all", help="The stack's jobs, and those of others on its pools.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", "-l", metavar="NAME[=VALUE]", help="Jobs with this label. Repeatable.")
]


@app.command()
def submit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A job, as under `batchyard:jobs`.")],
    job_id: Annotated[str | None, typer.Option("--id", metavar="JOB", help="By default the file's name.")] = None,
    pool: Annotated[str | None, typer.Option(help="In place of the file's.", autocompletion=complete_pools)] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", "-l", metavar="NAME=VALUE", help="Add a label.")
    ] = None,
    recreate: Annotated[bool, typer.Option("--recreate", help="Delete the job if it exists, and run it all.")] = False,
    only_failed: Annotated[
        bool, typer.Option("--only-failed", help="Run only the tasks that have not succeeded in the job so far.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for its tasks, and fail if one fails.")] = False,
    tail: Annotated[bool, typer.Option("--tail", help="Follow the first task's logs, and then wait.")] = False,
    timeout: Annotated[timedelta | None, duration_option("--timeout", help="By default its `waitTimeout`.")] = None,
    yes: Yes = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Submit a job. Run again, it adds what is missing or changed."""
    if recreate and only_failed:
        raise typer.BadParameter("Give --recreate or --only-failed, not both.")
    from batchyard.cli.output.logs import print_log
    from batchyard.client.jobs.job_file import parse_job, read_job_file
    from batchyard.client.jobs.lookup import find_job
    from batchyard.client.jobs.submission import submit_job
    from batchyard.client.logs import follow_task_log

    with usage_errors():
        content = read_job_file(file, pool, labels or [])
        workspace = open_workspace(stack, account_url)
        job = parse_job(workspace, job_id or file.stem, content, file)
    if timeout is None:
        timeout = job.spec.wait_timeout
    waits = wait or tail or job.spec.wait
    submitter = _submitter(timeout if waits else None, yes=yes)
    submitted = submit_job(workspace, job, submitter, recreate=recreate, only_failed=only_failed)
    _report_submission(job.id, submitted)

    # Standard output gets either the job's id, which a script can capture, or the log of a task.
    if not tail:
        typer.echo(job.id)
    elif job.spec.tasks:
        attempts = find_job(workspace, job.id)
        task_id = choose_task_to_show(workspace, attempts, timeout)
        print_log(follow_task_log(workspace, attempts, task_id, timeout))
    if waits:
        _wait_for(workspace, [job.id], timeout, submitted.secrets)


def _submitter(node_timeout: timedelta | None, *, yes: bool) -> "Submitter":
    """Returns the callbacks by which a submission warns and asks at the terminal.

    `node_timeout` is how long the trial of a container image may wait for a node. It is given only if the user will
    wait for the job anyway.
    """
    from batchyard.cli.output import terminal
    from batchyard.client.jobs.submission import Submitter

    return Submitter(
        how_to_give_stack="Pass --stack",
        on_warning=terminal.warn,
        before_discarding=lambda work: terminal.confirm(f"This deletes {work}. Go on?", yes=yes),
        node_timeout=node_timeout,
    )


def _report_submission(job_id: str, submitted: "Submitted") -> None:
    from batchyard.cli.output import terminal

    # The count is None unless only the tasks that had not succeeded were submitted.
    if submitted.rerun_count:
        terminal.say(f"{job_id}: {submitted.rerun_count:,} task(s) that had not succeeded are queued.")
    elif submitted.rerun_count == 0:
        terminal.say(f"{job_id}: every task of the file has succeeded, so there is nothing to run.")
    elif submitted.is_new:
        terminal.say(f"The job {job_id} is submitted.")
    else:
        terminal.say(f"The job {job_id} is up to date.")
    if submitted.is_disabled:
        terminal.warn(f"It is disabled, so nothing starts until `batchyard job enable {job_id}`.")


@app.command("list")
def list_jobs(
    labels: Labels = None,
    state: Annotated[
        Literal["active", "disabled", "completed", "stranded"] | None, typer.Option(help="Only jobs in this state.")
    ] = None,
    as_json: AsJson = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """List the stack's jobs, and those of others on its pools."""
    from batchyard.cli.output.jobs import show_jobs
    from batchyard.client.jobs import listing

    workspace = open_workspace(stack, account_url)
    show_jobs(listing.list_jobs(workspace, labels=labels or [], state=state), as_json=as_json)


@app.command()
def wait(
    jobs: Jobs = None,
    every: Every = False,
    labels: Labels = None,
    until_done: Annotated[
        bool, typer.Option("--until-done", help="Wait for the end, not the first failure, and print the counts.")
    ] = False,
    timeout: Timeout = after("2h"),
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Wait for jobs' tasks, and fail if one fails or cannot run."""
    _require_choice(jobs, every, labels)
    workspace = open_workspace(stack, account_url)
    job_ids = _select(workspace, "wait", jobs, labels)
    if until_done:
        _wait_for_end(workspace, job_ids, timeout)
    else:
        _wait_for(workspace, job_ids, timeout)


@app.command()
def failures(job: Job, as_json: AsJson = False, stack: Stack = None, account_url: AccountUrl = None) -> None:
    """Group a job's failed tasks by cause."""
    from batchyard.cli.output.jobs import show_failures
    from batchyard.client.jobs.failures import read_failures
    from batchyard.client.jobs.lookup import find_job

    workspace = open_workspace(stack, account_url)
    show_failures(read_failures(workspace, find_job(workspace, job)), as_json=as_json)


@app.command()
def download(job: Job, to: TargetFolder = Path(), stack: Stack = None, account_url: AccountUrl = None) -> None:
    """Download a job's outputs and logs from storage."""
    from batchyard.cli.output.transfers import transfer_with_progress
    from batchyard.client.jobs.downloading import download_job
    from batchyard.client.jobs.lookup import find_job

    workspace = open_workspace(stack, account_url)
    attempts = find_job(workspace, job)
    transfer_with_progress(lambda show: download_job(workspace, attempts, to, show), "Downloaded", str(to))


@app.command()
def disable(
    jobs: Jobs = None,
    every: Every = False,
    labels: Labels = None,
    tasks: RunningTasks = "wait",
    wait: Wait = False,
    timeout: Timeout = after("2h"),
    yes: Yes = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Start no more tasks of these jobs."""
    _require_choice(jobs, every, labels)
    workspace = open_workspace(stack, account_url)
    job_ids = _select(workspace, "disable", jobs, labels)
    if tasks != "wait":
        # The other choices, `requeue` and `terminate`, stop running tasks, and so need consent.
        _confirm(f"Disable {{jobs}}, and {tasks} running tasks?", job_ids, yes=yes)
    _change(workspace, job_ids, "disable", timeout if wait else None, tasks)


@app.command()
def enable(
    jobs: Jobs = None,
    every: Every = False,
    labels: Labels = None,
    wait: Wait = False,
    timeout: Timeout = after("30m"),
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Let disabled jobs go on."""
    _require_choice(jobs, every, labels)
    workspace = open_workspace(stack, account_url)
    job_ids = _select(workspace, "enable", jobs, labels)
    _change(workspace, job_ids, "enable", timeout if wait else None)


@app.command()
def terminate(
    jobs: Jobs = None,
    every: Every = False,
    labels: Labels = None,
    wait: Wait = False,
    timeout: Timeout = after("30m"),
    yes: Yes = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """End jobs for good, with their running tasks. Their files stay."""
    _require_choice(jobs, every, labels)
    workspace = open_workspace(stack, account_url)
    job_ids = _select(workspace, "terminate", jobs, labels)
    _confirm("Terminate {jobs}? Running tasks are killed, and queued ones never run.", job_ids, yes=yes)
    _change(workspace, job_ids, "terminate", timeout if wait else None)


@app.command()
def delete(
    jobs: Jobs = None,
    every: Every = False,
    labels: Labels = None,
    wait: Wait = False,
    timeout: Timeout = after("30m"),
    yes: Yes = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Delete jobs, with their tasks and files."""
    from batchyard.cli.output import terminal

    _require_choice(jobs, every, labels)
    workspace = open_workspace(stack, account_url)
    job_ids = _select(workspace, "delete", jobs, labels)
    _confirm("Delete {jobs}, with all tasks and their files?", job_ids, yes=yes)
    _change(workspace, job_ids, "delete", timeout if wait else None)
    declared = [job_id for job_id in job_ids if workspace.declares_job(job_id)]
    if declared:
        terminal.say(f"The stack declares {terminal.listed(declared)}, which `pulumi up --refresh` submits again.")


@app.command()
def retry(
    jobs: Jobs = None,
    every: Every = False,
    labels: Labels = None,
    wait: Wait = False,
    timeout: Timeout = after("2h"),
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Run the failed and blocked tasks of jobs again."""
    from batchyard.cli.output import terminal
    from batchyard.client.jobs.control import retry_jobs

    def report(job_id: str, retried: "Retried") -> None:
        which = "failed or blocked" if retried.in_new_job else "failed"
        terminal.say(f"{job_id}: {retried.tasks:,} {which} task(s) queued again")

    _require_choice(jobs, every, labels)
    workspace = open_workspace(stack, account_url)
    job_ids = _select(workspace, "retry", jobs, labels)
    retry_jobs(workspace, job_ids, report)
    # A timeout of zero means no wait, as it does for the commands that change a job's state.
    if wait and timeout:
        _wait_for(workspace, job_ids, timeout)


def _require_choice(names: list[str] | None, every: bool, labels: list[str] | None) -> None:
    """Raises unless the jobs are chosen in exactly one way: by id, or by --label or --all."""
    has_filter = every or bool(labels)
    if (names and has_filter) or not (names or has_filter):
        raise typer.BadParameter("Give job ids, or else --label or --all.")


def _select(workspace: "Workspace", action: "Action", names: list[str] | None, labels: list[str] | None) -> list[str]:
    """Returns the ids of the chosen jobs, and tells the user if there are none.

    With neither names nor labels it takes all that the action applies to, which is what --all asks for.
    """
    from batchyard.cli.output import terminal
    from batchyard.client.jobs.control import select_jobs

    job_ids = select_jobs(workspace, action, names=names or [], labels=labels or [])
    if not job_ids:
        verb = "wait for" if action == "wait" else action
        terminal.say(f"There is no job to {verb}.")
    return job_ids


def _confirm(question: str, job_ids: Sequence[str], *, yes: bool) -> None:
    """Asks for consent, if there are any jobs. Their number and ids take the place of `{jobs}` in the question."""
    from batchyard.cli.output import terminal

    if job_ids:
        terminal.confirm(question.format(jobs=f"{len(job_ids)} job(s): {terminal.listed(job_ids)}"), yes=yes)


def _change(
    workspace: "Workspace",
    job_ids: Sequence[str],
    change: "StateChange",
    wait: timedelta | None,
    running_tasks: RunningTasks = "wait",
) -> None:
    """Changes the state of the jobs, and prints a line for each.

    `wait` is the longest time to wait for the change to finish. With None, the change is only begun.
    """
    from batchyard.cli.output import terminal
    from batchyard.client.jobs.control import change_jobs

    outcome = _WHEN_DONE[change] if wait else _WHEN_BEGUN[change]

    def report(job_id: str) -> None:
        terminal.say(f"{job_id}: {outcome}")

    change_jobs(workspace, job_ids, change, running_tasks=running_tasks, wait=wait, on_changed=report)


def _wait_for(workspace: "Workspace", job_ids: Sequence[str], timeout: timedelta, secrets: Sequence[str] = ()) -> None:
    """Waits for the jobs' tasks, and stops waiting for a job at its first failure.

    `secrets` are masked in the output of failed tasks, besides the stack's own.
    """
    from batchyard.cli.output.jobs import job_progress
    from batchyard.client.jobs.waiting import wait_for_jobs

    wait_for_jobs(workspace, job_ids, timeout, job_progress, secrets, on_done=lambda job: _say_cost(workspace, job))


def _say_cost(workspace: "Workspace", job: "Attempts") -> None:
    """Says what a job has cost. Scripts go by the exit status of a wait, so no error of any kind may leave here."""
    from batchyard.cli.output import terminal
    from batchyard.cli.output.usage import job_cost_line
    from batchyard.client.usage import count_tasks_to_price, read_job_usage

    try:
        if count_tasks_to_price(workspace, job) > _MOST_TASKS_PRICED:
            terminal.say(f"job {job.name} has too many tasks to price at once. `batchyard usage` gives its cost.")
        else:
            terminal.say(job_cost_line(job.name, read_job_usage(workspace, job)))
    except Exception as error:
        terminal.warn(f"The cost of the job {job.name} cannot be worked out. {error}")


def _wait_for_end(workspace: "Workspace", job_ids: Sequence[str], timeout: timedelta) -> None:
    """Waits until nothing more of the jobs can run, prints their outcomes, and exits with 1 unless all are good."""
    from batchyard.cli.output import terminal
    from batchyard.cli.output.jobs import job_progress
    from batchyard.client.jobs.waiting import wait_for_jobs

    unsuccessful = []

    def report(job: "Attempts", outcome: "Outcome") -> None:
        job_id = job.name
        typer.echo(f"{job_id}: {outcome}")
        if outcome.failed and not outcome.ok:
            terminal.say(f"See why with `batchyard job failures {job_id}`.")
        if not outcome.ok:
            unsuccessful.append(job_id)

    wait_for_jobs(
        workspace, job_ids, timeout, job_progress, on_outcome=report, on_done=lambda job: _say_cost(workspace, job)
    )
    if unsuccessful:
        raise typer.Exit(1)
