"""The commands `batchyard ssh`, `batchyard tunnel` and `batchyard node login`."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from batchyard.cli.advice import usage_errors, with_advice
from batchyard.cli.options import AccountUrl, AnyNode, AsJson, Pool, Stack, open_workspace
from batchyard.cli.output.text import one_line
from batchyard.errors import BatchyardError

if TYPE_CHECKING:
    from batchyard.client.logins.destination import Destination
    from batchyard.client.logins.ssh import ExistingUser, SshSession, TemporaryUser

REMOTE_COMMAND = "batchyard.command"
"""`WithRemoteCommand` keeps the words after `--` under this key of the context's `meta`."""
_HIGHEST_PORT = 65535

User = Annotated[
    str | None, typer.Option("--user", "-u", metavar="NAME", help="By default the pool's only user, or you.")
]
Identity = Annotated[
    Path | None, typer.Option("--identity", "-i", metavar="FILE", exists=True, dir_okay=False, help="The private key.")
]
Temporary = Annotated[bool, typer.Option("--temporary", help="With a new key and user, which go afterwards.")]
Admin = Annotated[bool, typer.Option("--admin", help="Give the temporary user sudo.")]
Jump = Annotated[
    str | None,
    typer.Option(
        "--jump", "-J", metavar="[USER@]HOST[:PORT]", envvar="BATCHYARD_JUMP", help="Reach the private address by this."
    ),
]
Private = Annotated[bool, typer.Option("--private", help="Use the private address, from inside the network.")]


class WithRemoteCommand(TyperCommand):
    """A command that sets aside all that follows `--`. typer would otherwise take the first such word for the node."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[REMOTE_COMMAND] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND ...]"]


def ssh(
    context: typer.Context,
    pool: Pool,
    node: AnyNode = None,
    user: User = None,
    identity: Identity = None,
    temporary: Temporary = False,
    admin: Admin = False,
    jump: Jump = None,
    private: Private = False,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give COMMAND a terminal.")] = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Log in to a node, or run a command there. For Windows, print what a remote desktop needs."""
    from batchyard.client.logins.destination import Destination

    login_user = _login_user(user, identity, temporary=temporary, admin=admin)
    with usage_errors():
        destination = Destination.find(open_workspace(stack, account_url), pool, node, jump_host=jump, private=private)
    remote_command = context.meta[REMOTE_COMMAND]
    if destination.is_windows and not remote_command:
        if temporary:
            raise BatchyardError("--temporary is for Linux. Declare a user with a password under batchyard:users.")
        _print_remote_desktop_file(destination, user)
        return
    with _session(destination, login_user) as session:
        status = subprocess.run(session.login_command(remote_command, tty=tty)).returncode
    raise typer.Exit(status)


def _print_remote_desktop_file(destination: "Destination", user: str | None) -> None:
    from batchyard.cli.output import terminal

    desktop = destination.remote_desktop(user, terminal.warn)
    advice = f"{destination} runs Windows. Save these lines as a file that ends in .rdp, and open it."
    if desktop.password_secret:
        advice += f" The password is in `pulumi config get --path batchyard:secrets.{desktop.password_secret}`."
    terminal.say(advice)
    sys.stdout.write(
        f"full address:s:{one_line(desktop.address.host)}:{desktop.address.port}\n"
        f"username:s:{desktop.user}\n"
        "prompt for credentials:i:1\n"
    )


def tunnel(
    pool: Pool,
    node: AnyNode = None,
    port: Annotated[
        str | None, typer.Option("--port", "-p", metavar="[LOCAL:]PORT", help="Forward this port of the node.")
    ] = None,
    docker: Annotated[bool, typer.Option("--docker", help="Forward its Docker socket, for an admin user.")] = False,
    user: User = None,
    identity: Identity = None,
    temporary: Temporary = False,
    jump: Jump = None,
    private: Private = False,
    stack: Stack = None,
    account_url: AccountUrl = None,
) -> None:
    """Forward a node's port or Docker socket to this machine, until Ctrl-C."""
    ports = _parse_ports(port) if port else None
    if (docker and port) or not (docker or ports):
        raise typer.BadParameter("Give --port, such as 8888 or 9000:8888, or else --docker.")
    from batchyard.client.logins.destination import Destination

    # A temporary user needs sudo to join Docker's group.
    login_user = _login_user(user, identity, temporary=temporary, admin=temporary and docker)
    with usage_errors():
        destination = Destination.find(open_workspace(stack, account_url), pool, node, jump_host=jump, private=private)
    with _session(destination, login_user) as session:
        status = _forward_port(session, destination, ports) if ports else _forward_docker(session, destination)
    if status != 0:
        raise BatchyardError(f"The tunnel to {destination} has failed. ssh says why above.")


class _Ports(NamedTuple):
    local: str
    remote: str


