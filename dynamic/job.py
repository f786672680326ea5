"""A job and all its tasks, as one resource."""

import contextlib
import json
from collections.abc import Mapping, Sequence

import pulumi
from pulumi import dynamic
from pydantic import ValidationError

from batchyard.dataplane.job_wait import retry_failures_of_other_pools, wait_for_tasks
from batchyard.dataplane.jobs import ManagedJob, cannot_change
from batchyard.dataplane.task_sync import sync_job
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.policy import policy_input, todays_policy
from batchyard.dynamic.provider import (
    Props,
    Provider,
    changed,
    is_another_account,
    is_known,
    roles_settle_at,
    saved_on_failure,
)
from batchyard.errors import BatchyardError
from batchyard.plan.job import fixed_secrets, fixed_version
from batchyard.plan.names import digest
from batchyard.plan.task_body import JobContext
from batchyard.plan.task_host import TaskHost
from batchyard.spec import JobSpec, PoolSpec
from batchyard.spec.rollout import RolloutSpec


class Job(dynamic.Resource, module="batchyard", name="Job"):
    """State holds the declaration and not the tasks, so it does not grow with a sweep.

    `Pool.add_job` makes one, with the roles and uploads that its files need.
    """

    @property
    def pool_id(self) -> pulumi.Output[str]:
        output: pulumi.Output[str] = vars(self)["poolId"]
        return output

    def __init__(
        self,
        name: str,
        spec: JobSpec,
        *,
        account: AccountAccess,
        pool_id: pulumi.Input[str],
        owner: str,
        pool: PoolSpec | None = None,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        places: Mapping[str, pulumi.Input[str]] | None = None,
        granted_at: Sequence[pulumi.Input[str]] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param name: The Batch job id.
        :param owner: Marks the job as this stack's. A job with another mark is never touched.
        :param pool: For its system, what its containers see, and how long running tasks are waited for.
        :param secrets: Those that the job names, and others to mask in what its tasks wrote.
        :param places: See `JobContext.places`.
        :param granted_at: When each role that its files need was assigned.
        """
        host = TaskHost.of(pool) if pool else TaskHost()
        inputs = {
            "account": account.as_input(),
            "jobId": name,
            "pool": spec.pool,
            "poolId": pool_id,
            "owner": owner,
            "drain": policy_input(pool.rollout if pool else RolloutSpec()),
            "host": {"windows": host.windows, "containerOptions": host.container_options},
            "secrets": {key: pulumi.Output.secret(value) for key, value in (secrets or {}).items()},
            "places": dict(places or {}),
            "grantedAt": list(granted_at),
            "files": _files_version(spec),
            "fixed": fixed_version(spec, {}),
            "fixedSecrets": sorted(fixed_secrets(spec)),
            # As text, because Pulumi turns integers into floats and drops keys that start with __.
            "spec": json.dumps(spec.model_dump(mode="json", by_alias=True, exclude_defaults=True), sort_keys=True),
        }
        super().__init__(_JobProvider(), name, inputs, with_provider(opts, account))


def _files_version(spec: JobSpec) -> str:
    tables = [task.sweep.csv.content for task in spec.tasks.values() if task.sweep and task.sweep.csv]
    return digest(sorted(content.digest for content in (*spec.local_files(), *tables)), 16)


class _JobProvider(Provider, kind="job"):
    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        if is_another_account(olds, news):
            return dynamic.DiffResult(changes=True, replaces=["account"], delete_before_replace=True)
        differs = changed(olds, news, ("account", "poolId", "owner", "drain", "spec", "files", "secrets"))
        secrets = news.get("secrets", {})
        rotated = is_known(secrets) and changed(olds.get("secrets", {}), secrets, news.get("fixedSecrets", []))
        if (rotated or changed(olds, news, ["fixed"])) and not _declared(news).get("recreate"):
            raise cannot_change(news["jobId"])
        return dynamic.DiffResult(changes=bool(differs or olds.get("drift")))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["jobId"], self._apply(props, props))

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._apply(olds, news))

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        drift = self._job(props, to_read=True).drift(_declared(props).get("priority", 0), props["poolId"])
        if drift is None:
            return dynamic.ReadResult("", {})
        return dynamic.ReadResult(id_, {**props, "drift": "; ".join(drift) or None})

    def delete(self, _id: str, props: Props) -> None:
        self._job(props).remove(_declared(props).get("onDelete", "drain"), todays_policy(props))

    def _job(self, props: Props, *former_owners: str, to_read: bool = False) -> ManagedJob:
        return ManagedJob(self.batch(props, to_read=to_read), props["jobId"], props["owner"], former_owners)

    def _apply(self, olds: Props, news: Props) -> Props:
        job, spec, secrets = self._job(news, olds["owner"]), _spec(news), news.get("secrets", {})
        revisions = {
            name: int(olds.get("secretRevisions", {}).get(name, 0))
            + (olds.get("secrets", {}).get(name, value) != value)
            for name, value in secrets.items()
        }
        host = TaskHost(news["host"]["windows"], news["host"]["containerOptions"])
        context = JobContext(job.id, host, news.get("places", {}), secrets, revisions)
        outputs = {**news, "secretRevisions": revisions}
        # Until the job is as declared, a revert must find the old secrets. After a kill, the owner mark finds the job.
        with saved_on_failure(job.id, {**olds, "drift": "an update failed"}):
            is_open = sync_job(job, spec, context, news["poolId"], todays_policy(news))
        with saved_on_failure(job.id, outputs):
            if spec.wait and is_open:
                retry_failures_of_other_pools(job.batch, job.id, news["poolId"])
            if spec.wait:
                wait_for_tasks(job.batch, job.id, spec.wait_timeout, list(secrets.values()), roles_settle_at(news))
        return outputs


def _declared(props: Props) -> Props:
    """Unparsed, since parsing reads the job's local files, which may be gone by now."""
    declared: Props = json.loads(props["spec"])
    return declared


def _spec(props: Props) -> JobSpec:
    with contextlib.suppress(ValidationError):
        if _files_version(spec := JobSpec.model_validate(_declared(props))) == props["files"]:
            return spec
    raise BatchyardError(f"A file of the job {props['jobId']} changed during the deploy. Run `pulumi up` again.")
