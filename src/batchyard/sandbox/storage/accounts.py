"""These functions answer questions about a storage account, which may be the sandbox's own or one from outside."""

import base64
import hashlib
import re
from ipaddress import IPv4Network

from batchyard.sandbox.world import Json, World

_PACKAGE_CONTAINER_PREFIX = "app-"
_LONGEST_STEM = 50
"""With the prefix and a hash of 8 characters, this stays within the 63 that a container's name may have."""


def account_key(account: str) -> str:
    """Returns the first key that a storage account has when it is new.

    An account has the same key in every sandbox, so that one sandbox can take over the state of another.
    """
    return base64.b64encode(hashlib.sha512(account.encode()).digest()).decode()


def account_keys(world: World, account: str) -> dict[str, str]:
    """Returns the two keys that a storage account has now, by their names."""
    regenerated = world.faults.regenerated_keys
    # `account_key` makes a key from any text. Each text here holds how often the fault script has regenerated that key,
    # except that a first key which is still the original must be `account_key(account)`.
    first_seed = f"{account}/key1/{regenerated['key1']}" if regenerated.get("key1") else account
    second_seed = f"{account}/key2/{regenerated.get('key2', 0)}"
    return {"key1": account_key(first_seed), "key2": account_key(second_seed)}


def account_id(world: World, account: str) -> str:
    """Returns an account's resource id. It is empty for an outside account that no role assignment names."""
    own_account = world.storage_account(account)
    return own_account.id if own_account else world.id_of("storageAccounts", account)


def container_id(world: World, account: str, container: str) -> str:
    return f"{account_id(world, account)}/blobServices/default/containers/{container}"


def package_container(auto_storage: Json, application: str) -> tuple[str, str]:
    """Returns the storage account and the container in which Batch keeps an application's packages."""
    return auto_storage_account(auto_storage), _container_for(application.lower())


def auto_storage_account(auto_storage: Json) -> str:
    return str(auto_storage["storageAccountId"]).rpartition("/")[2]


def container_exists(world: World, account: str, container: str) -> bool:
    """Tells whether a container exists.

    Batch makes the containers of packages by itself, so the sandbox has only a directory for those.
    """
    if container.startswith(_PACKAGE_CONTAINER_PREFIX) and world.storage_directory(account, container).is_dir():
        return True
    return world.has_container(account, container)


def is_reachable(world: World, account_name: str, *, is_inside_network: bool) -> bool:
    """Tells whether a caller can reach a storage account.

    An account without public access can be reached only from inside the network, through its private endpoint. One
    with a firewall also admits the addresses and the subnets that it lists.
    """
    account = world.storage_account(account_name)
    if account is None or not has_firewall(world, account_name):
        return True
    if is_inside_network and world.has_private_endpoint(account.id, "blob"):
        return True
    if account.inputs.get("publicNetworkAccess") == "Disabled":
        return False
    rules = account.inputs["networkRuleSet"]
    if is_inside_network:
        # Rules for addresses do not apply to callers in the account's own region. Any rule for a subnet admits them.
        return bool(rules.get("virtualNetworkRules"))
    ranges = [IPv4Network(rule["iPAddressOrRange"]) for rule in rules.get("ipRules", [])]
    # Unless the fault script gives clients an address, they are taken to call from one that the firewall lists.
    address = world.faults.client_address
    return any(address is None or address in admitted for admitted in ranges)


def has_firewall(world: World, account_name: str) -> bool:
    """Tells whether a storage account keeps any address out."""
    account = world.storage_account(account_name)
    if account is None:
        return False
    denies_by_default = account.inputs.get("networkRuleSet", {}).get("defaultAction") == "Deny"
    return denies_by_default or account.inputs.get("publicNetworkAccess") == "Disabled"


def _container_for(application: str) -> str:
    """Names an application's container. Its own name may be too long for that, or hold other signs."""
    stem = re.sub("[^a-z0-9]+", "-", application)[:_LONGEST_STEM].strip("-")
    if stem != application:
        stem += hashlib.sha256(application.encode()).hexdigest()[:8]
    return f"{_PACKAGE_CONTAINER_PREFIX}{stem}"
