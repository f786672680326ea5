"""Finds the programs and packages that the sandbox needs, and installs missing ones into this Python environment."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from batchyard.errors import BatchyardError

SCRIPTS = Path(sysconfig.get_path("scripts"))
_TOOLS = Path(sys.prefix, "share", "batchyard")
NODE_PROGRAMS = _TOOLS / "openssh"
"""Nodes have these after this machine's own."""
_INSTALL_SECONDS = 1200

Notify = Callable[[str], None]


def search_path() -> str:
    return os.pathsep.join([str(SCRIPTS), os.environ.get("PATH", os.defpath)])


def _find(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def _install(what: str, command: list[str], notify: Notify) -> None:
    if sys.prefix == sys.base_prefix:
        raise BatchyardError(f"The sandbox needs {what}. Install it, or run batchyard from a virtual environment.")
    notify(f"Installing {what}")
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, timeout=_INSTALL_SECONDS)
    except subprocess.CalledProcessError as error:
        raise BatchyardError(f"Could not install {what}. Install it yourself.\n{error.stderr[-2000:]}") from None
    except subprocess.TimeoutExpired:
        raise BatchyardError(f"Installing {what} took too long. Install it yourself.") from None


def _from_conda_forge(what: str, packages: list[str], notify: Notify) -> Path | None:
    if (conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)) is None:
        return None
    prefix = _TOOLS / packages[0]
    shutil.rmtree(prefix, ignore_errors=True)
    _install(
        what, [conda, "create", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge", *packages], notify
    )
    return prefix / "bin"


def _link(programs: Path, pattern: str) -> None:
    """Only these: a conda prefix holds another Python too."""
    for program in programs.glob(pattern):
        (SCRIPTS / program.name).unlink(missing_ok=True)
        (SCRIPTS / program.name).symlink_to(program)


def ensure_packages(notify: Notify) -> None:
    """The `sandbox` extra."""
    extra = [line.partition(";")[0] for line in importlib.metadata.requires("batchyard") or [] if '"sandbox"' in line]
    if not all(importlib.util.find_spec(name) for name in ("aiohttp", "psutil", "pyroute2", "trustme")):
        _install(", ".join(extra), [sys.executable, "-m", "pip", "install", *extra], notify)
        importlib.invalidate_caches()


def ensure_pulumi(notify: Notify) -> None:
    if found := _find("pulumi"):
        if not (SCRIPTS / "pulumi").exists() and sys.prefix != sys.base_prefix and os.access(SCRIPTS, os.W_OK):
            (SCRIPTS / "pulumi").unlink(missing_ok=True)
            (SCRIPTS / "pulumi").symlink_to(found)
        return
    programs = _from_conda_forge("the Pulumi CLI", ["pulumi-core", "pulumi-sdk-python"], notify)
    if programs is None:
        installer = "import sys; from pulumi.automation import PulumiCommand; PulumiCommand.install(root=sys.argv[1])"
        _install("the Pulumi CLI", [sys.executable, "-c", installer, str(_TOOLS / "pulumi")], notify)
        programs = _TOOLS / "pulumi" / "bin"
    _link(programs, "pulumi*")


def ensure_bubblewrap(notify: Notify) -> str:
    way_out = "Or pass --no-isolation to `batchyard sandbox up`, which runs tasks directly on this machine."
    if sys.platform != "linux":
        raise BatchyardError(f"Sandbox nodes run in bubblewrap, which needs Linux. {way_out}")
    if not _find("bwrap"):
        if programs := _from_conda_forge("bubblewrap", ["bubblewrap"], notify):
            _link(programs, "bwrap")
        elif os.geteuid() == 0 and shutil.which("apt-get"):
            _install("bubblewrap", ["sh", "-c", "apt-get update && apt-get install -y bubblewrap"], notify)
    if (bubblewrap := _find("bwrap")) is None:
        raise BatchyardError(f"Sandbox nodes run in bubblewrap. Install it: sudo apt-get install bubblewrap. {way_out}")
    trial = [bubblewrap, "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if (result := subprocess.run(trial, capture_output=True, text=True, timeout=30)).returncode:
        raise BatchyardError(
            f"bubblewrap does not work here: {result.stderr.strip()}\n"
            f"It needs unprivileged user namespaces, which containers and AppArmor may forbid. {way_out}"
        )
    return bubblewrap


def node_program(name: str) -> str | None:
    return shutil.which(name, path=f"/usr/sbin:/usr/bin:{NODE_PROGRAMS}/bin")


def ensure_node_programs(notify: Notify) -> None:
    """For MPI tasks and logins. Not by apt, whose SSH server would start on this machine."""
    is_complete = all(map(node_program, ("sshd", "ssh", "mpirun")))
    if not is_complete and not _from_conda_forge("OpenSSH and Open MPI", ["openssh", "openmpi"], notify):
        raise BatchyardError(
            "MPI tasks and logins on sandbox nodes need sshd, ssh and mpirun. Install OpenSSH and Open MPI, or "
            "micromamba, with which batchyard installs them for the nodes alone."
        )
    if not _find("ssh"):
        _link(NODE_PROGRAMS / "bin", "ssh")
