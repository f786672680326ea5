"""The parts of `pulumi preview --json` that a report uses."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from batchyard.errors import BatchyardError
from batchyard.report.environments import environment_among
from batchyard.report.job_facts import RenewedSecrets
from batchyard.report.kinds import is_foreign, is_pools_identity, kind_of

Inputs = Mapping[str, Any]
_Json = Mapping[str, Any]

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""This is Pulumi's placeholder for a value that only the deploy will know."""

_KEYS_OF_A_PREVIEW = {"steps", "diagnostics", "changeSummary", "config"}
_STEPS_THAT_CHANGE_NOTHING = ("same", "read", "refresh", "discard", "read-replacement")
_COLOUR_OR_SEVERITY = re.compile(r"<\{%.*?%\}>|^(warning|error): ")
_EXCEPTION_PREFIX = re.compile(r"Exception calling application: (\w+Error: )?")
_NOISE = re.compile(r"an unhandled error occurred: program exited|^preview failed$|new version of Pulumi", re.I)


@dataclass(frozen=True)
class Change:
    """This is what happens to one resource. A replacement has several steps, which are joined here."""

    kind: str
    """The end of its type, such as `BlobContainer`. It is empty unless the report knows the resource's inputs."""
    name: str
    old: Inputs | None
    """Its inputs before the deploy, or None if it does not exist yet."""
    new: Inputs | None
    """Its inputs after the deploy, or None if it is deleted."""
    is_replaced: bool = False
    drift: str | None = None
    """What a refresh found to differ in Azure, or a note that an earlier step failed, as the state records it."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """For each new input that comes from other resources, the name of the first of those. It is known even if the
    input's value is not."""
    environment: str = ""
    """The name of its `Environment`, if that has one."""
    old_sources: Mapping[str, str] = field(default_factory=dict)
    """The same as `sources`, for its old inputs."""
    token: str = ""
    """This is its whole type, such as `azure-native:storage:BlobContainer`."""
    is_foreign: bool = False
    """Someone other than batchyard declares it."""
    parent: str = ""
    """This is the name of the component that declares it."""
    is_for_a_pool: bool = False
    """It is a role assignment, and its new principal is the identity of a pool."""


@dataclass(frozen=True)
class Refusal:
    """A resource at which the preview failed. Pulumi gives no step for it."""

    kind: str
    name: str
    environment: str


@dataclass(frozen=True)
class Preview:
    """The changes and messages of one preview."""

    stack: str
    changes: Sequence[Change]
    counts: Mapping[str, int]
    """The number of resources by operation, such as `create`."""
    errors: Sequence[str]
    warnings: Sequence[str]
    renewed_secrets: Sequence[RenewedSecrets]
    refusals: Sequence[Refusal] = ()
    unchanged: Sequence[Change] = ()
    """The resources that stay as they are. Without `--show-sames`, Pulumi lists only the stack itself."""
    config: Mapping[str, str] = field(default_factory=dict)
    """The stack's config as text, by full key. Pulumi leaves the values of secrets out."""

    @classmethod
    def read(cls, content: bytes, name: str) -> Self:
        """Parses the JSON of a preview. `name` is what an error calls the content."""
        try:
            return cls._from_json(json.loads(content))
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
            what = "is not the JSON of a preview" if content.strip() else "is empty, so Pulumi failed before it began"
            raise BatchyardError(f"{name} {what}. Make it with `pulumi preview --json > FILE`.") from None

    @classmethod
    def _from_json(cls, data: _Json) -> Self:
        if not data.keys() & _KEYS_OF_A_PREVIEW:
            # `read` turns this into a message, like any other error that JSON of a wrong shape causes.
            raise ValueError
        steps = data.get("steps") or []
        diagnostics = data.get("diagnostics") or []
        return cls(
            stack=_stack_of([*steps, *diagnostics]),
            changes=_changes(steps),
            counts=data.get("changeSummary") or {},
            errors=_messages(diagnostics, "error"),
            warnings=_messages(diagnostics, "warning"),
            renewed_secrets=list(RenewedSecrets.records_in("\n".join(_messages(diagnostics, "info")))),
            refusals=_refusals(diagnostics),
            unchanged=[_change(_Urn.read(step["urn"]), [step]) for step in steps if step["op"] == "same"],
            config={key: str(text) for key, text in (data.get("config") or {}).items()},
        )

    @property
    def lists_everything(self) -> bool:
        """Tells whether the preview has a step for every unchanged resource too, as it does with `--show-sames`."""
        return len(self.unchanged) >= self.counts.get("same", 0)

    @property
    def location(self) -> str:
        """Returns the region that the config sets, or an empty string."""
        return self.config.get("azure-native:location", "")

    def of(self, *kinds: str) -> list[Change]:
        """Returns the changes to resources of these kinds, in the order of their names."""
        return sorted((change for change in self.changes if change.kind in kinds), key=lambda change: change.name)

    def by_environment(self) -> dict[str, Self]:
        """Returns a preview for each environment that has changes, with only its own changes and refusals."""
        changes: dict[str, list[Change]] = {}
        for change in self.changes:
            changes.setdefault(change.environment, []).append(change)
        parts = {}
        for name in sorted(changes):
            refusals = [refusal for refusal in self.refusals if refusal.environment == name]
            parts[name] = replace(self, changes=changes[name], refusals=refusals)
        return parts