def _parse_ports(text: str) -> _Ports | None:
    """Parses [LOCAL:]PORT, and returns None for any other text."""
    match = re.fullmatch(r"(?:(?P<local>\d{1,5}):)?(?P<remote>\d{1,5})", text)
    if match is None:
        return None
    ports = _Ports(match["local"] or match["remote"], match["remote"])
    if not all(1 <= int(port) <= _HIGHEST_PORT for port in ports):
        return None
    return ports


def _forward_port(session: "SshSession", destination: "Destination", ports: _Ports) -> int:
    """Forwards a node's port until ssh ends, and returns ssh's exit status."""
    from batchyard.cli.output import terminal

    local = f"127.0.0.1:{ports.local}"
    terminal.say(f"Forwarding {local} to port {ports.remote} of {destination}. Stop it with Ctrl-C.")
    return subprocess.run(session.forwarding_command(local, f"localhost:{ports.remote}")).returncode


def _forward_docker(session: "SshSession", destination: "Destination") -> int:
    """Forwards a node's Docker socket until ssh ends, and returns ssh's exit status."""
    from batchyard.cli.output import terminal
    from batchyard.client.logins.ssh import DOCKER_SOCKET, SSH_FAILED

    # This adds the user to Docker's group if need be, and fails if the node has no Docker.
    status = subprocess.run(session.docker_access_command()).returncode
    if status != 0:
        cause = "ssh failed" if status == SSH_FAILED else "it runs no Docker, or the user is no admin"
        raise BatchyardError(f"Cannot reach Docker on {destination}: {cause}.")
    # The local end is a socket in a private folder. A port would give every user of this machine root on the node.
    with tempfile.TemporaryDirectory(prefix="batchyard-") as folder:
        local_socket = f"{folder}/docker.sock"
        terminal.say(f"Forwarding the Docker socket of {destination}. Stop it with Ctrl-C. In another shell:")
        typer.echo(f"export DOCKER_HOST=unix://{local_socket}")
        return subprocess.run(session.forwarding_command(local_socket, DOCKER_SOCKET)).returncode


def login(
    pool: Pool, node: AnyNode = None, as_json: AsJson = False, stack: Stack = None, account_url: AccountUrl = None
) -> None:
    """Show the address and port for a login, and the node's NAT endpoints."""
    from batchyard.cli.output import columns, tables, terminal
    from batchyard.client.logins.destination import Destination

    destination = Destination.find(open_workspace(stack, account_url), pool, node)
    endpoint = destination.public_endpoint
    details = {
        "node": destination.node.id,
        "privateAddress": destination.private_address,
        "protocol": "rdp" if destination.is_windows else "ssh",
        "address": endpoint["address"] if endpoint else None,
        "port": endpoint["port"] if endpoint else None,
    }
    users = sorted(destination.declared_users)
    endpoints = destination.node.view["endpoints"]
    if as_json:
        typer.echo(json.dumps({**details, "users": users, "endpoints": endpoints}))
        return
    details["users"] = ", ".join(users)
    for key, value in details.items():
        typer.echo(one_line(f"{key}: {value or '-'}"))
    if endpoints:
        typer.echo()
        tables.show(endpoints, columns.ENDPOINTS)
    if endpoint is None:
        terminal.say(with_advice(destination.no_public_endpoint()))


def _login_user(
    name: str | None, identity: Path | None, *, temporary: bool, admin: bool
) -> "ExistingUser | TemporaryUser":
    from batchyard.client.logins.destination import require_user_name
    from batchyard.client.logins.ssh import ExistingUser, TemporaryUser

    if temporary:
        if name or identity:
            raise typer.BadParameter("--temporary makes its own user and key. Leave out --user and --identity.")
        return TemporaryUser(admin)
    if admin:
        raise typer.BadParameter("--admin is for --temporary. A declared user has `admin` in the config.")
    if name:
        with usage_errors():
            require_user_name(name)
    return ExistingUser(name, identity)


@contextlib.contextmanager
def _session(destination: "Destination", user: "ExistingUser | TemporaryUser") -> Iterator["SshSession"]:
    from batchyard.cli.output import terminal
    from batchyard.client.logins.ssh import ssh_session

    with _kills_as_interrupts(), ssh_session(destination, user, terminal.warn) as session:
        yield session


@contextlib.contextmanager
def _kills_as_interrupts() -> Iterator[None]:
    """Treats a kill or a closed terminal like Ctrl-C, so that a temporary user is deleted then too."""
    signals = [signal.SIGTERM]
    if sys.platform != "win32":
        signals.append(signal.SIGHUP)
    former_handlers = {}
    try:
        for number in signals:
            former_handlers[number] = signal.signal(number, signal.default_int_handler)
        yield
    finally:
        for number, handler in former_handlers.items():
            signal.signal(number, handler)
