"""Certificates in a Key Vault, from which Azure's Key Vault extension delivers them to the nodes."""

from collections.abc import Mapping
from datetime import UTC, datetime

import pulumi

from batchyard.components.account import Account
from batchyard.components.network import Network
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.vault import Vault
from batchyard.plan.certificates import Certificate, read_certificate
from batchyard.spec import CertificateSpec
from batchyard.spec.base import Invalid


def certificate_from(spec: CertificateSpec, secrets: Mapping[str, str]) -> Certificate:
    """Reads a certificate from the secrets that the spec names, and raises `Invalid` if they hold none that works."""
    source = spec.pem or spec.pfx
    content = secrets[source.secret] if source else ""
    password = secrets[spec.password.secret] if spec.password else None
    return read_certificate(content, password, is_pfx=bool(spec.pfx), now=datetime.now(UTC))


class Certificates(pulumi.ComponentResource):
    """Makes a vault if any certificate comes from secrets. Those of other vaults are only referred to."""

    ids: dict[str, pulumi.Output[str]]
    """The resource id of each certificate's secret. This, `urls` and `details` leave out those of other vaults."""
    urls: dict[str, pulumi.Output[str]]
    """The URL of each certificate's secret. It has no version, so that nodes follow renewals."""
    details: dict[str, pulumi.Output[dict[str, str]]]
    """The `thumbprint` of each, and when it `expires`."""
    prerequisites: list[pulumi.Resource]
    """What must exist before nodes can reach the vault."""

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
        self.specs = dict(specs)
        self.ids = {}
        self.urls = {}
        self.details = {}
        self.prerequisites = []
        own = {key: spec for key, spec in sorted(specs.items()) if not spec.vault_id}
        if own:
            vault = Vault(name, group, account, network, self)
            self.prerequisites = vault.prerequisites
            for key, spec in own.items():
                self._store(key, spec, secrets or {}, vault)
        self.register_outputs({})

    def _store(self, key: str, spec: CertificateSpec, secrets: Mapping[str, pulumi.Input[str]], vault: Vault) -> None:
        """Puts a certificate into the vault as PEM, and adds it to `ids`, `urls` and `details`."""

        def read(values: Mapping[str, str]) -> Certificate:
            try:
                return certificate_from(spec, values)
            except Invalid as problem:
                raise pulumi.RunError(f"certificates.{key}: {problem}") from None

        used = {ref.secret: secrets[ref.secret] for ref in (spec.pem, spec.pfx, spec.password) if ref}
        certificate = pulumi.Output.all(**used).apply(read)
        pem = certificate.apply(lambda parsed: parsed.pem)
        self.ids[key], self.urls[key] = vault.store(key, pem, "application/x-pem-file")
        self.details[key] = pulumi.Output.unsecret(certificate.apply(_public_details))


def _public_details(certificate: Certificate) -> dict[str, str]:
    return {"thumbprint": certificate.thumbprint, "expires": f"{certificate.expires:%Y-%m-%dT%H:%M:%SZ}"}
