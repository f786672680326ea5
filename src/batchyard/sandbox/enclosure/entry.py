"""This module moves the process that is about to become a user's command into a network of its own."""

import contextlib
import os
import select
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from batchyard.errors import BatchyardError

_START_SECONDS = 60
_SSH_INCLUDES = Path("/etc/ssh/ssh_config.d")


class NoOwnNetwork(BatchyardError):
    """The host does not let a command have a network of its own. The message is the cause, in a few words."""


def enter_own_network(ports: Iterable[int], login_ports_folder: Path) -> None:
    """Moves this process into a network namespace of its own.

    Afterwards this process and its children reach only the host's `ports`, and the nodes' login ports, each of
    which has a file in `login_ports_folder`. The program in `relay.py` makes the namespace and forwards the ports.
    """
    if sys.platform != "linux":
        raise NoOwnNetwork("that needs Linux")
    arguments = [str(os.getpid()), str(login_ports_folder), *map(str, ports)]
    # The relay outlives the command by a moment. If it shared a stderr that is a pipe, the pipe's reader would wait for
    # it too. So it shares only a terminal.
    stderr = None if os.isatty(2) else subprocess.DEVNULL
    # The end of this block closes the relay's input, which tells it that this process has joined. The block waits only
    # for the process that it started, which forks the real relay and exits at once.
    with subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.relay", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        cwd="/",
        text=True,
        start_new_session=True,
    ) as relay:
        assert relay.stdout
        # The relay answers with one line: its process id, or else why the host refused it a namespace.
        has_answered, _, _ = select.select([relay.stdout], [], [], _START_SECONDS)
        answer = relay.stdout.readline().strip() if has_answered else ""
        if not answer:
            relay.kill()
            # This is not `NoOwnNetwork`, after which the caller would run the command on the host's network.
            raise BatchyardError(
                "The relay for the command's network did not start. Try again, or pass --host-network."
            )
        if not answer.isdecimal():
            raise NoOwnNetwork(answer)
        _join(int(answer))


def _join(relay_pid: int) -> None:
    # `namespaces` can be imported only on Linux, and this module is imported on every system.
    from batchyard.sandbox.enclosure import namespaces

    needs_user_namespace = not namespaces.is_privileged()
    if needs_user_namespace:
        namespaces.join(relay_pid, "user")
    namespaces.join(relay_pid, "net")
    if needs_user_namespace and _SSH_INCLUDES.is_dir():
        # In a user namespace root's files seem to belong to `nobody`, and ssh refuses to start if it has to include
        # such a file. Only ssh is affected, so the command still runs if the folder cannot be hidden.
        with contextlib.suppress(OSError):
            namespaces.hide_folder(_SSH_INCLUDES)
