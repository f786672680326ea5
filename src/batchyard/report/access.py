"""Compares who may reach what before and after a deploy. Each item's concern says which way the access changes."""

import re
from collections.abc import Iterator

from batchyard.plan.pool.deployed import PROVISION
from batchyard.plan.pool.description import PoolDescription
from batchyard.report.firewalls import (
    admitted,
    admitted_subnets,
    allows_anonymous,
    is_open_to_all,
    listed,
    not_within,
    old_ports_by_pool,
    open_ports,
    ssh_sources,
    takes_keys,
    takes_sftp,
    unknown_addresses,
)
from batchyard.report.logins import Login, gains, losses
from batchyard.report.markdown import bullet, code
from batchyard.report.pool_changes import pool_changes, pool_name
from batchyard.report.preview import UNKNOWN, Inputs, Preview
from batchyard.report.protection import protection_items
from batchyard.report.roles import gained_roles, lost_roles
from batchyard.report.slurm_files import changed_logins
from batchyard.report.verdict import Concern, Item

_ACCOUNT_SWITCHES = (
    (takes_keys, "accepts account keys"),
    (allows_anonymous, "lets its containers be opened to anonymous readers"),
    (takes_sftp, "accepts SFTP"),
)


def access_items(preview: Preview, direction: Concern) -> list[Item]:
    """Returns the items that widen access, or those that narrow it."""
    comparisons = (
        _public_addresses,
        _ports,
        _accounts,
        _slurm_machines,
        _pool_users,
        _node_users,
        _slurm_users,
        _roles,
    )
    items = [item for compare in (*comparisons, protection_items) for item in compare(preview)]
    return [item for item in items if item.concern is direction]


def _wider(text: str) -> Item:
    return Item(bullet(text), Concern.WIDENS_ACCESS)


def _narrower(text: str) -> Item:
    return Item(bullet(text), Concern.NARROWS_ACCESS)


def _public_addresses(preview: Preview) -> Iterator[Item]:
    for pool in pool_changes(preview):
        if pool.new is None:
            continue
        was_public = pool.old is not None and _is_public(pool.old)
        is_public = _is_public(pool.new)
        if is_public and not was_public:
            yield _wider(f"The nodes of {code(pool.name)} get a public address.")
        if was_public and not is_public:
            yield _narrower(f"The nodes of {code(pool.name)} lose their public address.")


def _is_public(pool: PoolDescription) -> bool:
    """Tells whether a pool's nodes have a public address.

    An override of Batch's setting, or of any map that holds it, decides that. Without one, `publicIps` does, which is
    the text of true, false, or a list of the user's own addresses.
    """
    path = f"overrides.{PROVISION}"
    while path:
        if path in pool.fields:
            # An override may also remove the setting or what holds it, and Batch's default is a public address.
            return pool.fields[path].lower() != "nopublicipaddresses"
        path = path.rpartition(".")[0]
    return pool.fields.get("publicIps", "false") != "false"


def _ports(preview: Preview) -> Iterator[Item]:
    old_ports_of = old_ports_by_pool(preview)
    for change in preview.of("Pool"):
        if not change.new or change.new.get("networkConfiguration") == UNKNOWN:
            continue
        name = pool_name(change.new)
        old_ports = old_ports_of.get(name, {})
        new_ports = open_ports(change.new)
        for port in sorted(old_ports.keys() | new_ports.keys()):
            yield from _sources(f"Port {port} of {code(name)}", old_ports.get(port, []), new_ports.get(port, []))


def _accounts(preview: Preview) -> Iterator[Item]:
    for change in preview.of("BatchAccount", "StorageAccount"):
        if change.new is None:
            continue
        service = "Batch" if change.kind == "BatchAccount" else "storage"
        title = f"The {service} account {code(change.name)}"
        before = change.old
        after = change.new
        if change.kind == "StorageAccount" and before is not None:
            # A storage account that exists keeps a setting that an override removes. If its old inputs lack the one on
            # keys, that is unknown. It counts as off, so that switching it on is reported.
            before = {"allowSharedKeyAccess": False, **before}
            after = {**before, **after}
        for allows, phrase in _ACCOUNT_SWITCHES:
            allowed_before = before is not None and allows(before)
            if allows(after) and not allowed_before:
                yield _wider(f"{title} {phrase}.")
            if allowed_before and not allows(after):
                yield _narrower(f"{title} no longer {phrase}.")
        # A new account has no earlier firewall to compare with. By default it admits every address, so listing that
        # would flag every first deploy.
        if change.old is not None:
            unknown = unknown_addresses(change.new)
            yield from _sources(title, admitted(change.old), admitted(change.new), "admits", unknown)
            yield from _subnets(title, change.old, change.new)


