"""The roles of the deployers and the submitters on a stack's storage."""

from batchyard.components.account import Account
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.storage import Storage
from batchyard.plan.access.container_access import submitters_grants
from batchyard.plan.late import Late
from batchyard.plan.pool.client_grants import submitters_account_grants
from batchyard.spec import StackSpec


def let_people_use_storage(spec: StackSpec, group: ResourceGroup, account: Account, storage: Storage | None) -> None:
    """Declares the submitters' roles on uploaded files and on the storage account.

    On each container that the stack makes, it declares the roles of both the deployers and the submitters.
    """
    for grant in submitters_account_grants(spec):
        # A grant is either on auto-storage's container of uploaded files, or on the whole storage account.
        if grant.scope == Late("files"):
            account.principals.grant_submitters("batch.files", grant.role, account.files.id, account)
        elif storage:
            account.principals.grant_submitters("storage", grant.role, storage.id, storage)
    if storage is None or not storage.container_ids:
        return
    # The deployers' ids are an output, so these roles are declared later, inside an `apply`. `expect` makes the check
    # of external roles wait for them.
    deployer_ids = account.principals.deployer_ids
    for container in storage.container_ids:
        group.roles.expect(storage.grant_deployers(container, deployer_ids))
    submitters_roles = deployer_ids.apply(lambda ids: storage.grant(submitters_grants(spec, ids)))
    group.roles.expect(submitters_roles)
