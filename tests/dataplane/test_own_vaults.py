"""Soft delete keeps the name of a deleted vault or secret taken."""

from datetime import timedelta

import pytest

from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.dataplane.vaults import Vaults
from batchyard.plan.access.roles import Role
from batchyard.plan.clouds import PUBLIC
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL, TENANT_ID


@pytest.fixture
def vaults(cloud):
    sign_in = SignIn({}, cloud.project.environment())
    return Vaults(sign_in, PUBLIC, sign_in.credential(PUBLIC), timedelta(0), cloud.progress.append)


def make(cloud, vaults, location="westeurope"):
    wanted = f"{cloud.group_id}/providers/Microsoft.KeyVault/vaults/{cloud.name}"
    return vaults.create_vault(wanted, location, {"tenantId": TENANT_ID}, {"team": location})


def test_a_deleted_vault_and_a_deleted_secret_come_back_under_their_names(cloud, vaults):
    vault = make(cloud, vaults)
    vaults.put_secret(f"{vault}/secrets/kept", "1", "text/plain", {})
    vaults.delete_vault(vault)
    assert make(cloud, vaults) == vault and vaults.find(f"{vault}/secrets/kept")

    cloud.grant(DEFAULT_PRINCIPAL, Role.SECRETS_OFFICER, vault)
    vaults.delete_secret(f"{vault}/secrets/kept")
    vaults.put_secret(f"{vault}/secrets/kept", "2", "text/plain", {})
    (secret,) = (each for each in cloud.project.resources("keyvault:Secret") if each["id"].startswith(vault))
    assert secret["inputs"]["properties"]["value"] == "2"


def test_in_another_region_it_gets_another_name_and_a_repeat_finds_that(cloud, vaults):
    first = make(cloud, vaults)
    vaults.delete_vault(first)
    second = make(cloud, vaults, "northeurope")
    assert second != first and len(second) == len(first)
    assert vaults.find(second)["location"] == "northeurope"
    assert make(cloud, vaults, "northeurope") == second
