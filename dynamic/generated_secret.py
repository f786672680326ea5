"""A random value that is made once, and then lives in the state."""

import secrets
from typing import Literal, NotRequired, TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.provider import Provider

_RANDOM_BYTES = 64


class GeneratedSecretProps(TypedDict):
    kind: Literal["text", "publicKey"]
    value: NotRequired[str]


class GeneratedSecret(dynamic.Resource, module="batchyard", name="GeneratedSecret"):
    """A resource whose `value` is 128 random hex digits, or an SSH public key whose private half nobody has."""

    value: pulumi.Output[str]

    def __init__(
        self, name: str, kind: Literal["text", "publicKey"] = "text", opts: pulumi.ResourceOptions | None = None
    ) -> None:
        hidden = pulumi.ResourceOptions(additional_secret_outputs=["value"] if kind == "text" else None)
        # Pulumi gives a dynamic resource an output only for a key that is among its inputs, as `value` is here.
        super().__init__(_SecretProvider(), name, {"kind": kind, "value": None}, with_provider(opts).merge(hidden))


class _SecretProvider(Provider, kind="generatedSecret"):
    def diff(self, _id: str, _olds: GeneratedSecretProps, _news: GeneratedSecretProps) -> dynamic.DiffResult:
        # The value is never made again, not even for another `kind`.
        return dynamic.DiffResult(changes=False)

    def create(self, props: GeneratedSecretProps) -> dynamic.CreateResult:
        # This import loads Azure's SDKs, which a preview does not need.
        from batchyard.dataplane.jobs.task_secrets import new_ssh_key

        if props["kind"] == "text":
            value = secrets.token_hex(_RANDOM_BYTES)
        else:
            _, value = new_ssh_key()
        return dynamic.CreateResult(id_=props["kind"], outs={**props, "value": value})
