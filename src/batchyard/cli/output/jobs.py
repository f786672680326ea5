"""Shows lists of jobs, with advice for those that are stranded, and the progress of a wait for a job."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from batchyard.cli.output import columns, tables, terminal
from batchyard.cli.output.tables import View
from batchyard.cli.output.text import one_line
from batchyard.client.jobs.listing import Remedy, WorkSummary
from batchyard.dataplane.jobs.failure_causes import Failure
from batchyard.dataplane.jobs.tasks import TaskCounts

_ADVICE_FOR_STRANDED = {
    Remedy.DEPLOY: "Run `pulumi up --refresh`, which makes the pool again or moves it.",
    Remedy.SUBMIT_AGAIN: "Submit its file again, which moves it, or end it with `batchyard job terminate {id}`.",
    Remedy.RETRY_AGAIN: "Run the rest with `batchyard job retry {id}`, or end it with `batchyard job terminate {id}`.",
    Remedy.MOVE_JOB: (
        "Disable it, move it with `az batch job set --job-id {id} --pool-id ID` and enable it, "
        "or end it with `batchyard job terminate {id}`."
    ),
    Remedy.MOVE_SCHEDULE: (
        "Move it with `az batch job-schedule set --job-schedule-id {id} --pool-id ID`, "
        "or end it with `az batch job-schedule stop --job-schedule-id {id}`."
    ),
}


def work_row(work: WorkSummary) -> View:
    """Returns a job or schedule as `--json` has it, where `stranded` says both what is wrong and what to do."""
    if work.remedy is None:
        return work.view
    return {**work.view, "stranded": f"{work.view['stranded']} {advice_for_stranded(work)}"}


def advice_for_stranded(work: WorkSummary) -> str:
    assert work.remedy is not None
    return _ADVICE_FOR_STRANDED[work.remedy].format(id=work.view["id"])


def stranded_line(work: WorkSummary) -> str:
    row = work_row(work)
    return one_line(f"{row['kind']} {row['id']}: stranded. {row['stranded']}")


def show_jobs(summaries: Iterable[WorkSummary], *, as_json: bool) -> None:
    """Lists jobs, and then gives the advice for all that are stranded."""
    stranded = []

    def rows() -> Iterator[View]:
        for work in summaries:
            if work.remedy:
                stranded.append(work)
            yield work_row(work)

    tables.show(rows(), columns.JOBS, as_json=as_json, if_none="No job matches.")
    for work in stranded:
        terminal.say(stranded_line(work))


def show_failures(failures: Sequence[Failure], *, as_json: bool) -> None:
    rows = [{"cause": failure.cause, "count": failure.count, "tasks": failure.tasks} for failure in failures]
    tables.show(rows, columns.FAILURES, as_json=as_json, if_none="No task has failed.")


@contextlib.contextmanager
def job_progress(job_id: str) -> Iterator[Callable[[TaskCounts], None] | None]:
    """Shows a job's progress while the client waits for it. This function is the wait's `JobWatcher`.

    On a terminal, it yields a function that draws the task counts as a bar. Elsewhere it yields None, which makes the
    wait report its progress in lines of its own.
    """
    if not sys.stderr.isatty():
        yield None
        return
    with terminal.progress_bar() as update:

        def show(counts: TaskCounts) -> None:
            update(description=f"{job_id}: {counts}", total=counts.total, completed=counts.succeeded + counts.failed)

        yield show
