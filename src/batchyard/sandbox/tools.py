"""This module finds the programs and packages that the sandbox needs, and installs missing ones in the virtualenv."""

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
_TOOLS = Path(sys.prefix, "share", "batchyard").resolve()
NODE_PROGRAMS = _TOOLS / "openssh"
"""OpenSSH and Open MPI are installed here for the nodes, which look here after the host's own programs."""
APPTAINER = _TOOLS / "apptainer"
_INSTALL_SECONDS = 1200
_TRIAL_SECONDS = 30
_SHOWN_ERROR_CHARACTERS = 2000
_MODULES_OF_EXTRA = ("aiohttp", "psutil", "pyroute2", "trustme")
"""The modules that the sandbox imports from its extra. The extra also has uv, but the sandbox starts without that."""
_WITHOUT_BUBBLEWRAP = "Or pass --no-isolation to `batchyard sandbox up`, which runs tasks directly on this machine."

Notify = Callable[[str], None]


def search_path() -> str:
    return os.pathsep.join([str(SCRIPTS), os.environ.get("PATH", os.defpath)])


def _find(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def _is_in_virtualenv() -> bool:
    return sys.prefix != sys.base_prefix


def _install(what: str, command: list[str], notify: Notify) -> None:
    if not _is_in_virtualenv():
        raise BatchyardError(f"The sandbox needs {what}. Install it, or run batchyard from a virtual environment.")
    notify(f"Installing {what}")
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, timeout=_INSTALL_SECONDS)
    except subprocess.CalledProcessError as error:
        last_errors = error.stderr[-_SHOWN_ERROR_CHARACTERS:]
        raise BatchyardError(f"Could not install {what}. Install it yourself.\n{last_errors}") from None
    except subprocess.TimeoutExpired:
        raise BatchyardError(f"Installing {what} took too long. Install it yourself.") from None


def _find_conda() -> str | None:
    for name in ("micromamba", "mamba", "conda"):
        program = shutil.which(name)
        if program:
            return program
    return None


