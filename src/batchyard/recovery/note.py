"""A note in the state of what must be put right after a recovery's refresh.

The refresh does two kinds of harm. It makes Pulumi forget that a step failed. And azure-native copies each output that
it has not seen before into the inputs, where the defaults that Azure adds to a new resource look like a change of the
config. The note that undoes both is kept in the state, and not in memory, so that a recovery can be interrupted too.
"""

from dataclasses import asdict, dataclass

from batchyard.plan.wire import Body
from batchyard.recovery.state import Entry, State

_TYPE = "batchyard:index:Recovery"
_INTERRUPTED = "a deploy was interrupted"


@dataclass(frozen=True)
class Reminder:
    """What the note says about one resource."""

    urn: str
    id: str
    is_unfinished: bool
    """The next deploy must update the resource, whatever its config."""
    inputs: Body | None = None
    """If set, these are the inputs that the resource was made with, which are put back."""


def has_note(state: State) -> bool:
    return any(entry.type == _TYPE for entry in state.entries)


def with_note(entries: list[Entry], new_reminders: list[Reminder]) -> list[Entry]:
    """Returns the entries with one note. It has the new reminders, and those of any earlier note.

    It also has one for each resource whose last step failed, which Pulumi marks with `initErrors`.

    The note is a component resource, because a refresh leaves a component alone and the next deploy drops it.
    """
    if not entries:
        # There is nothing to put right, and no entry from which the note could take its stack and project.
        return []
    reminders = _reminders_in(entries)
    for entry in entries:
        if entry.fields.get("initErrors"):
            reminders.append(Reminder(entry.urn, entry.id, is_unfinished=True))
    reminders += new_reminders
    note = {
        "urn": f"urn:pulumi:{entries[0].stack}::{entries[0].project}::{_TYPE}::note",
        "custom": False,
        "type": _TYPE,
        "inputs": {"reminders": [asdict(reminder) for reminder in reminders]},
    }
    return [*_without_note(entries), Entry(note)]


def with_note_applied(state: State) -> State:
    """Returns the state with each reminder carried out, and the note removed."""
    entries = _without_note(state.entries)
    for reminder in _reminders_in(state.entries):
        entries = [_with_reminder_applied(entry, reminder) for entry in entries]
    return state.with_entries(entries)


def _without_note(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.type != _TYPE]


def _reminders_in(entries: list[Entry]) -> list[Reminder]:
    reminders = []
    for entry in entries:
        if entry.type == _TYPE:
            reminders += [Reminder(**fields) for fields in entry.inputs["reminders"]]
    return reminders


def _with_reminder_applied(entry: Entry, reminder: Reminder) -> Entry:
    # A refresh may change the letter case of an id.
    if entry.urn != reminder.urn or entry.id.lower() != reminder.id.lower():
        return entry
    if reminder.inputs is not None:
        entry = entry.changed(inputs=reminder.inputs)
    if reminder.is_unfinished:
        # Pulumi updates a resource that has `initErrors` in the next deploy, even if its inputs are the same.
        entry = entry.changed(initErrors=[_INTERRUPTED])
    return entry
