"""Reads a requirements file, to find the local files that it names. Nodes get them together, and uv reads them.

In this module, a place is the path or URL in a line of such a file.
"""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from batchyard.spec.base import Invalid
from batchyard.spec.bundle import Bundle, bundle_digest, names_within_limits
from batchyard.spec.local import locate, root_of, unreadable
from batchyard.stackfile.regular_file import size_of_regular_file

_MAX_TEXT_BYTES = 5 * 2**20
_PACKAGE_ENDINGS = (".whl", ".tar.gz", ".zip")
_OTHER_FORMATS = (".toml", ".yaml", ".yml", ".py", ".cfg", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:--requirement|--constraint|-r|-c)[=\s]*(.+)")
_FIND_LINKS = re.compile(r"(?:^|\s)(?:--find-links|-f)[=\s]*(.+?)(?=\s+-|$)")
_INDEX = re.compile(r"(?:^|\s)(?:--index-url|--extra-index-url|-i)[=\s]*(\S+)")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_EDITABLE = re.compile(r"--editable|-e")
_NAME_BEFORE_PLACE = re.compile(r"^[\w.-]+\s*(\[[^]]*\])?\s*@\s*")
"""This matches the `NAME[EXTRAS] @` that may come before a place."""
_AFTER_PLACE = re.compile(r"(\[[^]]*\])?(\s*;.*|\s+--.*)?$")
"""This matches the extras, the marker after `;` and the options that may follow a place."""
_ON_THE_NODE = re.compile(r"/|\$\{|[a-z][a-z0-9+.-]+://", re.IGNORECASE)
"""A place that starts like this is a URL, or a path on the node such as a mount's."""
_SEND_LESS = "Put large wheels on a mount of the pool, and give their path on the node."


def read_requirements(written: str, root: Path) -> Bundle:
    """Bundles a requirements file with the local files that it names, whether or not Git ignores them.

    `written` is the file's path from `root`, as the config has it.
    """
    # Unlike `Path.resolve`, this removes `..` without following symbolic links.
    file = Path(os.path.abspath(root / written))  # noqa: PTH100
    if file.name.endswith(_OTHER_FORMATS):
        fix = "Write one with `uv export --no-emit-project` or `pip freeze`, and give that."
        raise Invalid("This is not a requirements file in pip's format.", fix)
    files = _named_files(file)
    base = Path(os.path.commonpath([each.parent for each in files]))
    names = names_within_limits(base, sorted(files), _SEND_LESS)
    start = file.relative_to(base).as_posix()
    digest = bundle_digest(base, names, start)
    texts = [each for each in files if not each.name.endswith(_PACKAGE_ENDINGS)]
    variables = frozenset(name for text in texts for _, line in _lines(text) for name in _VARIABLE.findall(line))
    return Bundle(written, digest, is_folder=False, names=names, base=base, start=start, variables=variables)


def _named_files(first: Path) -> set[Path]:
    """Returns a requirements file, those that it includes at any depth, and the local packages that they name."""
    texts = {first}
    packages: set[Path] = set()
    pending = [first]
    while pending:
        file = pending.pop()
        for number, line in _lines(file):
            where = f"Line {number} of {file.name}"
            include = _INCLUDE.fullmatch(line)
            if not include:
                packages.update(_packages(line, where, beside=file.parent, working_directory=first.parent))
                continue
            included = _local_path(include[1], file.parent, where)
            if included and included not in texts:
                texts.add(included)
                pending.append(included)
    return texts | packages


def _packages(line: str, where: str, beside: Path, working_directory: Path) -> list[Path]:
    """Returns the local packages that a line names. `where` says which line it is, for an error.

    The path of an option such as `--find-links` starts at `beside`, the folder of the file that has the line. The path
    of a package starts at `working_directory`, the folder of the requirements file that the config names.
    """
    if _EDITABLE.match(line):
        raise _source_folder_error(where)
    if line.startswith("-"):
        if any(_local_path(index, beside, where) for index in _INDEX.findall(line)):
            raise Invalid(f"{where} names a local index, which nodes cannot reach.", "Use `--find-links FOLDER`.")
        folders = [_local_path(place, beside, where) for place in _FIND_LINKS.findall(line)]
        return [package for folder in folders if folder for package in _packages_in(folder, where)]
    place = _AFTER_PLACE.sub("", _NAME_BEFORE_PLACE.sub("", line), count=1)
    is_path = place.startswith((".", "file:")) or "/" in place or place.endswith(_PACKAGE_ENDINGS)
    package = _local_path(place, working_directory, where) if is_path else None
    if package and package.is_dir():
        raise _source_folder_error(where)
    if package and not package.name.endswith(_PACKAGE_ENDINGS):
        fix = "Give a .whl, .tar.gz or .zip file. To include another requirements file, put `-r` before it."
        raise Invalid(f"{where} names {package.name}, which is not a package that uv installs.", fix)
    return [package] if package else []


def _packages_in(folder: Path, where: str) -> list[Path]:
    packages = [entry for entry in folder.iterdir() if entry.name.endswith(_PACKAGE_ENDINGS)]
    if not packages:
        fix = "Fill it with `pip download`, or remove the line."
        raise Invalid(f"{where} names the folder {folder.name}, which holds no package.", fix, rule="missing-file")
    return packages


def _local_path(place: str, start: Path, where: str) -> Path | None:
    """Returns where a place is on this machine, or None for one that the node reaches by itself."""
    place = place.strip("\"'")
    if _ON_THE_NODE.match(place):
        return None
    if place.startswith("file:"):
        place = unquote(place.removeprefix("file:"))
    path = Path(os.path.normpath(start / place))
    if not path.exists():
        fix = "Correct the path, which starts at the requirements file."
        raise Invalid(f"{where} names {place}, which does not exist.", fix, rule="missing-file")
    return path


def _source_folder_error(where: str) -> Invalid:
    fix = "Remove the line, and send your code with `inputs: [{folder: PATH}]`. Or build a wheel, and name that."
    return Invalid(f"{where} installs a project from its source folder.", fix)


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    """Yields the number and text of each line that is not blank, less its comment and joined to its continuations."""
    if size_of_regular_file(file) > _MAX_TEXT_BYTES:
        raise Invalid(f"{file.name} is over 5 MB.", "Give a requirements file.")
    content = file.read_bytes()
    # Windows PowerShell saves the output of `pip freeze` as UTF-16, which uv reads too.
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise Invalid(f"{file.name} is not UTF-8 text.", "Save it as UTF-8.")
    parts = []
    # The added blank line ends a last line that has a backslash.
    for number, written in enumerate([*text.splitlines(), ""], 1):
        part = _COMMENT.sub("", written).strip()
        parts.append(part.removesuffix("\\").strip())
        if not part.endswith("\\"):
            if any(parts):
                yield number - len(parts) + 1, " ".join(parts).strip()
            parts = []


def _validate(value: Any, info: ValidationInfo) -> Bundle:
    written, _ = locate(value, info)
    try:
        return read_requirements(written, root_of(info))
    except OSError as error:
        raise unreadable(error) from None


RequirementsFile = Annotated[
    Bundle, PlainValidator(_validate, json_schema_input_type=str), PlainSerializer(lambda bundle: bundle.path)
]
