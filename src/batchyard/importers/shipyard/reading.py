"""Finds and reads a Shipyard folder's files, and checks their types."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from batchyard.errors import BatchyardError
from batchyard.importers.shipyard import keys
from batchyard.importers.shipyard.keys import Key
from batchyard.importers.shipyard.redaction import credential_in, redact
from batchyard.importers.shipyard.source import Node
from batchyard.spec.base import Invalid, suggest
from batchyard.spec.times import format_duration, parse_duration
from batchyard.stackfile.pulumi_yaml import Entry, YamlProblem, parse_document, read_yaml_bytes

_SUFFIXES = (".yaml", ".yml", ".json")
_BOOLEANS = {"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}
# Each numeric type of keys.yaml has a pattern, and the words for it in a message.
_NUMBER_FORMS = {
    "int": (r"[-+]?[0-9]{1,18}", "a whole number"),
    "count": (r"\+?[0-9]{1,18}", "a whole number that is not negative"),
    "number": (r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", "a number"),
}
_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Folder:
    """The parsed files of a Shipyard folder."""

    path: Path
    documents: dict[str, list[Node]]
    """The files are listed by kind. Only `pool` and `jobs` may have several, and pool.yaml comes before pool2.yaml."""
    unread: list[str]
    """These YAML and JSON files are of none of Shipyard's kinds."""
    credentials: frozenset[str]
    """These are the values of all keys and passwords in the files, which the output must never hold."""
    redacted: list[Node]
    """A credential was taken out of the text of each of these nodes."""

    def one(self, kind: str) -> Node:
        """Returns the file of this kind, or an empty node if there is none."""
        documents = self.documents[kind]
        return documents[0] if documents else Node(f"{kind}.yaml", "", 1)

    def leaves(self) -> Iterator[Node]:
        for document in itertools.chain(*self.documents.values()):
            yield from document.leaves()

    def find_files(self, path: str) -> list[Path]:
        """Returns the files that a path in the config may mean.

        Shipyard reads a file from where it is run, which is usually the config's folder or the one above it.
        """
        candidates = [self.path / path, self.path.parent / path]
        return [file for file in candidates if file.is_file()]


def read_folder(path: Path) -> Folder:
    if not path.is_dir():
        raise BatchyardError(f"{path} is not a folder. Give the one that holds Shipyard's pool.yaml.")
    if (path / "config").is_dir() and not any(_is_of_kind(file, "pool") for file in path.iterdir()):
        # Shipyard's recipes keep their files in the subfolder `config`.
        path = path / "config"
    files = sorted((file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES), key=lambda file: file.stem)
    files_by_kind = _sort_by_kind(path, files)
    documents = _read_documents(path, files_by_kind)

    known_files = set(itertools.chain(*files_by_kind.values()))
    unread = [file.name for file in files if file not in known_files]
    scalars = [node for document in itertools.chain(*documents.values()) for node in document.walk() if node.value]
    credentials = frozenset(credential for node in scalars if (credential := credential_in(node)))
    # `redact` changes the node's value, and says whether it had to.
    redacted = [node for node in scalars if redact(node, credentials)]
    return Folder(path, documents, unread, credentials, redacted)


def _sort_by_kind(folder: Path, files: list[Path]) -> dict[str, list[Path]]:
    files_by_kind = {kind: [file for file in files if _is_of_kind(file, kind)] for kind in keys.files()}
    if not files_by_kind["pool"]:
        raise BatchyardError(f"{folder / 'pool.yaml'} is missing. Give the folder that holds Shipyard's config files.")
    for files_of_kind in files_by_kind.values():
        for first, second in itertools.pairwise(files_of_kind):
            if first.stem == second.stem:
                raise BatchyardError(f"{folder} holds both {first.name} and {second.name}. Keep one of them.")
    return files_by_kind


def _is_of_kind(file: Path, kind: str) -> bool:
    stem = file.stem.lower()
    return stem.startswith(kind) if kind in ("pool", "jobs") else stem == kind


def _read_documents(folder: Path, files_by_kind: dict[str, list[Path]]) -> dict[str, list[Node]]:
    """Reads every file before it fails, so that one message has the problems of them all."""
    documents: dict[str, list[Node]] = {kind: [] for kind in files_by_kind}
    problems: list[str] = []
    for kind, files in files_by_kind.items():
        for file in files:
            document = Node(file.name, "", 1, keys.files()[kind])
            problems += _read_into(document, file, kind)
            documents[kind].append(document)
    if problems:
        lines = [f"Cannot import {folder}:", *problems[:_MOST_PROBLEMS]]
        if len(problems) > _MOST_PROBLEMS:
            lines.append(f"and {len(problems) - _MOST_PROBLEMS} more.")
        raise BatchyardError("\n".join(lines))
    return documents


