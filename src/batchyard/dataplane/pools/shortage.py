"""Tells from a failed resize whether another VM size could get the nodes."""

import re
from datetime import timedelta

from batchyard.dataplane.pools.pool_state import PoolState, ResizeError

_RECENT = timedelta(minutes=10)
# The first two codes mean that Azure lacks capacity, the third that the VM family's quota is used up, and the last two
# that the size is not on offer. The account's total quotas are not here, since they bind every size.
_SHORTAGE_CODES = re.compile(
    "AllocationFailed|AllocationTimedOut|VMSeriesCoreQuota|UnsupportedVMSize|SkuNotAvailable", re.I
)
# Batch also answers AllocationFailed for these causes, and names them only in the error's details.
_OTHER_CAUSES = re.compile("subnet|policy|marketplace|internal error|permission|authoriz", re.I)


def is_shortage(error: ResizeError) -> bool:
    """Tells whether a resize failed because Azure cannot give the pool nodes of its VM size."""
    # An "overconstrained" error means that no hardware has all that was asked for. Its details list each of those
    # demands, which may include a subnet, so they are not searched for `_OTHER_CAUSES`.
    if "overconstrained" in error.code.lower():
        return True
    return bool(_SHORTAGE_CODES.search(error.code)) and not _OTHER_CAUSES.search(error.description)


def lacks_its_size(pool: PoolState) -> bool:
    """Tells whether the pool's last resize failed, and only for reasons that go with its VM size."""
    return bool(pool.resize_errors) and all(map(is_shortage, pool.resize_errors))


def has_just_failed(pool: PoolState) -> bool:
    """Tells whether the pool's resize errors are recent. They stay on a pool for days, until its next resize."""
    return pool.allocation_since is not None and pool.observed - pool.allocation_since < _RECENT
