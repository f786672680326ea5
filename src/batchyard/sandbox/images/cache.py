"""The cache has the unpacked images of all the user's sandboxes. It may be deleted whenever none is running."""

import json
import os
import shlex
import tarfile
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from batchyard.sandbox.images.image import FILES_FOLDER, Image, ImageError
from batchyard.sandbox.images.layers import FileSystem, path_within
from batchyard.sandbox.images.names import full_name
from batchyard.sandbox.images.saved import HOW_TO_SAVE, SavedImage, open_saved

_DESCRIPTION_FILE = "image.json"
_ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"
_ADD_APPTAINERS_LIBRARIES = 'export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/.singularity.d/libs"'


class Pulled(NamedTuple):
    """The image that a pull has brought, and its digest in the registry."""

    digest: str
    """The registry had this digest for the name, at the time of the pull."""
    image: Image


def cache_folder() -> Path:
    chosen = os.environ.get("BATCHYARD_IMAGE_CACHE")
    if chosen:
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "batchyard", "images")


class ImageCache:
    """The folder in which unpacked images are kept."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def scratch_folder(self) -> tempfile.TemporaryDirectory[str]:
        """Makes a temporary folder on the cache's disk, so that what is complete can be renamed into place."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="unfinished-", dir=self.folder)

    def add(self, path: Path, name: str) -> Image:
        """Unpacks the image that is saved at `path`, unless the cache has the same content, and returns it."""
        with open_saved(path, name) as saved:
            folder = self.folder / saved.key
            if not folder.exists():
                self._unpack(saved, folder)
        return read_image(folder)

    def _unpack(self, saved: SavedImage, folder: Path) -> None:
        with self.scratch_folder() as scratch:
            draft = Path(scratch, "image")
            draft.mkdir()
            files = FileSystem(draft / FILES_FOLDER)
            for layer in saved.layers:
                _add_layer(files, saved, layer)
            image = _describe(draft, saved.config.get("config") or {}, files)
            _write_files_for_apptainer(image)
            (draft / _DESCRIPTION_FILE).write_text(image.model_dump_json(exclude={"folder"}), encoding="utf-8")
            try:
                draft.rename(folder)
            except OSError:
                # Another sandbox may have unpacked the same image meanwhile.
                if not folder.exists():
                    raise

    def pulled(self, name: str) -> Pulled | None:
        """Returns what the last pull of this name brought, if it is still there."""
        try:
            digest, key = json.loads(self._record_of(name).read_bytes())
            return Pulled(digest, read_image(self.folder / key))
        except FileNotFoundError:
            return None

    def note_pull(self, name: str, pulled: Pulled) -> None:
        record = self._record_of(name)
        record.parent.mkdir(exist_ok=True)
        with self.scratch_folder() as scratch:
            draft = Path(scratch, "record")
            draft.write_text(json.dumps([pulled.digest, pulled.image.folder.name]), encoding="utf-8")
            draft.replace(record)

    def _record_of(self, name: str) -> Path:
        return self.folder / "pulled" / quote(full_name(name), safe="")


def read_image(folder: Path) -> Image:
    return Image(folder=folder, **json.loads((folder / _DESCRIPTION_FILE).read_bytes()))


def _add_layer(files: FileSystem, saved: SavedImage, layer: str) -> None:
    try:
        with saved.open_file(layer) as stream:
            if stream.read(len(_ZSTD_SIGNATURE)) == _ZSTD_SIGNATURE:
                raise ImageError(
                    "Its layers are compressed with zstd, which the sandbox does not read. "
                    "Save it with `skopeo copy docker://IMAGE docker-archive:FILE`, which decompresses them."
                )
            stream.seek(0)
            files.add_layer(stream)
    except (KeyError, OSError, EOFError, tarfile.TarError, zlib.error) as error:
        cause = str(error).splitlines()[0]
        raise ImageError(f"Its layer {layer} cannot be unpacked ({cause}). {HOW_TO_SAVE}") from None


def _describe(folder: Path, settings: dict[str, Any], files: FileSystem) -> Image:
    """Builds an `Image` from Docker's settings. Docker writes null for a setting that an image lacks."""
    env = {}
    for assignment in settings.get("Env") or ():
        name, _, value = assignment.partition("=")
        env[name] = value
    return Image(
        folder=folder,
        entrypoint=settings.get("Entrypoint") or (),
        command=settings.get("Cmd") or (),
        env=env,
        workdir=settings.get("WorkingDir") or "/",
        open_folders=files.open_folders(),
        owned_folders=files.owned_folders(),
    )


def _write_files_for_apptainer(image: Image) -> None:
    """Writes the scripts by which Apptainer runs an image.

    `apptainer pull` turns an image's variables and entrypoint into scripts at these paths.
    """
    exports = []
    for name, value in image.env.items():
        # A shell cannot export such a name.
        if not name.isidentifier():
            continue
        export = f"export {name}={shlex.quote(value)}"
        if name == "PATH":
            # A shell always has a PATH, so the image's must replace it.
            exports.append(export)
        else:
            # This sets the variable only if it is empty. It nearly always is, because Apptainer runs the script with
            # only a few of the host's variables, such as HOME.
            exports.append(f'[ -n "${{{name}:-}}" ] || {export}')
    _write_script(image, "/.singularity.d/env/10-docker2singularity.sh", exports)
    # Apptainer applies `--env` and APPTAINERENV_NAME right after the script of this name, and never without it.
    _write_script(image, "/.singularity.d/env/99-base.sh", [_ADD_APPTAINERS_LIBRARIES])
    use_own_command = f'[ "$#" -gt 0 ] || set -- {shlex.join(image.command)}'
    _write_script(image, "/.singularity.d/runscript", [use_own_command, f'exec {shlex.join(image.entrypoint)} "$@"'])


def _write_script(image: Image, path: str, lines: list[str]) -> None:
    file = path_within(image.files, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(["#!/bin/sh", *lines, ""]), encoding="utf-8")
    file.chmod(0o755)
