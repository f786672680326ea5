"""The Batch account that the stack uses and never changes, and its region."""

from batchyard.importers.config import Commented
from batchyard.importers.pools.draft import Draft
from batchyard.importers.pools.inventory import POOL_URL, Definition
from batchyard.plan.clouds import PUBLIC, cloud_of
from batchyard.spec.resource_ids import name_of, subscription_of


def add_account(draft: Draft) -> None:
    """Has the stack use the pools' account, if the files give its id, and sets the stack's region."""
    inventory = draft.inventory
    draft.account_id = next((pool.account_id for pool in inventory.pools if pool.account_id), None)
    account = inventory.account_of(draft.account_id)
    # If no pool gives its account's id, the only account in the files supplies it, unless a pool names another.
    if account and not draft.account_id:
        if all(pool.account_name in ("", account.account_name) for pool in inventory.pools):
            draft.account_id = account.account_id
        elif account.account_id:
            # The account among the files is not the one that the pools are in. One without an id has no name to
            # compare with theirs, so it is kept, and gives the region.
            account = None
    # Every setting of an account gets this note in the report. Those that the stack uses get another verdict below.
    for definition in inventory.accounts:
        definition.root.changed("The stack changes nothing on an account that exists.")

    _add_region(draft, account)
    if not draft.account_id:
        note = "The files do not give the account's id, so the stack makes a new account."
        fix = "To use the old one, set account.existing, or import the JSON of `az batch account show` too."
        draft.gap(_first_file(draft), "", f"{note} {fix}")
        return
    draft.azure["subscriptionId"] = subscription_of(draft.account_id)
    existing = Commented("existing", "Whoever deploys needs the role Azure Batch Data Contributor on it.")
    draft.sections["account"] = {existing: draft.account_id}
    if account:
        account.root["id"].mapped("account.existing")
        _mark_obstacles(draft, account)
    _mark_pools_of_other_accounts(draft, draft.account_id)


def _first_file(draft: Draft) -> str:
    """Returns the file under which the report lists a gap that belongs to no file in particular."""
    definitions = [*draft.inventory.pools, *draft.inventory.accounts]
    return definitions[0].root.file


def _add_region(draft: Draft, account: Definition | None) -> None:
    """Sets the stack's region, and its cloud, from the account's location or else from a pool's URL."""
    urls = [POOL_URL.match(pool.root["url"].text) for pool in draft.inventory.pools]
    region = next((url["region"].lower() for url in urls if url), None)
    # A value is "open" if the files leave it for the user to fill in.
    if account and account.root["location"] and not account.root["location"].is_open:
        region = account.root["location"].to_text("azure-native:location").replace(" ", "").lower()
    if region is None:
        note = "The files do not give the account's region. Fill it in as azure-native:location."
        draft.gap(_first_file(draft), "", note)
        return
    draft.azure["location"] = region
    cloud = cloud_of(region)
    if cloud is not PUBLIC:
        draft.azure["environment"] = cloud.names[0]


def _mark_obstacles(draft: Draft, account: Definition) -> None:
    """Marks the account's settings that would keep a deploy, or its nodes, from reaching it."""
    root = account.root
    access = root.either("publicNetworkAccess", "public_network_access_enabled")
    if access.text.lower() in ("disabled", "false"):
        note = "The account is private. Run Pulumi, and put the nodes, where its private endpoints can be reached."
        draft.gap(access.file, access.path, note, ("account",))
    for name, who in (("accountAccess", "Pulumi runs"), ("nodeManagementAccess", "the new nodes connect")):
        action = root["networkProfile"][name]["defaultAction"]
        if action.text.lower() == "deny":
            note = f"The account admits only some addresses. Add those from which {who}."
            draft.gap(action.file, action.path, note, ("account",))
    modes = root["allowedAuthenticationModes"]
    if modes and "aad" not in (mode.text.lower() for mode in modes.items):
        note = "batchyard signs in only through Microsoft Entra ID. Allow AAD on the account."
        draft.gap(modes.file, modes.path, note, ("account",))


def _mark_pools_of_other_accounts(draft: Draft, account_id: str) -> None:
    """Marks each pool that is in another account. One whose account has no known name is taken to be in this one."""
    for pool in draft.inventory.pools:
        if pool.account_name not in ("", name_of(account_id).lower()):
            note = f"A stack has one account, so this pool of {pool.account_name} gets its twin in this one."
            draft.gap(pool.root.file, pool.root["id"].path, f"{note} Import it alone to keep it there.", ("account",))
