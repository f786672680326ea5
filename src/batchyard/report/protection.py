"""Says which accounts get or lose a customer-managed key or a delete lock."""

from collections.abc import Iterator

from batchyard.plan.pool.deployed import value_at
from batchyard.report.markdown import bullet, code
from batchyard.report.preview import Inputs, Preview
from batchyard.report.verdict import Concern, Item


def protection_items(preview: Preview) -> Iterator[Item]:
    yield from _key_items(preview)
    yield from _lock_items(preview)


def _lock_items(preview: Preview) -> Iterator[Item]:
    for change in preview.of("ManagementLockByScope"):
        title = f"The delete lock {code(change.name)}"
        if change.new is None:
            yield Item(bullet(f"{title} is **removed**."), Concern.WIDENS_ACCESS)
        elif change.old is None:
            yield Item(bullet(f"{title} is added."), Concern.NARROWS_ACCESS)


def _key_items(preview: Preview) -> Iterator[Item]:
    for change in preview.of("BatchAccount", "StorageAccount"):
        old = _key_url(change.old)
        new = _key_url(change.new)
        is_deleted = change.new is None
        if is_deleted or old == new:
            continue
        title = f"The account {code(change.name)}"
        if new is None:
            yield Item(bullet(f"{title} goes **back to Microsoft's keys**."), Concern.WIDENS_ACCESS)
        else:
            yield Item(bullet(f"{title} is encrypted with the key {code(new)}."), Concern.NARROWS_ACCESS)


def _key_url(account: Inputs | None) -> str | None:
    """Returns the URL of an account's customer-managed key, or None if it has none.

    A Batch account has the whole URL as `keyIdentifier`. A storage account has it in parts, and may lack the version.
    """
    properties = value_at(account, "encryption.keyVaultProperties")
    if not isinstance(properties, dict):
        return None
    if "keyIdentifier" in properties:
        return str(properties["keyIdentifier"])
    version = properties.get("keyVersion") or ""
    return f"{properties.get('keyVaultUri')}/keys/{properties.get('keyName')}/{version}".rstrip("/")
