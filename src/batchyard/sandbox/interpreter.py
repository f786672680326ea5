"""Makes Pulumi run the program on the packages of the interpreter that runs batchyard."""

import importlib.util
import shutil
import site
import sysconfig
import venv
from pathlib import Path

import yaml

_MARK = ".lent-by-batchyard"


def _virtualenv(project: Path) -> Path | None:
    runtime = yaml.safe_load((project / "Pulumi.yaml").read_bytes()).get("runtime")
    name = (runtime.get("options") or {}).get("virtualenv") if isinstance(runtime, dict) else None
    return project / name if name else None


def lend_interpreter(project: Path) -> None:
    """Pulumi insists on the virtualenv that Pulumi.yaml names, and would spend a minute filling a missing one."""
    directory = _virtualenv(project)
    if directory is None or directory.exists():
        return
    venv.create(directory, symlinks=True, with_pip=importlib.util.find_spec("pip") is None)
    (directory / _MARK).touch()
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(directory)}))
    lines = (f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    (packages / "lent.pth").write_text("".join(lines), encoding="utf-8")


def take_back_interpreter(project: Path) -> None:
    if (directory := _virtualenv(project)) and (directory / _MARK).exists():
        shutil.rmtree(directory)
