"""Checks the pools and jobs of an account against its quotas, as soon as the account exists."""

from collections.abc import Callable
from dataclasses import dataclass

import pulumi
from pulumi_azure_native import batch

from batchyard.checks import check_quotas, with_quotas
from batchyard.checks.rules.quota import account_quotas, headroom
from batchyard.components.direct_calls import DirectCalls
from batchyard.components.findings import report_findings
from batchyard.components.resource_group import ResourceGroup
from batchyard.dataplane.compute_usage import read_pools, read_usages
from batchyard.errors import BatchyardError
from batchyard.findings import Finding
from batchyard.plan.compute_quotas import with_compute_cores
from batchyard.plan.wire import Body
from batchyard.spec import AccountSpec, ChecksSpec, JobSpec, PoolSpec, QuotasSpec, ScheduleSpec, SlurmSpec, StackSpec
from batchyard.spec.resource_ids import group_of, name_of


@dataclass(frozen=True)
class _Room:
    """What the declared pools leave of the quotas for their rolls."""

    cores: dict[str, int]
    """The cores that are left of each known quota, with every pool at its smallest."""
    pools: int | None
    """The account may have this many more pools. None sets no limit."""


class QuotaCheck:
    """Checks an account's pools and their work against its quotas.

    Each `Account` has one, and each pool adds itself and its work to it. A check runs when the account's id is known
    and the program's own code has ended or waits for something. It covers all that has been declared by then. Whatever
    is declared later starts another check.
    """

    free_cores: pulumi.Output[dict[str, int]] | None
    """What the pools leave of each quota. It fails if the latest check does, and is None before the first check."""
    free_pools: pulumi.Output[int | None] | None
    """The account may have this many more pools. It comes from the same check as `free_cores`."""

    def __init__(
        self,
        account: pulumi.Resource,
        account_id: pulumi.Output[str],
        checks: ChecksSpec,
        group: ResourceGroup,
        spec: AccountSpec,
    ) -> None:
        self._group = group
        self._is_user_subscription = spec.is_user_subscription
        self.free_cores = None
        self.free_pools = None
        self._account = account
        self._account_id = account_id
        # The rules take a config, so what has been declared so far is collected in one.
        self._declared = StackSpec.model_construct(checks=checks)
        self._reported: list[Finding] = []
        self._with_line: Callable[[Finding], Finding] = lambda finding: finding
        self._is_check_pending = False

    def add_config(self, spec: StackSpec, with_line: Callable[[Finding], Finding]) -> None:
        """Checks the quotas against a whole config.

        An `Environment` gives its whole config before it declares a pool, so that everything can wait for the check.

        :param with_line: Gives a finding its line in the stack's file.
        """
        self._declared = spec
        self._with_line = with_line
        # `load_config` has reported what follows from the quotas that the config itself states.
        self._reported = check_quotas(spec)
        if spec.pools:
            self._check_soon()

    def add_pool(self, name: str, spec: PoolSpec, slurm: SlurmSpec | None) -> None:
        # A name is there already if `add_config` gave it. The same goes for jobs and schedules.
        if name not in self._declared.pools:
            self._declare(pools={**self._declared.pools, name: spec}, slurm=slurm or self._declared.slurm)

    def add_job(self, name: str, spec: JobSpec) -> None:
        if name not in self._declared.jobs:
            self._declare(jobs={**self._declared.jobs, name: spec})

    def add_schedule(self, name: str, spec: ScheduleSpec) -> None:
        if name not in self._declared.schedules:
            self._declare(schedules={**self._declared.schedules, name: spec})

    def _declare(self, **sections: object) -> None:
        self._declared = self._declared.model_copy(update=sections)
        self._check_soon()

    def _check_soon(self) -> None:
        """Arranges a check, unless one is waiting to run, which will also cover what has just been declared."""
        if not self._is_check_pending:
            self._is_check_pending = True
            checked = self._account_id.apply(self._check, run_with_unknowns=self._is_user_subscription)
            self.free_cores = checked.apply(lambda room: room.cores)
            self.free_pools = checked.apply(lambda room: room.pools)

    def _check(self, account_id: object) -> _Room:
        """Reports what exceeds a quota, and returns what each quota has left.

        The id is unknown in the preview of a new account. Only one in user-subscription mode is checked then, because
        its cores count against the subscription's Compute quotas, which can be read without it.
        """
        self._is_check_pending = False
        declared = self._declared
        if not isinstance(account_id, str) or not account_id:
            spec = self._with_compute_quotas(declared.checks.quotas, account_id=None)
        else:
            properties = self._quota_properties(account_id)
            quotas = account_quotas(declared, properties)
            spec = with_quotas(declared, quotas)
            if properties["poolAllocationMode"] == "UserSubscription":
                spec = self._with_compute_quotas(quotas, account_id)
        findings = [finding for finding in check_quotas(spec) if finding not in self._reported]
        # A warning is shown once. An error is not noted, so that each later check fails on it too.
        self._reported += [finding for finding in findings if finding.severity == "warning"]
        report_findings(map(self._with_line, findings))
        # `PoolReady` refuses a roll that does not fit in this room. With none given, it refuses nothing.
        if "quota-roll" in spec.checks.ignore:
            return _Room(cores={}, pools=None)
        most_pools = spec.checks.quotas.pools
        return _Room(headroom(spec), None if most_pools is None else most_pools - len(spec.pools))

    def _with_compute_quotas(self, quotas: QuotasSpec, account_id: str | None) -> StackSpec:
        """Returns the declared config with these quotas, and with the subscription's Compute quotas for its cores.

        Someone whose roles are all on one resource group may not read the latter. They are then left out, with a
        warning.
        """
        group = self._group
        failure = "The subscription's Compute quotas cannot be read, so the pools' cores are not checked."
        try:
            arm = DirectCalls(group.cloud, failure).resource_manager()
            usages = read_usages(arm, group.caller.subscription_id, group.location)
            pools = read_pools(arm, account_id) if account_id else []
        except BatchyardError as error:
            pulumi.log.warn(f"{failure} {str(error).splitlines()[0]}", self._account)
            return with_quotas(self._declared, quotas)
        return with_quotas(self._declared, with_compute_cores(quotas, usages, pools), are_computes=True)

    def _quota_properties(self, account_id: str) -> Body:
        """Fetches the account's quotas, under Resource Manager's names for them, which `account_quotas` reads.

        Azure is asked each time, since the state has the quotas of the last refresh.
        """
        options = pulumi.InvokeOptions(parent=self._account)
        account = batch.get_batch_account(name_of(account_id), group_of(account_id), options)
        families = account.dedicated_core_quota_per_vm_family or []
        return {
            "poolAllocationMode": account.pool_allocation_mode,
            "dedicatedCoreQuota": account.dedicated_core_quota,
            "dedicatedCoreQuotaPerVMFamily": [
                {"name": family.name, "coreQuota": family.core_quota} for family in families
            ],
            "dedicatedCoreQuotaPerVMFamilyEnforced": account.dedicated_core_quota_per_vm_family_enforced,
            "lowPriorityCoreQuota": account.low_priority_core_quota,
            "poolQuota": account.pool_quota,
            "activeJobAndJobScheduleQuota": account.active_job_and_job_schedule_quota,
        }
