"""Everything that leans on the internals of Pulumi's provider host, the process that runs the dynamic resources.

If a later Pulumi changes those, the function concerned does nothing, and warns once of what is then lost. On Windows
`end_with_engine` never works, whatever Pulumi's version, so it gives no such warning there.
"""

import functools
import importlib
import inspect
import os
import select
import stat
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, thread
from types import FrameType
from typing import Any

import pulumi
from pulumi.runtime import proto

_HOST_THREADS = 64
_GRPC_STATUS_UNKNOWN = 2
_STDERR = 2
_LONGEST_REASON = 20_000


@functools.cache
def _warn_once(consequence: str) -> None:
    pulumi.log.warn(
        f"This version of Pulumi does not work inside as batchyard expects, so {consequence}. "
        "Upgrade batchyard, or go back to the Pulumi of your last deploy."
    )


def widen_host() -> None:
    """Gives the provider's process more threads.

    Pulumi's dynamic provider host has four threads, so only four pools could be waited for at once. This must be called
    on one of those threads, since it finds their executor through the current thread.
    """
    executor = _current_executor()
    if executor is None or not isinstance(getattr(executor, "_max_workers", None), int):
        _warn_once("only a few pools and jobs are waited for at a time")
        return
    executor._max_workers = max(executor._max_workers, _HOST_THREADS)


def _current_executor() -> ThreadPoolExecutor | None:
    """Returns the pool of threads that the current thread works for, if it works for one."""
    current = threading.current_thread()
    if getattr(current, "_target", None) is not getattr(thread, "_worker", object()):
        return None
    # A worker thread's first argument is a weak reference to its executor.
    arguments = getattr(current, "_args", ())
    if not arguments or not callable(arguments[0]):
        return None
    executor = arguments[0]()
    return executor if isinstance(executor, ThreadPoolExecutor) else None


def save_despite_failure(resource_id: str, outputs: Mapping[str, Any], reason: str) -> None:
    """Makes the engine store a resource as half made. Call it before raising from `create` or `update`.

    The engine deletes a half-made resource when it leaves the program, and updates it on the next `up` even if the
    config was reverted. Other providers ask for this with a detail on their gRPC error. The dynamic host offers no way
    to add one, so this finds the host's gRPC call on the stack.
    """
    try:
        _add_failure_detail(_host_call(), resource_id, outputs, reason)
    except (AttributeError, ImportError, LookupError):
        _warn_once("a step that fails halfway is not recorded, and reverting the config may not undo it")


def _host_call() -> FrameType:
    """Returns the frame of the host's gRPC handler that has called the provider. It has `request` and `context`."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name in ("Create", "Update") and "context" in frame.f_locals:
            return frame
        frame = frame.f_back
    raise LookupError("The host's Create or Update is not among the callers.")


def _add_failure_detail(call: FrameType, resource_id: str, outputs: Mapping[str, Any], reason: str) -> None:
    request = call.f_locals["request"]
    inputs = request.properties if call.f_code.co_name == "Create" else request.news
    # The engine keeps the reasons in the state, as the resource's `initErrors`, so a long one is cut. The
    # status below is not stored, and has the whole message.
    detail = proto.ErrorResourceInitFailed(id=resource_id, reasons=[reason[:_LONGEST_REASON]], inputs=inputs)
    # `__provider` is the pickled provider, which the host adds to the outputs only of a call that succeeds.
    detail.properties.update({**outputs, "__provider": inputs["__provider"]})
    status = importlib.import_module("google.rpc.status_pb2").Status(code=_GRPC_STATUS_UNKNOWN, message=reason)
    status.details.add().Pack(detail)
    call.f_locals["context"].set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])


def end_with_engine() -> None:
    """Ends the host when the engine ends.

    An engine that is killed cannot stop the host, which would go on moving jobs beside the next deploy. The engine
    holds the other end of the host's stderr, so that pipe closes when it dies.
    """
    if not hasattr(select, "poll"):
        # Windows cannot wait for a pipe in this way.
        return
    if not stat.S_ISFIFO(os.fstat(_STDERR).st_mode):
        _warn_once("a deploy that is killed may go on changing jobs in the background")
        return
    threading.Thread(target=_exit_when_stderr_closes, daemon=True).start()


def _exit_when_stderr_closes() -> None:
    pipe = select.poll()
    # With no events asked for, only a closed pipe or an error ends the wait.
    pipe.register(_STDERR, 0)
    pipe.poll()
    os._exit(1)
