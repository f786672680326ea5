"""Refuses a change to a network that Azure would refuse, before the network has changed."""

import json
from dataclasses import asdict
from typing import TypedDict

import pulumi
from pulumi import dynamic

from batchyard.api_versions import NETWORK_MANAGEMENT
from batchyard.dynamic.account import with_provider
from batchyard.dynamic.lookup import look_up, name_in_azure
from batchyard.dynamic.properties import changed, is_known
from batchyard.dynamic.provider import Provider
from batchyard.errors import BatchyardError
from batchyard.plan.network.subnet_changes import Layout, refusals
from batchyard.plan.wire import Body

_UNNAMED_USERS = "nodes or private endpoints"
"""A refusal names what uses a subnet, such as "the pool cpu". It uses these words if only Azure knows of a user."""


class NetworkGuardProps(TypedDict):
    layout: str
    """The fields of a `Layout`, as JSON."""
    groupId: str
    networkName: str
    location: str
    """The region in lower case and without spaces, as `ResourceGroup.location` has it."""


class NetworkGuard(dynamic.Resource, module="batchyard", name="NetworkGuard"):
    """Records each subnet's address range and what uses it, and refuses a change that Azure would refuse.

    The virtual network depends on this resource, so a refusal comes before any change to the network.
    """

    def __init__(
        self,
        name: str,
        layout: Layout,
        *,
        group_id: pulumi.Input[str],
        network_name: str,
        location: str,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        inputs = {
            "layout": json.dumps(asdict(layout), sort_keys=True),
            "groupId": group_id,
            "networkName": network_name,
            "location": location,
        }
        super().__init__(_NetworkProvider(), name, inputs, with_provider(opts))


class _NetworkProvider(Provider, kind="networkGuard"):
    """The provider of `NetworkGuard`.

    It compares in `check` and not in `diff`, so that the guard never shows as a change in a preview. `check` gets the
    last inputs, which Pulumi saves even when `diff` reports no change.
    """

    def check(self, olds: NetworkGuardProps, news: NetworkGuardProps) -> dynamic.CheckResult:
        is_another_network = bool(olds and changed(olds, news, ["groupId", "location"]))
        if is_another_network or not is_known(news["groupId"]):
            # The network will be new, or its resource group has no id yet. So there is no layout to compare with.
            return dynamic.CheckResult(dict(news), [])
        # A network keeps its name when its stack is renamed, so the guard saves the name that is in use.
        planned_name = news["networkName"]
        last_name = olds.get("networkName", planned_name)
        name = name_in_azure(self, news["location"], _networks_path(news), NETWORK_MANAGEMENT, last_name, planned_name)
        news = {**news, "networkName": name}
        last = Layout(**json.loads(olds["layout"])) if olds else None
        new = Layout(**json.loads(news["layout"]))
        if last is None or last.spaces != new.spaces or last.ranges != new.ranges:
            self._require_possible_change(news, last, new)
        return dynamic.CheckResult(dict(news), [])

    def diff(self, _id: str, _olds: NetworkGuardProps, _news: NetworkGuardProps) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)

    def create(self, props: NetworkGuardProps) -> dynamic.CreateResult:
        return dynamic.CreateResult("network", dict(props))

    def _require_possible_change(self, props: NetworkGuardProps, last: Layout | None, new: Layout) -> None:
        present = self._present_layout(props, last, new)
        if present is None:
            return
        reasons = refusals(present, new, _leaving_users(last, new))
        if reasons:
            raise BatchyardError("\n".join(reasons))

    def _present_layout(self, props: NetworkGuardProps, last: Layout | None, new: Layout) -> Layout | None:
        """Returns the layout that the deploy starts from, or None if it makes a new network.

        Azure is asked first, since the last deploy may have failed, and a stack from batchyard's first release has no
        record. If Azure does not answer, the record of the last deploy is used.
        """
        network_id = f"{_networks_path(props)}/{props['networkName']}"
        answer = look_up(self, props["location"], network_id, NETWORK_MANAGEMENT)
        if answer.resource is None:
            return None if answer.is_absent else last
        if answer.resource["location"].replace(" ", "").lower() != props["location"]:
            # The region has changed, so the network is made anew.
            return None
        return layout_in_azure(answer.resource, last, new)


def _networks_path(props: NetworkGuardProps) -> str:
    return f"{props['groupId']}/providers/Microsoft.Network/virtualNetworks"


def layout_in_azure(network: Body, last: Layout | None, new: Layout) -> Layout:
    """Returns the layout of a network that Azure describes.

    `last` is the last deploy's layout, if the state has it, and `new` is the config's. They tell what uses each subnet.
    """
    subnets = {subnet["name"]: subnet["properties"] for subnet in network["properties"].get("subnets", [])}
    adds_a_subnet = any(name not in subnets for name in new.ranges)
    ranges = {}
    users = {}
    for name, subnet in subnets.items():
        cidr = _ipv4_range(subnet)
        if cidr is None:
            continue
        ranges[name] = cidr
        # The users come from the config: a pool without nodes shows no addresses in Azure, but may hold its subnet.
        # Without a record, nothing tells which of today's pools are new, so all are taken to be there already.
        users[name] = list((last or new).users.get(name, []))
        is_in_use = subnet.get("ipConfigurations") or subnet.get("privateEndpoints")
        if is_in_use and not users[name] and _may_be_ours(name, last, new, adds_a_subnet=adds_a_subnet):
            users[name] = [_UNNAMED_USERS]
    return Layout(network["properties"]["addressSpace"]["addressPrefixes"], ranges, users)


def _may_be_ours(subnet: str, last: Layout | None, new: Layout, *, adds_a_subnet: bool) -> bool:
    """Tells whether this stack may have made a subnet.

    A subnet that someone else has added to the network is not being removed, although the config lacks it.
    """
    if subnet in new.ranges:
        return True
    if last:
        return subnet in last.ranges
    # Without a record of the last deploy, a new subnet in the config may be this one under another name.
    return adds_a_subnet


def _ipv4_range(subnet: Body) -> str | None:
    prefixes = subnet.get("addressPrefixes") or [subnet.get("addressPrefix", "")]
    return next((prefix for prefix in prefixes if "." in prefix), None)


def _leaving_users(last: Layout | None, new: Layout) -> list[str]:
    """Returns what used a subnet in the last deploy, and uses none now."""
    if last is None:
        return []
    staying = _users_of(new)
    return [user for user in _users_of(last) if user not in staying]


def _users_of(layout: Layout) -> list[str]:
    return [user for users in layout.users.values() for user in users]
