"""The changes to the stack's tags. Nearly every resource has them, and the report names each once."""

from collections.abc import Iterator

from batchyard.plan.pool.description import Difference
from batchyard.plan.pool.inputs import HASH_TAG
from batchyard.report.markdown import bullet, old_and_new
from batchyard.report.preview import Change, Preview
from batchyard.report.verdict import Item

# These have exactly the stack's tags. Any of them can be missing, as where the group or the account already exists.
_KINDS_WITH_STACK_TAGS = ("ResourceGroup", "BatchAccount", "StorageAccount", "UserAssignedIdentity")


def tag_items(preview: Preview) -> Iterator[Item]:
    for difference in stack_tag_changes(preview):
        yield Item(bullet(old_and_new(*difference)))


def stack_tag_changes(preview: Preview) -> list[Difference]:
    """Returns each change to the stack's tags once, however many resources show it."""
    differences = [each for change in preview.of(*_KINDS_WITH_STACK_TAGS) for each in tag_changes(change)]
    return sorted(dict.fromkeys(differences), key=lambda difference: difference.path)


def tag_changes(change: Change) -> list[Difference]:
    """Returns the changes to one resource's tags. A resource that is only created or only deleted has none."""
    if change.old is None or change.new is None:
        return []
    old = change.old.get("tags") or {}
    new = change.new.get("tags") or {}
    # A map that is secret or not yet known stands as one string.
    if not isinstance(old, dict) or not isinstance(new, dict):
        return []
    # The hash tag is not the user's. batchyard puts it on a pool with a fixed id, and changes it at each roll.
    names = sorted((old.keys() | new.keys()) - {HASH_TAG})
    return [
        Difference(f"tags.{name}", old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)
    ]
