"""These routes list, read and delete the files of nodes and tasks."""

import contextlib
import email.utils
import errno
import functools
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from aiohttp import web

from batchyard.sandbox.batch.routes.lookup import NODE, TASK, account_of, node_of, task_of
from batchyard.sandbox.batch.routes.replies import list_reply
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.world import Json, timestamp

routes = web.RouteTableDef()

_FOLDER_FILTER = re.compile(r"startswith\(name, ?'([^']+)/'\)")


def _root_of(request: web.Request) -> Path:
    """Returns the folder of the task or the node. A link in its place is followed only within the node."""
    if "task" in request.match_info:
        task = task_of(request)
        machine = task.machine
        folder = task.directory
    else:
        machine = node_of(request).machine
        folder = machine.batch_root
    try:
        return machine.disk.locate(folder)
    except OSError:
        raise _not_found() from None


def _is_recursive(request: web.Request) -> bool:
    return request.query.get("recursive", "").lower() == "true"


def _not_found() -> BatchError:
    return BatchError(404, "FileNotFound", "The specified file does not exist.")


@routes.get(NODE + "/files")
@routes.get(TASK + "/files")
async def list_files(request: web.Request) -> web.Response:
    root = _root_of(request)
    paths = root.rglob("*") if _is_recursive(request) else _listed_folder(request, root).glob("*")
    view_of = functools.partial(_file_view, str(request.url.with_query(None)), root)
    return list_reply(request, sorted(paths), view_of, filterable=("name",))


def _listed_folder(request: web.Request, root: Path) -> Path:
    """Returns the folder whose entries a listing without `recursive` shows.

    That is the root, unless the filter is `startswith(name, 'FOLDER/')` for a folder inside it. Batch Explorer sends
    such a filter to open a folder.
    """
    named = _FOLDER_FILTER.fullmatch(request.query.get("$filter", ""))
    if named and (root / named[1]).resolve().is_relative_to(root.resolve()):
        return root / named[1]
    return root


def _file_view(list_url: str, root: Path, path: Path) -> Json:
    name = str(path.relative_to(root))
    view: Json = {"name": name, "isDirectory": path.is_dir(), "url": f"{list_url}/{name}"}
    if path.is_dir():
        return view
    # A link that is broken, or leads out to a file of the host, is described as itself.
    leads_inside = path.exists() and path.resolve().is_relative_to(root.resolve())
    status = path.stat() if leads_inside else path.lstat()
    view["properties"] = {
        "lastModified": timestamp(status.st_mtime),
        "contentLength": str(status.st_size),
        "contentType": "text/plain",
        "fileMode": oct(status.st_mode),
    }
    return view


@routes.get(NODE + "/files/{file:.+}")
@routes.get(TASK + "/files/{file:.+}")
async def get_file(request: web.Request) -> web.Response:
    path = _file_of(request)
    status = path.stat()
    first_byte, last_byte = _byte_range(request, status.st_size)
    with path.open("rb") as file:
        file.seek(first_byte)
        content = file.read(last_byte - first_byte + 1)
    headers = {
        "Last-Modified": email.utils.formatdate(status.st_mtime, usegmt=True),
        "Content-Length": str(len(content)),
        "ocp-batch-file-isdirectory": "False",
        "ocp-batch-file-mode": oct(status.st_mode),
        "ocp-batch-file-url": str(request.url.with_query(None)),
    }
    return web.Response(body=content, content_type="application/octet-stream", headers=headers)


def _name_of(request: web.Request, root: Path) -> str:
    """Returns the name of the file that a request asks for.

    A backslash is a part of a name on Linux, and separates folders on Windows. So the name is taken as it is if such
    a file exists, and otherwise as a Windows path.
    """
    name = request.match_info["file"]
    if os.path.lexists(root / name):
        return name
    return name.replace("\\", "/")


def _file_of(request: web.Request) -> Path:
    root = _root_of(request).resolve()
    name = _name_of(request, root)
    # A link on the node could point at a file of the host, so the check comes after links are followed.
    path = (root / name).resolve()
    if not path.is_relative_to(root) or not path.is_file():
        raise _not_found()
    return path


def _byte_range(request: web.Request, size: int) -> tuple[int, int]:
    """Returns the positions of the first and the last byte that a request asks for."""
    last_of_file = size - 1
    header = request.headers.get("ocp-range")
    if not header:
        return 0, last_of_file
    wanted = re.fullmatch(r"bytes=(?P<first>\d+)-(?P<last>\d*)", header)
    if wanted is None or int(wanted["first"]) > last_of_file:
        raise BatchError(416, "InvalidRange", "The range specified is invalid for the size of the resource.")
    last = int(wanted["last"]) if wanted["last"] else last_of_file
    return int(wanted["first"]), min(last, last_of_file)


@routes.delete(NODE + "/files/{file:.+}")
@routes.delete(TASK + "/files/{file:.+}")
async def delete_file(request: web.Request) -> web.Response:
    root = _root_of(request)
    name = Path(_name_of(request, root))
    if name.is_absolute() or not name.parts or ".." in name.parts:
        raise _not_found()
    path = root / name
    try:
        with _opened_without_links(account_of(request).world.directory, path.parent) as descriptor:
            _remove(descriptor, path.name, recursive=_is_recursive(request))
    except ValueError:
        # The name has a character that no file's name can have.
        raise _not_found() from None
    except OSError as error:
        # ENOTDIR and ELOOP mean that a step of the path is a file or a link, where a folder should be.
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise _not_found() from None
        # Batch documents that deleting a folder which is not empty fails, but not with which code.
        raise BatchError(409, "OperationInvalidForCurrentState", f"Cannot delete {name}: {error.strerror}.") from None
    return web.Response()


@contextlib.contextmanager
def _opened_without_links(base: Path, folder: Path) -> Iterator[int]:
    """Opens a folder below `base`, and yields its descriptor.

    A task could at any moment replace a folder with a link to one of the host's, so no link is ever followed.
    """
    with contextlib.ExitStack() as cleanup:
        descriptor = os.open(base, os.O_DIRECTORY)
        cleanup.callback(os.close, descriptor)
        for step in folder.relative_to(base).parts:
            descriptor = os.open(step, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            cleanup.callback(os.close, descriptor)
        yield descriptor


def _remove(folder_descriptor: int, name: str, *, recursive: bool) -> None:
    if not stat.S_ISDIR(os.lstat(name, dir_fd=folder_descriptor).st_mode):
        os.unlink(name, dir_fd=folder_descriptor)
    elif recursive:
        shutil.rmtree(name, dir_fd=folder_descriptor)
    else:
        os.rmdir(name, dir_fd=folder_descriptor)