def _read_into(document: Node, file: Path, kind: str) -> list[str]:
    """Fills the document from its file, and returns the file's problems."""
    try:
        content = read_yaml_bytes(file)
    except YamlProblem as problem:
        # The problem's own fix is for someone who has named the file, and the import is given only its folder.
        return [f"{file.name}:1: {problem.message} Put a readable config in its place, or move it out of the folder."]
    try:
        entry = parse_document(content)
    except YamlProblem as problem:
        # What YAML takes for an alias may be a password that starts with *, so the message must not quote it.
        message = re.sub(r"^\*\S+", "This alias", problem.message)
        return [f"{file.name}:{problem.line}: {message} {problem.fix}"]
    problems = list(_fill(document, entry))
    if not problems and kind == "pool" and not document["pool_specification"]:
        return [f"{file.name}:1: This holds no pool_specification. Add it, or move the file elsewhere."]
    return problems


def _fill(node: Node, entry: Entry) -> Iterator[str]:
    """Copies parsed YAML into the node, and yields its problems.

    No problem quotes a value, since that may be a credential. A node that keys.yaml does not list has no `key`, and
    is copied without checks.
    """
    content = entry.content
    key = node.key
    if key and key.kind in ("rows", "words") and isinstance(content, list):
        # In keys.yaml, the type `rows` is a list of `words`, and `words` is a text or a list of texts.
        key = Key("list", item=Key("words" if key.kind == "rows" else "text"))
    elif key and key.kind == "map" and key.item and not isinstance(content, dict):
        # This section may also be written as a single value, which `key.item` describes.
        key = key.item
        node.key = key
    if content is None:
        return

    shape = _shape_of(content)
    expected_shape = _shape_for(key) if key else shape
    if shape != expected_shape:
        fix = (
            "Quote it, if it is text." if expected_shape == "single value" else "Check the indentation and the dashes."
        )
        yield f"{node.place}: This must be a {expected_shape}, and is a {shape}. {fix}"
    elif isinstance(content, dict):
        yield from _fill_map(node, key, entry, content)
    elif isinstance(content, list):
        for index, inner in enumerate(content):
            item = Node(node.file, f"{node.path}[{index}]", inner.line, key.item if key else None, parent=node)
            node.items.append(item)
            yield from _fill(item, inner)
    else:
        node.is_text = isinstance(content, str)
        try:
            node.value = _checked(_typed_text(entry), key.kind if key else "text")
        except Invalid as invalid:
            yield f"{node.place}: {invalid}"


def _fill_map(node: Node, key: Key | None, entry: Entry, content: dict[str, Entry]) -> Iterator[str]:
    for name, inner in content.items():
        child_key = key.child(name) if key else None
        # Without a space after its colon, a key takes in its value, which may be a credential.
        shown_name = name if child_key else name.partition(":")[0]
        path = f"{node.path}.{shown_name}".lstrip(".")
        child = Node(node.file, path, entry.keys[name].line, child_key, parent=node, name=shown_name)
        node.children[name] = child
        yield from _fill(child, inner)
    # An empty map counts as a section that is not set, so it needs none of its keys.
    if not key or not content:
        return
    for name, child_key in key.children.items():
        is_missing = name not in content or content[name].content in (None, "", [])
        if child_key.is_required and is_missing:
            yield f"{node.place}: The key {name} is required here. Add it."


def _shape_of(content: object) -> str:
    if isinstance(content, dict):
        return "map"
    if isinstance(content, list):
        return "list"
    return "single value"


def _shape_for(key: Key) -> str:
    if key.kind == "map":
        return "map"
    if key.kind in ("list", "rows"):
        return "list"
    return "single value"


def _typed_text(entry: Entry) -> str:
    """Returns a scalar as it was typed, so that a version such as 18.10 keeps its last digit."""
    if entry.typed:
        return entry.typed
    if isinstance(entry.content, bool):
        return str(entry.content).lower()
    return str(entry.content)


def _checked(text: str, kind: str) -> str:
    """Checks a scalar against its type in keys.yaml. A boolean, a duration or a choice gets one fixed spelling."""
    word = text.strip().lower()
    if not word:
        return ""
    if kind in _NUMBER_FORMS:
        pattern, description = _NUMBER_FORMS[kind]
        if not re.fullmatch(pattern, word):
            raise Invalid(f"This must be {description}.", "Write one, such as 2.")
    if kind in ("bool", "flag"):
        if word not in _BOOLEANS:
            raise Invalid("This must be true or false.", "Write one of them.")
        return _BOOLEANS[word]
    if kind == "duration":
        return format_duration(parse_duration(word))
    # keys.yaml writes a choice as `a|b`. The type `windows_server` allows only that word, and so has no bar.
    if "|" in kind or kind == "windows_server":
        choices = kind.split("|")
        if word not in choices:
            raise Invalid("This is not one of the allowed values.", suggest(word, choices))
        return word
    return text
