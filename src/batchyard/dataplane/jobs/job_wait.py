"""Waits for a job's tasks, and says why they will not finish."""

import itertools
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from batchyard.dataplane.jobs.any_job import UNFINISHED, ends_with_its_tasks
from batchyard.dataplane.jobs.attempts import Attempts, earlier_successes
from batchyard.dataplane.jobs.tasks import (
    FAILED,
    TaskCounts,
    describe_failure,
    is_accepted,
    reactivate,
    task_counts,
    was_refused,
)
from batchyard.dataplane.masking.logs import quoted_output
from batchyard.dataplane.pools.formula_watch import FORMULA_FIX, FormulaWatch
from batchyard.dataplane.pools.pool_state import FAULTY, MAX_NODES_A_CALL, FaultyNode, PoolState, observe
from batchyard.dataplane.pools.verdict import remedy, summary
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.service import describe_error
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.job.dependencies import waits_for_number
from batchyard.plan.job.tasks import GATE_PREFIX, mark_of
from batchyard.plan.wire import Body
from batchyard.spec.times import format_duration

_FAILURES_SHOWN = 3
_FEW_TASKS = 20
"""This is the size of a page for callers that need only the first few tasks."""
_JOB_FIELDS = "state,executionInfo,jobPreparationTask,onAllTasksComplete"
_DEPENDENCIES_FOLLOWED = 25
_SECONDS_BETWEEN_LOOKS = 15
_FAILED_DEPENDENCIES_READ = 100
_BLOCKED_TASKS_NAMED = 5
_QUEUED_TASKS_READ = 1000
_LARGE_PAGE = 1000


class BlockedByFailure(BatchyardError):
    """A queued task waits for one that has failed."""


@dataclass
class _Stall:
    """What a wait found when it last looked for a reason why no task starts.

    A dependency counts as missing, and a node as unusable, only when two looks in a row find it so.
    """

    missing_dependency: str | None = None
    next_look: float = 0
    faulty: frozenset[FaultyNode] = frozenset()


