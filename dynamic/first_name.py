"""Remembers the name that something had at its first deploy, whatever the config says later.

It keeps the stem of a Slurm pool's node names through a rename, and the id of whoever first deployed to an account.
"""

from typing import TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.provider import Provider


class FirstNameProps(TypedDict):
    value: str


class FirstName(dynamic.Resource, module="batchyard", name="FirstName"):
    """A resource that remembers its first `value`, as its `id`.

    The value is kept as the id and not as an output, because a preview knows an id even while its resource is updated.
    """

    def __init__(self, name: str, value: pulumi.Input[str], opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(_FirstNameProvider(), name, {"value": value}, with_provider(opts))


class _FirstNameProvider(Provider, kind="firstName"):
    def diff(self, _id: str, _olds: FirstNameProps, _news: FirstNameProps) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)

    def create(self, props: FirstNameProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["value"], dict(props))
