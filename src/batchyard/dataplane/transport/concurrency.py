"""Makes many requests at once, on threads."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

WORKERS = 32
"""The most calls that `concurrently` has under way at once."""
_IN_ORDER_THREADS = WORKERS // 4
_IN_ORDER_ITEMS_AHEAD = WORKERS
"""`in_order` takes this many items at a time, so that a long or lazy input is never held whole."""


def concurrently(
    action: Callable[[T], object], items: Iterable[T], workers: Callable[[], int] = lambda: WORKERS
) -> None:
    """Calls `action` for each item, and starts no more calls once it has seen one fail.

    It reads `items` only one ahead of the calls. `workers` returns how many calls may be under way, up to `WORKERS`. It
    is asked before each call, so that a caller can slow down.
    """
    executor = ThreadPoolExecutor(WORKERS)
    is_interrupted = False
    try:
        pending: set[Future[object]] = set()
        for item in items:
            while len(pending) >= workers():
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                for future in done:
                    future.result()
            pending.add(executor.submit(action, item))
        for future in pending:
            future.result()
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        # After a failure, the calls under way finish before it is raised. Ctrl-C is raised at once.
        executor.shutdown(wait=not is_interrupted)


def in_order(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Works like `map`, but computes a few results at a time on threads."""
    remaining = iter(items)
    executor = ThreadPoolExecutor(_IN_ORDER_THREADS)
    try:
        while next_items := list(itertools.islice(remaining, _IN_ORDER_ITEMS_AHEAD)):
            yield from executor.map(function, next_items)
    finally:
        # After a failure, or when the caller stops reading, nobody needs the results that are still to come.
        executor.shutdown(wait=False, cancel_futures=True)
