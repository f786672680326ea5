"""An image as it lies in the cache: a folder with its files, and a description of how a container starts."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from batchyard.errors import BatchyardError

FILES_FOLDER = "rootfs"


class ImageError(BatchyardError):
    """An image cannot be read or pulled. The message is the cause, without the image's name."""


class Image(BaseModel):
    """An unpacked image, and the settings with which its containers start."""

    model_config = ConfigDict(frozen=True)

    folder: Path
    entrypoint: tuple[str, ...]
    command: tuple[str, ...]
    env: dict[str, str]
    workdir: str
    open_folders: tuple[str, ...]
    """Every user may write to these folders."""
    owned_folders: dict[int, tuple[str, ...]]
    """These folders belong to users other than root, and are listed by uid. A container that runs as such a user may
    write only to its own and to the open ones."""

    @property
    def files(self) -> Path:
        return self.folder / FILES_FOLDER
