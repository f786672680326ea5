"""Converts an existing pool's start task into `startTask`: its command line, files, variables, user and container.

A `Node` is a property of the old pool's JSON, and a `Twin` is the new pool's config. `changed`, `mapped` and the `to_`
methods of a node note for the import's report what became of it. The argument of a `to_` method is the config key
that the report names. `fill_in`, `ask` and `leave_out` mark the new pool with something for the user to settle.
"""

import re
import shlex
from urllib.parse import parse_qs, unquote

from pydantic import TypeAdapter, ValidationError

from batchyard.importers.config import Config, present
from batchyard.importers.pools.draft import Twin
from batchyard.importers.pools.inventory import STORAGE_ACCOUNTS
from batchyard.importers.pools.software import add_registry
from batchyard.importers.pools.source import Node
from batchyard.spec.values import FILL_IN, VariableName

_STORAGE_URL = re.compile(
    r"(?i)https?://(?P<account>[a-z0-9]+)\.blob\.core\.[^/]+/(?P<container>[^/?]+)/?(?P<blob>[^?]*)"
)
_PLAIN_WORDS = re.compile(r"(?:[\w@%+=:,./ -]|'[^']*')*")
"""A line of only plain words and single-quoted text. A shell splits it into the same words as Batch does."""
_STARTS_WITH_CMD = re.compile(r"(?i)\s*\"?(\S*\\)?cmd(\.exe)?\"?\s")
_OUTSIDE_WORKING_DIRECTORY = re.compile(r"^[/\\]|:|(^|[/\\])\.\.([/\\]|$)")
"""A path that is absolute, has the colon of a drive letter, or has `..` as one of its parts."""


def add_start_task(twin: Twin) -> None:
    source = twin.pool["startTask"]
    task = present(packages=_packages(twin))
    if source["commandLine"]:
        task.update(_windows_command(twin, source) if twin.is_windows else _linux_command(twin, source))
    inputs = [_input(twin, file) for file in source["resourceFiles"].items]
    task.update(present(inputs=[entry for entry in inputs if entry], env=_variables(twin, source)))
    task.update(_user(source["userIdentity"]))
    task.update(present(container=_container(twin, source["containerSettings"])))
    retries = source["maxTaskRetryCount"].to_number("startTask.retries")
    if retries:
        task["retries"] = retries
    if source["waitForSuccess"].to_flag("startTask") is False:
        twin.fill_in(source["waitForSuccess"], "Tasks now wait until the start task has succeeded. Check that it ends.")
    twin.config.update(present(startTask=task))


def _packages(twin: Twin) -> list[str]:
    """Returns the Linux packages that a template of Batch's CLI extensions lists under `packageReferences`.

    A package with a version, or of another type, gets no verdict, and so is reported as left out.
    """
    packages = []
    for package in twin.pool["packageReferences"].items:
        if package["type"].text in ("aptPackage", "yumPackage") and not package["version"]:
            packages.append(package["id"].text)
            package.changed("The start task installs it, as one of `startTask.packages`.")
    return packages


def _words(twin: Twin, source: Node) -> list[str] | None:
    """Splits a line as a shell does. If a quote is not closed, it tells the user and returns None."""
    try:
        return shlex.split(source.text)
    except ValueError:
        twin.fill_in(source, "This has a quote that is not closed. Close it.")
        return None


def _linux_command(twin: Twin, task: Node) -> Config:
    """Returns the start task's `commands`, quoted so that a shell expands nothing in them.

    Batch runs a command line without a shell, and batchyard runs it with one.
    """
    source = task["commandLine"]
    source.changed("It is one of `startTask.commands`, quoted so that the shell passes on the same words.")
    words = _words(twin, source)
    if words is None or _PLAIN_WORDS.fullmatch(source.text):
        return {"commands": [source.text.strip()]}
    return {"commands": [shlex.join(words)]}


def _windows_command(twin: Twin, task: Node) -> Config:
    """Returns the start task's `shell` and `commands`, and marks a line that a .cmd file would read differently."""
    source = task["commandLine"]
    line = source.text.strip()
    source.changed("It is one of `startTask.commands`, which run from a .cmd file.")
    if _STARTS_WITH_CMD.match(line):
        # The old pool ran this line through cmd too. In a file, only a % outside a variable means something else.
        without_variables = re.sub(r"%[A-Za-z_][\w#.()-]*%", "", line)
        is_read_differently = "%" in without_variables
    else:
        # The old pool ran this line without a shell, so all of cmd's special characters were plain text.
        outside_quotes = re.sub(r'"[^"]*"', "", line)
        is_read_differently = "%" in line or any(character in outside_quotes for character in "&|<>^")
    if is_read_differently:
        twin.fill_in(source, "It now runs from a .cmd file. Escape each % & | < > or ^ that is meant as text.")
    return {"shell": "cmd", "commands": [line]}


