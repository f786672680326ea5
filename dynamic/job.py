"""A job and all its tasks, as one resource."""

import json
from collections.abc import Mapping

import pulumi
from pulumi import dynamic

from batchyard.dataplane.job_wait import retry_failures_of_other_pools, wait_for_tasks
from batchyard.dataplane.jobs import ENDED, ManagedJob
from batchyard.dataplane.task_sync import sync_tasks
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.policy import policy_input, todays_policy
from batchyard.dynamic.provider import Props, Provider, changed, is_another_account, saved_on_failure
from batchyard.plan.task_host import TaskHost
from batchyard.spec import JobSpec, PoolSpec
from batchyard.spec.rollout import RolloutSpec


class Job(dynamic.Resource, module="batchyard", name="Job"):
    """State holds the declaration and not the tasks, so it does not grow with a sweep."""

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
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param name: The Batch job id.
        :param owner: Marks the job as this stack's. A job with another mark is never touched.
        :param pool: For its system, what its containers see, and how long running tasks are waited for.
        :param secrets: Values to mask in what the tasks wrote.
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
            "secrets": dict(secrets or {}),
            # As text, because Pulumi turns integers into floats and drops keys that start with __.
            "spec": json.dumps(spec.model_dump(mode="json", by_alias=True, exclude_defaults=True), sort_keys=True),
        }
        opts = with_provider(opts, account)
        super().__init__(_JobProvider(), name, inputs, opts)


class _JobProvider(Provider, kind="job"):
    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        if is_another_account(olds, news):
            return dynamic.DiffResult(changes=True, replaces=["account"], delete_before_replace=True)
        differs = changed(olds, news, ("account", "poolId", "owner", "drain", "spec"))
        return dynamic.DiffResult(changes=bool(differs or olds.get("drift")))

    def create(self, props: Props) -> dynamic.CreateResult:
        self._apply(props, props)
        return dynamic.CreateResult(props["jobId"], props)

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        self._apply(olds, news)
        return dynamic.UpdateResult(news)

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        drift = self._job(props, to_read=True).drift(_spec(props), props["poolId"])
        if drift is None:
            return dynamic.ReadResult("", {})
        return dynamic.ReadResult(id_, {**props, "drift": "; ".join(drift) or None})

    def delete(self, _id: str, props: Props) -> None:
        self._job(props).remove(_spec(props).on_delete, todays_policy(props))

    def _job(self, props: Props, *former_owners: str, to_read: bool = False) -> ManagedJob:
        return ManagedJob(self.batch(props, to_read=to_read), props["jobId"], props["owner"], former_owners)

    def _apply(self, olds: Props, news: Props) -> None:
        job, spec = self._job(news, olds["owner"]), _spec(news)
        host = TaskHost(news["host"]["windows"], news["host"]["containerOptions"])
        # If this process is killed instead, the next run adopts the job by its owner mark.
        with saved_on_failure(job.id, {**news, "owner": olds["owner"]}):
            has_ended = job.ensure(spec, news["poolId"], todays_policy(news))["state"] in ENDED
            sync_tasks(job.batch, job.id, spec, host, job_has_ended=has_ended)
            if spec.wait and not has_ended:
                retry_failures_of_other_pools(job.batch, job.id, news["poolId"])
            if spec.wait:
                wait_for_tasks(job.batch, job.id, spec.wait_timeout, list(news.get("secrets", {}).values()))


def _spec(props: Props) -> JobSpec:
    return JobSpec.model_validate(json.loads(props["spec"]))
