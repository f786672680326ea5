"""Rules for the folders that a job sends, and for its Python environment."""

import re
from collections.abc import Iterator

from batchyard.checks.rules.jobs import commands_of
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.spec import InputSpec, StackSpec

_UNFIT_FOR_WINDOWS = re.compile(
    r'[<>:"\\|?*\x00-\x1f]|[ .](/|$)|(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])([./]|$)', re.IGNORECASE
)
"""This finds a character that Windows forbids, a name that ends in a space or a dot, or the name of a device."""
_WITHOUT_TAR = ("2012", "2016")
"""The SKU of an image without tar starts with one of these years. Windows Server has had tar since 2019."""


def _folders_on_windows(spec: StackSpec) -> Iterator[Problem]:
    for path, work, command in commands_of(spec):
        pool = spec.pools.get(work.pool)
        if pool is None or not pool.is_windows:
            continue
        sku = pool.image.sku if pool.image else None
        lacks_tar = sku and sku.startswith(_WITHOUT_TAR)
        for source in command.all_inputs:
            if not source.folder:
                continue
            if lacks_tar:
                message = f"A folder is unpacked with tar, which the image {sku} lacks."
                yield Problem(f"{path}.inputs", source.folder.path, message, "Use Windows Server 2019 or later.")
            for message, fix in _faults_on_windows(source):
                yield Problem(f"{path}.inputs", source.folder.path, message, fix)


def _faults_on_windows(source: InputSpec) -> Iterator[tuple[str, str]]:
    """Yields a message and a fix for the folder's place, and for the first of its files that Windows cannot hold."""
    assert source.folder
    target = source.folder_target
    # The target goes into a command line of cmd, which expands `%`. "." ends in a dot, but is the working directory.
    if target != "." and ("%" in target or _UNFIT_FOR_WINDOWS.search(target)):
        yield f"On Windows, a folder cannot be unpacked into {target}.", "Give it another `path`."
    # A folder is sent without the files that .gitignore lists.
    fix = "Rename it, or list it in .gitignore."
    first_spellings: dict[str, str] = {}
    for name in source.folder.names:
        if _UNFIT_FOR_WINDOWS.search(name):
            yield f"Windows allows no file called {name}.", fix
            return
        first_spelling = first_spellings.setdefault(name.lower(), name)
        if first_spelling != name:
            yield f"On Windows, {name} would overwrite {first_spelling}.", fix
            return


def _python_elsewhere(spec: StackSpec) -> Iterator[Problem]:
    """Finds a job with `python` that runs on Windows or in a container.

    The environment is made for a Linux node's own Python and libraries, which a container does not see.
    """
    for path, work in spec.work.items():
        if work.python is None:
            continue
        pool = spec.pools.get(work.pool)
        if pool and pool.is_windows:
            message = f"This works only on Linux, and {work.pool} runs Windows."
            yield Problem(f"{path}.python", None, message, "Install the packages in the pool's start task.")
        in_containers = [key for key, task in work.tasks_by_path.items() if task.image or task.apptainer]
        if in_containers:
            message = f"{in_containers[0]} runs in a container, which cannot use the node's Python."
            fix = "Install the packages in the image. Tasks that need `python` go in a job of their own."
            yield Problem(f"{path}.python", None, message, fix)


RULES = (Rule("folder-on-windows", _folders_on_windows), Rule("python-unsupported", _python_elsewhere))
