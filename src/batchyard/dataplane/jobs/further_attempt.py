"""Makes the retry of a job that has ended: a new job with the tasks that have not succeeded. It can be resumed.

The package's docstring defines "attempt", "gate" and "version".
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from batchyard.dataplane.jobs.any_job import ENDED, HAS_ENDED
from batchyard.dataplane.jobs.attempts import FIELDS, FROM_BATCH, RETRY_OF_KEY, SOURCE_KEY, Attempts, next_retry_id
from batchyard.dataplane.jobs.filling import EXPECTED_KEY, expected_tasks, lacks_tasks, mark_filled
from batchyard.dataplane.jobs.hardware_marks import hardware_mark, read_hardware
from batchyard.dataplane.jobs.managed_job import taken
from batchyard.dataplane.jobs.resubmission import COPY_PREFIX, request_for
from batchyard.dataplane.jobs.submit import submit
from batchyard.dataplane.jobs.task_sync import HOLD_TASK
from batchyard.dataplane.jobs.tasks import list_tasks
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.dataplane.transport.service import ServiceError, ignoring
from batchyard.errors import BatchyardError
from batchyard.plan.job.dependencies import Remaining
from batchyard.plan.job.numbering import SEEDS_KEY
from batchyard.plan.job.settings import LABEL_PREFIX
from batchyard.plan.job.tasks import GATE_PREFIX, mark_of
from batchyard.plan.wire import OWNER_KEY, SUBMITTED_SUFFIX, Body, pairs

_JOB_SETTINGS = (
    "displayName",
    "priority",
    "constraints",
    "commonEnvironmentSettings",
    "jobPreparationTask",
    "jobReleaseTask",
    "usesTaskDependencies",
    "onTaskFailure",
)
"""A retry copies these from the ended job. `_create` sets its pool and metadata, and `start` sets how it ends."""


@dataclass(frozen=True)
class FurtherAttempt:
    """The next attempt of a job.

    All the jobs in `attempts` must have ended. The exception is the latest, if that is this attempt itself, which an
    interrupted run began and this one `resumes`.
    """

    batch: Batch
    attempts: Attempts
    choose_pool: Callable[[], str]
    """This gives the id of the pool for the new job."""
    source: str = FROM_BATCH
    """This says where the tasks come from: `FROM_BATCH` for copies of an ended job's, or a hash of a job file's."""

    @property
    def resumes(self) -> bool:
        """Tells whether the latest attempt is this very one, which an earlier run began."""
        attempts = self.attempts
        is_begun = expected_tasks(attempts.latest) is not None
        return is_begun and not attempts.has_ended and attempts.latest_source == self.source

    @property
    def _ended_jobs(self) -> list[Body]:
        """These are the attempts before this one."""
        return [job for job in self.attempts.jobs if not (self.resumes and job is self.attempts.latest)]

    def successes(self) -> dict[str, str]:
        """Returns the tasks that must not run again: the version of each, by its id in lower case.

        The version is "" for a task that batchyard did not add.
        """
        versions = {}
        for job in self._ended_jobs:
            for task in list_tasks(self.batch, job["id"], "id,displayName", "succeeded"):
                mark = mark_of(task)
                versions[task["id"].lower()] = mark.version if mark else ""
        return versions

    def copy_what_remains(self) -> int:
        """Makes the attempt from the job's settings and tasks as Batch has them. Returns the number of tasks."""
        # An attempt that was ended before it had all its tasks leaves the rest in the one before it.
        candidates = list(self._ended_jobs)
        while len(candidates) > 1 and lacks_tasks(self.batch, candidates[-1]):
            candidates.pop()
        job_id = candidates[-1]["id"]
        task_ids = {task["id"].lower() for task in self._unsuccessful(job_id, fields="id")}
        if len(candidates) < len(self._ended_jobs):
            # Some of these tasks may have succeeded since, in the attempts that were passed over.
            task_ids -= self.successes().keys()
        if not task_ids:
            return 0
        job = self.batch.get(path("jobs", job_id))
        settings = {key: job[key] for key in _JOB_SETTINGS if job.get(key) is not None}
        tasks = (request_for(task) for task in self._unsuccessful(job_id, fields=None))
        return self.start(settings, _lasting_metadata(job), tasks, task_ids)

    def _unsuccessful(self, job_id: str, fields: str | None) -> Iterator[Body]:
        """Yields the tasks of an ended job that failed or never ran. Batch goes on showing the latter as queued.

        Each has only the `fields`, or all if that is None. Gates are among them, since other tasks depend on those. The
        hold task and the copies that `resubmission` keeps are left out, as they are never meant to run.
        """
        for state in ("failed", "queued"):
            for task in list_tasks(self.batch, job_id, fields, state):
                if task["id"] != HOLD_TASK and not task["id"].startswith(COPY_PREFIX):
                    yield task

    def start(self, settings: Body, metadata: dict[str, str], tasks: Iterable[Body], task_ids: Collection[str]) -> int:
        """Makes the job, and adds those of the tasks that have one of the ids. Returns their number, without gates."""
        remaining = Remaining(task_ids)
        count = len([task_id for task_id in task_ids if not task_id.startswith(GATE_PREFIX)])
        job_id = self.attempts.latest_id
        if not self.resumes:
            job_id = self._create(settings, {**metadata, EXPECTED_KEY: str(count)})
        try:
            submit(self.batch, job_id, (remaining.fitted(task) for task in tasks if task["id"] in remaining))
        except ServiceError as error:
            if error.code not in HAS_ENDED:
                raise
            raise BatchyardError(
                f"The retry of {self.attempts.name} ended before all its tasks were added. An onExit rule can do that."
            ) from None
        mark_filled(self.batch, job_id, auto_complete=True)
        return count

    def _create(self, settings: Body, metadata: dict[str, str]) -> str:
        """Creates this attempt's job without tasks, and returns its id."""
        attempts = self.attempts
        job_id = next_retry_id(self.batch, attempts)
        # No deploy owns a retry, even that of a job which a stack declares.
        owner = metadata_of(attempts.jobs[0])[OWNER_KEY].removesuffix(SUBMITTED_SUFFIX) + SUBMITTED_SUFFIX
        marks = {OWNER_KEY: owner, RETRY_OF_KEY: attempts.retry_mark, SOURCE_KEY: self.source}
        pool = {"poolId": self.choose_pool()}
        metadata = metadata | hardware_mark(read_hardware(self.batch, pool["poolId"]))
        body = {**settings, "id": job_id, "poolInfo": pool, "metadata": pairs(metadata | marks)}
        # Another caller may just have made this same retry. The job is read back, to tell that from a stranger's job.
        with ignoring("JobExists"):
            self.batch.send("POST", "/jobs", body)
        job = self.batch.get(path("jobs", job_id), FIELDS)
        if not marks.items() <= metadata_of(job).items() or job["state"].lower() in ENDED:
            raise taken("job", job_id, job)
        return job_id


def _lasting_metadata(job: Body) -> dict[str, str]:
    """Returns what a retry keeps of a job's metadata, which is the user's own keys and labels, and the seeds.

    A later retry checks the numbering of sweeps by those seeds. batchyard's other marks hold only for the old job.
    """
    kept = {}
    for name, value in metadata_of(job).items():
        if name.startswith(LABEL_PREFIX) or name == SEEDS_KEY or not name.startswith("batchyard."):
            kept[name] = value
    return kept
