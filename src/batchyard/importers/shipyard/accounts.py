"""Converts Batch Shipyard's settings for the region, the Batch account, storage accounts and registries.

Shipyard's settings name a storage account by a "link", which is the key of that account in credentials.yaml. They
call Docker Hub "hub".
"""

import re
import uuid
from collections.abc import Iterator
from typing import Any

from batchyard.importers.config import Commented, Config, slug, unique
from batchyard.importers.shipyard.draft import Draft, text_with_fill_ins
from batchyard.importers.shipyard.source import Node
from batchyard.plan.stack_context import server_of
from batchyard.spec.values import FILL_IN

_SERVICE_URL = re.compile(
    r"(?i)(?:https://)?(?P<account>[a-z0-9]+)\.(?P<region>[a-z0-9]+)\.batch\.(?P<domain>[a-z.]+)/*"
)
_CLOUDS_BY_DOMAIN = {"chinacloudapi.cn": "china", "usgovcloudapi.net": "usgovernment"}
_FALLBACK_REGION = "eastus"


def resource_id(draft: Draft, group: str, kind: str, name: str) -> str:
    """Returns an Azure id, with a word to fill in for each part that the files do not give."""
    return f"/subscriptions/{_subscription(draft) or FILL_IN}/resourceGroups/{group or FILL_IN}/providers/{kind}/{name}"


def _subscription(draft: Draft) -> str:
    source = draft.credentials["management"]["subscription_id"]
    if not source.filled_in_text:
        return ""
    try:
        return str(uuid.UUID(source.filled_in_text))
    except ValueError:
        source.fail("This is not a subscription's id.", "Give the GUID that `az account show` prints.")


def add_account(draft: Draft) -> None:
    """Adds the region, the cloud and the subscription, and the Batch account if the files give its whole id."""
    batch = draft.credentials["batch"]
    url = _SERVICE_URL.fullmatch(batch["account_service_url"].filled_in_text)
    _add_region(draft, url["region"] if url else "")
    if url and url["domain"].lower() in _CLOUDS_BY_DOMAIN:
        draft.azure["environment"] = _CLOUDS_BY_DOMAIN[url["domain"].lower()]
    subscription = _subscription(draft)
    if subscription:
        draft.azure["subscriptionId"] = subscription

    records_storage = linked_account(draft, draft.shipyard_settings["storage_account_settings"])
    if records_storage:
        records_storage["account"].changed("Shipyard kept its records there, and batchyard needs none.")

    if url and subscription and batch["resource_group"].filled_in_text:
        group = batch["resource_group"].filled_in_text
        account_id = resource_id(draft, group, "Microsoft.Batch/batchAccounts", url["account"].lower())
        existing = Commented("existing", "Whoever deploys needs the role Azure Batch Data Contributor on it.")
        draft.config["account"] = {existing: account_id}
    else:
        note = "The files do not give an account's whole id, so the stack makes one. See `account.existing`."
        batch["account_service_url"].changed(note)
        batch["resource_group"].changed(note)


def _add_region(draft: Draft, account_region: str) -> None:
    """Chooses the stack's region.

    The Batch account's region comes first, then that of the Slurm cluster, and then that of the file servers.
    """
    region = account_region.lower()
    for source in (draft.slurm["location"], draft.remote_fs["location"]):
        own_region = source.filled_in_text.replace(" ", "").lower()
        if not region:
            region = own_region
        elif own_region and own_region != region:
            source.partly_kept(f"A stack has one region, which is {region}.")
    if region:
        draft.azure["location"] = region
    else:
        advice = f"your region, as azure-native:location. It is {_FALLBACK_REGION} for now."
        comment = draft.gap(draft.credentials["batch"]["account_service_url"], advice)
        draft.azure[Commented("location", comment)] = _FALLBACK_REGION


def linked_account(draft: Draft, link: Node) -> Node:
    return draft.credentials["storage"][link.text]


def storage_id(draft: Draft, source: Node, group: str, name: str) -> str:
    """Returns a storage account's id. If parts of it are left to fill in, the report says so at `source`."""
    account_id = resource_id(draft, group, "Microsoft.Storage/storageAccounts", name)
    if FILL_IN in account_id:
        draft.gap(source, f"the subscription and resource group in the id of the account {name}.")
    return account_id


def container_reference(draft: Draft, link: Node, name: str) -> Config:
    """Returns the keys that name a container: in the linked account or, if that has no name, in the stack's own."""
    account_id = _linked_account_id(draft, link)
    if account_id:
        return {"container": name, "account": account_id}
    draft.section("storage", "containers")[name] = {}
    return {"container": name}


