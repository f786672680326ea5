"""Reads from a resource's inputs which addresses may reach it, and compares such lists."""

from collections.abc import Iterable
from ipaddress import IPv4Network

from batchyard.plan.slurm.cluster import SSH_RULE
from batchyard.report.markdown import code
from batchyard.report.pool_changes import pool_changes, pool_name
from batchyard.report.preview import UNKNOWN, Inputs, Preview

_EVERY_ADDRESS = "0.0.0.0/0"
_MOST_SOURCES_SHOWN = 6


def old_ports_by_pool(preview: Preview) -> dict[str, dict[int, list[str]]]:
    """Returns the ports that were open on each pool that changes, by the pool's present name."""
    # A roll deletes one resource and creates another, so the two are matched by the pool's name in their metadata.
    ports = {pool_name(change.old): open_ports(change.old) for change in preview.of("Pool") if change.old}
    for pool in pool_changes(preview):
        if pool.previous_name:
            ports[pool.name] = ports.get(pool.previous_name, {})
    return ports


def open_ports(pool: Inputs) -> dict[int, list[str]]:
    """Returns the address ranges that may reach each port of a pool's nodes."""
    network = pool.get("networkConfiguration")
    if not isinstance(network, dict):
        # The pool has no such setting, or the preview does not know it yet.
        return {}
    ports = {}
    for nat in network.get("endpointConfiguration", {}).get("inboundNatPools", []):
        ports[int(nat["backendPort"])] = _allowed_sources(nat.get("networkSecurityGroupRules") or [])
    return ports


def _allowed_sources(rules: list[Inputs]) -> list[str]:
    """Returns the sources that a port's rules allow, apart from those that an earlier rule denies as a whole."""
    if not rules:
        # Batch then adds a rule of its own, which opens the port.
        return [_EVERY_ADDRESS]
    allowed = []
    denied: list[str] = []
    for rule in sorted(rules, key=lambda rule: rule["priority"]):
        source = rule["sourceAddressPrefix"]
        if rule["access"] == "Allow":
            allowed += not_within([source], denied)
        elif "*" in (rule.get("sourcePortRanges") or ["*"]):
            # A rule that denies only some of the source's own ports leaves it a way in, and so does not count.
            denied.append(source)
    return allowed


def takes_keys(account: Inputs) -> bool:
    """Tells whether an account accepts its keys. Batch has the first of these settings, and storage the second.

    An override may remove the setting, and Azure's default is to accept keys.
    """
    if "allowedAuthenticationModes" in account:
        return "SharedKey" in account["allowedAuthenticationModes"]
    return account.get("allowSharedKeyAccess", True) is True


def allows_anonymous(account: Inputs) -> bool:
    return account.get("allowBlobPublicAccess") is True


def takes_sftp(account: Inputs) -> bool:
    return account.get("isSftpEnabled") is True


def admitted_subnets(account: Inputs) -> list[str]:
    """Returns the id of each subnet that a storage account's firewall names. An id may be `UNKNOWN`."""
    rules = _firewall(account).get("virtualNetworkRules") or []
    return [rule.get("virtualNetworkResourceId", UNKNOWN) for rule in rules]


def is_open_to_all(account: Inputs) -> bool:
    return _EVERY_ADDRESS in admitted(account)


def admitted(account: Inputs) -> list[str]:
    """Returns the address ranges that the firewall of a Batch account or a storage account admits.

    Those that the preview does not know yet are left out. `unknown_addresses` counts them.
    """
    if account.get("publicNetworkAccess") == "Disabled":
        return []
    firewall = _firewall(account)
    if firewall.get("defaultAction") != "Deny":
        return [_EVERY_ADDRESS]
    return [source for source in _sources(firewall) if source != UNKNOWN]


def unknown_addresses(account: Inputs) -> int:
    """Returns how many addresses in an account's firewall only the deploy will know, such as that of its nodes."""
    return _sources(_firewall(account)).count(UNKNOWN)


def _sources(firewall: Inputs) -> list[str]:
    """Returns the address of each rule. azure-native has one name for it on Batch, and another on storage."""
    return [rule.get("value") or rule.get("iPAddressOrRange") or UNKNOWN for rule in firewall.get("ipRules", [])]


def _firewall(account: Inputs) -> Inputs:
    """Returns the firewall, which Batch has under `networkProfile` and storage under `networkRuleSet`."""
    firewall: Inputs = account.get("networkProfile", {}).get("accountAccess") or account.get("networkRuleSet") or {}
    return firewall


def ssh_sources(security_group: Inputs) -> list[str]:
    """Returns the address ranges from which batchyard's own rule allows SSH to Slurm's VMs."""
    sources = []
    for rule in security_group.get("securityRules") or []:
        if rule.get("name") == SSH_RULE:
            sources += rule["sourceAddressPrefixes"]
    return sources


def not_within(sources: Iterable[str], earlier_sources: list[str]) -> list[str]:
    """Returns the sources that none of the earlier ones covers."""
    return [source for source in sources if not any(_covers(earlier, source) for earlier in earlier_sources)]


def _covers(outer: str, inner: str) -> bool:
    if outer == inner:
        return True
    try:
        return _as_range(inner).subnet_of(_as_range(outer))
    except ValueError:
        # A source can also be the name of one of Azure's service tags.
        return False


def _as_range(source: str) -> IPv4Network:
    return IPv4Network(_EVERY_ADDRESS if source == "*" else source)


def listed(sources: list[str]) -> str:
    """Writes the sources as a short list in Markdown."""
    if "*" in sources or _EVERY_ADDRESS in sources:
        return "**every address**"
    text = ", ".join(map(code, sources[:_MOST_SOURCES_SHOWN]))
    if len(sources) > _MOST_SOURCES_SHOWN:
        text += f" and {len(sources) - _MOST_SOURCES_SHOWN} more"
    return text
