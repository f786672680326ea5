"""The commands under `batchyard sandbox`.

They call `batchyard.sandbox` and not the client, which knows nothing of the stand-in for Azure.
"""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchyard.errors import BatchyardError

if TYPE_CHECKING:
    from batchyard.sandbox.faults import Faults
    from batchyard.sandbox.project import Sandbox

app = typer.Typer(help="Try a stack on a local stand-in for Azure.", no_args_is_help=True)

_DEFAULT_STACK_FILE = "Pulumi.dev.yaml"
_POLL_SECONDS = 0.5
# A shell ends with these statuses too.
_COMMAND_NOT_EXECUTABLE = 126
_COMMAND_NOT_FOUND = 127

NoIsolation = Annotated[
    bool, typer.Option("--no-isolation", help="Run tasks directly on this machine, as you, without bubblewrap.")
]


@app.command()
def setup(
    node_programs: Annotated[
        bool, typer.Option("--node-programs", help="Also OpenSSH and Open MPI for nodes.")
    ] = False,
    containers: Annotated[bool, typer.Option("--containers", help="Also skopeo and Apptainer.")] = False,
) -> None:
    """Install what the sandbox needs: the Pulumi CLI and bubblewrap. `up` does this too."""
    from batchyard.sandbox import tools

    tools.ensure_packages(_notify)
    tools.ensure_pulumi(_notify)
    _install_if_possible(tools.ensure_bubblewrap)
    if node_programs:
        _install_if_possible(tools.ensure_node_programs)
    if containers:
        _install_if_possible(tools.ensure_skopeo)
        _install_if_possible(tools.ensure_apptainer)


@app.command()
def up(
    file: Annotated[Path | None, typer.Argument(help="A stack config.  [default: Pulumi.dev.yaml]")] = None,
    faults: Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML script of faults to inject.")] = None,
    image: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="Run this container image from a local OCI layout or archive."),
    ] = None,
    pull: Annotated[bool, typer.Option("--pull", help="Pull other container images from their registries.")] = False,
    no_isolation: NoIsolation = False,
) -> None:
    """Deploy a stack config to the sandbox, and show its jobs' results."""
    sandbox = _open_sandbox()
    from batchyard.sandbox import tools
    from batchyard.sandbox.faults import Faults
    from batchyard.sandbox.stack_file import for_sandbox

    # All files are read before the sandbox starts, so that an unreadable one leaves no server running.
    stack_file = file or sandbox.project / _DEFAULT_STACK_FILE
    fault_script = _read_faults(faults) if faults else Faults()
    config = for_sandbox(stack_file, previous=None, project=sandbox.project)
    if config.needs_ssh and not no_isolation:
        _install_if_possible(tools.ensure_node_programs)
    if config.needs_apptainer and not no_isolation:
        _install_if_possible(tools.ensure_apptainer)
    image_folders = dict(_unpack_image(mapping) for mapping in image or ())
    skopeo = tools.ensure_skopeo(_notify) if pull else None

    _start(sandbox, no_isolation=no_isolation)
    sandbox.configure(stack_file)
    sandbox.set_faults(fault_script)
    sandbox.set_images(image_folders, skopeo)
    status = _run_pulumi(sandbox, "up", shows_pulls=pull)
    for notice in sandbox.server.call("notices"):
        _notify(f"note: {notice}")
    if status != 0:
        raise typer.Exit(1)
    _show_job_results(sandbox)
    _notify("This ran in the sandbox, not on Azure. It keeps running until `batchyard sandbox down`.")


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND ...")],
    principal: Annotated[str | None, typer.Option(metavar="ID", help="Sign in as this object id.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Copy this stack config first, without deploying it.")
    ] = None,
    allow_port: Annotated[
        list[int] | None,
        typer.Option(metavar="PORT", min=1, max=65535, help="Let the command reach this port of 127.0.0.1 too."),
    ] = None,
    host_network: Annotated[
        bool, typer.Option("--host-network", help="Leave the command in this machine's network.")
    ] = False,
    no_isolation: NoIsolation = False,
) -> None:
    """Run a command against the sandbox, with its stack selected. Starts an empty sandbox if none is running."""
    sandbox = _open_sandbox()
    _start(sandbox, no_isolation=no_isolation)
    if config is None and not sandbox.has_stack:
        config = _first_config(sandbox)
    if config:
        sandbox.configure(config)
    else:
        _note_edited_config(sandbox)
    if not host_network:
        _leave_host_network(sandbox, allow_port or [])
    try:
        os.execvpe(command[0], command, sandbox.environment(principal))
    except OSError as error:
        _notify(f"error: Cannot run {command[0]}: {error.strerror}.")
        status = _COMMAND_NOT_FOUND if isinstance(error, FileNotFoundError) else _COMMAND_NOT_EXECUTABLE
        raise typer.Exit(status) from None


@app.command()
def grant(
    file: Annotated[typer.FileText, typer.Argument(help="The output of `batchyard roles --json`, or - for stdin.")],
) -> None:
    """Assign roles in the sandbox, as an administrator would for a stack whose roles are external."""
    sandbox = _open_sandbox()
    from batchyard.sandbox.granting import grant_listed

    for line in grant_listed(sandbox, file.read()):
        _notify(line)


