"""Reads a stack's config from its files: the values that Pulumi would pass on, and the line of each."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from batchyard.stackfile.job_file import read_job_document
from batchyard.stackfile.pulumi_yaml import Entry, YamlProblem, read_document

NAMESPACE = "batchyard:"
DEFAULTS = "defaults"
"""The section `batchyard:defaults` holds default values for the other sections, under those sections' names."""


def decoded(value: Any) -> Any:
    """Decodes a top-level value, which Pulumi hands over as text: a map as JSON, and a key left empty as "".

    Text that is not JSON is an ordinary string, and is returned as it is.
    """
    if not isinstance(value, str):
        return value
    if value == "":
        return None
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value


def is_reference(value: Mapping[str, Any]) -> bool:
    """Tells whether a map is `{stack: …, output: …}`, which stands for an output of another stack."""
    return value.keys() == {"stack", "output"} and all(isinstance(part, str) for part in value.values())


def project_name(root: Path) -> str:
    """Returns the name in the folder's Pulumi.yaml, or "" if it has no such file."""
    file = root / "Pulumi.yaml"
    return _read_project(file)[0] if file.is_file() else ""


def find_project_root(place: Path) -> Path | None:
    """Returns the nearest folder, from this one upwards, that has a Pulumi.yaml."""
    for folder in (place, *place.parents):
        if (folder / "Pulumi.yaml").is_file():
            return folder
    return None


@dataclass(frozen=True)
class Setting:
    """A setting is one key under `config:`, with the file and line where that key is written."""

    file: Path
    line: int
    entry: Entry


class _Place(NamedTuple):
    """The line that a search for a config path has reached."""

    matched: int
    """This many characters of the path were found."""
    file: Path
    line: int


@dataclass(frozen=True)
class StackFile:
    """A stack's settings as its files have them."""

    file: Path
    root: Path
    """This is the project's folder, which the config's paths are relative to."""
    project: str = ""
    settings: Mapping[str, Setting] = field(default_factory=dict)
    """The settings are by full key. Those of Pulumi.yaml are included, unless the stack has the same key."""
    imports_environment: bool = False
    """The stack imports a Pulumi ESC environment, which adds config that is in no file."""

    @classmethod
    def read(cls, file: Path, root: Path) -> Self:
        top = read_document(file)
        if not isinstance(top.content, dict | None) or not isinstance(_content(top, "config"), dict | None):
            raise YamlProblem("This is not a stack config.", "Put the settings under a top-level `config:` key.")
        for key, entry in top.keys.items():
            # A key with a namespace, such as batchyard:pools, is a setting.
            if ":" in key:
                raise YamlProblem(f"Pulumi ignores {key} outside `config:`.", "Indent it under that key.", entry.line)
        try:
            project, settings = _read_project(root / "Pulumi.yaml")
        except YamlProblem as problem:
            problem.file = root / "Pulumi.yaml"
            raise
        settings |= dict(_settings(file, top, project))
        return cls(file, root, project, settings, imports_environment=bool(_content(top, "environment")))

    @property
    def values(self) -> dict[str, Any]:
        return {key: decoded(setting.entry.value) for key, setting in self.settings.items()}

    @property
    def encrypted(self) -> set[str]:
        """Returns the keys that hold an encrypted value anywhere inside."""
        return {key for key, setting in self.settings.items() if _holds_encrypted_value(setting.entry)}

    def locate(self, path: str) -> tuple[Path, int]:
        """Returns the file and line of a finding's path, or else those of the nearest key around it.

        The key may be written in the stack's own section, in `batchyard:defaults`, or in a job's file.
        """
        if path in self.settings:
            # The path is a full key, such as azure-native:location.
            return self.settings[path].file, self.settings[path].line
        sections = {
            key.removeprefix(NAMESPACE): setting for key, setting in self.settings.items() if key.startswith(NAMESPACE)
        }
        places = [_Place(matched=0, file=self.file, line=1)]
        for name, setting in sections.items():
            if name and _starts_with_key(path, name):
                places.append(self._descend(setting, path, rest=path.removeprefix(name)))
                break
        if DEFAULTS in sections:
            # The whole path lies inside this section, so its first key needs the dot that every inner key has.
            places.append(self._descend(sections[DEFAULTS], path, rest=f".{path}"))
        nearest = max(places, key=lambda place: place.matched)
        return nearest.file, nearest.line

    def _descend(self, start: Setting, path: str, rest: str) -> _Place:
        """Follows `rest`, which is the end of `path`, into a setting for as long as it leads somewhere."""
        entry = start.entry
        line = start.line
        while rest:
            index = re.match(r"\[(\d+)\]", rest)
            key = _next_key(entry, rest)
            if index and isinstance(entry.content, list) and int(index[1]) < len(entry.content):
                entry = entry.content[int(index[1])]
                line = entry.line
                rest = rest[index.end() :]
            elif index and not isinstance(entry.content, list):
                # A single value stands for a list of one.
                rest = rest[index.end() :]
            elif key is not None:
                line = entry.keys[key].line
                entry = entry.children[key]
                rest = rest.removeprefix(f".{key}")
            else:
                is_at_a_job = re.fullmatch(r"jobs\.[^.]+", path.removesuffix(rest))
                job_file = self._job_file(entry) if is_at_a_job else None
                if job_file:
                    return self._descend(job_file, path, rest)
                break
        return _Place(len(path) - len(rest), start.file, line)

    def _job_file(self, job: Entry) -> Setting | None:
        """Returns what is in the file that a job names as `file`, if it names one that can be read."""
        name = _content(job, "file")
        if not name:
            return None
        file = self.root / str(name)
        try:
            document = read_job_document(file)
        except ValueError:
            return None
        # A job file cannot name a further file, and following one that names itself would never end.
        content = {key: entry for key, entry in document.children.items() if key != "file"}
        return Setting(file, line=1, entry=replace(document, content=content))


