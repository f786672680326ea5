"""Remembers that an account has been encrypted with a customer-managed key."""

from typing import TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.provider import Provider


class KeyRecordProps(TypedDict):
    hasHadKey: bool


class KeyRecord(dynamic.Resource, module="batchyard", name="KeyRecord"):
    """Remembers whether the config has ever given a key.

    Azure keeps a key that a later request leaves out, and the account would stop working once the stack had removed its
    role on that key. So such an account must be told to go back to Microsoft's keys. Any other must keep whatever key
    someone else has given it.
    """

    @property
    def has_had_key(self) -> pulumi.Output[bool]:
        # Pulumi sets each output as an attribute, under the name that it has in the state.
        output: pulumi.Output[bool] = vars(self)["hasHadKey"]
        return output

    def __init__(self, name: str, *, has_key: bool, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(_KeyRecordProvider(), name, {"hasHadKey": has_key}, with_provider(opts))


class _KeyRecordProvider(Provider, kind="keyRecord"):
    def diff(self, _id: str, olds: KeyRecordProps, news: KeyRecordProps) -> dynamic.DiffResult:
        # The input says only whether today's config has a key. Losing the key is no change, so the state keeps True.
        return dynamic.DiffResult(changes=news["hasHadKey"] and not olds["hasHadKey"])

    def create(self, props: KeyRecordProps) -> dynamic.CreateResult:
        # Pulumi needs an id. The record exists only in the state, so any text will do.
        return dynamic.CreateResult("key", dict(props))

    def update(self, _id: str, _olds: KeyRecordProps, news: KeyRecordProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(dict(news))
