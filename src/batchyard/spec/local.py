"""Local files that the config names. Each is read or hashed once, when the config is parsed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, NoReturn

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from batchyard.spec.base import Invalid, Source
from batchyard.stackfile.regular_file import NotRegularError, size_of_regular_file

NEVER_PACKED = {".git", "__pycache__", ".DS_Store", "Thumbs.db"}
"""Tools leave files and folders of these names behind. They are neither hashed nor uploaded."""
_MAX_SCRIPT_BYTES = 2**20
_MAX_FILES = 50_000


@dataclass(frozen=True)
class Script:
    """A script file's name and text."""

    name: str
    text: str
    """The text has Unix line ends and no byte order mark, however the file was saved."""


@dataclass(frozen=True)
class LocalContent:
    """This stands for a file or folder that is uploaded. Its digest makes new content count as a change."""

    path: str
    """The path is kept as the config has it, so that the state holds no path that exists on only one machine."""
    digest: str
    is_folder: bool


def files_in(folder: Path) -> Iterator[Path]:
    """Yields a folder's files in a fixed order. It follows links, and skips the names in `NEVER_PACKED`."""
    count = 0
    for directory, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = sorted(set(folders) - NEVER_PACKED)
        # The folder counts too, so that the limit also ends a long walk through empty folders.
        count += len(files) + 1
        if count > _MAX_FILES:
            raise Invalid(f"This holds more than {_MAX_FILES:,} files.", "Give it as a zip file.")
        for name in sorted(set(files) - NEVER_PACKED):
            yield Path(directory, name)


def _raise(error: OSError) -> NoReturn:
    """Ends a walk at a folder that cannot be listed. `os.walk` would leave that folder out without a word."""
    raise error


def is_executable(file: Path) -> bool:
    return bool(file.stat().st_mode & stat.S_IXUSR)


def content_digest(path: Path) -> str:
    """Hashes a file's bytes, or the names, execute bits and bytes of a folder's files.

    A zip of the folder would not do, because its bytes vary with the compressor.
    """
    if not path.is_dir():
        return _file_digest(path)
    entries = []
    for file in files_in(path):
        name = file.relative_to(path).as_posix()
        entries.append(f"{name}\0{is_executable(file)}\0{content_digest(file)}\0")
    return hashlib.sha256(os.fsencode("".join(entries))).hexdigest()


def _file_digest(path: Path) -> str:
    # This raises for a pipe or a device, which could be read for ever.
    size_of_regular_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def root_of(info: ValidationInfo) -> Path:
    """Returns the folder that the config's paths are relative to."""
    return info.context.root if isinstance(info.context, Source) else Path.cwd()


def locate(value: Any, info: ValidationInfo) -> tuple[str, Path]:
    """Returns the path as it is written, but with forward slashes, and where that is on this machine."""
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise Invalid("This must be a path.", "Write it relative to Pulumi.yaml.", rule="wrong-type")
    written = str(value).replace("\\", "/")
    return written, root_of(info) / written


def unreadable(error: OSError) -> Invalid:
    """Returns the config error to raise for a local file that could not be read."""
    fix = "Give a path relative to Pulumi.yaml."
    if isinstance(error, NotRegularError):
        fix = "Save the content to a file, and give that. In a folder, remove this entry."
    elif isinstance(error, PermissionError):
        fix = "Give yourself permission to read it. In a folder, you can also remove this entry."
    return Invalid(f"Cannot read {error.filename}: {error.strerror}.", fix, rule="missing-file")


def _read_script(value: Any, info: ValidationInfo) -> Script:
    if isinstance(value, dict) and value.keys() == {"name", "text"} and not isinstance(info.context, Source):
        # This is the script as `model_dump` wrote it. A config cannot give one in this form.
        return Script(**value)
    _, path = locate(value, info)
    try:
        if size_of_regular_file(path) > _MAX_SCRIPT_BYTES:
            raise Invalid("This script is over 1 MB.", "Move its data into `inputs`.")
        # This encoding drops a byte order mark, and reading as text turns Windows' line ends into Unix ones.
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise unreadable(error) from None
    except UnicodeDecodeError:
        text = None
    # A file in UTF-16 can decode as UTF-8 too, and is then full of NUL characters.
    if text is None or "\0" in text:
        raise Invalid("This script is not UTF-8 text.", "Save it as UTF-8.")
    return Script(path.name, text)


def read_content(value: Any, info: ValidationInfo) -> LocalContent:
    """Hashes the file or folder whose path a config gives. The content itself is not kept."""
    written, path = locate(value, info)
    try:
        if path.is_dir() and not any(files_in(path)):
            raise Invalid("This folder is empty.", "Build its contents first.", rule="missing-file")
        return LocalContent(written, content_digest(path), path.is_dir())
    except OSError as error:
        raise unreadable(error) from None


ScriptFile = Annotated[
    Script, PlainValidator(_read_script, json_schema_input_type=str), PlainSerializer(lambda script: asdict(script))
]
LocalPath = Annotated[
    LocalContent,
    PlainValidator(read_content, json_schema_input_type=str),
    PlainSerializer(lambda content: content.path),
]
