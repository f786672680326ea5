"""Makes a new Pulumi project from one of the examples that come with batchyard."""

import json
import re
import shutil
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from urllib.parse import quote, unquote

from batchyard.client.errors import InvalidArgument, UnknownOrigin
from batchyard.errors import BatchyardError

_PINNED_PACKAGES = ("pulumi", "pulumi-azure-native", "azure-batch", "azure-identity", "azure-storage-blob", "pyyaml")
"""A new project's requirements.txt fixes these at the versions that are installed here. pip chooses the rest."""
_FILES_BY_TEMPLATE = {
    "main.py.txt": "__main__.py",
    "Pulumi.yaml.txt": "Pulumi.yaml",
    "requirements.txt": "requirements.txt",
    "gitignore.txt": ".gitignore",
}
_LONGEST_PROJECT_NAME = 100
_SURELY_TEXT_IN_YAML = re.compile(r"[A-Za-z][\w.-]{5,}")
"""YAML reads no word as a number if it starts with a letter, and none as true, false or null if it is this long."""


@dataclass(frozen=True)
class NewProject:
    """A project that `create_project` has written."""

    stack_file: Path
    has_local_source: bool
    """Its requirements.txt takes batchyard from a path on this machine, which CI will not have."""


def create_project(directory: Path, example: str, templates: Path, source: str | None = None) -> NewProject:
    """Writes a new project from an example. The directory must be new, or hold nothing but .git.

    :param templates: This folder has the files that every project gets, whatever its example.
    :param source: pip is to get batchyard from this path or URL. By default it is where this copy came from.
    """
    example_folder = _example_folder(example)
    if _holds_something(directory):
        raise BatchyardError(f"{directory} already holds something, and was left as it is. Choose a new directory.")

    source_url = _as_requirement_url(source or _own_origin())
    requirements = [f"{package}=={metadata.version(package)}" for package in _PINNED_PACKAGES]
    requirements.append(f"batchyard[sandbox] @ {source_url}")
    values = {"project": _project_name_in_yaml(directory), "requirements": "\n".join(requirements)}
    try:
        shutil.copytree(example_folder, directory, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
        shutil.copytree(templates / "github", directory / ".github")
        for template, name in _FILES_BY_TEMPLATE.items():
            text = (templates / template).read_text(encoding="utf-8")
            (directory / name).write_text(text.format_map(values), encoding="utf-8")
    except OSError as error:
        raise BatchyardError(f"Cannot write the project to {directory}: {error}") from None

    # The scheme of a local source is `file:`, or `git+file:` for a repository.
    scheme = source_url.partition("//")[0]
    return NewProject(directory / "Pulumi.dev.yaml", has_local_source="file:" in scheme)


def _example_folder(example: str) -> Path:
    examples = Path(str(resources.files("batchyard.examples")))
    names = sorted(stack_file.parent.name for stack_file in examples.glob("*/Pulumi.dev.yaml"))
    if example not in names:
        raise InvalidArgument(f"Choose one of: {', '.join(names)}.", "example")
    return examples / example


def _holds_something(directory: Path) -> bool:
    if not directory.is_dir():
        return directory.exists()
    return any(entry.name != ".git" for entry in directory.iterdir())


def _project_name_in_yaml(directory: Path) -> str:
    """Makes the project's name from its directory's, as a YAML value.

    A directory may be called 2024 or no, which YAML reads as text only in quotes.
    """
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", directory.resolve().name).strip("-")
    name = name[:_LONGEST_PROJECT_NAME] or "batch"
    return name if _SURELY_TEXT_IN_YAML.fullmatch(name) else json.dumps(name)


def _own_origin() -> str:
    """Returns the URL that pip installed this copy from.

    A plain `batchyard` in requirements.txt would fetch whatever a package index happens to have under that name.
    """
    origin = json.loads(_pips_record_of_origin())
    url = str(origin["url"])
    if url.startswith("file:"):
        # pip records a folder's path with escapes, and a git repository's without.
        url = quote(unquote(url), safe="/:")
    repository = origin.get("vcs_info")
    if repository:
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return url


def _pips_record_of_origin() -> str:
    """Returns the JSON in which pip notes the path or URL of an install. One from a package index has none."""
    for distribution in metadata.distributions(name="batchyard"):
        record = distribution.read_text("direct_url.json")
        if record:
            return record
    raise UnknownOrigin


def _as_requirement_url(source: str) -> str:
    """Turns a path or a URL into the form that every version of pip takes after `NAME @`."""
    if "://" not in source and Path(source).exists():
        return Path(source).resolve().as_uri()
    # The pip of Python 3.11 refuses a git URL without a host.
    return source.replace("git+file:///", "git+file://localhost/").replace(" ", "%20")