@dataclass(frozen=True)
class JobWait:
    """A wait for the tasks of one job.

    Batch leaves a task that can never start queued without a word, so a wait also looks for such causes.
    """

    batch: Batch
    job_id: str
    secrets: Sequence[str] = ()
    in_deploy: bool = True
    """A deploy waits only for the tasks that it declared."""
    on_counts: Callable[[TaskCounts], None] | None = None
    """If set, this gets the counts at each poll, and no line of progress is written."""
    keys: Collection[str] | None = None
    """If set, only the tasks of these config entries are waited for."""
    held: Sequence[str] = ()
    """The entries that depend on `keys`, and so have not been added to the job yet. An error names them as blocked."""
    retry_of: str | None = None
    """The name by which the user knows the job, for messages. It differs from `job_id` if the job is a retry."""
    earlier_successes: int = 0
    """This many tasks had succeeded before the retry."""
    _stall: _Stall = field(default_factory=_Stall, init=False)
    _formula: FormulaWatch = field(default_factory=FormulaWatch, init=False)

    def __post_init__(self) -> None:
        # This changes the client itself, which masks these secrets from now on.
        self.batch.hiding(self.secrets)

    @classmethod
    def of_whole(
        cls,
        batch: Batch,
        attempts: Attempts,
        secrets: Sequence[str] = (),
        *,
        in_deploy: bool = False,
        on_counts: Callable[[TaskCounts], None] | None = None,
    ) -> Self:
        """Makes a wait for a job's latest attempt. Its messages use the job's name, and count earlier successes."""
        return cls(
            batch,
            attempts.latest_id,
            secrets,
            in_deploy,
            on_counts,
            retry_of=attempts.name,
            earlier_successes=earlier_successes(batch, attempts),
        )

    @property
    def name(self) -> str:
        return self.retry_of or self.job_id

    def report_counts(self) -> TaskCounts:
        """Reads the counts of the job's tasks, reports them as progress, and returns them."""
        counts = self._counts()
        if self.on_counts:
            self.on_counts(counts)
        else:
            self.batch.progress(f"job {self.name}: {counts}")
        return counts

    def _counts(self) -> TaskCounts:
        counts = task_counts(self.batch, self.job_id)
        return replace(counts, succeeded=counts.succeeded + self.earlier_successes)

    def retry_failures_of_other_pools(self, pool_id: str) -> None:
        """Queues the tasks again that failed on an earlier pool, since the roll may have been made to fix them."""
        for task in list(self.failures()):
            failed_on = (task.get("nodeInfo") or {}).get("poolId", pool_id)
            if failed_on.lower() != pool_id.lower():
                reactivate(self.batch, self.job_id, task["id"])

    def until_done(self, timeout: timedelta, roles_settle_at: datetime | None = None) -> None:
        """Returns when every task has succeeded, and raises when one has failed or cannot run.

        :param roles_settle_at: Until then a new role may not work yet, so a task that was refused is run again.
        """
        batch = self.batch
        job_id = self.job_id
        for _ in polls(timeout):
            # Unfinished tasks are read before failed ones, so that a task that fails in between is still seen.
            job = batch.get(path("jobs", job_id), _JOB_FIELDS)
            unfinished = next(self._tasks(UNFINISHED), None)
            failed: Iterable[Body] = self.failures()
            if roles_settle_at and datetime.now(UTC) < roles_settle_at:
                failed, retried = self._retry_refused(failed)
                # A task that has just been queued again is unfinished, though it was not when the list was read.
                if retried and unfinished is None:
                    unfinished = retried[0]
            failures = list(itertools.islice(failed, _FAILURES_SHOWN))
            counts = self.report_counts()
            if failures:
                raise self._task_failure(job, str(counts), failures)
            if unfinished is None:
                return
            self._require_progress(job, unfinished["id"])
            if counts.running:
                # The job is not stalled, so a later look must not count as the second in a row.
                self._stall.missing_dependency = None
            else:
                self._require_dependencies(job, unfinished["id"])
        raise self.timed_out(timeout, counts)

    def timed_out(self, timeout: timedelta, counts: TaskCounts) -> BatchyardError:
        name = self.name
        if self.in_deploy:
            advice = f"Run `pulumi up` to wait again, or raise jobs.{name}.waitTimeout."
        else:
            advice = f"Wait again, or raise {self.batch.option_names.timeout}."
        return BatchyardError(
            f"The job {name} did not finish within {format_duration(timeout)} ({counts}), and keeps running. {advice}"
        )

    def _retry_refused(self, failures: Iterable[Body]) -> tuple[list[Body], list[Body]]:
        """Queues the tasks again that storage or a registry may have refused.

        Returns the tasks that stay failed, and those that are queued again.
        """
        failed = []
        retried = []
        for task in list(failures):
            if was_refused(task) and reactivate(self.batch, self.job_id, task["id"]):
                retried.append(task)
            else:
                failed.append(task)
        return failed, retried

    def require_startable(self, task: Body) -> None:
        """Raises if the queued task can never start."""
        job = self.batch.get(path("jobs", self.job_id), _JOB_FIELDS)
        self._require_progress(job, task["id"])
        self._require_dependencies(job, task["id"])

    def _require_dependencies(self, job: Body, task_id: str) -> None:
        """Raises if the task waits for one that has failed, or that is not in the job."""
        if time.monotonic() < self._stall.next_look:
            return
        missing_before = self._stall.missing_dependency
        missing = self._missing_dependency(task_id)
        self._stall.missing_dependency = missing
        self._stall.next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        # An update's hold task waits on purpose for an id that no task has, and that id has the prefix of a gate.
        if missing is None or missing != missing_before or missing.startswith(GATE_PREFIX):
            return
        # A task that succeeded before it was deleted is missing too, but blocks nothing: its dependent would start on
        # any free node. So this raises only if a node is idle, or if the pool asks for no nodes at all.
        pool = observe(self.batch, job["executionInfo"].get("poolId", ""))
        if pool and pool.steady and (pool.count("idle") or not sum(pool.target)):
            raise BatchyardError(
                f"The task {task_id} of {self.name} waits for {missing}, which is not in the job. "
                "Submit the job again, or delete the tasks that depend on it."
            )

    def _missing_dependency(self, task_id: str) -> str | None:
        """Returns the id of a task that this one waits for and that is not in the job, if it finds one.

        It follows the dependencies as far as a few requests reach, and raises on meeting a failed task.
        """
        failed_ids = {task["id"].lower() for task in itertools.islice(self.failures(), _FAILED_DEPENDENCIES_READ)}
        pending = [task_id]
        for _ in range(_DEPENDENCIES_FOLLOWED):
            if not pending:
                break
            next_id = pending.pop()
            task = self.batch.find(path("jobs", self.job_id, "tasks", next_id), "state,dependsOn")
            if task is None:
                return next_id
            if task["state"].lower() != "active":
                continue
            for failed_id in sorted(failed_ids):
                if _waits_for(task, {failed_id}):
                    raise BlockedByFailure(f"The task {task_id} is blocked by a failed dependency, {failed_id}.")
            pending += (task.get("dependsOn") or {}).get("taskIds") or []
        return None

    def _require_progress(self, job: Body, task_id: str) -> None:
        """Raises if the job's state, its pool or its `prepare` keeps the task from running."""
        state = job["state"].lower()
        if state not in ("active", "enabling", "disabling"):
            reason = job["executionInfo"].get("terminateReason")
            why = f" ({reason})" if reason else ""
            raise BatchyardError(
                f"The job {self.name} is {state}{why}, so its task {task_id} will not run ({self._counts()})."
            )
        # A job that makes its own pool has none at first.
        pool_id = job["executionInfo"].get("poolId")
        if pool_id:
            self._require_working_pool(pool_id)
            if job.get("jobPreparationTask"):
                self._require_preparation(pool_id)

    def _tasks(self, where: str, page_size: int = _FEW_TASKS) -> Iterator[Body]:
        fields = "id,displayName,executionInfo,nodeInfo,exitConditions"
        # The tasks of the entries in `keys` may come late in the list, and small pages would take many requests.
        if self.keys is not None:
            page_size = _LARGE_PAGE
        tasks = self.batch.list(path("jobs", self.job_id, "tasks"), select=fields, where=where, page_size=page_size)
        return filter(self._is_awaited, tasks)

    def _is_awaited(self, task: Body) -> bool:
        """Tells whether this wait covers the task. Only a task that batchyard has added has a mark."""
        mark = mark_of(task)
        if self.keys is not None:
            return mark is not None and mark.key in self.keys
        return mark is not None or not self.in_deploy

    def failures(self, page_size: int = _FEW_TASKS) -> Iterator[Body]:
        """Yields the failed tasks, apart from those whose exit code an `onExit` rule accepts."""
        return itertools.filterfalse(is_accepted, self._tasks(FAILED, page_size))

    def _queued(self, fields: str) -> Iterator[Body]:
        tasks = path("jobs", self.job_id, "tasks")
        return self.batch.list(tasks, select=fields, where=any_of("state", "active"), limit=_QUEUED_TASKS_READ)

    def _task_failure(self, job: Body, counts: str, failures: list[Body]) -> BatchyardError:
        """Returns the error that says why these tasks failed, what they block, and how to run them again."""
        lines = [f"A task of the job {self.name} failed ({counts})."]
        for task in failures:
            lines.append(f"  Task {task['id']} {describe_failure(self.batch, self.job_id, task, self.secrets)}")
        failed_ids = {task["id"].lower() for task in failures}
        queued = (task["id"] for task in self._queued("id,dependsOn") if _waits_for(task, failed_ids))
        blocked = [*self.held, *queued]
        if blocked:
            more = " and more" if len(blocked) > _BLOCKED_TASKS_NAMED else ""
            lines.append(f"  Blocked by a failed dependency: {', '.join(blocked[:_BLOCKED_TASKS_NAMED])}{more}.")
        retry = self.batch.option_names.retry.format(job=self.name)
        # A change reruns a task only in an open job. One that ends with its tasks stays open if a task is blocked.
        if ends_with_its_tasks(job) and not blocked:
            lines.append(f"A failed task runs again with {retry}.")
        else:
            changes = "change it or roll its pool" if self.in_deploy else "change it"
            lines.append(f"A failed task runs again with {retry}, or when you {changes}.")
        if self.in_deploy:
            lines.append("Until the deploy succeeds, retired pools are kept and billed.")
        return BatchyardError("\n".join(lines))

    def _require_preparation(self, pool_id: str) -> None:
        """Raises if the job's `prepare` has failed on a node that is still in the pool.

        Batch schedules nothing on such a node, and reports that only in the list that is read here.
        """
        where = f"{any_of('poolId', pool_id)} and {any_of('jobPreparationTaskExecutionInfo/state', 'completed')}"
        for entry in self.batch.list(path("jobs", self.job_id, "jobpreparationandreleasetaskstatus"), where=where):
            info = entry["jobPreparationTaskExecutionInfo"]
            if info.get("result", "").lower() == "failure" and self._still_serves(pool_id, entry["nodeId"]):
                directory = info.get("taskRootDirectory", "").replace("\\", "/")
                files = path("pools", pool_id, "nodes", entry["nodeId"], "files")
                raise BatchyardError(
                    f"The tasks of {self.name} cannot be scheduled on {entry['nodeId']}: the job's prepare task "
                    f"failed with exit code {info.get('exitCode')}.\n    {describe_error(info.get('failureInfo'))}\n"
                    + quoted_output(self.batch, files, self.secrets, directory)
                )

    def _still_serves(self, pool_id: str, node_id: str) -> bool:
        """Tells whether the node is still in the pool.

        Batch goes on listing the preparation of nodes that have left.
        """
        node = self.batch.find(path("pools", pool_id, "nodes", node_id), "state")
        return node is not None and node["state"].lower() not in ("leavingpool", "preempted")

    def _require_working_pool(self, pool_id: str) -> None:
        """Raises if the pool is gone, or cannot be expected to have the working nodes that the tasks need."""
        name = self.name
        pool = observe(self.batch, pool_id)
        if pool is None or pool.deleting:
            raise BatchyardError(f"The job {name} cannot run: its pool {pool_id} is gone. Run `pulumi up --refresh`.")
        self._require_working_formula(pool)
        # Counting also notes the faulty nodes for the next look, so it is done even while the pool is resizing.
        broken = self._count_broken_nodes(pool)
        if not pool.steady or pool.counts_lag:
            return
        if not pool.autoscale and not sum(pool.target):
            raise BatchyardError(f"The tasks of {name} cannot be scheduled: its pool {pool_id} is fixed at zero nodes.")
        working_nodes = pool.nodes.total() - broken
        # A resize error has a remedy only if the user must act. A shortage or a timeout may pass by itself.
        if not working_nodes and (broken or any(remedy(error.code) for error in pool.resize_errors)):
            repair = self.batch.option_names.repair.format(pool=pool_id)
            causes = {node.description for node in pool.faulty} | {error.description for error in pool.resize_errors}
            raise BatchyardError(
                f"The job {name} cannot run: its pool {pool_id} has failed ({summary(pool)}). "
                f"{' '.join(sorted(causes))}\nTry {repair}."
            )
        if pool.inter_node and not pool.autoscale:
            self._require_nodes_for_mpi(pool, working_nodes)

    def _require_nodes_for_mpi(self, pool: PoolState, working_nodes: int) -> None:
        """Raises if a queued MPI task needs more nodes than a pool of a fixed size has working."""
        # Batch's counts lag, so a pool that has only just grown shows too few nodes.
        if pool.nodes.total() != sum(pool.target) and not pool.resize_errors:
            return
        for task in self._queued("id,multiInstanceSettings"):
            needed = (task.get("multiInstanceSettings") or {}).get("numberOfInstances", 0)
            if needed > working_nodes:
                raise BatchyardError(
                    f"The task {task['id']} of {self.name} cannot be scheduled: it needs {needed} nodes, and "
                    f"{pool.id} has {working_nodes} that can work ({summary(pool)}). "
                    "Repair or grow the pool, or lower mpi.nodes."
                )

    def _require_working_formula(self, pool: PoolState) -> None:
        """Raises if the pool has no nodes, and its autoscale formula keeps failing.

        A pool that has nodes still gets through its work, so there a failing formula is only reported.
        """
        self._formula.note(pool, pool.id, self.batch.progress)
        if pool.is_kept_empty and self._formula.is_stuck:
            raise BatchyardError(
                f"The job {self.name} cannot run: its pool {pool.id} has no nodes, and the autoscale formula keeps "
                f"failing. {pool.formula_error}\n{FORMULA_FIX}"
            )

    def _count_broken_nodes(self, pool: PoolState) -> int:
        """Counts the faulty nodes, without the unusable ones that may yet recover or turn out to be evicted."""
        seen_before = self._stall.faulty
        self._stall.faulty = frozenset(pool.faulty)
        broken = [
            node
            for node in pool.faulty
            if node.state != "unusable" or (node in seen_before and not node.may_pass(pool.observed))
        ]
        if len(broken) == MAX_NODES_A_CALL:
            # Only one page of faulty nodes was read. The rest are taken to be like it.
            return pool.count(*FAULTY)
        return min(len(broken), pool.count(*FAULTY))


def _waits_for(task: Body, ids: set[str]) -> bool:
    """Tells whether the task depends on any of these ids, which are in lower case, by name or by a range of numbers."""
    dependencies = task.get("dependsOn") or {}
    if any(task_id.lower() in ids for task_id in dependencies.get("taskIds") or []):
        return True
    return waits_for_number(task, sorted(int(task_id) for task_id in ids if task_id.isdecimal()))
