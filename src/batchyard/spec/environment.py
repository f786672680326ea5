"""The environment variables of a job or task. Each is text, a secret of the stack, or a secret in Key Vault."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Discriminator, Tag

from batchyard.spec.base import Model
from batchyard.spec.secret_refs import SecretRef
from batchyard.spec.values import Text, VariableName, matching, scalar_or_map

MERGED_SECRET_KEY = "vaultSecret"
"""When `env` has this key in place of a variable's name, the secret holds a JSON map of variables to merge in."""

# Only Key Vault's own hosts are accepted, because the address is sent a token that opens every vault of the caller.
_VAULT_URL = (
    r"(?i)https://[a-z0-9-]{3,24}\.vault\.(azure\.net|azure\.cn|usgovcloudapi\.net)"
    r"/secrets/[a-z0-9-]{1,127}(/[0-9a-f]{32})?"
)


class VaultSecretRef(Model):
    vault_secret: Annotated[
        Text,
        AfterValidator(lambda url: url.strip().rstrip("/")),
        matching(_VAULT_URL, "a secret's URL, such as https://VAULT.vault.azure.net/secrets/NAME"),
    ]
    """This is the URL of a Key Vault secret, with or without a version. Whoever submits the job reads the secret."""


def _kind(value: Any) -> str:
    """Returns the `Tag` of the member of `Environment`'s union that should read this value.

    A reference to Key Vault is a map too, and is told from one to a stack's secret by its only key, `vaultSecret`.
    """
    if isinstance(value, VaultSecretRef) or (isinstance(value, dict) and MERGED_SECRET_KEY in value):
        return "<vault>"
    return scalar_or_map(value)


def _with_merged_secret(env: Any) -> Any:
    """Rewrites `vaultSecret: URL` as `vaultSecret: {vaultSecret: URL}`, so that it is read like any variable."""
    if isinstance(env, dict) and MERGED_SECRET_KEY in env and _kind(env[MERGED_SECRET_KEY]) != "<vault>":
        return {**env, MERGED_SECRET_KEY: {MERGED_SECRET_KEY: env[MERGED_SECRET_KEY]}}
    return env


Setting = str | SecretRef | VaultSecretRef
"""This is the value of one variable, once it has been parsed."""
Environment = Annotated[
    dict[
        VariableName,
        Annotated[
            Annotated[Text, Tag("<scalar>")]
            | Annotated[SecretRef, Tag("<map>")]
            | Annotated[VaultSecretRef, Tag("<vault>")],
            Discriminator(_kind),
        ],
    ],
    BeforeValidator(_with_merged_secret),
]


def secrets_in(env: Mapping[str, Setting]) -> set[str]:
    """Returns the names of the stack's secrets that the variables use. Key Vault secrets are not among them."""
    return {value.secret for value in env.values() if isinstance(value, SecretRef)}