def share_reference(draft: Draft, link: Node, name: str) -> Config:
    """Returns the keys that name an SMB share: in the linked account or, if that has no name, in the stack's own."""
    account_id = _linked_account_id(draft, link)
    if not account_id:
        draft.section("storage", "shares")[name] = {"protocol": "smb"}
        # Batch mounts an SMB share only by the account's key, which the config must allow.
        draft.section("storage")["allowKeys"] = True
        return {"share": name}
    account = linked_account(draft, link)
    key = account["account_key"] or account["account_key_keyvault_secret_id"]
    key.changed("Batch mounts an SMB share only by key, so it becomes a secret of the stack, which you set.")
    return {"share": name, "account": account_id, "key": draft.secret(f"{account['account'].text}-key", key)}


def _linked_account_id(draft: Draft, link: Node) -> str | None:
    """Returns the linked account's id. If the files give it no name, the report asks for one, and this returns None."""
    account = linked_account(draft, link)
    name = account["account"]
    # If Shipyard also kept its records in this account, `add_account` has said that it is not needed. But it is.
    name.verdict = None
    if name.filled_in_text:
        return storage_id(draft, name, account["resource_group"].filled_in_text, name.filled_in_text)
    advice = "your storage account's id, as storage.existing. Without it the stack makes a new, empty account."
    draft.gap(name if account else link, advice)
    return None


def container_name(source: Node, text: str) -> str:
    """Returns the text if Azure allows it as the name of a container or share, and fails otherwise."""
    if not re.fullmatch(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*", text):
        source.fail("This does not start with the name of a container or share.", "Correct it.")
    return text


def share_one_account(draft: Draft) -> None:
    """Moves the containers' account to `storage.existing`, in place of an `account` beside each use of a container.

    It does so only if they are all in one account, and the stack needs no storage of its own.
    """
    if "storage" in draft.config:
        return
    sections = [value for key, value in draft.config.items() if key in ("pools", "jobs", "schedules")]
    references = [entry for entry in _maps_in(sections) if "container" in entry and "account" in entry]
    account_ids = {reference["account"] for reference in references}
    if len(account_ids) != 1:
        return
    containers: Config = {reference["container"]: {} for reference in references}
    draft.config["storage"] = {"existing": account_ids.pop(), "containers": containers}
    for reference in references:
        del reference["account"]


def _maps_in(value: Any) -> Iterator[Config]:
    """Yields every map at any depth, apart from those of variables, whose names the user chooses."""
    if isinstance(value, dict):
        yield value
        yield from _maps_in([inner for key, inner in value.items() if key != "env"])
    elif isinstance(value, list):
        for inner in value:
            yield from _maps_in(inner)


def docker_registries(draft: Draft) -> list[str]:
    """Adds the registries, and returns their names. Shipyard signs in to every registry that has credentials."""
    if "registries" not in draft.config:
        for login in draft.credentials["docker_registry"]:
            _add_registry(draft, login)
    registries = draft.config.get("registries", {})
    servers = {registry["server"] for registry in registries.values()}
    listed = draft.resources["additional_registries"]["docker"]
    without_login = sorted(set(listed.texts) - servers - {"hub"})
    if without_login:
        listed.partly_kept(
            f"There are no credentials for {', '.join(without_login)}, so nodes pull from there without."
        )
    return list(registries)


def _add_registry(draft: Draft, login: Node) -> None:
    registries = draft.section("registries")
    name = unique(slug(login.name.removesuffix(".azurecr.io")), registries)
    password = login["password"] or login["password_keyvault_secret_id"]
    registries[name] = {
        "server": "docker.io" if login.name == "hub" else login.name,
        "username": text_with_fill_ins(login["username"]),
        "password": draft.secret(f"{name}-password", password),
    }


def apptainer_login(draft: Draft, image: str) -> Config:
    """Returns the variables with which Apptainer signs in to an image's registry."""
    scheme, _, reference = image.partition("://")
    server = server_of(reference) if scheme in ("docker", "oras") else ""
    name = "hub" if server == "docker.io" else server
    login = draft.credentials["singularity_registry"][name] or draft.credentials["docker_registry"][name]
    if not login:
        return {}
    # A variable can refer to Key Vault, unlike the password in `_add_registry`, which must be a secret of the stack.
    vault_secret = login["password_keyvault_secret_id"]
    if not login["password"] and vault_secret.filled_in_text:
        password = {"vaultSecret": vault_secret.filled_in_text}
    else:
        password = draft.secret(f"{name.removesuffix('.azurecr.io')}-password", login["password"])
    return {"APPTAINER_DOCKER_USERNAME": text_with_fill_ins(login["username"]), "APPTAINER_DOCKER_PASSWORD": password}
