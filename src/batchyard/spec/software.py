"""The config of what pools draw on: container registries, certificates and application packages."""

import zipfile
from typing import Annotated, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.local import LocalPath, root_of
from batchyard.spec.resource_ids import RegistryId, VaultId, name_of
from batchyard.spec.secret_refs import SecretRef
from batchyard.spec.values import ExactText, Text, matching

VaultName = Annotated[Text, matching("[A-Za-z0-9-]{1,127}", "1 to 127 letters, digits and dashes")]
"""The name of a certificate inside a Key Vault, and not that of the vault itself."""


def _host(server: str) -> str:
    return server.strip().lower().removeprefix("https://").rstrip("/")


class RegistrySpec(Model):
    server: Annotated[str, AfterValidator(_host)] = "docker.io"
    """This is the registry's host name. An Azure Container Registry needs it too, as `NAME.azurecr.io`."""
    resource_id: RegistryId | None = None
    """For an Azure Container Registry, give its resource id. Each pool that uses it then pulls with its own identity,
    and needs no password."""
    abac: bool = False
    """Set this if that registry has permissions for each repository (ABAC). Pools then get the role Container Registry
    Repository Reader in place of AcrPull."""
    username: Text | None = None
    """Nodes sign in to any other registry as this user."""
    password: SecretRef | None = None
    """This is the password or access token of `username`."""

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        self.require_one_of("resource_id", "username")
        if self.username:
            self.require("password")
            self.forbid(["abac"], "without resourceId")
        elif "server" not in self.model_fields_set:
            # `server` defaults to Docker Hub, which cannot be the registry that a resource id names.
            fix = f"Add it, such as {name_of(self.resource_id or '').lower()}.azurecr.io."
            raise Invalid("This key is required.", fix, at=("server",), rule="missing-key")
        else:
            self.forbid(["password"], "with resourceId")
        return self


class CertificateSpec(Model):
    pem: SecretRef | None = None
    """This secret holds the certificate, its chain and its private key, as PEM text."""
    pfx: SecretRef | None = None
    """This secret holds the certificate, its chain and its private key, as a PKCS #12 (PFX) file in base64."""
    password: SecretRef | None = None
    """This secret is the password of the PFX file, or of the key in the PEM text."""
    vault_id: VaultId | None = None
    """If a Key Vault already holds the certificate, give the vault's resource id in place of `pem` or `pfx`. The vault
    must use Azure roles, and not access policies."""
    name: VaultName | None = None
    """The certificate has this name in that vault. By default it is the certificate's key in this config."""

    @model_validator(mode="after")
    def _is_one_source(self) -> Self:
        self.require_one_of("pem", "pfx", "vault_id")
        if self.vault_id:
            self.forbid(["password"], "with vaultId")
        else:
            self.forbid(["name"], "without vaultId")
        return self


class ApplicationSpec(Model):
    source: LocalPath
    """The package is made from this local folder or zip file. New content replaces the pools that use it."""
    version: Annotated[ExactText, matching(r"\w[\w.-]{0,49}", "1 to 50 letters, digits, ., - and _")] = "1"
    """This is your own version of the package. Batch's version is this with a hash of the content added."""

    @model_validator(mode="after")
    def _is_packable(self, info: ValidationInfo) -> Self:
        if not self.source.is_folder and not zipfile.is_zipfile(root_of(info) / self.source.path):
            raise Invalid("This is neither a folder nor a zip file.", "Put it in a folder.", at=("source",))
        return self
