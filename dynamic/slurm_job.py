"""Hands a pool to Slurm, and takes it back without ending a Slurm job that runs on it."""

import pulumi
from pulumi import dynamic

from batchyard.dataplane.jobs.slurm_jobs import NodeJob
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.deployment import is_deploy, run_inputs, without_run_inputs
from batchyard.dynamic.policy import policy_input, todays_policy
from batchyard.dynamic.properties import OnPoolProps, OwnedProps, changed, is_another_account
from batchyard.dynamic.provider import IN_ANOTHER_ACCOUNT, Provider, gone
from batchyard.dynamic.work import diff_by_faults
from batchyard.spec.rollout import RolloutSpec


class SlurmJobProps(OnPoolProps, OwnedProps):
    jobId: str


class SlurmJob(dynamic.Resource, module="batchyard", name="SlurmJob"):
    """This is the Batch job whose tasks are a pool's Slurm nodes. The resource's `id` is that Batch job's id.

    It must depend on the controllers, which drain its nodes when it is deleted. `job_id` must be made from `owner` and
    `pool_id`, since a change to those two is noticed only as a change to it.
    """

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        job_id: pulumi.Input[str],
        pool: str,
        pool_id: pulumi.Input[str],
        owner: str,
        rollout: RolloutSpec,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        inputs = {
            "account": account.as_input(),
            "jobId": job_id,
            "pool": pool,
            "poolId": pool_id,
            "owner": owner,
            "drain": policy_input(rollout),
            **run_inputs(),
        }
        super().__init__(_SlurmJobProvider(), name, inputs, with_provider(opts, account))


class _SlurmJobProvider(Provider, kind="slurmJob"):
    def check(self, _olds: SlurmJobProps, news: SlurmJobProps) -> dynamic.CheckResult:
        return dynamic.CheckResult(dict(without_run_inputs(news)), [])

    def diff(self, _id: str, olds: SlurmJobProps, news: SlurmJobProps) -> dynamic.DiffResult:
        if is_another_account(olds, news):
            return IN_ANOTHER_ACCOUNT
        if changed(olds, news, ["jobId"]):
            return dynamic.DiffResult(changes=True, replaces=["jobId"], delete_before_replace=False)
        differs = changed(olds, news, ["account", "pool", "drain"])
        if not differs and is_deploy():
            # A delete that failed leaves the state as it was, so only Batch shows how far it got.
            return diff_by_faults(f"job {news['jobId']}", self._job(news).faults())
        return dynamic.DiffResult(changes=bool(differs))

    def create(self, props: SlurmJobProps) -> dynamic.CreateResult:
        self._job(props).create(props["poolId"])
        return dynamic.CreateResult(props["jobId"], dict(props))

    def update(self, _id: str, _olds: SlurmJobProps, news: SlurmJobProps) -> dynamic.UpdateResult:
        # A delete that was interrupted has marked the job as retired, and creating it again takes that mark off.
        self._job(news).create(news["poolId"])
        return dynamic.UpdateResult(dict(news))

    def read(self, id_: str, props: SlurmJobProps) -> dynamic.ReadResult:
        is_active = self._job(props, to_read=True).is_active()
        return dynamic.ReadResult(id_, dict(props)) if is_active else gone()

    def delete(self, _id: str, props: SlurmJobProps) -> None:
        self._job(props).retire(todays_policy(props))

    def _job(self, props: SlurmJobProps, *, to_read: bool = False) -> NodeJob:
        return NodeJob(self.batch(props, to_read=to_read), props["jobId"], props["pool"], props["owner"])