@app.command()
def down() -> None:
    """Destroy the stack, storage included, and stop the sandbox."""
    sandbox = _open_sandbox()
    try:
        # A foreign stack file belongs to a real stack with the sandbox's name, and Pulumi could write the sandbox's key
        # into it. So the destroy is then skipped. The resources end with the server anyway.
        if sandbox.is_running and sandbox.has_stack and not sandbox.has_foreign_stack_file:
            sandbox.release()
            status = _run_pulumi(sandbox, "destroy", "--suppress-outputs")
            if status != 0:
                raise typer.Exit(1)
    finally:
        sandbox.stop()
        _notify("The sandbox is stopped, and its files are removed.")


def _notify(message: str) -> None:
    typer.echo(message, err=True)


def _install_if_possible(install: Callable[[Callable[[str], None]], object]) -> None:
    """Installs a tool, or only warns if it cannot, since not every stack needs the tool."""
    try:
        install(_notify)
    except BatchyardError as error:
        _notify(f"warning: {error}")


def _open_sandbox() -> "Sandbox":
    """Returns the sandbox of the project here.

    Most modules of the sandbox can be imported only after this, since it installs the packages that they need.
    """
    from batchyard.sandbox import tools

    tools.ensure_packages(_notify)
    from batchyard.sandbox.project import Sandbox

    return Sandbox.around(Path.cwd())


def _start(sandbox: "Sandbox", *, no_isolation: bool) -> None:
    """Starts the sandbox's server, unless it is running already."""
    from batchyard.sandbox import tools

    sandbox.refuse_foreign_stack_file()
    if sandbox.is_running:
        if no_isolation and sandbox.server.isolated:
            raise BatchyardError("The sandbox is running with isolation. Run `batchyard sandbox down` first.")
        return
    if sandbox.has_stack:
        _notify("The sandbox's server had stopped, and its resources with it. Starting an empty one.")
    tools.ensure_pulumi(_notify)
    bubblewrap = None if no_isolation else tools.ensure_bubblewrap(_notify)
    sandbox.start(bubblewrap)


def _run_pulumi(sandbox: "Sandbox", *arguments: str, shows_pulls: bool = False) -> int:
    """Runs a Pulumi command on the sandbox's stack, and returns its exit status.

    With `shows_pulls`, it meanwhile prints the sandbox's lines about the container images that it is pulling.
    """
    from batchyard.sandbox.project import STACK

    # `--parallel 32` lets Pulumi wait for all of a stack's pools at once.
    command = ["pulumi", *arguments, "--stack", STACK, "--yes", "--skip-preview", "--parallel", "32"]
    if shows_pulls:
        # Pulumi's interactive display would draw over those lines.
        command.append("--non-interactive")
    with subprocess.Popen(command, cwd=sandbox.project, env=sandbox.environment()) as process:
        while process.returncode is None:
            # Ctrl-C has reached Pulumi too, which needs time to leave its state in order.
            with contextlib.suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            if shows_pulls:
                for announcement in sandbox.server.call("pulls"):
                    _notify(announcement)
    return process.returncode


def _unpack_image(mapping: str) -> tuple[str, Path]:
    """Unpacks the image of `--image NAME=PATH` into the cache. Returns NAME, and the image's folder there."""
    from batchyard.sandbox.images.cache import ImageCache, cache_folder
    from batchyard.sandbox.images.image import ImageError

    name, _, path = mapping.partition("=")
    if not name or not path:
        raise BatchyardError(f"--image {mapping}: This must be NAME=PATH, such as `--image python:3.12=python.tar`.")
    try:
        return name, ImageCache(cache_folder()).add(Path(path).expanduser(), name).folder
    except ImageError as error:
        raise BatchyardError(f"--image {name}: {error}") from None


def _read_faults(file: Path) -> "Faults":
    import yaml

    from batchyard.sandbox.faults import Faults
    from batchyard.spec.parse import parse_model

    try:
        return parse_model(Faults, yaml.safe_load(file.read_bytes()), file)
    except (OSError, yaml.YAMLError) as error:
        raise BatchyardError(f"Cannot read {file}: {error}") from None


def _show_job_results(sandbox: "Sandbox") -> None:
    from batchyard.cli.output.results import show_results
    from batchyard.client.jobs.results import job_results
    from batchyard.outputs import StackOutputs

    outputs = sandbox.outputs()
    if "schemaVersion" not in outputs:
        # The project's program is the user's own, and does not export batchyard's outputs.
        return
    secrets = sandbox.secrets()
    # The Azure SDKs take their credentials, proxy and trusted certificates from the variables of this process.
    environment = sandbox.environment()
    os.environ.clear()
    os.environ.update(environment)
    show_results(job_results(StackOutputs.read(outputs), secrets))


def _leave_host_network(sandbox: "Sandbox", allowed_ports: list[int]) -> None:
    from batchyard.sandbox.enclosure.entry import NoOwnNetwork

    try:
        sandbox.leave_host_network(allowed_ports)
    except NoOwnNetwork as cause:
        _notify(
            f"warning: The command cannot have a network of its own here ({cause}). A client that ignores HTTPS_PROXY "
            "and HTTP_PROXY can reach real hosts. Pass --host-network to accept that without this warning."
        )


def _first_config(sandbox: "Sandbox") -> Path | None:
    """Returns the file that a sandbox without a stack starts from."""
    for file in (sandbox.stack_file, sandbox.project / _DEFAULT_STACK_FILE):
        if file.exists():
            return file
    return None


def _note_edited_config(sandbox: "Sandbox") -> None:
    edited = sandbox.edited_source()
    if edited:
        option = shlex.join(["--config", os.path.relpath(edited)])
        _notify(f"note: {edited.name} has changed since the sandbox copied it. For the new one, use `run {option}`.")
