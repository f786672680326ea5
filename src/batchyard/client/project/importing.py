"""Writes a stack file from Batch Shipyard's files or from pools that exist, and checks what it has written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from batchyard.checks.rules.dates import today
from batchyard.client.errors import InvalidArgument, OutputExists, OutputIsAnInput, OutputOwnsImport
from batchyard.client.local.pulumi_cli import sign_in_for
from batchyard.client.project.stack_files import check_stack_file, stack_name_of
from batchyard.errors import BatchyardError
from batchyard.findings import Finding
from batchyard.importers.pools import import_inventory
from batchyard.importers.pools.documents import add_account, add_pool, read_files
from batchyard.importers.pools.inventory import REGISTRIES, STORAGE_ACCOUNTS, Inventory
from batchyard.importers.pools.source import Node
from batchyard.importers.report import Report
from batchyard.importers.shipyard import import_folder
from batchyard.plan.chosen_names import chosen_name
from batchyard.plan.names import is_account_name_of
from batchyard.spec.resource_ids import BatchAccountId, name_of, subscription_of
from batchyard.stackfile.pulumi_yaml import YamlProblem
from batchyard.stackfile.stack_file import find_project_root, project_name

_RULES_IN_THE_REPORT = ("secret-not-set", "not-filled-in")
"""The import's own report already lists what these rules find."""


@dataclass(frozen=True)
class Imported:
    """The report of an import, and the problems that the checks found in the stack file that it wrote."""

    report: Report
    """This says what became of each key or property."""
    findings: Sequence[Finding]


def import_shipyard(folder: Path, output: Path, *, overwrite: bool = False) -> Imported:
    """Converts the Shipyard config in `folder` to the stack file `output`, and checks that file."""
    text, report = import_folder(folder, _root_of(output), today())
    _refuse_overwriting_input(output, {folder / key.file for key in report.keys})
    return _write_and_check(output, text, report, overwrite=overwrite)


def import_pools(files: Sequence[Path], output: Path, *, overwrite: bool = False) -> Imported:
    """Converts the pools that these JSON files define to the stack file `output`, and checks that file."""
    _refuse_overwriting_input(output, files)
    return _import_inventory(read_files(files), output, overwrite=overwrite)


def import_account(account_id: str, output: Path, *, overwrite: bool = False) -> Imported:
    """Converts the pools of a live account to the stack file `output`, and checks that file. Azure is only read."""
    # These load the Azure SDKs, which the other imports do not need.
    from batchyard.dataplane.account_definition import ids_near, read_account
    from batchyard.dataplane.transport.reader import reader_for

    try:
        account_id = TypeAdapter(BatchAccountId).validate_python(account_id)
    except ValidationError:
        fix = "Give the one that `az batch account show --query id` prints, which starts with /subscriptions/."
        raise InvalidArgument(f"{account_id} is not the resource id of a Batch account. {fix}") from None
    sign_in = sign_in_for({"azure-native:subscriptionId": subscription_of(account_id)})
    # The account's address is not known yet. Without one, the sign-in's settings decide which Azure cloud it is.
    arm = reader_for(sign_in, sign_in.cloud(account_url=""))
    definition = read_account(arm, account_id)
    inventory = Inventory(resource_ids=ids_near(arm, account_id, (STORAGE_ACCOUNTS, REGISTRIES)))
    add_account(inventory, Node.of(definition.account, name_of(account_id)))
    for pool in definition.pools:
        add_pool(inventory, Node.of(pool, f"pools/{pool['name']}"))
    return _import_inventory(inventory, output, overwrite=overwrite)


def _import_inventory(inventory: Inventory, output: Path, *, overwrite: bool) -> Imported:
    _require_other_stack(inventory, output)
    text, report = import_inventory(inventory, _root_of(output), today())
    return _write_and_check(output, text, report, overwrite=overwrite)


def _require_other_stack(inventory: Inventory, output: Path) -> None:
    """Refuses an `output` that is the file of the very stack that made an imported pool or its account.

    That stack's next deploy would delete them.
    """
    try:
        project = project_name(_root_of(output))
    except YamlProblem as problem:
        raise BatchyardError(f"Cannot read the project's Pulumi.yaml. {problem.message} {problem.fix}") from None
    stack = stack_name_of(output)
    for pool in inventory.pools:
        # An owner is ORGANISATION/PROJECT/STACK, and the organisation of `output` is not known here.
        if pool.owner and pool.owner.split("/")[1:] == [project, stack]:
            raise OutputOwnsImport(output, f"the pool {pool.pool_id}")
    for definition in (*inventory.accounts, *inventory.pools):
        account = definition.account_name
        if project and account and (is_account_name_of(account, project, stack) or _makes_account(output, account)):
            raise OutputOwnsImport(output, f"the account {account}")


def _makes_account(stack_file: Path, account: str) -> bool:
    """Tells whether a stack file that is about to be overwritten makes an account, and chooses this name for it."""
    if not stack_file.is_file():
        return False
    spec = check_stack_file(stack_file).spec
    choice = chosen_name(spec.names, "account", logical_name="batch")
    return not spec.account.existing and choice is not None and choice.name == account


def _root_of(output: Path) -> Path:
    """Returns the folder of the Pulumi project that `output` is in, or the file's own folder if it is in none."""
    folder = output.absolute().parent
    return find_project_root(folder) or folder


def _refuse_overwriting_input(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists() and any(file.exists() and output.samefile(file) for file in inputs):
        raise OutputIsAnInput(output)


def _write_and_check(output: Path, text: str, report: Report, *, overwrite: bool) -> Imported:
    _write(output, text, overwrite=overwrite)
    findings = [finding for finding in check_stack_file(output).findings if finding.rule not in _RULES_IN_THE_REPORT]
    return Imported(report, findings)


def _write(output: Path, text: str, *, overwrite: bool) -> None:
    try:
        output.absolute().parent.mkdir(parents=True, exist_ok=True)
        with output.open("w" if overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        # `mkdir` raises this too, when a file has the name of the folder.
        if not output.parent.is_dir():
            raise BatchyardError(f"Cannot write {output}: {error.filename} is not a folder. Choose another.") from None
        raise OutputExists(output) from None
    except OSError as error:
        raise BatchyardError(f"Cannot write {output}: {error.strerror}.") from None
