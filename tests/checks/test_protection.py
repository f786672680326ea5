import pytest

from batchyard.checks import check_config
from batchyard.plan.access.assignments import unplaced_keys
from batchyard.plan.clouds import PUBLIC, cloud_of
from batchyard.plan.encryption import batch_encryption, key_grants
from batchyard.plan.needs import ASSIGN_ROLES, group_actions, outside_actions
from batchyard.spec.encryption import vault_key
from tests.harness import ELSEWHERE, ROOT, spec_of

KEY = f"{ELSEWHERE}/Microsoft.KeyVault/vaults/central/keys/data"
URL = "https://central.vault.azure.net/keys/data"
VERSION = "0123456789abcdef" * 2
IDENTITY = f"{ELSEWHERE}/Microsoft.ManagedIdentity/userAssignedIdentities/central"
FROM_A_VAULT = {"keySource": "Microsoft.KeyVault", "keyVaultProperties": {"keyIdentifier": URL}}
CLOSED = {"storage": {"publicAccess": False}, "network": {"privateEndpoints": ["blob"]}}

PROTECTION_CASES = [
    (
        "encryption-key",
        "account.encryptionKey",
        {"account": {"encryptionKey": URL}},
        {"account": {"encryptionKey": URL, "identity": IDENTITY}},
    ),
    (
        "encryption-key",
        "storage.encryptionKey",
        {"storage": {"encryptionKey": URL}},
        {"storage": {"encryptionKey": KEY}},
    ),
    (
        "encryption-key",
        "account.overrides",
        {"account": {"overrides": {"encryption": {"keySource": "Microsoft.KeyVault"}}}},
        {"account": {"overrides": {"encryption": FROM_A_VAULT}}},
    ),
    (
        "encryption-key",
        "storage.overrides",
        {"storage": {"encryptionKey": KEY, "overrides": {"encryption": None}}},
        {"storage": {"encryptionKey": KEY, "overrides": {"encryption": {"requireInfrastructureEncryption": True}}}},
    ),
    (
        "encryption-key",
        "storage.overrides",
        {"storage": {"encryptionKey": KEY, "overrides": {"identity": {"userAssignedIdentities": [IDENTITY]}}}},
        {"storage": {"encryptionKey": KEY, "identity": IDENTITY}},
    ),
    ("lock-not-possible", "locks", {"locks": "storage"}, {"locks": "storage", "storage": {}}),
    ("lock-not-possible", "locks", {"locks": "account", "account": {"autoStorage": False}}, {"locks": "Account"}),
    ("lock-may-fail", "locks", {"locks": "account", "roleAssignments": "external"}, {"roleAssignments": "external"}),
    ("lock-may-fail", "locks", {"locks": "account", **CLOSED}, {"locks": "storage", **CLOSED}),
]


@pytest.mark.parametrize(
    ("written", "cloud", "sent"),
    [
        (KEY, PUBLIC, URL),
        (f"{KEY}/versions/{VERSION}", PUBLIC, f"{URL}/{VERSION}"),
        (KEY, cloud_of("chinanorth3"), "https://central.vault.azure.cn/keys/data"),
        (f" https://Central.vault.azure.net:443/keys/data/{VERSION}/ ", PUBLIC, f"{URL}/{VERSION}"),
    ],
)
def test_a_key_is_read_from_its_id_or_its_url(written, cloud, sent):
    key = vault_key(spec_of(account={"encryptionKey": written, "identity": IDENTITY}).account.encryption_key)
    assert batch_encryption(key, cloud)["encryption"]["keyVaultProperties"] == {"keyIdentifier": sent}


@pytest.mark.parametrize("written", [URL.replace("keys", "secrets"), KEY.rpartition("/keys")[0], "data"])
def test_anything_else_is_refused(written):
    (finding,) = check_config({"account": {"encryptionKey": written}}, [], ROOT)[1]
    assert (finding.path, finding.message) == ("account.encryptionKey", "This is not a key in Key Vault.")


def test_only_an_id_says_where_the_role_goes():
    assert [grant.scope for grant in key_grants(f"{KEY}/versions/{VERSION}")] == [KEY]
    spec = spec_of(
        account={"encryptionKey": URL, "identity": IDENTITY}, storage={"encryptionKey": KEY}, locks="storage"
    )
    assert unplaced_keys(spec) == ["account.encryptionKey"]
    assert outside_actions(spec)[KEY] == {ASSIGN_ROLES}
    assert "Microsoft.Authorization/locks/write" in group_actions(spec)
