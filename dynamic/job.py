"""A job and all its tasks, as one resource."""

from pulumi import dynamic

from batchyard.dataplane.job_wait import JobWait
from batchyard.dataplane.jobs import ManagedJob, cannot_change
from batchyard.dataplane.task_sync import sync_job
from batchyard.dynamic.policy import todays_policy
from batchyard.dynamic.provider import Props, Provider, changed, drifted, is_known, roles_settle_at, saved_on_failure
from batchyard.dynamic.work import Work, declared, diff_work, job_context, parsed
from batchyard.plan.job import fixed_secrets, fixed_version
from batchyard.spec import JobSpec
from batchyard.spec.job import WorkSpec


class Job(Work, module="batchyard", name="Job"):
    """State holds the declaration and not the tasks, so it does not grow with a sweep.

    `Pool.add_job` makes one from a `JobSpec`, with the roles and uploads that its files need.
    """

    def _kind(self, name: str, spec: WorkSpec) -> tuple[Provider, Props]:
        inputs = {"jobId": name, "fixed": fixed_version(spec, {}), "fixedSecrets": sorted(fixed_secrets(spec))}
        return _JobProvider(), inputs


class _JobProvider(Provider, kind="job"):
    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        result, secrets, spec = diff_work(olds, news), news.get("secrets", {}), declared(news)
        rotated = is_known(secrets) and changed(olds.get("secrets", {}), secrets, news.get("fixedSecrets", []))
        reopened = declared(olds).get("autoComplete") and not spec.get("autoComplete")
        if not result.replaces and (rotated or reopened or changed(olds, news, ["fixed"])) and not spec.get("recreate"):
            raise cannot_change(news["jobId"])
        return result

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["jobId"], self._apply(props, props))

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._apply(olds, news))

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        job = self._job(props, to_read=True)
        return drifted(id_, props, job.drift(declared(props).get("priority", 0), props["poolId"]))

    def delete(self, _id: str, props: Props) -> None:
        self._job(props).remove(declared(props).get("onDelete", "drain"), todays_policy(props))

    def _job(self, props: Props, *former_owners: str, to_read: bool = False) -> ManagedJob:
        return ManagedJob(self.batch(props, to_read=to_read), props["jobId"], props["owner"], former_owners)

    def _apply(self, olds: Props, news: Props) -> Props:
        job, spec = self._job(news, olds["owner"]), parsed(JobSpec, f"the job {news['jobId']}", news)
        revisions = {
            name: int(olds.get("secretRevisions", {}).get(name, 0))
            + (olds.get("secrets", {}).get(name, value) != value)
            for name, value in news.get("secrets", {}).items()
        }
        context, outputs = job_context(self, job.id, spec, news, revisions), {**news, "secretRevisions": revisions}
        # Until the job is as declared, a revert must find the old secrets. After a kill, the owner mark finds the job.
        with saved_on_failure(job.id, {**olds, "drift": "an update failed"}):
            is_open = sync_job(job, spec, context, news["poolId"], todays_policy(news))
        if spec.wait:
            wait = JobWait(job.batch, job.id, context.hidden)
            with saved_on_failure(job.id, outputs):
                if is_open:
                    wait.retry_failures_of_other_pools(news["poolId"])
                wait.until_done(spec.wait_timeout, roles_settle_at(news))
        return outputs