def walk(entry: Entry, path: str = "") -> Iterator[tuple[str, Entry]]:
    """Yields an entry and everything inside it, each after its config path."""
    yield path, entry
    for key, child in entry.children.items():
        yield from walk(child, f"{path}.{key}")
    if isinstance(entry.content, list):
        for index, child in enumerate(entry.content):
            yield from walk(child, f"{path}[{index}]")


def is_encrypted(entry: Entry) -> bool:
    """Tells whether an entry is an encrypted value, which Pulumi writes as `{secure: TEXT}`."""
    return list(entry.children) == ["secure"] and isinstance(_content(entry, "secure"), str)


def _holds_encrypted_value(entry: Entry) -> bool:
    return any(is_encrypted(inner) for _, inner in walk(entry))


def _starts_with_key(path: str, key: str) -> bool:
    if not path.startswith(key):
        return False
    next_character = path[len(key) : len(key) + 1]
    return next_character in ("", ".", "[")


def _next_key(entry: Entry, rest: str) -> str | None:
    """Returns the key of a map that a path goes on with. A key may have dots in it, so the longest is taken."""
    if not rest.startswith("."):
        return None
    path = rest.removeprefix(".")
    keys = [key for key in entry.children if _starts_with_key(path, key)]
    return max(keys, key=len, default=None)


def _content(entry: Entry, key: str) -> object:
    return entry.children[key].content if key in entry.children else None


def _settings(file: Path, top: Entry, project: str) -> Iterator[tuple[str, Setting]]:
    config = top.children.get("config", Entry(None, line=1))
    for key, entry in config.children.items():
        line = config.keys[key].line
        # Pulumi still reads its old form NAMESPACE:config:NAME, and puts a bare key in the project's namespace.
        full_key = key.replace(":config:", ":") if ":" in key else f"{project}:{key}"
        if full_key.count(":") > 1:
            raise YamlProblem(f"Pulumi cannot read the key {key}.", "Write it as NAMESPACE:NAME.", line)
        yield full_key, Setting(file, line, entry)


def _read_project(file: Path) -> tuple[str, dict[str, Setting]]:
    """Reads Pulumi.yaml, and returns the project's name and the settings that it gives every stack.

    In that file a map under a key is a declaration of the key, which has its value under `value` or `default`.
    """
    top = read_document(file) if file.exists() else Entry(None, line=1)
    project = str(_content(top, "name") or "")
    settings = {}
    for key, setting in _settings(file, top, project):
        declaration = setting.entry.children
        value = declaration.get("value") or declaration.get("default")
        if not declaration:
            settings[key] = setting
        elif value:
            settings[key] = Setting(file, setting.line, value)
        elif key.startswith(NAMESPACE) and declaration.keys() - {"type", "description", "secret", "items"}:
            # A declaration has no other keys than these, so the map was meant as the value itself.
            raise YamlProblem(f"Pulumi does not take {key} as a value.", "Put it under `value:`.", setting.line)
    return project, settings
