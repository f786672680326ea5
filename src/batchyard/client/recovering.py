"""Puts a stack's state right after a deploy was killed or cancelled.

`batchyard.recovery` works out what to do. This module carries it out, in steps after any of which it can be
interrupted and run again.

An "entry" here is one resource in Pulumi's state.
"""

import enum
import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from batchyard.client.errors import PulumiFailure, RefreshFailed
from batchyard.client.local.programs import as_file_name, state_folder
from batchyard.client.local.pulumi_cli import PulumiStack, sign_in_for
from batchyard.client.local.tools import azure_cli_subscription
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.dataplane.transport.waiting import Progress
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import Cloud, cloud_of
from batchyard.recovery.file_backend import remove_empty_attributes
from batchyard.recovery.locks import Lock, locks_in_folder, locks_in_refusal, locks_in_summary
from batchyard.recovery.note import has_note, with_note_applied
from batchyard.recovery.ownership import Ownership
from batchyard.recovery.plan import Step, plan_recovery
from batchyard.recovery.remote import Remote
from batchyard.recovery.state import State

_FILE_BACKEND = "file://"
_PULUMI_CLOUD = ("http://", "https://")
_SLOWEST_CREATE = timedelta(minutes=10)
"""Azure takes no longer than this to create any resource whose name a user can choose.

Only those matter here, because a generated name already shows that a resource is this stack's.
"""


class Outcome(enum.Enum):
    """What a recovery found to do."""

    NOTHING_WAS_INTERRUPTED = enum.auto()
    UNLOCKED = enum.auto()
    """A deploy had left its lock behind, but no step unfinished."""
    RECOVERED = enum.auto()


def recover(
    stack: PulumiStack,
    timeout: timedelta,
    *,
    progress: Progress,
    before_unlocking: Callable[[], None],
    before_changing: Callable[[Sequence[Step]], None],
) -> Outcome:
    """Unlocks the stack, settles the steps that a deploy left unfinished, and refreshes the state.

    Either of the two callbacks may raise, to stop the recovery before it has changed the state.

    :param timeout: Azure is given this long to finish what the deploy began, and Pulumi to refresh the state.
    :param before_unlocking: It must make sure that no deploy is still running, perhaps on another machine.
    :param before_changing: It is shown the plan.
    """
    # `pulumi whoami` takes no `--stack`.
    without_name = PulumiStack(None, stack.directory)
    backend_url = json.loads(without_name.run("whoami", "--json"))["url"]
    if backend_url.startswith(_FILE_BACKEND):
        remove_empty_attributes(backend_url)
    # The deploy may have left a state that Pulumi refuses to open.
    stack = replace(stack, checks_integrity=False)
    full_name = stack.run("stack", "--show-name", "--fully-qualify-stack-names").strip()
    stack = replace(stack, name=full_name)

    locks = _find_locks(stack, full_name, backend_url)
    _report_locks(locks, progress)
    if locks or not _shows_locks(backend_url):
        before_unlocking()
        # This removes the stack's lock.
        stack.run("cancel", "--yes")

    state = stack.read_state()
    if not _needs_recovery(state):
        return Outcome.UNLOCKED if locks else Outcome.NOTHING_WAS_INTERRUPTED

    sign_in = sign_in_for(stack.read_config())
    remote = Remote(sign_in, _cloud_of_stack(state, sign_in), timeout, progress)
    sightings = remote.look(state, lambda: _default_subscription(sign_in))
    ownership = Ownership(state.entries, _organization_in(full_name), _start_of_deploy(state, locks))
    plan = plan_recovery(state, sightings, ownership)
    before_changing(plan.steps)

    if stack.read_state() != state:
        raise BatchyardError("The state has changed meanwhile, so a deploy is still running. Let it end, or stop it.")
    progress(f"The state as it was is saved in {_back_up(full_name, state)}")
    for entry in plan.removals:
        remote.remove(entry)
    _import_state(stack, plan.state)
    stack = replace(stack, checks_integrity=True)
    progress("Refreshing the state.")
    _refresh(stack, timeout)
    # The refresh spoils some entries. The plan has left a note in the state of how to put them right afterwards.
    _import_state(stack, with_note_applied(stack.read_state()))
    return Outcome.RECOVERED


def _shows_locks(backend_url: str) -> bool:
    """Tells whether this backend's locks can be read.

    With any other backend, such as a storage container, finding no lock proves nothing.
    """
    return backend_url.startswith((_FILE_BACKEND, *_PULUMI_CLOUD))


