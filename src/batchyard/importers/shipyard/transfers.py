"""Resource files, and input and output data.

Shipyard moves input and output data with its own tool, blobxfer. batchyard leaves that to Batch, which downloads only
blobs, only into the working directory, and only by prefix. Shell commands make up for the rest where they can.
"""

import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

from batchyard.importers.config import Commented, Config, present
from batchyard.importers.shipyard.accounts import container_name, container_reference, share_reference, storage_id
from batchyard.importers.shipyard.draft import Draft, text_with_fill_ins
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.volumes import NodeSetup, double_quoted
from batchyard.spec.secret_text import looks_secret
from batchyard.spec.values import FILL_IN

# This matches the variable for the task's directory or its working directory, as a shell or Windows' cmd writes it.
_TASK_DIRECTORY = re.compile(r"(?:\$\{?|%)AZ_BATCH_TASK_(?P<working>WORKING_)?DIR[}%]?(?:[/\\]+|$)")
# Such a path is absolute, starts with a variable, `~` or a drive, or leads upwards.
_OUTSIDE_PATH = re.compile(r"[/$%~]|\.\.(/|$)|.:")
# This maps Shipyard's `condition` to `when`. `tasksuccess` is missing, since uploading on success is the default.
_UPLOAD_CONDITIONS = {"taskcompletion": "always", "taskfailure": "failure"}
_STRIP_COMPONENTS = re.compile(r"--strip-components[ =](\d+)")
# This path is batchyard's default for uploads, so it needs no `prefix`.
_JOB_AND_TASK = re.compile(r"\$\{?AZ_BATCH_JOB_ID\}?/\$\{?AZ_BATCH_TASK_ID\}?")
_WILDCARD = re.compile(r"[*?[]")
# These are the working directory (""), the task's directory (`..`), a path that ends in a slash, and a lone variable.
_SURELY_A_FOLDER = re.compile(r"|\.\.|.*/|\$[^/]*")
_FILE_EXTENSION = re.compile(r"[^/.]\.[A-Za-z]\w{0,4}$")
# This stands in for a URL that the user must supply. It has a URL's form, and its host cannot exist.
_URL_TO_FILL_IN = f"https://{FILL_IN}.invalid/file"


@dataclass
class Downloads:
    """The `inputs` and the shell commands that fetch a task's data."""

    inputs: list[Config] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    """These shell commands put the files where Batch cannot."""


@dataclass(frozen=True)
class _Download:
    """This is one entry of Shipyard's `input_data`."""

    source: Node
    storage_name: str
    """This names the container or the share."""
    remote_path: str
    """This is the path inside that container or share."""
    local_path: str
    folder: str | None
    """This is the local path from the working directory, or None if it lies outside."""
    strip: int
    """blobxfer would drop this many leading folders from each file's name."""

    @property
    def destination(self) -> str:
        """This is the local path, as a shell command in the working directory names it."""
        if self.folder is None:
            return self.local_path
        return self.folder or "."


def resource_files(draft: Draft, files: Node) -> list[Config]:
    return [
        _file_origin(draft, file["blob_source"]) | present(path=_path(file["file_path"]), mode=_mode(file["file_mode"]))
        for file in files
    ]


def _path(source: Node) -> str:
    path = _in_working_directory(text_with_fill_ins(source))
    if path is None:
        source.fail("This must stay inside the working directory.", "Give a relative path.")
    return path


def _mode(source: Node) -> str:
    if source and not re.fullmatch("0?[0-7]{3}", source.text):
        source.fail("This is not an octal mode.", "Write it like '0750'.")
    return source.text


def _file_origin(draft: Draft, source: Node) -> Config:
    """Returns the keys that say where a resource file comes from. They never hold a credential that its URL had."""
    url = source.filled_in_text
    if not re.fullmatch(r"(?i)https?://[^\s/[\]]+\S*", url):
        return {Commented("url", draft.gap(source, "the file's URL.")): _URL_TO_FILL_IN}
    parts = urlsplit(url)
    blob_host = re.match(r"(?P<account>\w+)\.blob\.core\.", parts.netloc)
    is_signed = "sig" in parse_qs(parts.query)
    container, _, blob = unquote(parts.path).lstrip("/").partition("/")
    if is_signed and blob_host and blob:
        source.changed("The signature would expire, so the pool's identity reads the blob.")
        account = blob_host["account"]
        account_id = storage_id(draft, source, _resource_group_of(draft, account), account)
        return {"container": container, "account": account_id, "blob": blob}
    # The URL is under no variable's name, so `looks_secret` is given none and judges it by its form alone.
    if is_signed or looks_secret("", url) or draft.holds_credential(url):
        source.changed("It holds a credential, which is left out.")
        comment = draft.gap(source, "a URL that needs no credential, or a `container` and `blob`.")
        return {Commented("url", comment): _URL_TO_FILL_IN}
    return {"url": url}