def _subnets(title: str, old: Inputs, new: Inputs) -> Iterator[Item]:
    # Rules for subnets decide nothing while a firewall admits every address.
    if is_open_to_all(old) or is_open_to_all(new):
        return
    old_ids = set(admitted_subnets(old))
    new_ids = set(admitted_subnets(new))
    for subnet in sorted(new_ids - old_ids - {UNKNOWN}):
        yield _wider(f"{title} admits the subnet {_subnet_name(subnet)}.")
    # An id that the preview does not know yet may be one that seems lost.
    if UNKNOWN not in new_ids:
        for subnet in sorted(old_ids - new_ids):
            yield _narrower(f"{title} no longer admits the subnet {_subnet_name(subnet)}.")


def _subnet_name(subnet_id: str) -> str:
    """Writes the end of a subnet's id, which names its network too."""
    return code(subnet_id.rpartition("/virtualNetworks/")[2])


def _slurm_machines(preview: Preview) -> Iterator[Item]:
    for change in preview.of("NetworkSecurityGroup"):
        if change.new is not None:
            subject = f"SSH to Slurm's VMs, in {code(change.name)},"
            yield from _sources(subject, ssh_sources(change.old or {}), ssh_sources(change.new))


def _sources(subject: str, old: list[str], new: list[str], verb: str = "opens to", unknown: int = 0) -> Iterator[Item]:
    """Compares the addresses that may reach something, and yields an item each for those added and those lost.

    :param unknown: The number of new addresses that only the deploy will know.
    """
    added = not_within(new, old)
    if added:
        yield _wider(f"{subject} {verb} {listed(added)}.")
    lost = not_within(old, new)
    # A preview does not know the address of a resource that is updated, even if only its tags change. So each unknown
    # address may be one that seems lost. It cannot stand for a range.
    loses_a_range = any("/" in source and not source.endswith("/32") for source in lost)
    if loses_a_range or len(lost) > unknown:
        state = f"will be open only to {listed(new)}" if new else "will be **closed** to public addresses"
        yield _narrower(f"{subject} {state}. It was open to {listed(old)}.")


def _pool_users(preview: Preview) -> Iterator[Item]:
    for pool in pool_changes(preview):
        if pool.new is None:
            continue
        old = _user_accounts(pool.old) if pool.old else {}
        new = _user_accounts(pool.new)
        for name in sorted(old.keys() | new.keys()):
            yield from _login_items(f"The user {code(name)} on {code(pool.name)}", old.get(name), new.get(name))


def _user_accounts(pool: PoolDescription) -> dict[str, Login]:
    """Returns a pool's `userAccounts` by name. An override takes the place of all those that the key declares."""
    fields = pool.fields
    is_overridden = any(path.startswith("overrides.userAccounts") for path in fields)
    logins = {}
    for path, text in fields.items():
        overriding = re.fullmatch(r"(overrides\.userAccounts\[\d+\])\.name", path)
        declared = re.fullmatch(r"userAccounts\.(.+)\.password", path)
        if overriding:
            is_admin = fields.get(f"{overriding[1]}.elevationLevel", "").lower() == "admin"
            logins[text] = Login(is_admin, key=None, expires=None)
        elif declared and not is_overridden:
            is_admin = fields.get(f"userAccounts.{declared[1]}.admin") == "true"
            logins[declared[1]] = Login(is_admin, key=None, expires=None)
    return logins


def _node_users(preview: Preview) -> Iterator[Item]:
    for change in preview.of("NodeUser"):
        inputs = change.new or change.old
        if inputs:
            # The pool's id comes from its `PoolReady`, which has the pool's name.
            pool = change.sources.get("poolId") or change.old_sources.get("poolId") or inputs["poolId"]
            subject = f"The user {code(inputs['userName'])} on {code(pool)}"
            yield from _login_items(subject, _node_login(change.old), _node_login(change.new))


def _node_login(user: Inputs | None) -> Login | None:
    if not user:
        return None
    return Login(user["admin"], user.get("sshPublicKey"), user.get("expires"))


def _slurm_users(preview: Preview) -> Iterator[Item]:
    for cluster, old, new in changed_logins(preview):
        for name in sorted(old.keys() | new.keys()):
            subject = f"The user {code(name)} of the cluster {code(cluster)}"
            yield from _login_items(subject, old.get(name), new.get(name))


def _login_items(subject: str, old: Login | None, new: Login | None) -> Iterator[Item]:
    for item_of, phrases in ((_wider, gains(old, new)), (_narrower, losses(old, new))):
        if phrases:
            yield item_of(f"{subject} {' and '.join(phrases)}.")


def _roles(preview: Preview) -> Iterator[Item]:
    yield from map(_wider, gained_roles(preview))
    yield from map(_narrower, lost_roles(preview))
