"""Refuses in a preview a change that Azure would refuse halfway through a deploy."""

from collections.abc import Mapping
from typing import TypedDict

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import with_provider
from batchyard.dynamic.properties import changed
from batchyard.dynamic.provider import Provider
from batchyard.errors import BatchyardError


class FixedValuesProps(TypedDict):
    values: dict[str, str]
    wayOut: str


class FixedValues(dynamic.Resource, module="batchyard", name="FixedValues"):
    """A resource that holds named values. They may come and go, but none may change."""

    def __init__(
        self, name: str, values: Mapping[str, str], way_out: str, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        """Declares the values that must not change.

        :param values: The values, by the names that the user knows them by.
        :param way_out: The sentence that ends a refusal, and says what to do instead.
        """
        super().__init__(_FixedProvider(), name, {"values": dict(values), "wayOut": way_out}, with_provider(opts))


class _FixedProvider(Provider, kind="fixedValues"):
    def diff(self, _id: str, olds: FixedValuesProps, news: FixedValuesProps) -> dynamic.DiffResult:
        old = olds["values"]
        new = news["values"]
        differing = changed(old, new, sorted(old.keys() & new.keys()))
        if differing:
            refusals = [f"{key} cannot change from {old[key]} to {new[key]}." for key in differing]
            raise BatchyardError(f"{' '.join(refusals)} {news['wayOut']}")
        # The update only stores the values that have come or gone, so that the next deploy compares with those.
        return dynamic.DiffResult(changes=old.keys() != new.keys())

    def create(self, props: FixedValuesProps) -> dynamic.CreateResult:
        # Pulumi needs an id, but the resource exists only in the state, so any will do.
        return dynamic.CreateResult("fixed", dict(props))

    def update(self, _id: str, _olds: FixedValuesProps, news: FixedValuesProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(dict(news))
