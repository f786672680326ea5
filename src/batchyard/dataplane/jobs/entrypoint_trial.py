"""Runs the trials of images' entrypoints, and refuses a command that would never run.

A trial is a pair of throwaway tasks that shows whether an image's entrypoint runs the command that it is given.
`batchyard.plan.job.entrypoints` makes them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from batchyard.dataplane.jobs.any_job import delete_job
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.left_trials import SUBMISSION_TRIAL_PREFIX
from batchyard.dataplane.jobs.submit import submit
from batchyard.dataplane.jobs.tasks import reactivate, was_refused
from batchyard.dataplane.masking.logs import quoted_output
from batchyard.dataplane.pools.pool_state import observe
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.job.entrypoints import PROOF, EntrypointTrial
from batchyard.plan.names import digest
from batchyard.plan.wire import Body, iso_duration

_LONGEST_WAIT = timedelta(minutes=30)
_OUTPUT_BYTES = 65_536
_MOST_PATHS_NAMED = 10
_HIGHEST_PRIORITY = 1000


@dataclass(frozen=True)
class TrialRun:
    """Runs entrypoint trials on one pool, and judges their results.

    Trials go in a job of their own, so that nothing of them stays in the job that they are run for.
    """

    batch: Batch
    pool_id: str
    warn: Callable[[str], None]
    secrets: Sequence[str] = ()
    node_timeout: timedelta | None = None
    """How long the caller would wait for its own tasks, and so may wait for a node, up to `_LONGEST_WAIT`.

    It is None for a caller that does not wait. The trials then run only if the pool has an idle node.
    """
    roles_settle_at: datetime | None = None
    """Until then, a pull that the registry refuses is tried again."""
    job_prefix: str = SUBMISSION_TRIAL_PREFIX

    def require_commands_run(self, for_job: str, trials: Sequence[EntrypointTrial]) -> None:
        """Runs the trials, and raises if a command would never run. If they cannot be run, it only warns.

        :param for_job: The job whose commands are tried. The id of the trials' own job is made from it.
        """
        if not trials:
            return
        if not self._expects_a_node():
            self._warn_untried(trials, "the pool has no idle node")
            return
        job_id = self.job_prefix + digest(for_job.lower(), 12)
        timeout = min(self.node_timeout or _LONGEST_WAIT, _LONGEST_WAIT)
        # The time limit ends a job that a killed run leaves behind.
        job = {"priority": _HIGHEST_PRIORITY, "constraints": {"maxWallClockTime": iso_duration(timeout)}}
        images = sorted({trial.image for trial in trials})
        self.batch.progress(f"job {for_job}: trying the entrypoint of {', '.join(images)}")
        # A run that was killed may have left its trials' job behind.
        delete_job(self.batch, job_id)
        try:
            # A request may be sent twice, and the second then finds what the first has made.
            with ignoring("JobExists"):
                self.batch.send("POST", "/jobs", {"id": job_id, "poolInfo": {"poolId": self.pool_id}, **job})
            add_trials(self.batch, job_id, trials)
            self.judge(job_id, trials, timeout)
        finally:
            with ignoring("JobNotFound", "JobBeingDeleted"):
                self.batch.send("DELETE", path("jobs", job_id))

    def judge(self, job_id: str, trials: Sequence[EntrypointTrial], timeout: timedelta) -> None:
        """Waits for trials that have been added to this job, and raises for those that fail."""
        if not self._await_tasks(job_id, timeout):
            self._warn_untried(trials, "no node ran the trial in time")
            return
        refusals = [self._refusal(job_id, trial) for trial in trials]
        if any(refusals):
            raise BatchyardError("\n".join(refusal for refusal in refusals if refusal))

    def _expects_a_node(self) -> bool:
        """Tells whether a node is likely to be free for the trials in time."""
        pool = observe(self.batch, self.pool_id)
        if pool is None:
            return False
        if pool.count("idle"):
            return True
        # A full pool of a fixed size may be running the very tasks that the caller is about to replace.
        is_full = not pool.autoscale and pool.count("running") > 0
        return self.node_timeout is not None and not is_full

    def _await_tasks(self, job_id: str, timeout: timedelta) -> bool:
        """Waits for the trials' tasks. Returns False if they cannot start, or do not end in time."""
        wait = JobWait(self.batch, job_id, self.secrets)
        for _ in polls(timeout):
            tasks = self.batch.list(path("jobs", job_id, "tasks"), select="id,state,executionInfo")
            unfinished = [task for task in tasks if not self._has_ended(job_id, task)]
            if not unfinished:
                return True
            try:
                wait.require_startable(unfinished[0])
            except BatchyardError:
                # The wait for the real tasks reports a pool that cannot work, under the name of their job.
                return False
        return False

    def _has_ended(self, job_id: str, task: Body) -> bool:
        """Tells whether a task is over. One that a new role may yet let through is queued again instead."""
        if task["state"].lower() != "completed":
            return False
        awaits_roles = self.roles_settle_at is not None and datetime.now(UTC) < self.roles_settle_at
        return not (awaits_roles and was_refused(task) and reactivate(self.batch, job_id, task["id"]))

    def _refusal(self, job_id: str, trial: EntrypointTrial) -> str | None:
        """Returns the error's text for a failed trial. It is None if the trial passed, or cannot tell.

        Both tasks try to print `PROOF`: `through` by way of the entrypoint, and `direct` without it.
        """
        through = path("jobs", job_id, "tasks", trial.through["id"])
        direct = path("jobs", job_id, "tasks", trial.direct["id"])
        if PROOF in self._stdout(through):
            return None
        exit_code = self._exit_code(through)
        if PROOF in self._stdout(direct):
            # If the task did not start, or failed while it lacked the real task's files, the entrypoint may be sound.
            if exit_code is None or (exit_code != 0 and not trial.is_complete):
                self._warn_untried([trial], "it failed in a trial without the task's files")
                return None
            fix = (
                f"Set {trial.path}.imageEntrypoint to false, so that the command runs in place of the entrypoint. Or, "
                "if it is meant as the entrypoint's arguments, write it as a list of words. If the entrypoint does run "
                "it, and only hides its output, set that key to true."
            )
        elif exit_code == 0 and self._exit_code(direct) != 0:
            # The image starts by its entrypoint and not by a shell, as a distroless one does.
            fix = (
                "The image has no /bin/sh that works. Write the entrypoint's arguments as a list of words, without "
                "expectFiles or mpi. Or use an image that has a shell."
            )
        else:
            # The image could not be pulled, or the node has left and taken the output with it.
            self._warn_untried([trial], "the trial could not run a shell in the image and read its output")
            return None
        return (
            f"The command of {trial.path} would never run. Docker gives it as arguments to the ENTRYPOINT of "
            f"{trial.image}, which in a trial exited with {exit_code} and did not run them.\n"
            f"{quoted_output(self.batch, through + '/files', self.secrets)}\n{fix}{_also_named(trial)}"
        )

    def _stdout(self, task_path: str) -> str:
        return self.batch.tail(f"{task_path}/files/stdout.txt", _OUTPUT_BYTES)

    def _exit_code(self, task_path: str) -> int | None:
        """Returns a task's exit code, or None if the task could not be started."""
        exit_code: int | None = self.batch.get(task_path, "executionInfo")["executionInfo"].get("exitCode")
        return exit_code

    def _warn_untried(self, trials: Sequence[EntrypointTrial], reason: str) -> None:
        for trial in trials:
            self.warn(
                f"If {trial.image} has an ENTRYPOINT that does not run its arguments, {trial.path} may succeed having "
                f"done nothing. That could not be checked, because {reason}. Set {trial.path}.imageEntrypoint to "
                "false to run the command in place of any entrypoint, or to true if the command needs it."
                f"{_also_named(trial)}"
            )


def _also_named(trial: EntrypointTrial) -> str:
    """Returns a sentence that names the other commands for which the trial stands, or "" if there are none.

    A command that has been deployed is not tried again, so each is named now.
    """
    if not trial.other_paths:
        return ""
    named = ", ".join(trial.other_paths[:_MOST_PATHS_NAMED])
    unnamed = len(trial.other_paths) - _MOST_PATHS_NAMED
    if unnamed > 0:
        named += f" and {unnamed:,} more with that image"
    return f" The same holds for {named}."


def add_trials(batch: Batch, job_id: str, trials: Sequence[EntrypointTrial]) -> None:
    submit(batch, job_id, [task for trial in trials for task in (trial.direct, trial.through)])
