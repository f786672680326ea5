"""What a stack uploads to its auto-storage, and who may reach that account from outside the network."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network

from batchyard.plan.pool.start_task import plan_start_task
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import Body
from batchyard.spec import StackSpec
from batchyard.spec.storage import is_private_range

EVERY_ADDRESS = "0.0.0.0/0"
_LONGEST_RANGE_PREFIX = 30
"""Storage's firewall refuses a /31 or /32 range, so such a range is given as its single addresses."""


def file_uploads(spec: StackSpec) -> Iterator[str]:
    """Yields the config path of each thing for which local files are uploaded."""
    for name in sorted(spec.pools):
        yield from uploads_of_pool(spec, name)
    for path, work in sorted(spec.work.items()):
        if any(work.local_files()):
            yield path


def uploads_of_pool(spec: StackSpec, name: str) -> Iterator[str]:
    """Yields the config path of each of this pool's settings for which local files are uploaded."""
    pool = spec.pools[name]
    _, uploads = plan_start_task(pool, StackContext(spec), name)
    if uploads:
        yield f"pools.{name}.startTask"
    if pool.job_access.local_files:
        yield f"pools.{name}.jobAccess.localFiles"


def has_auto_storage(spec: StackSpec) -> bool:
    """Tells whether the stack makes auto-storage. With an existing Batch account, it does so only to upload files."""
    if spec.account.existing:
        return any(file_uploads(spec))
    return spec.account.auto_storage


def is_private(spec: StackSpec) -> bool:
    """Tells whether the config asks for private storage. `is_closed` tells whether auto-storage really is private."""
    return spec.storage is not None and not spec.storage.public_access


def holds_packages(spec: StackSpec) -> bool:
    """Tells whether the stack's auto-storage holds packages. An existing Batch account keeps them in its own."""
    return bool(spec.applications) and not spec.account.existing


def lacks_endpoint(spec: StackSpec) -> bool:
    """Tells whether nodes need files from auto-storage, and would have no private endpoint to fetch them through."""
    return "blob" not in spec.network.private_endpoints and any(file_uploads(spec))


def admitted_ranges(spec: StackSpec) -> tuple[str, ...]:
    """Returns the public address ranges that may reach auto-storage. With none, only its private endpoint does.

    Auto-storage is open to every address unless the config's `storage` is private. Even then it stays open if it holds
    packages, which Batch cannot serve from behind a firewall, or if nodes would have no endpoint for their files.
    """
    if spec.storage is None or spec.storage.public_access or holds_packages(spec) or lacks_endpoint(spec):
        return (EVERY_ADDRESS,)
    if spec.storage.allow_uploads_from:
        return spec.storage.allow_uploads_from
    if spec.account.is_restricted and any(file_uploads(spec)):
        # Uploads come from where the Batch account is used. Storage's firewall takes only the public ones of those.
        return tuple(source for source in spec.account.allow_from if not is_private_range(source))
    return ()


def is_closed(spec: StackSpec) -> bool:
    """Tells whether the stack has auto-storage that nodes reach through a private endpoint."""
    return EVERY_ADDRESS not in admitted_ranges(spec) and has_auto_storage(spec)


def firewall_inputs(ranges: Sequence[str]) -> Body:
    """Returns the inputs with which a storage account admits these public address ranges, and no others."""
    if EVERY_ADDRESS in ranges:
        return {"publicNetworkAccess": "Enabled", "networkRuleSet": {"defaultAction": "Allow", "ipRules": []}}
    sources = [source for cidr in ranges for source in _firewall_sources(cidr)]
    rules = [{"action": "Allow", "iPAddressOrRange": source} for source in sources]
    return {
        "publicNetworkAccess": "Enabled" if rules else "Disabled",
        # `bypass` lets Azure's trusted services through the firewall. They still need a role.
        "networkRuleSet": {"defaultAction": "Deny", "bypass": "AzureServices", "ipRules": rules},
    }


def _firewall_sources(cidr: str) -> list[str]:
    """Returns the range as it is, or its single addresses if it is too small for Storage's firewall."""
    network = IPv4Network(cidr)
    if network.prefixlen > _LONGEST_RANGE_PREFIX:
        return [str(address) for address in network]
    return [cidr]
