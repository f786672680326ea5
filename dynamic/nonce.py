"""A random suffix that lasts as long as its resource."""

import secrets

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.provider import Props, Provider


class Nonce(dynamic.Resource, module="batchyard", name="Nonce"):
    """Its `id` is eight hex digits. For names that Azure keeps taken after a delete."""

    def __init__(self, name: str, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(_NonceProvider(), name, {}, with_provider(opts))


class _NonceProvider(Provider, kind="nonce"):
    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult(secrets.token_hex(4), props)
