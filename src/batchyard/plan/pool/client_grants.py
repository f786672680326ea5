"""The roles that a pool's identity needs because its tasks call Azure themselves, as a head task or Fusion does.

A head task is one that submits further tasks. Fusion is a file system through which Nextflow's tasks use a container.
None of these roles is in the pool's hash, so none rolls the pool.

A "submitter" is an entry of `account.submitters`, which is a pool's identity or an outside principal. The functions
whose names start with `submitters_` return the roles that either kind gets.
"""

from batchyard.plan.access.container_access import submitters_roles
from batchyard.plan.access.roles import Role
from batchyard.plan.late import Late
from batchyard.plan.pool.grants import Grant
from batchyard.plan.stack_context import StackContext
from batchyard.spec import AccountSpec, StackSpec


def submitter_grants(pool_name: str, account: AccountSpec) -> list[Grant]:
    """Returns the role to submit jobs, if the pool's identity is one of the account's submitters."""
    if pool_name not in account.submitting_pools.values():
        return []
    return [Grant(Role.BATCH_JOB_SUBMITTER, account.existing or Late("account"), "Its tasks submit jobs.")]


def client_storage_grants(pool_name: str, spec: StackSpec) -> list[Grant]:
    """Returns the roles on storage that the pool gets as a submitter, and as the pool on which Fusion runs."""
    grants = []
    if pool_name in spec.account.submitting_pools.values():
        grants += submitters_storage_grants(spec)
    if spec.nextflow and spec.nextflow.fusion and spec.nextflow.pool == pool_name:
        scope = StackContext(spec).container_id(account_id=None, container=spec.nextflow.container)
        grants.append(Grant(Role.BLOB_CONTRIBUTOR, scope, "Fusion keeps the work of Nextflow there."))
    return grants


def submitters_storage_grants(spec: StackSpec) -> list[Grant]:
    """Returns the roles on storage that every submitter gets."""
    why = "It submits jobs, and a pool's jobAccess lists the container."
    grants = [Grant(role, Late("container", name), why) for name, role in submitters_roles(spec).items()]
    return grants + submitters_account_grants(spec)


def submitters_account_grants(spec: StackSpec) -> list[Grant]:
    """Returns the submitters' roles on the uploaded files and on the storage account as a whole."""
    grants = []
    if any(pool.job_access.local_files for pool in spec.pools.values()):
        grants.append(Grant(Role.BLOB_CONTRIBUTOR, Late("files"), "It uploads the local files of its jobs."))
    if spec.nextflow and spec.storage:
        scope = spec.storage.existing or Late("storage")
        grants.append(Grant(Role.BLOB_CONTRIBUTOR, scope, "Nextflow signs URLs, which takes a role on the account."))
    return grants
