"""Each Pulumi command starts three interpreters that import the same SDKs. This imports them once, and forks."""

import contextlib
import gc
import importlib
import json
import multiprocessing.connection
import os
import runpy
import shlex
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import setproctitle

from batchyard.startup import lasting_imports

VARIABLE = "BATCHYARD_TESTS_WARM_SOCKET"
SECOND_VARIABLE = "BATCHYARD_TESTS_SECOND_WARM_SOCKET"
"""This names another server, whose forks have another hash seed and so give a set's items in another order."""
RARE_COLLECTIONS = 100_000
"""The garbage collector's threshold. At Python's default of 700, it takes a twentieth of the tests' time."""
_PRELOADED = (
    *(f"batchyard.client.{name}" for name in ("jobs.control", "jobs.submission", "logins.ssh", "logs")),
    "batchyard.cli.output.overview",
    *(f"batchyard.sandbox.{name}" for name in ("control", "arm.api", "batch.api", "blob", "vault")),
    "batchyard.components",
    "batchyard.dataplane.storage.uploads",
    "trustme",
)


@contextlib.contextmanager
def running():
    """Gives the value for VARIABLE."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-u", "-m", __name__, address := f"{folder}/socket"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # A fork's command line overwrites these variables, and is cut to their length.
        environment = {**os.environ, "ROOM": " " * 4096}
        with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment, **pipes) as server:
            assert server.stdout.readline() == b"ready\n"
            yield address


def launcher():
    """A line of shell that runs its arguments as `python` would: in a fork if VARIABLE is set, and else afresh."""
    python, client = shlex.quote(sys.executable), shlex.quote(str(Path(__file__).with_name("client.py")))
    return f'[ -z "${VARIABLE}" ] && exec {python} "$@"; exec {python} -I -S {client} "${VARIABLE}" "$@"\n'


def _run(streams, arguments, directory, environment):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The sandbox knows its server by its command line.
    setproctitle.setproctitle(" ".join(arguments))
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    arguments = arguments[arguments[0] == "-u" :]
    if arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], directory
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = arguments, str(Path(arguments[0]).parent)
        runpy.run_path(arguments[0], run_name="__main__")


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        _, streams, *_ = socket.recv_fds(self.request, 1, 3)
        call = json.loads(self.request.makefile("rb").readline())
        fork = multiprocessing.get_context("fork").Process(target=_run, args=(streams, *call))
        fork.start()
        # The client says no more, so its socket wakes only when it has been killed.
        if self.request in multiprocessing.connection.wait([fork.sentinel, self.request]):
            fork.kill()
        fork.join()
        with contextlib.suppress(OSError):
            self.request.send(bytes([fork.exitcode % 256]))


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    request_queue_size = 64


def _preload():
    """Also what the product loads or builds only on first use."""
    for name in _PRELOADED:
        importlib.import_module(name)
    from batchyard.outputs import StackOutputs
    from batchyard.sandbox.arm.types import TYPES, args_class
    from batchyard.sandbox.batch.odata import parse_filter
    from batchyard.sdk_inputs import shape_of
    from batchyard.spec import JobSpec, StackSpec

    for token in TYPES:
        shape_of(args_class(token))
    for model in (StackSpec, JobSpec, StackOutputs):
        model.model_rebuild()
    parse_filter("id eq 'a'", {"id"})


def _end_with_tests():
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    with lasting_imports():
        _preload()
    gc.set_threshold(RARE_COLLECTIONS)
    with _Server(sys.argv[1], _Handler) as server:
        threading.Thread(target=_end_with_tests, daemon=True).start()
        sys.stdout.write("ready\n")
        server.serve_forever()
