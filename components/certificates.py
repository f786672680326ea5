"""Certificates in a Key Vault, for the VM extension to deliver."""

from collections.abc import Mapping
from datetime import UTC, datetime

import pulumi
from pulumi_azure_native import keyvault

from batchyard.components.account import Account
from batchyard.components.network import Network
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.dynamic import Nonce
from batchyard.plan.certificates import Certificate, read_certificate
from batchyard.plan.roles import Role
from batchyard.spec import CertificateSpec
from batchyard.spec.base import Invalid


def certificate_from(spec: CertificateSpec, secrets: Mapping[str, str]) -> Certificate:
    """Raises `Invalid`."""
    content, password = (secrets[ref.secret] if ref else None for ref in (spec.pem or spec.pfx, spec.password))
    return read_certificate(content or "", password, is_pfx=bool(spec.pfx), now=datetime.now(UTC))


class Certificates(pulumi.ComponentResource):
    """Makes a vault if any certificate comes from secrets. Those of other vaults are only referred to."""

    ids: dict[str, pulumi.Output[str]]
    urls: dict[str, pulumi.Output[str]]
    """Without a version, so that nodes follow renewals."""
    details: dict[str, pulumi.Output[dict[str, str]]]
    """The `thumbprint` of each, and when it `expires`."""
    prerequisites: list[pulumi.Resource]

    def __init__(
        self,
        name: str,
        specs: Mapping[str, CertificateSpec],
        *,
        group: ResourceGroup,
        account: Account,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        network: Network | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Certificates", name, None, opts)
        self.specs, self._label, self._group = dict(specs), name, group
        self.ids, self.urls, self.details, self.prerequisites = {}, {}, {}, []
        if own := {key: spec for key, spec in sorted(specs.items()) if not spec.vault_id}:
            vault = self._create_vault()
            self.prerequisites = network.connect("vault", name, vault.id, self) if network else []
            # azure-native deletes a secret through the data plane, as the deployer.
            grants = account.principals.grant_deployers(name, Role.SECRETS_OFFICER, vault.id, self)
            for key, spec in own.items():
                self._store(key, spec, secrets or {}, vault, grants)
        self.register_outputs({})

    def _unused_name(self, name: str, stem: str) -> pulumi.Output[str]:
        """Soft delete keeps the name of a deleted vault or secret taken."""
        return pulumi.Output.concat(stem, "-", Nonce(name, pulumi.ResourceOptions(parent=self)).id)

    def _create_vault(self) -> keyvault.Vault:
        group = self._group
        return keyvault.Vault(
            self._label,
            vault_name=self._unused_name(self._label, f"kv{group.names.account(self._label)[:13]}"),
            properties=keyvault.VaultPropertiesArgs(
                tenant_id=group.caller.tenant_id,
                sku=keyvault.SkuArgs(family="A", name=keyvault.SkuName.STANDARD),
                enable_rbac_authorization=True,
                soft_delete_retention_in_days=7,
            ),
            **group.placement,
            opts=keeping_name(self, "vaultName"),
        )

    def _store(
        self,
        key: str,
        spec: CertificateSpec,
        secrets: Mapping[str, pulumi.Input[str]],
        vault: keyvault.Vault,
        grants: list[pulumi.Resource],
    ) -> None:
        def read(values: Mapping[str, str]) -> Certificate:
            try:
                return certificate_from(spec, values)
            except Invalid as problem:
                raise pulumi.RunError(f"certificates.{key}: {problem}") from None

        used = {ref.secret: secrets[ref.secret] for ref in (spec.pem, spec.pfx, spec.password) if ref}
        certificate, name = pulumi.Output.all(**used).apply(read), f"{self._label}.{key}"
        secret = keyvault.Secret(
            name,
            resource_group_name=self._group.name,
            vault_name=vault.name,
            secret_name=self._unused_name(name, key),
            properties=keyvault.SecretPropertiesArgs(
                value=pulumi.Output.secret(certificate.apply(lambda found: found.pem)),
                content_type="application/x-pem-file",
            ),
            tags=self._group.tags or None,
            opts=pulumi.ResourceOptions(parent=self, depends_on=grants, additional_secret_outputs=["properties"]),
        )
        self.ids[key] = secret.id
        self.urls[key] = pulumi.Output.concat(
            "https://", vault.name, f".{self._group.cloud.vault_suffix}/secrets/", secret.name
        )
        self.details[key] = pulumi.Output.unsecret(
            certificate.apply(
                lambda found: {"thumbprint": found.thumbprint, "expires": f"{found.expires:%Y-%m-%dT%H:%M:%SZ}"}
            )
        )
