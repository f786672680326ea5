"""Finds and repairs the files of a `file://` backend, which a killed Pulumi can leave half written."""

from pathlib import Path
from urllib.parse import unquote


def backend_folder(backend_url: str) -> Path:
    """Returns the folder in which Pulumi keeps the states and locks of a backend such as `file://~`."""
    location = backend_url.removeprefix("file://").partition("?")[0]
    return Path(unquote(location)).expanduser() / ".pulumi"


def remove_empty_attributes(backend_url: str) -> None:
    """Deletes the empty `.attrs` files that a killed deploy has left.

    Pulumi empties a state's `.attrs` file before it writes that anew, and cannot open the state while it is empty. The
    file holds only a content type and a checksum, and Pulumi does without it.
    """
    for file in (backend_folder(backend_url) / "stacks").rglob("*.attrs"):
        if file.stat().st_size == 0:
            file.unlink(missing_ok=True)
