"""The config of the start task, which prepares each node, and of the files that any task downloads."""

import posixpath
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, ValidationInfo, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.folder import LocalFolder
from batchyard.spec.local import LocalContent, LocalPath, ScriptFile
from batchyard.spec.resource_ids import StorageAccountId
from batchyard.spec.secret_refs import TextOrSecret
from batchyard.spec.storage import StorageName
from batchyard.spec.values import (
    ExactText,
    ImageName,
    Many,
    Retries,
    Text,
    VariableName,
    any_case,
    matching,
    require_declared,
)


def _lasting_url(url: str) -> str:
    # `sig` is the signature of an Azure shared access signature (SAS). It is a credential, so the error hides the URL.
    if "sig" in parse_qs(urlsplit(url).query):
        message = "This URL is signed, so nodes that join after it expires would fail."
        raise Invalid(message, "Use `container`, with `account` for another account.", rule="expiring-url", hide=True)
    return url


def _inside_working_directory(path: str) -> str:
    path = path.replace("\\", "/")
    # A colon would let the path name a Windows drive, as in `C:/data`.
    if path.startswith("/") or ":" in path or ".." in path.split("/"):
        raise Invalid("This must stay inside the working directory.", "Give a relative path without `..`.")
    return path


def _file_name_in(url: str) -> str:
    return urlsplit(url).path.rpartition("/")[2]


class InputSpec(Model):
    file: LocalPath | None = None
    """The input is this local file. batchyard uploads it, and new content counts as a change."""
    folder: LocalFolder | None = None
    """The input is this local folder, without what .gitignore leaves out. batchyard uploads it, and new content counts
    as a change. A start task cannot take one."""
    container: StorageName | None = None
    """The input comes from the blob container of this name. Nodes read it with the pool's identity."""
    url: Annotated[str, matching(r"https?://\S+", "an http or https URL"), AfterValidator(_lasting_url)] | None = None
    """The input is downloaded from this public URL. A signed URL is refused, since it would expire."""
    account: StorageAccountId | None = None
    """If the container is not in the stack's own storage, give the resource id of the storage account that holds it."""
    blob: Text | None = None
    """Only the blob of this name is downloaded from the container."""
    prefix: Text | None = None
    """Only the blobs whose names start with this are downloaded. With neither `blob` nor `prefix`, all of them are."""
    path: Annotated[Text, AfterValidator(_inside_working_directory)] | None = None
    """The file gets this name in the working directory. For several blobs, it names the folder that they go in. For
    `folder`, the default is the folder's own name, and `.` puts its files in the working directory itself."""
    mode: Annotated[ExactText, matching("0?[0-7]{3}", 'an octal mode, such as "0755"')] | None = None
    """On Linux, the file gets this mode, such as `"0755"`. Batch's default is 0770."""

    @model_validator(mode="after")
    def _is_one_source(self, info: ValidationInfo) -> Self:
        self.require_one_of("file", "folder", "container", "url")
        self.require_one_of("blob", "prefix", optional=True)
        if not self.container:
            self.forbid(["account", "blob", "prefix"], "without container")
        elif not self.account:
            require_declared(self.container, "storage.containers", info, at=("container",))
        if self.file and self.file.is_folder:
            fix = "Write `folder` in place of `file`. For a start task, declare it under applications."
            raise Invalid("This is a folder.", fix, at=("file",))
        if self.folder:
            self.forbid(["mode"], "with folder, whose files keep their own execute bits")
            # `{{` starts a parameter of a sweep, which has another value in each task.
            if "{{" in (self.path or ""):
                raise Invalid("A folder goes to the same place in every task.", "Remove the parameter.", at=("path",))
        if self.url and not _file_name_in(self.url):
            self.require("path")
        return self

    @property
    def local(self) -> LocalContent | None:
        """Returns the file or folder that batchyard uploads for this input, if there is one."""
        return self.file or self.folder

    @property
    def folder_target(self) -> str:
        """Returns the path from the working directory at which `folder` is unpacked."""
        assert self.folder
        if self.path:
            return posixpath.normpath(self.path)
        # The name comes from the config's text, since what `.` or `..` is called differs from one checkout to another.
        name = posixpath.basename(posixpath.normpath(self.folder.path))
        return "." if name in ("", "..") else name


class StartContainerSpec(Model):
    image: ImageName
    """The commands or the script run in a Docker container from this image, in place of its entrypoint."""
    options: Many[Text] = ()
    """`docker create` also gets these arguments. Write each word as an item of its own."""
    image_workdir: bool = False
    """The commands start in the image's own working directory, and not in the one that Batch makes."""


class StartTaskSpec(Model):
    commands: Many[ExactText] = ()
    """These commands run in order, in one shell. The first that fails stops the rest, and fails the node."""
    script: ScriptFile | None = None
    """This local script file runs in place of `commands`. A shell script stops at its first failure if it has no `#!`
    line, or one for plain bash or sh."""
    shell: Annotated[Literal["bash", "powershell", "cmd"], any_case("bash", "powershell", "cmd")] | None = None
    """This shell runs the commands or the script. The default is bash on Linux. On Windows it is PowerShell, unless the
    script ends in .cmd or .bat."""
    packages: Many[Annotated[Text, matching(r"[A-Za-z0-9][\w.+:=~*-]*", "the name of a package")]] = ()
    """These Linux packages are installed with apt or dnf, before the commands or the script run."""
    inputs: Many[InputSpec] = ()
    """These files are downloaded to the start task's working directory before it runs."""
    env: dict[VariableName, TextOrSecret] = {}
    """The start task gets these environment variables. A value is text or `{secret: name}`."""
    admin: bool | None = None
    """The start task runs as root or Administrator. By default it does so only if packages, data disks or certificates
    need that."""
    user: Text | None = None
    """The start task runs as this user, who is one of the pool's `userAccounts`."""
    container: StartContainerSpec | None = None
    """The start task runs [in a container](pools.md#a-start-task-in-a-container), and not on the node itself. The pool
    needs `containers`."""
    retries: Retries = 0
    """Batch runs a failed start task again up to this many times, or without limit for -1."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self.require_one_of("commands", "script", optional=True)
        self.require_one_of("admin", "user", optional=True)
        if self.container:
            self.require_one_of("commands", "script")
        if self.container and self.container.image_workdir and self.script:
            message = "A script runs from the working directory that Batch makes."
            fix = "Remove this, and change directory in the script."
            raise Invalid(message, fix, at=("container", "imageWorkdir"), rule="conflicting-keys")
        for index, source in enumerate(self.inputs):
            if source.folder:
                fix = "Declare it under applications, or list its files."
                raise Invalid("A start task cannot take a folder.", fix, at=("inputs", index, "folder"))
        return self
