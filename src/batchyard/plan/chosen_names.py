"""The names that the config's `names` gives to a stack's resources, and what Azure demands of each kind."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from batchyard.plan.access.assignments import vault_names
from batchyard.plan.auto_storage import has_auto_storage, is_closed
from batchyard.plan.monitoring.alerts import alert_rules
from batchyard.plan.monitoring.workspace import makes_workspace
from batchyard.plan.names import slug
from batchyard.spec import NamesSpec, QuotasSpec, StackSpec
from batchyard.spec.base import config_key
from batchyard.spec.resource_ids import name_of

PLACEHOLDER = "{name}"
"""In a chosen name, this stands for the slug of the resource's logical name."""
DEFAULT_ENTRY = "default"
"""A kind's names may be a map by those slugs. This entry of the map serves each resource that has none of its own."""
_ANY_BUDGET = "budget-00000000"
"""A budget's logical name ends in a hash of its settings. Here zeros stand in for that hash."""


class NameRule(NamedTuple):
    pattern: str
    in_words: str
    """This completes the sentence "It must be …"."""


class Kind(NamedTuple):
    """What Azure and batchyard make of the names of one kind of resource."""

    rule: NameRule
    on_change: Literal["holdsData", "isInUse", "replace"]
    """Azure renames nothing, so a new name means a new resource. `holdsData` and `isInUse` say why that is refused."""
    is_public: bool = False
    """The name is part of a public host name."""


def _network_rule(shortest: int, longest: int) -> NameRule:
    return NameRule(
        rf"(?=.{{{shortest},{longest}}}$)[A-Za-z0-9]([\w.-]*\w)?",
        f"{shortest} to {longest} letters, digits, _, . and -, starting with a letter or digit, ending in no . or -",
    )


_ACCOUNT = Kind(NameRule("[a-z0-9]{3,24}", "3 to 24 lower-case letters and digits"), "holdsData", is_public=True)
_IDENTITY = NameRule(r"[A-Za-z0-9][\w-]{2,127}", "3 to 128 letters, digits, _ and -, starting with a letter or digit")
_VAULT = NameRule(
    "(?=.{3,24}$)[A-Za-z](-?[A-Za-z0-9])+", "3 to 24 letters and digits with single - between, starting with a letter"
)
_WORKSPACE = NameRule("[A-Za-z0-9][A-Za-z0-9-]{2,61}[A-Za-z0-9]", "4 to 63 letters and digits with - between")
_MONITOR = NameRule(
    r"[^*#&+:<>?@%{}\\/|\x00-\x1f]{1,260}(?<![. ])",
    r"at most 260 characters, without *#&+:<>?@%{}\/| and not ending in a space or a full stop",
)

KINDS = {
    "account": _ACCOUNT,
    "storage": _ACCOUNT,
    "auto_storage": _ACCOUNT,
    "smb_storage": _ACCOUNT,
    "nfs_storage": _ACCOUNT,
    "identity": Kind(_IDENTITY, "isInUse"),
    "network": Kind(_network_rule(2, 64), "isInUse"),
    "nat_gateway": Kind(_network_rule(1, 80), "isInUse"),
    "public_ip": Kind(_network_rule(1, 80), "isInUse"),
    "security_group": Kind(_network_rule(1, 80), "replace"),
    "private_endpoint": Kind(_network_rule(2, 64), "isInUse"),
    "vault": Kind(_VAULT, "holdsData", is_public=True),
    "virtual_machine": Kind(_network_rule(1, 64), "isInUse"),
    "network_interface": Kind(_network_rule(1, 80), "isInUse"),
    "availability_set": Kind(_network_rule(1, 80), "isInUse"),
    "disk": Kind(NameRule(r"[\w-]{1,80}", "1 to 80 letters, digits, _ and -"), "holdsData"),
    "workspace": Kind(_WORKSPACE, "holdsData"),
    "action_group": Kind(_MONITOR, "replace"),
    "alert": Kind(_MONITOR, "replace"),
    "budget": Kind(NameRule(r"[\w-]{1,63}", "1 to 63 letters, digits, _ and -"), "replace"),
}
"""The kinds by their field in `NamesSpec`. The patterns are to be matched with `re.ASCII`."""

STORAGE_KINDS = {
    "storage": "storage",
    "batch.auto-storage": "auto_storage",
    "storage.smb": "smb_storage",
    "storage.nfs": "nfs_storage",
}
"""The kind of each storage account, by its logical name."""


class Choice(NamedTuple):
    """The name that the config gives to one resource."""

    name: str
    path: str
    """The config key that it comes from."""