def _variables(twin: Twin, task: Node) -> Config:
    variables: Config = {}
    source = task["environmentSettings"]
    if not twin.can_write_map(source, [name for name, _, _ in source.pairs()]):
        return {}
    for name, value, entry in source.pairs():
        try:
            TypeAdapter(VariableName).validate_python(name)
        except ValidationError:
            twin.leave_out(entry, "A variable's name is letters, digits and _. Set this one in the command.")
            continue
        entry.mapped("startTask.env")
        variables[name] = twin.secret(value, name) if value.held_credential else value.text
    return variables


def _user(identity: Node) -> Config:
    if identity["userName"]:
        identity["autoUser"].changed("It has no effect beside a user's name.")
        return {"user": identity["userName"].to_text("startTask.user")}
    scope = identity["autoUser.scope"]
    has_pool_scope = scope.to_choice("startTask", {"Pool": True})
    if not has_pool_scope:
        scope.changed("The start task runs as the user that the pool's tasks share.")
    level = identity["autoUser.elevationLevel"]
    # `present` drops `admin: false`. Without the key, the task runs as an admin only if the pool's setup needs one.
    return present(admin=level.to_choice("startTask.admin", {"Admin": True, "NonAdmin": False}))


def _container(twin: Twin, source: Node) -> Config:
    if not source:
        return {}
    if source["registry"]:
        add_registry(twin, source["registry"])
    options = source["containerRunOptions"]
    options.changed("These are `startTask.container.options`, after batchyard's own.")
    # A shell's way of splitting would drop the backslashes of Windows paths.
    words = options.text.split() if twin.is_windows else _words(twin, options)
    image = source["imageName"]
    note = "The command replaces the image's entrypoint. If the image has one, start the command with its program."
    twin.ask(image, note)
    directories = {"ContainerImageDefault": True, "TaskWorkingDirectory": False}
    return present(
        image=image.to_text("startTask.container.image"),
        # batchyard's own options have `--rm` already.
        options=[word for word in words or [] if word != "--rm"],
        imageWorkdir=source["workingDirectory"].to_choice("startTask.container.imageWorkdir", directories),
    )


def _input(twin: Twin, file: Node) -> Config:
    entry = _origin(twin, file)
    if not entry:
        twin.leave_out(file, "It names no URL or container. Add it under startTask.inputs.")
        return {}
    is_whole_container = "url" not in entry and "blob" not in entry
    if is_whole_container:
        entry.update(present(prefix=file["blobPrefix"].to_text("startTask.inputs")))
    path = file["filePath"]
    if _OUTSIDE_WORKING_DIRECTORY.search(path.text):
        twin.leave_out(path, "A file must stay inside the working directory. Give the input a `path` there.")
    else:
        entry.update(present(path=path.to_text("startTask.inputs")))
        if "\\" in path.text:
            # The path is copied as it is. `InputSpec` turns its backslashes into slashes when the config is parsed.
            path.changed("It is written with /, which Windows takes too.")
    if twin.is_windows:
        file["fileMode"].changed("It has no effect on Windows.")
    else:
        entry.update(present(mode=file["fileMode"].to_text("startTask.inputs")))
    return entry


def _origin(twin: Twin, file: Node) -> Config:
    """Returns the keys of an input that say where it comes from."""
    if file["autoStorageContainerName"]:
        return _in_auto_storage(twin, file["autoStorageContainerName"])
    source = file.either("httpUrl", "blobSource", "storageContainerUrl")
    url = source.to_text("startTask.inputs")
    if not url:
        return {}
    is_signed = source.held_credential or "sig" in parse_qs(url.partition("?")[2])
    storage_url = _STORAGE_URL.match(url)
    needs_sign_in = is_signed or file["identityReference"] or file["storageContainerUrl"]
    if storage_url and needs_sign_in:
        twin.report_sign_in(file["identityReference"])
        if "?" in url:
            source.changed("Its token is not copied, and would expire. Nodes sign in with the pool's identity.")
            twin.settled.add(source)
        account = twin.id_of(STORAGE_ACCOUNTS, storage_url["account"], source)
        return present(container=storage_url["container"], account=account, blob=unquote(storage_url["blob"]))
    if needs_sign_in:
        twin.fill_in(source, "No credential is copied. Put the file in a storage container, or at a public URL.")
        url = url.partition("?")[0]
    if not url.startswith(("http://", "https://")):
        # The config accepts only a URL here, so the stand-in for the user to replace has the form of one.
        url = f"https://{FILL_IN}/{FILL_IN}"
    return {"url": url}


def _in_auto_storage(twin: Twin, source: Node) -> Config:
    source.changed("The container is named with its storage account, and nodes sign in with the pool's identity.")
    account = twin.draft.inventory.account_of(twin.definition.account_id)
    account_id = account.root["autoStorage.storageAccountId"].text if account else ""
    if not account_id:
        twin.ask(source, "Fill in the id of the account's auto-storage, which `az batch account show` gives.")
        account_id = twin.draft.inventory.id_of(STORAGE_ACCOUNTS, FILL_IN)
    return {"container": source.text, "account": account_id}
