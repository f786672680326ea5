"""The roles of people, of the Batch account's identities and of Slurm's machines.

A constant is named after who gets the role. A `Late` scope stands for a resource whose id is not known yet, and
`Late("files")` is the container to which local files are uploaded.

The roles of pools are in `batchyard.plan.pool.grants`.
"""

from batchyard.plan.access.roles import Role
from batchyard.plan.late import Late
from batchyard.plan.pool.grants import Grant
from batchyard.spec import AccountSpec

ACCOUNT_ON_AUTO_STORAGE = Grant(Role.BLOB_CONTRIBUTOR, Late("autoStorage"), "Batch keeps application packages there.")
NODE_READERS = Grant(Role.BLOB_READER, Late("autoStorage"), "Nodes download application packages.")
DEPLOYERS_ON_FILES = Grant(Role.BLOB_CONTRIBUTOR, Late("files"), "A deploy uploads local files.")
READERS = Grant(Role.BATCH_ACCOUNT_READER, Late("account"), "A preview reads the pools and jobs.")
SUBMITTERS = Grant(Role.BATCH_JOB_SUBMITTER, Late("account"), "It submits jobs.")
MUNGE_READERS = Grant(Role.SECRETS_USER, Late("slurmSecret", "munge"), "Slurm signs its messages with this key.")
BATCH_ON_SUBSCRIPTION = Grant(
    Role.BATCH_ORCHESTRATION,
    Late("subscription"),
    "Batch makes the nodes in the subscription. All its stacks share this role, so none assigns or removes it.",
)


def batch_on_vault(vault: str) -> Grant:
    return Grant(Role.SECRETS_OFFICER, Late("vault", vault), "Batch keeps its nodes' secrets there.")


def deployers_on_account(account: AccountSpec) -> list[Grant]:
    if account.existing and not account.deployers:
        # Whoever deploys to someone else's account has the role already, and Azure refuses to assign a role twice.
        return []
    return [Grant(Role.BATCH_DATA_CONTRIBUTOR, Late("account"), "A deploy checks nodes and manages jobs.")]


def deployers_on_container(container: str) -> Grant:
    return Grant(Role.BLOB_CONTRIBUTOR, Late("container", container), "Deployers list, upload and download its blobs.")


def deployers_on_vault(vault: str) -> Grant:
    # A secret is deleted through the data plane, as the deployer.
    return Grant(Role.SECRETS_OFFICER, Late("vault", vault), "A deploy deletes and recovers its secrets.")


def machine_grants(kind: str) -> dict[str, Grant]:
    """Returns the roles of Slurm's `controller` or `login` VMs.

    Each key names its role's scope, and becomes part of the logical name of the role assignment.
    """
    if kind != "controller":
        return {"munge": MUNGE_READERS}
    return {
        "account": Grant(Role.BATCH_DATA_CONTRIBUTOR, Late("account"), "The controller resizes the pools."),
        "database": Grant(Role.SECRETS_USER, Late("slurmSecret", "database"), "It is the database's password."),
        "munge": MUNGE_READERS,
    }
