"""Remembers what a deploy cannot tell from the config about auto-storage."""

from typing import TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.provider import Provider


class AutoStorageRecordProps(TypedDict):
    accountName: str
    hasBeenClosed: bool


class AutoStorageRecord(dynamic.Resource, module="batchyard", name="AutoStorageRecord"):
    """Remembers the storage account's first name, as its `id`, and whether the stack has ever closed the account.

    A renamed stack plans another name, but its storage account keeps the first. A deploy needs that name before it
    declares the account, to ask Azure whether the account is open.

    An account is closed when its firewall does not admit every address. Azure keeps a firewall that a later request
    leaves out. So an account that the stack has closed must be told to open, while one that it never closed must keep
    whatever firewall someone else has given it.
    """

    @property
    def has_been_closed(self) -> pulumi.Output[bool]:
        output: pulumi.Output[bool] = vars(self)["hasBeenClosed"]
        return output

    def __init__(
        self, name: str, *, account_name: str, is_closed: bool, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        # The input says only whether the account is closed today. `diff` keeps the output true once it has been.
        inputs = {"accountName": account_name, "hasBeenClosed": is_closed}
        super().__init__(_RecordProvider(), name, inputs, with_provider(opts))


class _RecordProvider(Provider, kind="autoStorageRecord"):
    def diff(self, _id: str, olds: AutoStorageRecordProps, news: AutoStorageRecordProps) -> dynamic.DiffResult:
        """Reports only the first closing as a change, so that a reopening does not erase it.

        That update may store a later `accountName`, which nothing reads. The first name is the id, and that stays.
        """
        return dynamic.DiffResult(changes=news["hasBeenClosed"] and not olds["hasBeenClosed"])

    def create(self, props: AutoStorageRecordProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["accountName"], dict(props))

    def update(self, _id: str, _olds: AutoStorageRecordProps, news: AutoStorageRecordProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(dict(news))