def _install_from_conda_forge(what: str, packages: list[str], notify: Notify) -> Path | None:
    """Installs packages from conda-forge, and returns their programs' folder, or None if the host has no conda.

    They go into a fresh environment under `_TOOLS`, named after the first package. `NODE_PROGRAMS`, `APPTAINER` and
    `ensure_skopeo` rely on that name.
    """
    conda = _find_conda()
    if conda is None:
        return None
    prefix = _TOOLS / packages[0]
    shutil.rmtree(prefix, ignore_errors=True)
    command = [conda, "create", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge", *packages]
    _install(what, command, notify)
    return prefix / "bin"


def _link_into_scripts(folder: Path, pattern: str) -> None:
    """Links a folder's matching programs into the folder of this Python's scripts.

    Single programs are linked, and the folder is not put on the search path, since it has another Python too.
    """
    for program in folder.glob(pattern):
        (SCRIPTS / program.name).unlink(missing_ok=True)
        (SCRIPTS / program.name).symlink_to(program)


def ensure_packages(notify: Notify) -> None:
    """Installs the packages of batchyard's extra `sandbox`, unless they are all there."""
    if all(importlib.util.find_spec(name) for name in _MODULES_OF_EXTRA):
        return
    # The line of such a package reads like `aiohttp>=3.12; extra == "sandbox"`.
    requirements = importlib.metadata.requires("batchyard") or []
    packages = [line.partition(";")[0] for line in requirements if '"sandbox"' in line]
    _install(", ".join(packages), [sys.executable, "-m", "pip", "install", *packages], notify)
    importlib.invalidate_caches()


def ensure_pulumi(notify: Notify) -> None:
    pulumi = _find("pulumi")
    if pulumi is None:
        _install_pulumi(notify)
        return
    # With a link in the virtualenv, Pulumi is still found by a later command that has another search path.
    link = SCRIPTS / "pulumi"
    if not link.exists() and _is_in_virtualenv() and os.access(SCRIPTS, os.W_OK):
        # A link to a Pulumi that has since been removed may be in the way, and `exists` is False for it.
        link.unlink(missing_ok=True)
        link.symlink_to(pulumi)


def _install_pulumi(notify: Notify) -> None:
    folder = _install_from_conda_forge("the Pulumi CLI", ["pulumi-core", "pulumi-sdk-python"], notify)
    if folder is None:
        installer = "import sys; from pulumi.automation import PulumiCommand; PulumiCommand.install(root=sys.argv[1])"
        _install("the Pulumi CLI", [sys.executable, "-c", installer, str(_TOOLS / "pulumi")], notify)
        folder = _TOOLS / "pulumi" / "bin"
    _link_into_scripts(folder, "pulumi*")


def ensure_bubblewrap(notify: Notify) -> str:
    """Returns the path of a bubblewrap that has been seen to work on this host."""
    if sys.platform != "linux":
        raise BatchyardError(f"Sandbox nodes run in bubblewrap, which needs Linux. {_WITHOUT_BUBBLEWRAP}")
    if not _find("bwrap"):
        _try_to_install_bubblewrap(notify)
    bubblewrap = _find("bwrap")
    if bubblewrap is None:
        raise BatchyardError(
            f"Sandbox nodes run in bubblewrap. Install it: sudo apt-get install bubblewrap. {_WITHOUT_BUBBLEWRAP}"
        )
    command = [bubblewrap, "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    trial = subprocess.run(command, capture_output=True, text=True, timeout=_TRIAL_SECONDS)
    if trial.returncode != 0:
        raise BatchyardError(
            f"bubblewrap does not work here: {trial.stderr.strip()}\n"
            f"It needs unprivileged user namespaces, which containers and AppArmor may forbid. {_WITHOUT_BUBBLEWRAP}"
        )
    return bubblewrap


def _try_to_install_bubblewrap(notify: Notify) -> None:
    folder = _install_from_conda_forge("bubblewrap", ["bubblewrap"], notify)
    if folder:
        _link_into_scripts(folder, "bwrap")
    elif os.geteuid() == 0 and shutil.which("apt-get"):
        _install("bubblewrap", ["sh", "-c", "apt-get update && apt-get install -y bubblewrap"], notify)


def node_program(name: str) -> str | None:
    """Finds a program where a node would find it."""
    return shutil.which(name, path=f"/usr/sbin:/usr/bin:{NODE_PROGRAMS}/bin")


def ensure_node_programs(notify: Notify) -> None:
    """Installs what MPI tasks and logins need. apt is not used, since its SSH server would start on the host."""
    if not all(node_program(name) for name in ("sshd", "ssh", "mpirun")):
        _install_node_programs(notify)
    # `batchyard ssh` needs a client on the host too.
    if not _find("ssh"):
        _link_into_scripts(NODE_PROGRAMS / "bin", "ssh")


def _install_node_programs(notify: Notify) -> None:
    folder = _install_from_conda_forge("OpenSSH and Open MPI", ["openssh", "openmpi"], notify)
    if folder is None:
        raise BatchyardError(
            "MPI tasks and logins on sandbox nodes need sshd, ssh and mpirun. Install OpenSSH and Open MPI, or "
            "micromamba, with which batchyard installs them for the nodes alone."
        )


def find_uv() -> Path | None:
    """Finds the uv that is lent to nodes, which build Python environments with it. The extra `sandbox` installs it."""
    uv = _find("uv")
    return Path(uv).resolve() if uv else None


def has_apptainer() -> bool:
    return (APPTAINER / "bin/apptainer").exists()


def ensure_apptainer(notify: Notify) -> None:
    """Installs Apptainer for the nodes, unless that has been done.

    The host's own Apptainer is not used, since it has settings and helpers that a node does not see.
    """
    if not has_apptainer() and not _install_from_conda_forge("Apptainer", ["apptainer"], notify):
        raise BatchyardError(
            "Apptainer tasks are only validated. Install micromamba, with which batchyard installs it."
        )


def ensure_skopeo(notify: Notify) -> str:
    """Returns the path of the program that pulls images."""
    installed = _TOOLS / "skopeo/bin/skopeo"
    skopeo = _find("skopeo")
    if skopeo:
        return skopeo
    if not installed.exists() and not _install_from_conda_forge("skopeo", ["skopeo"], notify):
        raise BatchyardError("Pulling an image needs skopeo. Install it, or micromamba, with which batchyard does.")
    return str(installed)
