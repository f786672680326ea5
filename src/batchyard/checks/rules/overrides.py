"""Rules for `overrides`, which must fit the inputs of the azure-native resource that they patch."""

from collections.abc import Iterator, Mapping
from typing import Any

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.late import fill, with_stand_ins
from batchyard.spec import StackSpec
from batchyard.spec.shapes import mismatches, overridable

_RESERVED = {
    **dict.fromkeys(("accountName", "resourceGroupName", "location"), "batchyard sets this."),
    "poolName": "Use poolId.",
    "certificates": "Batch has retired account certificates. Use batchyard:certificates.",
    "applicationLicenses": "Batch has retired application licences. Run your own licence server.",
    **dict.fromkeys(("resourceTags", "targetNodeCommunicationMode"), "Batch has retired this. Remove it."),
}
"""These inputs cannot be overridden. Each has the fix that is reported for it."""
_TEXT_FOR_A_SECRET = "[secret]"


def override_problems(section: str, overrides: Mapping[str, Any]) -> Iterator[Problem]:
    """Checks the overrides of one section, which is `account`, `storage` or `pools.NAME`."""
    if not overrides:
        return
    for key in sorted(overrides.keys() & _RESERVED):
        yield Problem(f"{section}.overrides.{key}", None, "This cannot be overridden.", _RESERVED[key])
    # A secret's value is not known here, so each `{secret: name}` is checked as some piece of text.
    patch = fill(with_stand_ins(dict(overrides)), resolve=lambda _: _TEXT_FOR_A_SECRET, join=str)
    has_secrets = patch != overrides
    if has_secrets and section in ("account", "storage"):
        yield Problem(f"{section}.overrides", None, "No input here takes a secret.", "Give the value itself.")
    shape = overridable()[section.partition(".")[0]]
    for path, message, fix in mismatches(patch, shape, partial=True):
        yield Problem(f"{section}.overrides.{path}", None, message, fix)


def _bad_overrides(spec: StackSpec) -> Iterator[Problem]:
    yield from override_problems("account", spec.account.overrides)
    if spec.storage:
        yield from override_problems("storage", spec.storage.overrides)
    for name, pool in spec.pools.items():
        yield from override_problems(f"pools.{name}", pool.overrides)


RULES = (Rule("bad-override", _bad_overrides),)