def _resource_group_of(draft: Draft, account_name: str) -> str:
    for account in draft.credentials["storage"]:
        if account["account"].value == account_name:
            return account["resource_group"].filled_in_text
    return ""


def _without_task_variable(path: str) -> str:
    """Rewrites a path that starts with one of the task's directories, so that it leads from the working directory."""
    match = _TASK_DIRECTORY.match(path)
    if not match:
        return path
    rest = path[match.end() :]
    return rest if match["working"] else f"../{rest}"


def _in_working_directory(path: str) -> str | None:
    """Returns the path from the task's working directory, which is "" for that itself, or None if it lies outside."""
    path = _without_task_variable(path)
    # The working directory is the folder `wd` in the task's directory.
    path = re.sub(r"^\.\./wd(/|$)", "", path.replace("\\", "/"))
    path = posixpath.normpath(path)
    if _OUTSIDE_PATH.match(path):
        return None
    return "" if path == "." else path


def split_remote_path(draft: Draft, transfer: Node, *, is_upload: bool = False) -> tuple[str, str]:
    """Returns the name of the container or share, and the path in it.

    A variable in the path is reported as a gap, unless an upload has the path that is batchyard's default.
    """
    source = transfer["remote_path"]
    name, _, path = text_with_fill_ins(source).strip("/").partition("/")
    is_default = is_upload and _JOB_AND_TASK.fullmatch(path)
    if "$" in path and not is_default:
        source.changed("Batch expands no variable here.")
        if is_upload:
            draft.gap(source, "a `prefix` without variables. Leave it out for JOB/TASK, or use a sweep's {{name}}.")
        else:
            draft.gap(source, "the path to download from, without variables.")
    return container_name(source, name), path


def input_data(draft: Draft, data: Node, setup: NodeSetup, *, can_move: bool = True) -> Downloads:
    """Converts Shipyard's `input_data` into downloads.

    Without `can_move`, no shell command can run first, so only what Batch can download in place carries over.
    """
    downloads = Downloads()
    for number, transfer in enumerate(data["azure_storage"], 1):
        name, path = split_remote_path(draft, transfer)
        local_path = text_with_fill_ins(transfer["local_path"])
        folder = _in_working_directory(local_path)
        download = _Download(transfer, name, path, local_path, folder, strip=_strip_count(transfer, path))
        is_share = transfer["is_file_share"].is_on
        needs_commands = is_share or download.strip or download.folder is None
        if needs_commands and (setup.is_windows or not can_move):
            transfer.unsupported("Batch downloads only blobs, into the working directory. Copy these in the command.")
        elif is_share:
            downloads.steps.append(_copy_from_share(draft, download, setup))
        else:
            _add_blobs(draft, download, downloads, staging_folder=f".input-{number}")
    return downloads


def _copy_from_share(draft: Draft, download: _Download, setup: NodeSetup) -> str:
    transfer = download.source
    share = share_reference(draft, transfer["storage_account_settings"], download.storage_name)
    origin = f"{setup.mount(download.storage_name, share)}/{download.remote_path}".rstrip("/")
    kept_path = "/".join(download.remote_path.split("/")[download.strip :])
    if not kept_path:
        # Only the folder's content is copied, and not the folder itself.
        origin += "/."
    parent = double_quoted(posixpath.join(download.destination, posixpath.dirname(kept_path)).rstrip("/"))
    transfer.changed("The pool mounts the share, and the command copies everything under this path first.")
    transfer["include"].unsupported("The command copies all of the share's folder. Narrow its `cp`.")
    return f"mkdir -p {parent} && cp -r {double_quoted(origin)} {parent}"


def _add_blobs(draft: Draft, download: _Download, downloads: Downloads, staging_folder: str) -> None:
    """Adds the download of some blobs.

    Batch keeps a blob's whole name, as blobxfer does. Blobs that must end up elsewhere are moved by a command.
    """
    transfer = download.source
    path = download.remote_path
    blobs = container_reference(draft, transfer["storage_account_settings"], download.storage_name)
    blobxfer_options = transfer["blobxfer_extra_options"]
    # With `--rename`, the remote path is one blob, and `download.folder` is the name of the file to make of it.
    if blobxfer_options.text.strip() == "--rename" and download.folder and path:
        # `_strip_count` has marked the option as unsupported, but Batch can download a single blob under another name.
        blobxfer_options.verdict = None
        downloads.inputs.append({**blobs, "blob": path, "path": download.folder})
        return

    is_folder = bool(path) and transfer["remote_path"].text.endswith("/")
    blobs |= present(prefix=_prefix(transfer["include"], f"{path}/" if is_folder else path))
    if download.folder is not None and not download.strip:
        downloads.inputs.append({**blobs, **present(path=download.folder)})
        return

    downloads.inputs.append({**blobs, "path": staging_folder})
    downloads.steps.append(_move_from_staging(download, staging_folder))
    cause = blobxfer_options if download.strip else transfer["local_path"]
    cause.changed("The command moves the files there first.")


