"""Files that Batch fetches before a command runs."""

import posixpath
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from batchyard.plan.late import Joined, Late
from batchyard.plan.stack_context import BY_IDENTITY
from batchyard.plan.wire import Body, compact
from batchyard.spec.start_task import InputSpec

BundleKind = Literal["folder", "requirements"]


@dataclass(frozen=True)
class Upload:
    """A blob that a deploy uploads for nodes to fetch, whose content is the local file at `path`, or `text`.

    It is named after its content, so that a new version never overwrites one that a pool still uses.
    """

    digest: str
    path: str | None = None
    text: str | None = None
    bundle: BundleKind | None = None
    """With this, the content is an archive of the files that `path` stands for."""


def blob_name(folder: str, digest: str) -> str:
    return f"{folder}/{digest}"


def uploaded_file(folder: str, digest: str) -> Body:
    """Refers to a local file that the deploy uploads to the stack's container for such files."""
    return {"httpUrl": Joined(Late("filesUrl"), f"/{blob_name(folder, digest)}"), "identityReference": BY_IDENTITY}


def resource_file(source: InputSpec, container_url: str | Late, folder: str) -> Body:
    """Turns one of the config's `inputs` into Batch's form.

    :param container_url: The URL of the input's blob container. A local file or a `url` makes no use of it.
    :param folder: The deploy uploads the pool's or job's local files to this folder of its container.
    """
    body: Body
    if source.file:
        body = uploaded_file(folder, source.file.digest)
        name = source.file.path
    elif source.blob:
        body = {"httpUrl": Joined(container_url, f"/{quote(source.blob)}"), "identityReference": BY_IDENTITY}
        name = source.blob
    elif source.container:
        body = {"storageContainerUrl": container_url, "blobPrefix": source.prefix, "identityReference": BY_IDENTITY}
        name = ""
    else:
        body = {"httpUrl": source.url}
        name = unquote(urlsplit(source.url or "").path)
    # A single file keeps its own name by default. A container's blobs need no path, and go into the working directory.
    file_path = source.path or posixpath.basename(name) or None
    return compact({**body, "filePath": file_path, "fileMode": source.mode})