def chosen_name(names: NamesSpec, kind: str, logical_name: str) -> Choice | None:
    """Returns the name that the config gives to a resource, or None if the resource keeps its generated name."""
    value = getattr(names, kind)
    resource_slug = slug(logical_name)
    path = f"names.{config_key(kind)}"
    if isinstance(value, dict):
        key = resource_slug if resource_slug in value else DEFAULT_ENTRY
        value = value.get(key)
        path += f".{key}"
    if value is None:
        return None
    return Choice(value.replace(PLACEHOLDER, resource_slug), path)


def nameable_resources(spec: StackSpec) -> list[tuple[str, str]]:
    """Lists the kind and the logical name of each resource that the stack makes, and that `names` can name.

    The checks need this list before any resource is declared, so it repeats the components' logical names, and the
    conditions under which they make each resource.
    """
    return [
        *_of_account(spec),
        *_of_network(spec),
        *_of_storage(spec),
        *_of_vaults(spec),
        *_of_slurm(spec),
        *_of_monitoring(spec),
    ]


def _endpoints(spec: StackSpec, target: str, *endpoints: str) -> Iterator[tuple[str, str]]:
    """Yields those of the target's possible private endpoints that the config asks for."""
    for endpoint in endpoints:
        if endpoint in spec.network.private_endpoints:
            yield "private_endpoint", f"{target}.{endpoint}"


def _of_account(spec: StackSpec) -> Iterator[tuple[str, str]]:
    if has_auto_storage(spec):
        yield "auto_storage", "batch.auto-storage"
    is_auto_storage_private = is_closed(spec)
    if is_auto_storage_private:
        yield from _endpoints(spec, "batch.auto-storage", "blob")
    if not spec.account.existing:
        yield "account", "batch"
        if spec.account.auto_storage:
            yield "identity", "batch.node-reader"
        if not spec.account.identity:
            yield "identity", "batch.service"
        if spec.account.allocation == "userSubscription":
            yield "vault", "batch"
        yield from _endpoints(spec, "batch", "batchAccount", "nodeManagement")
    for name, pool in sorted(spec.pools.items()):
        if not pool.identity:
            yield "identity", f"pool.{name}"


def _of_network(spec: StackSpec) -> Iterator[tuple[str, str]]:
    registries = {name_of(each.resource_id).lower() for each in spec.registries.values() if each.resource_id}
    for name in sorted(registries):
        yield from _endpoints(spec, f"network.{name}", "registry")
    if spec.network.existing:
        return
    yield "network", "network"
    for subnet in spec.network.ranges:
        yield "security_group", f"network.{subnet}"
    if spec.network.outbound == "natGateway":
        yield "nat_gateway", "network.egress"
        yield "public_ip", "network.egress"


def _of_storage(spec: StackSpec) -> Iterator[tuple[str, str]]:
    if spec.storage and spec.storage.encryption_key and not spec.storage.identity:
        yield "identity", "storage.encryption"
    if spec.storage is None or spec.storage.existing:
        return
    yield "storage", "storage"
    yield from _endpoints(spec, "storage", "blob")
    for protocol in sorted({share.protocol for share in spec.storage.shares.values()}):
        yield f"{protocol}_storage", f"storage.{protocol}"
        yield from _endpoints(spec, f"storage.{protocol}", "file")


def _of_vaults(spec: StackSpec) -> Iterator[tuple[str, str]]:
    for name in vault_names(spec):
        yield "vault", name
        yield from _endpoints(spec, name, "vault")


def _of_slurm(spec: StackSpec) -> Iterator[tuple[str, str]]:
    if spec.slurm is None:
        return
    yield "disk", "slurm.controller.state"
    for label, machines in (("slurm.controller", spec.slurm.controller), ("slurm.login", spec.slurm.login)):
        if not machines.count:
            continue
        yield "security_group", label
        if not machines.identity:
            yield "identity", label
        if not spec.slurm.zones:
            yield "availability_set", label
        for number in range(1, machines.count + 1):
            yield "virtual_machine", f"{label}{number}"
            yield "network_interface", f"{label}{number}"
            if machines.allow_from:
                yield "public_ip", f"{label}{number}"


def _of_monitoring(spec: StackSpec) -> Iterator[tuple[str, str]]:
    monitoring = spec.monitoring
    if monitoring is None:
        return
    if monitoring.notify.needs_own_group:
        yield "action_group", "monitoring"
    if makes_workspace(monitoring, spec.account):
        yield "workspace", "monitoring"
    # Which rules there are does not depend on the quotas, so empty ones will do.
    for rule in alert_rules(monitoring, spec.account, QuotasSpec()):
        yield "alert", f"monitoring.{rule.name}"
    if spec.cost.budget:
        yield "budget", _ANY_BUDGET
