"""Checks a config against the quotas of its account, as soon as that exists."""

import pulumi
from pulumi_azure_native import batch

from batchyard.checks import check_quotas, with_quotas
from batchyard.checks.quota import headroom
from batchyard.components.account import Account
from batchyard.components.config import StackConfig, report
from batchyard.spec.checks import QuotasSpec
from batchyard.spec.resource_ids import group_of, name_of


def require_quota(config: StackConfig, account: Account) -> None:
    """Call it before pools are declared. None is then made, or changed, unless the quotas suffice."""

    def check(account_id: str) -> dict[str, int]:
        # Looked up each time, since the state has the quotas of the last refresh.
        found = batch.get_batch_account(name_of(account_id), group_of(account_id), pulumi.InvokeOptions(parent=account))
        families = found.dedicated_core_quota_per_vm_family if found.dedicated_core_quota_per_vm_family_enforced else []
        quotas = QuotasSpec(
            # Both are missing in user-subscription mode, where the subscription's quotas count.
            dedicated_cores=found.dedicated_core_quota,
            spot_cores=found.low_priority_core_quota,
            families={family.name: family.core_quota for family in families or []},
            pools=found.pool_quota,
            jobs=found.active_job_and_job_schedule_quota,
        )
        spec, said = with_quotas(config.spec, quotas), check_quotas(config.spec)
        report(config.placed(finding) for finding in check_quotas(spec) if finding not in said)
        return {} if "quota-roll" in spec.checks.ignore else headroom(spec)

    account.free_cores = account.id.apply(check)
