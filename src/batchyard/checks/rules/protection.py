"""Rules for customer-managed keys and for delete locks."""

from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.auto_storage import is_closed
from batchyard.plan.clouds import PUBLIC
from batchyard.plan.encryption import batch_encryption, storage_encryption
from batchyard.plan.locks import ANCHOR
from batchyard.plan.pool.deployed import value_at
from batchyard.plan.wire import Body, merge_patch
from batchyard.spec import AccountSpec, StackSpec, StorageSpec
from batchyard.spec.encryption import vault_key

_STACK_IDENTITY = "the stack's identity"
"""This stands for the id of the identity that the stack makes, which is not known before a deploy."""
_FROM_A_VAULT = "microsoft.keyvault"


def _sections(spec: StackSpec) -> dict[str, AccountSpec | StorageSpec]:
    """Returns the config's sections that can have an `encryptionKey`, by their names."""
    if spec.storage:
        return {"account": spec.account, "storage": spec.storage}
    return {"account": spec.account}


def _keys_without_a_role(spec: StackSpec) -> Iterator[Problem]:
    for name, section in _sections(spec).items():
        key = vault_key(section.encryption_key)
        if key and key.scope is None and section.identity is None:
            message = "A URL does not say where the vault is, so the stack cannot let its new identity use this key."
            fix = (
                f"Give the key's resource id, which ends in /vaults/{key.vault}/keys/{key.name}. Or set "
                f"{name}.identity to an identity that may already use it."
            )
            yield Problem(f"{name}.encryptionKey", section.encryption_key, message, fix)


def _account_body(section: AccountSpec | StorageSpec) -> Body:
    """Returns the identity and the encryption that Azure gets for a Batch or storage account, after its overrides.

    The cloud only decides the host name in the key's URL, which no rule here reads. So `PUBLIC` does for any stack.
    """
    key = vault_key(section.encryption_key)
    inputs: Body = {}
    if isinstance(section, AccountSpec):
        inputs["identity"] = {"type": "UserAssigned", "userAssignedIdentities": [section.identity or _STACK_IDENTITY]}
        if key:
            inputs |= batch_encryption(key, PUBLIC)
    elif key:
        inputs = storage_encryption(key, PUBLIC, section.identity or _STACK_IDENTITY)
    rendered: Body = merge_patch(inputs, section.overrides)
    return rendered


def _overridden_keys(spec: StackSpec) -> Iterator[Problem]:
    """Finds overrides that turn `encryptionKey` off, or that leave an account unable to use a key in a vault."""
    for name, section in _sections(spec).items():
        body = _account_body(section)
        path = f"{name}.overrides"
        fix = f"Use {name}.encryptionKey, and leave `encryption` and `identity` out of the overrides."
        if str(value_at(body, "encryption.keySource")).lower() != _FROM_A_VAULT:
            if section.encryption_key:
                yield Problem(path, None, "The overrides turn encryptionKey off.", fix)
            continue
        identity_type = str(value_at(body, "identity.type")).lower()
        key_identity = (section.identity or _STACK_IDENTITY).lower()
        identities = value_at(body, "identity.userAssignedIdentities")
        if not value_at(body, "encryption.keyVaultProperties"):
            yield Problem(path, None, "The account is to use a key in a vault, and none is named.", fix)
        elif "userassigned" not in identity_type or not identities:
            message = "Azure makes an account with such a key only if it has a user-assigned identity."
            # An account that already exists can use its system-assigned identity, so that gets only a warning.
            is_system_assigned = "systemassigned" in identity_type
            yield Problem(path, None, message, fix, "warning" if is_system_assigned else None)
        elif section.encryption_key and key_identity not in str(identities).lower():
            yield Problem(path, None, "The overrides take away the identity that reaches encryptionKey.", fix)


def _impossible_locks(spec: StackSpec) -> Iterator[Problem]:
    """Finds locks that the stack cannot make.

    A lock is not on the account itself, but on an empty application or container in it, whose name is `ANCHOR`.
    """
    if "account" in spec.locks:
        if spec.account.existing:
            yield Problem("locks", "account", "The Batch account is not this stack's.", "Leave that to its owner.")
        elif not spec.account.auto_storage:
            message = "The account's lock is on an empty application, which takes auto-storage."
            yield Problem("locks", "account", message, "Remove it, or remove account.autoStorage.")
        for name in spec.applications:
            if name.lower() == ANCHOR:
                yield Problem(f"applications.{name}", None, "The account's lock has this name.", "Rename it.")
    if "storage" in spec.locks:
        if spec.storage is None or spec.storage.existing:
            yield Problem("locks", "storage", "The stack makes no storage for your data.", "Remove it.")
        elif ANCHOR in spec.storage.containers:
            yield Problem(f"storage.containers.{ANCHOR}", None, "The storage's lock has this name.", "Rename it.")


def _doubtful_locks(spec: StackSpec) -> Iterator[Problem]:
    if spec.locks and spec.role_assignments == "external":
        # Where someone else assigns the roles, the deployers are likely to be no more than Contributors.
        message = "A Contributor can neither make nor remove a lock."
        fix = "Give the deployers a role with Microsoft.Authorization/locks/*, and ignore this rule."
        yield Problem("locks", None, message, fix)
    if "account" in spec.locks and not spec.account.existing and is_closed(spec):
        message = "The account's lock is on an empty application, which Batch may refuse while auto-storage is closed."
        yield Problem("locks", "account", message, "If the deploy fails on it, lock only the storage.")


_ACCOUNT_SECTIONS = ("account", "storage")
RULES = (
    Rule("encryption-key", _keys_without_a_role),
    Rule("encryption-key", _overridden_keys),
    Rule("lock-not-possible", _impossible_locks, needs=_ACCOUNT_SECTIONS),
    Rule("lock-may-fail", _doubtful_locks, needs=(*_ACCOUNT_SECTIONS, "applications", "network")),
)
