"""Reads an image that was saved as an OCI layout or by `docker save`, as a folder or as a tar archive."""

import contextlib
import functools
import hashlib
import json
import platform
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from batchyard.sandbox.images.image import ImageError
from batchyard.sandbox.images.names import full_name

Opener = Callable[[str], IO[bytes]]
"""This opens a file of the saved image by its relative path. It raises KeyError or OSError if there is none."""

HOW_TO_SAVE = "Make one with `docker save -o FILE IMAGE`, or with `skopeo copy docker://IMAGE oci:FOLDER`."
_DOCKER_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_NAME_ANNOTATIONS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_MOST_NESTED_INDEXES = 4


@dataclass(frozen=True)
class SavedImage:
    """The config and the layers of an image in a file."""

    config: dict[str, Any]
    layers: tuple[str, ...]
    """These are the paths of the layers' archives, with the lowest layer first."""
    open_file: Opener

    @property
    def key(self) -> str:
        """Returns the image's key in the cache.

        This changes with the image's content, since the config and the layers' paths hold their digests.
        """
        return hashlib.sha256(json.dumps([self.config, self.layers]).encode()).hexdigest()[:32]


@contextlib.contextmanager
def open_saved(path: Path, name: str) -> Iterator[SavedImage]:
    """Opens a saved image. If the file has several, `name` chooses among them."""
    with _opened(path) as open_file:
        try:
            image = _read(open_file, name)
        except (KeyError, OSError, ValueError, TypeError) as error:
            raise ImageError(f"{path} is not a whole saved image ({error}). {HOW_TO_SAVE}") from None
        _require_host_platform(image.config)
        yield image


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Opener]:
    if path.is_dir():
        yield lambda name: (path / name).open("rb")
        return
    if not path.is_file():
        raise ImageError(f"There is no file or folder {path}. {HOW_TO_SAVE}")
    with contextlib.ExitStack() as cleanup:
        try:
            archive = cleanup.enter_context(tarfile.open(path))
            members = {posixpath.normpath(member.name): member for member in archive}
        except (tarfile.TarError, EOFError, OSError):
            raise ImageError(f"{path} is not a whole tar archive. {HOW_TO_SAVE}") from None
        yield functools.partial(_open_member, archive, members)


def _open_member(archive: tarfile.TarFile, members: dict[str, tarfile.TarInfo], name: str) -> IO[bytes]:
    file = archive.extractfile(members[name])
    if file is None:
        raise KeyError(name)
    return file


def _read(open_file: Opener, name: str) -> SavedImage:
    try:
        index = _read_json(open_file, "index.json")
    except (KeyError, FileNotFoundError):
        # Only an OCI layout has an index, so this must be Docker's own format.
        return _read_docker_archive(open_file, name)
    manifest = _manifest_in(index, open_file, name)
    config = _read_json(open_file, _blob_path(manifest["config"]))
    return SavedImage(config, tuple(_blob_path(layer) for layer in manifest["layers"]), open_file)


def _read_docker_archive(open_file: Opener, name: str) -> SavedImage:
    entries = _read_json(open_file, "manifest.json")
    entry = _choose(entries, name, names_of=lambda entry: entry.get("RepoTags") or [])
    return SavedImage(_read_json(open_file, entry["Config"]), tuple(entry["Layers"]), open_file)


def _manifest_in(index: Any, open_file: Opener, name: str) -> Any:
    """Finds the manifest of the image that suits this machine.

    An index lists images, or further indexes that have one image for each platform.
    """
    for _ in range(_MOST_NESTED_INDEXES):
        entries = [entry for entry in index["manifests"] if _is_for_host(entry.get("platform", {}))]
        if not entries:
            raise ImageError(f"It has no image for this machine, which is linux/{_host_architecture()}.")
        listed = _read_json(open_file, _blob_path(_choose(entries, name, _annotated_names)))
        if "manifests" not in listed:
            return listed
        index = listed
    raise ValueError("its indexes are nested too deeply")


def _annotated_names(entry: Any) -> list[str]:
    annotations = entry.get("annotations", {})
    return [annotations[key] for key in _NAME_ANNOTATIONS if key in annotations]


def _choose(entries: list[Any], name: str, names_of: Callable[[Any], list[str]]) -> Any:
    """Picks the image of this name from those in a file. A file's only image is taken whatever its name.

    An OCI layout may know an image by its tag alone.
    """
    if len(entries) == 1:
        return entries[0]
    wanted = full_name(name)
    tag = wanted.rpartition(":")[2]
    known_names = []
    for entry in entries:
        for known in names_of(entry):
            if known == tag or full_name(known) == wanted:
                return entry
            known_names.append(known)
    listed = ", ".join(known_names) or "without names"
    raise ImageError(f"The file has {len(entries)} images ({listed}), and none has this name. Save only one.")


def _blob_path(descriptor: Any) -> str:
    algorithm, digits = descriptor["digest"].split(":")
    return f"blobs/{algorithm}/{digits}"


def _read_json(open_file: Opener, name: str) -> Any:
    with open_file(name) as file:
        return json.load(file)


def _host_architecture() -> str:
    return _DOCKER_ARCHITECTURES.get(platform.machine(), platform.machine())


def _is_for_host(description: dict[str, Any]) -> bool:
    """Tells whether an image's config, or a `platform` in an index, suits this machine. What it leaves out suits."""
    host = _host_architecture()
    return bool(description.get("os", "linux") == "linux" and description.get("architecture", host) == host)


def _require_host_platform(config: dict[str, Any]) -> None:
    if not _is_for_host(config):
        built_for = f"{config.get('os', 'linux')}/{config.get('architecture', _host_architecture())}"
        host = f"linux/{_host_architecture()}"
        raise ImageError(f"It is built for {built_for}, and this machine is {host}. Save it with `--platform {host}`.")