def _find_locks(stack: PulumiStack, full_name: str, backend_url: str) -> list[Lock]:
    if backend_url.startswith(_FILE_BACKEND):
        return locks_in_folder(backend_url, full_name)
    if backend_url.startswith(_PULUMI_CLOUD):
        return locks_in_summary(stack.run("stack"))
    # Other backends name a lock's holder only when they refuse a command. This one previews the refresh of a resource
    # that does not exist, and so changes nothing. A Pulumi CLI before 3.229 takes the lock for it, and is refused if
    # the stack is locked. With a later CLI, or a failure for another reason, no lock is found.
    try:
        stack.run("refresh", "--preview-only", "--target=urn:pulumi:none::none::none:none:none::none")
    except PulumiFailure as failure:
        return locks_in_refusal(failure.cause)
    return []


def _report_locks(locks: Sequence[Lock], progress: Progress) -> None:
    """Reports who holds each lock. Raises if a holder is still running on this machine."""
    for lock in locks:
        if lock.is_held_by_a_process_here():
            raise BatchyardError(f"A deploy is still running: the stack is locked by {lock}. Let it end, or stop it.")
        progress(f"The stack is locked by {lock}.")


def _needs_recovery(state: State) -> bool:
    """Tells whether the state shows an unfinished step or replacement, or lacks an entry that others depend on.

    A recovery keeps a note in the state until its last step, so finding one means that a recovery was interrupted.
    """
    is_half_replaced = any(entry.awaits_replacement and entry.is_batchyards for entry in state.entries)
    return bool(state.operations) or is_half_replaced or bool(state.lost_entries) or has_note(state)


def _organization_in(full_name: str) -> str:
    """Returns the organisation in a stack's full name.

    A self-managed backend has no organisations, and Pulumi then uses the literal name "organization".
    """
    organization, slash, _ = full_name.partition("/")
    return organization if slash else "organization"


def _start_of_deploy(state: State, locks: Sequence[Lock]) -> datetime:
    """Returns a time before which the interrupted deploy made nothing.

    It is rounded down, because it is compared with times that Azure gives only to the second.
    """
    lock_times = [lock.since for lock in locks if lock.since]
    if lock_times:
        return min(lock_times).replace(microsecond=0)
    # Pulumi writes the state whenever a step begins or ends, so an unfinished step began shortly before the last write.
    start = state.written_at - _SLOWEST_CREATE
    # The first entry is the stack's own, which Pulumi made before any resource.
    entries = state.entries
    if entries and "created" in entries[0].fields:
        start = max(start, datetime.fromisoformat(entries[0].fields["created"]))
    return start.replace(microsecond=0)


def _cloud_of_stack(state: State, sign_in: SignIn) -> Cloud:
    """Finds out which of Azure's clouds the stack is in, from a resource's region or else from the sign-in."""
    pending = [operation.entry for operation in state.operations]
    for entry in (*pending, *state.entries):
        location = entry.inputs.get("location")
        if entry.is_batchyards and isinstance(location, str) and location != "global":
            return cloud_of(location)
    # Without an account's address, the sign-in goes by its `environment` setting.
    return sign_in.cloud(account_url="")


def _default_subscription(sign_in: SignIn) -> str:
    subscription = sign_in.subscription_id or azure_cli_subscription()
    if not subscription:
        raise BatchyardError("No subscription is selected. Run `az login`, or set azure-native:subscriptionId.")
    return subscription


def _back_up(full_name: str, state: State) -> Path:
    """Saves a copy of the state on this machine, and returns its path."""
    folder = state_folder() / "backups"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    prefix = f"{as_file_name(full_name)}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-"
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=prefix, suffix=".json", delete=False) as file:
        json.dump(state.export, file, indent=1)
    return Path(file.name)


def _import_state(stack: PulumiStack, state: State) -> None:
    """Replaces the stack's state.

    Pulumi reads the state from a file. From a pipe it would get only half of it if this process were killed.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "state.json"
        file.write_text(json.dumps(state.export), encoding="utf-8")
        stack.run("stack", "import", f"--file={file}")


def _refresh(stack: PulumiStack, timeout: timedelta) -> None:
    try:
        stack.run("refresh", "--yes", "--skip-preview", "--parallel=32", "--suppress-outputs", timeout=timeout)
    except PulumiFailure as failure:
        raise RefreshFailed(failure.cause) from None
