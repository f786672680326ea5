"""Speeds up the import of the SDKs.

Pulumi starts the program and the provider host anew for every command, so their start-up is most of a preview. The
SDKs define thousands of classes that live as long as the process, and Python's garbage collector would walk through
them over and over while they are imported.
"""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused_collection() -> Iterator[None]:
    """Pauses the garbage collector while a library imports. It can still collect every object afterwards."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # These two calls move the new objects to the oldest generation without walking through them. They would also
        # thaw objects that the caller has frozen, so they are then left out.
        if gc.get_freeze_count() == 0:
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Pauses the garbage collector during imports, and then freezes all objects, so that it never walks them again.

    No object that exists by the end of it is ever collected. So this is for a process of batchyard's own, while code
    that other programs import uses `paused_collection`.
    """
    with paused_collection():
        yield
        gc.freeze()