@dataclass(frozen=True)
class _Urn:
    """The parts of a URN, which Pulumi writes as `urn:pulumi:STACK::PROJECT::PARENT_TYPE$TYPE::NAME`."""

    stack: str
    types: list[str]
    name: str

    @classmethod
    def read(cls, text: str) -> Self:
        start, _, types, name = text.split("::", 3)
        return cls(start.rpartition(":")[2], types.split("$"), name)


def _stack_of(entries: Sequence[_Json]) -> str:
    for entry in entries:
        if entry.get("urn"):
            return _Urn.read(entry["urn"]).stack
    return ""


def _changes(steps: Sequence[_Json]) -> list[Change]:
    steps_by_urn: dict[str, list[_Json]] = {}
    for step in steps:
        if step["op"] not in _STEPS_THAT_CHANGE_NOTHING:
            steps_by_urn.setdefault(step["urn"], []).append(step)
    return [_change(_Urn.read(urn), own_steps) for urn, own_steps in steps_by_urn.items()]


def _change(urn: _Urn, steps: Sequence[_Json]) -> Change:
    old = _first_state(steps, "oldState")
    new = _first_state(steps, "newState")
    old_outputs = old.get("outputs") or {}
    return Change(
        kind=kind_of(urn.types),
        name=urn.name,
        old=_inputs_of(old),
        new=_inputs_of(new),
        is_replaced=any("replace" in step["op"] for step in steps),
        drift=old_outputs.get("drift"),
        sources=_sources(new),
        environment=environment_among(urn.types),
        old_sources=_sources(old),
        token=urn.types[-1],
        is_foreign=is_foreign(urn.types),
        parent=_parent_name(new or old),
        is_for_a_pool=_has_a_pools_principal(new),
    )


def _parent_name(state: _Json) -> str:
    return _Urn.read(state["parent"]).name if state.get("parent") else ""


def _has_a_pools_principal(state: _Json) -> bool:
    dependencies = state.get("propertyDependencies") or {}
    return any(is_pools_identity(_Urn.read(urn).types) for urn in dependencies.get("principalId") or ())


def _sources(state: _Json) -> dict[str, str]:
    dependencies = state.get("propertyDependencies") or {}
    return {key: _Urn.read(urns[0]).name for key, urns in dependencies.items() if urns}


def _refusals(diagnostics: Sequence[_Json]) -> list[Refusal]:
    urns = [_Urn.read(each["urn"]) for each in diagnostics if each.get("urn") and _severity(each) == "error"]
    return [Refusal(kind_of(urn.types), urn.name, environment_among(urn.types)) for urn in urns]


def _first_state(steps: Sequence[_Json], key: str) -> _Json:
    """Returns an empty state if no step has one under this key."""
    return next((step[key] for step in steps if step.get(key)), {})


def _inputs_of(state: _Json) -> Inputs | None:
    if not state:
        return None
    return state.get("inputs") or {}


def _messages(diagnostics: Sequence[_Json], severity: str) -> list[str]:
    """Returns each message of this severity once, without what Pulumi puts around it."""
    messages = []
    for diagnostic in diagnostics:
        if _severity(diagnostic) != severity:
            continue
        text = _COLOUR_OR_SEVERITY.sub("", diagnostic["message"]).strip()
        text = _EXCEPTION_PREFIX.sub("", text)
        if text and not _NOISE.search(text):
            messages.append(text)
    return list(dict.fromkeys(messages))


def _severity(diagnostic: Mapping[str, str]) -> str:
    """Returns the true severity of one of Pulumi's messages.

    Whatever a dynamic provider logs has the severity `info#err`, and its warnings say so in their text.
    """
    if diagnostic["severity"] == "info#err" and diagnostic["message"].startswith("warning: "):
        return "warning"
    return diagnostic["severity"].partition("#")[0]
