"""The secret values that a job gets only when it is submitted. They are never in a stack's state."""

import dataclasses
import json
import re
from datetime import timedelta
from urllib.parse import urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from batchyard.dataplane.transport.service import Service, ServiceError
from batchyard.dataplane.transport.sign_in import SignIn, signed_pipeline
from batchyard.dataplane.transport.waiting import Progress
from batchyard.errors import BatchyardError
from batchyard.plan.job.task_body import JobContext
from batchyard.spec.environment import MERGED_SECRET_KEY, VaultSecretRef
from batchyard.spec.job import WorkSpec

_LONGEST_ACCESS_WAIT = timedelta(minutes=2)
"""A vault that refuses is asked again for at most this long, even if the caller's `access_timeout` is longer."""


def new_ssh_key() -> tuple[str, str]:
    """Returns a new private key and its public one, as OpenSSH writes them."""
    key = ed25519.Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return private.decode(), public.decode()


def with_task_secrets(
    context: JobContext,
    spec: WorkSpec,
    sign_in: SignIn,
    account_url: str,
    progress: Progress,
    access_timeout: timedelta = _LONGEST_ACCESS_WAIT,
) -> JobContext:
    """Adds to the context the SSH key of the job's MPI tasks, and the values that its `env` takes from Key Vault."""
    if any(task.mpi for task in spec.tasks_by_path.values()):
        private_key, _ = new_ssh_key()
        context = dataclasses.replace(context, mpi_key=private_key)
    urls = set()
    merged_urls = set()
    for env in spec.environments:
        for name, setting in env.items():
            if isinstance(setting, VaultSecretRef):
                urls.add(setting.vault_secret)
                if name == MERGED_SECRET_KEY:
                    merged_urls.add(setting.vault_secret)
    if not urls:
        return context
    cloud = sign_in.cloud(account_url)
    credential = sign_in.credential(cloud)
    values = {}
    for url in sorted(urls):
        parts = urlsplit(url)
        if not parts.netloc.lower().endswith(f".{cloud.vault_suffix}"):
            raise BatchyardError(f"{url} is in another cloud than the account. Use a vault at {cloud.vault_suffix}.")
        vault = f"https://{parts.netloc}"
        pipeline = signed_pipeline(vault, credential, f"https://{cloud.vault_suffix}")
        values[url] = _Vault(vault, pipeline, min(access_timeout, _LONGEST_ACCESS_WAIT), progress).value(parts.path)
    maps = {url: variables_in(values[url], url) for url in merged_urls}
    return dataclasses.replace(context, vault_values=values, vault_maps=maps)


def variables_in(text: str, url: str) -> dict[str, str]:
    """Reads the text of a secret that holds a JSON map of variables. An error names the `url`, and never the text.

    Numbers stay as they are written, and a boolean becomes `true` or `false`. A byte order mark is ignored.
    """
    try:
        content = json.loads(text.removeprefix("\ufeff"), parse_float=str, parse_int=str)
    except ValueError:
        content = None
    if isinstance(content, dict) and all(_is_variable(name, value) for name, value in content.items()):
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in content.items()}
    raise BatchyardError(
        f"{url} is not a JSON map of variable names to plain values, so it cannot be merged into env. "
        f"Correct it, or give it to one variable: `NAME: {{vaultSecret: {url}}}`."
    )


def _is_variable(name: str, value: object) -> bool:
    # A number passes too, since `variables_in` has parsed it as a string.
    return bool(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name)) and isinstance(value, str | bool)


class _Vault(Service):
    """A client that reads the secrets of one Key Vault."""

    api_version = "7.5"

    def missing_role(self, error: ServiceError, method: str) -> str:
        return (
            "This principal needs the role Key Vault Secrets User on the secret, and the vault must admit this machine."
        )

    def value(self, secret: str) -> str:
        try:
            return str(self.send("GET", secret).json()["value"])
        except ServiceError as error:
            if error.status != 404:
                raise
            raise BatchyardError(f"There is no secret {self.url}{secret}. Create it, or correct the URL.") from None