def _move_from_staging(download: _Download, staging_folder: str) -> str:
    stripped_folders = download.remote_path.split("/")[: download.strip]
    origin = double_quoted("/".join([staging_folder, *stripped_folders, "."]))
    destination = double_quoted(download.destination)
    move = f"cp -r {origin} {destination} && rm -r {staging_folder}"
    if download.destination == ".":
        return move
    return f"mkdir -p {destination} && {move}"


def _strip_count(transfer: Node, path: str) -> int:
    """Reads blobxfer's `--strip-components`, which carries over if it drops only folders of the remote path itself.

    Returns 0 if it is absent or does not carry over. Whatever option does not carry over is marked as unsupported.
    """
    source = transfer["blobxfer_extra_options"]
    match = _STRIP_COMPONENTS.search(source.text)
    depth = len(path.split("/")) if path else 0
    count = 0
    if match and int(match[1]) <= depth:
        count = int(match[1])
    other_options = _STRIP_COMPONENTS.sub("", source.text) if count else source.text
    if other_options.strip():
        source.unsupported("Batch downloads the files itself. For more control, run azcopy in the command.")
    return count


def _prefix(include: Node, path: str) -> str:
    """Returns a prefix that covers all the blobs that `include` selects under this path.

    Only a single pattern can make it longer than the path, by the part before its first wildcard.
    """
    if not include:
        return path
    patterns = include.texts
    fixed_start = _WILDCARD.split(patterns[0])[0]
    narrows_path = len(patterns) == 1 and fixed_start.startswith(path)
    prefix = fixed_start if narrows_path else path
    is_exact = narrows_path and patterns[0] in (fixed_start, f"{fixed_start}*")
    if not is_exact:
        include.partly_kept(f"Batch filters by prefix alone, so all of `{prefix}*` is downloaded.")
    return prefix


def output_data(draft: Draft, data: Node) -> list[Config]:
    outputs = []
    for transfer in data["azure_storage"]:
        if transfer["is_file_share"].is_on:
            transfer.unsupported("Batch uploads only to blobs. Add the share to the pool's `mounts`, and write there.")
        else:
            outputs += _outputs(draft, transfer)
    return outputs


def _outputs(draft: Draft, transfer: Node) -> list[Config]:
    name, remote_path = split_remote_path(draft, transfer, is_upload=True)
    container = container_reference(draft, transfer["storage_account_settings"], name)
    local_path = text_with_fill_ins(transfer["local_path"]) or "$AZ_BATCH_TASK_DIR"
    base = _in_working_directory(local_path)
    if base is None:
        # Unlike a download, an upload may lie outside the working directory.
        base = _without_task_variable(local_path)
    when = _UPLOAD_CONDITIONS.get(transfer["condition"].text)

    outputs = []
    for pattern in _upload_patterns(transfer["include"], base):
        output = {"files": pattern, **container}
        # blobxfer names a blob by its path from `base`, and Batch only from the pattern's first wildcard on. So the
        # folders in between go into the prefix.
        before_wildcard = _WILDCARD.split(pattern.removeprefix(base))[0]
        folders = posixpath.dirname(before_wildcard.lstrip("/"))
        if not _JOB_AND_TASK.fullmatch(remote_path):
            output["prefix"] = posixpath.join(remote_path, folders).rstrip("/")
        elif folders:
            # JOB/TASK is only the default of `prefix`, so no folder can be added to it.
            transfer["include"].partly_kept(
                "Under JOB/TASK, blobs lose the folders before a pattern's first wildcard, so files of the same name "
                "overwrite each other. Give each output a `prefix` of its own."
            )
        outputs.append(output | present(when=when))
    return outputs


def _upload_patterns(include: Node, base: str) -> list[str]:
    if include:
        # To blobxfer, * also matches a slash.
        globs = [f"**/{glob}" if glob.startswith("*") else glob for glob in include.texts]
        return [posixpath.join(base, glob) for glob in globs]
    # The path may name a file or a folder. In doubt it gets both patterns, since one that matches nothing is no error.
    patterns = []
    if not _SURELY_A_FOLDER.fullmatch(base):
        patterns.append(base)
    if not _FILE_EXTENSION.search(base):
        patterns.append(posixpath.join(base, "**/*"))
    return patterns
