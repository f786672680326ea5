"""These functions make Pulumi run a project's program on the packages of the interpreter that runs batchyard."""

import importlib.util
import shutil
import site
import sysconfig
import venv
from pathlib import Path

import yaml

_MARK = ".lent-by-batchyard"
"""Only a virtualenv with this file was made here, and may be removed again."""


def _virtualenv_of(project: Path) -> Path | None:
    runtime = yaml.safe_load((project / "Pulumi.yaml").read_bytes()).get("runtime")
    # The short form, `runtime: python`, has no options.
    if not isinstance(runtime, dict):
        return None
    options = runtime.get("options") or {}
    name = options.get("virtualenv")
    return project / name if name else None


def lend_interpreter(project: Path) -> None:
    """Creates the virtualenv that Pulumi.yaml names, if it is missing, as one that sees this interpreter's packages.

    Pulumi insists on that virtualenv, and would otherwise spend a minute installing packages into a new one.
    """
    directory = _virtualenv_of(project)
    if directory is None or directory.exists():
        return
    # Pulumi runs pip to list the packages, so the virtualenv needs its own unless it can borrow that too.
    venv.create(directory, symlinks=True, with_pip=importlib.util.find_spec("pip") is None)
    (directory / _MARK).touch()
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(directory)}))
    # Python runs these lines when it starts. Unlike a plain path, `addsitedir` also follows the .pth files in the
    # folder, which is how an editable install is found.
    lines = [f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()]
    (site_packages / "lent.pth").write_text("".join(lines), encoding="utf-8")


def take_back_interpreter(project: Path) -> None:
    """Removes the project's virtualenv if `lend_interpreter` made it."""
    directory = _virtualenv_of(project)
    if directory and (directory / _MARK).exists():
        shutil.rmtree(directory)
