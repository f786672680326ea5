"""Lets a job that moves in a roll resize the two pools while it waits.

A job's resource knows nothing of its pool but the id. But one process runs all the dynamic resources of a deploy, and
Pulumi calls `check` on a pool's `PoolReady` before it turns to that pool's jobs. So each `PoolReady` leaves here what
they need.
"""

import threading
from collections.abc import Callable

from batchyard.dataplane.pools.handover import Handover
from batchyard.dynamic.properties import InAccountProps, is_known

_Key = tuple[str, str]
"""The ids of an account and a pool."""

_lock = threading.Lock()
_makers: dict[_Key, Callable[[], Handover]] = {}
_handovers: dict[_Key, Handover] = {}
_pools_with_users: set[_Key] = set()


def announce_handover(props: InAccountProps, pool_id: str, make: Callable[[], Handover]) -> None:
    """Notes how to make a pool's handover. `make` signs in to Azure, so it is called only when a job asks."""
    key = _key(props, pool_id)
    if key:
        _makers[key] = make


def announce_user(props: InAccountProps, pool_id: str) -> None:
    """Notes that a pool has a node user, so that its handover does not park it.

    To park a pool is to shrink it to one node until a job can move there. The nodes that came back would lack the user.
    """
    key = _key(props, pool_id)
    if key:
        with _lock:
            _pools_with_users.add(key)
            if key in _handovers:
                _handovers[key].may_park = False


def handover_to(props: InAccountProps, pool_id: str) -> Handover | None:
    """Returns the handover that all jobs on this pool share, or None if this program does not size the pool."""
    key = _key(props, pool_id)
    if key is None or key not in _makers:
        return None
    with _lock:
        if key not in _handovers:
            _handovers[key] = _makers[key]()
            _handovers[key].may_park = key not in _pools_with_users
        return _handovers[key]


def _key(props: InAccountProps, pool_id: str) -> _Key | None:
    """Returns None in a preview that does not know the account or the pool's id yet."""
    if not is_known(props["account"]) or not is_known(pool_id):
        return None
    return props["account"]["id"].lower(), pool_id.lower()
