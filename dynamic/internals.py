"""Everything that leans on Pulumi's internals. If they change, this does nothing and deploys are only slower."""

import threading
from concurrent.futures import ThreadPoolExecutor, thread

_HOST_WORKERS = 64


def widen_host() -> None:
    """Pulumi's dynamic provider host has four threads, so only four pools could be waited for at once."""
    executor = _current_executor()
    if executor is not None and isinstance(getattr(executor, "_max_workers", None), int):
        executor._max_workers = max(executor._max_workers, _HOST_WORKERS)


def _current_executor() -> ThreadPoolExecutor | None:
    current = threading.current_thread()
    if getattr(current, "_target", None) is not getattr(thread, "_worker", object()):
        return None
    # A worker thread's first argument is a weak reference to its executor.
    reference = next(iter(getattr(current, "_args", ())), None)
    executor = reference() if callable(reference) else None
    return executor if isinstance(executor, ThreadPoolExecutor) else None
