"""A stack's config before it is parsed, with the rules about its keys and text.

A preview builds it from what Pulumi passes in, and `batchyard check` builds it from the stack file.
"""

import dataclasses
import difflib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from batchyard.checks import without_ignored
from batchyard.checks.rules.secrets import is_placeholder_guid
from batchyard.findings import Finding, Severity
from batchyard.spec import StackSpec
from batchyard.spec.secret_refs import SET_A_SECRET
from batchyard.spec.secret_text import looks_secret
from batchyard.stackfile.pulumi_yaml import Entry
from batchyard.stackfile.stack_file import DEFAULTS, NAMESPACE, StackFile, is_encrypted, walk

_SECRETS = f"{NAMESPACE}secrets"
_TEXT_KEYS = {"env", "sweep", "command", "commands", "metadata", "labels", "options", "tags", "prefix", "path", "blob"}
"""Under these keys, at any depth, every number that YAML has rewritten is reported, since text was meant.

Elsewhere the key may take a number, for which 0.50 and 0.5 are the same.
"""
_MAPS_OF_VALUES = ("env", "tags", "metadata", "labels", "options", "extraConfig", "families", "product", "zip")
"""An entry of these maps must have a value, so leaving it empty can only mean its removal."""
_FREE_FORM_KEYS = frozenset({"overrides", "settings", "protectedSettings"})
"""Under these keys, at any depth, null is a value like any other."""
_DATE_KEYS = ("expires", "start", "end")
_ID_SETTINGS = ("azure-native:subscriptionId", "azure-native:tenantId", "azure-native:clientId")
_SET_EACH = "Set each with `pulumi config set --secret --path batchyard:secrets.NAME`."


@dataclass(frozen=True)
class RawConfig:
    """A stack's settings as Pulumi passes them on, before they are parsed."""

    values: Mapping[str, Any] = dataclasses.field(repr=False)
    """This holds every setting by its full key, such as `batchyard:pools` or `azure-native:location`."""
    encrypted: Collection[str]
    """These keys hold an encrypted value somewhere. Pulumi hands that over as plain text, and flags only the key."""
    project: str
    source: StackFile | None
    """The stack file, if it could be read, gives findings their lines and shows how each value was typed."""

    @property
    def secrets(self) -> Mapping[str, Any]:
        secrets = self.values.get(_SECRETS)
        return secrets if isinstance(secrets, dict) else {}

    @property
    def sections(self) -> dict[str, Any]:
        """Returns the `batchyard:` namespace without its secrets, merged over `batchyard:defaults`."""
        own = {key.removeprefix(NAMESPACE): value for key, value in self.values.items() if _is_section(key)}
        defaults = own.pop(DEFAULTS, None)
        # Defaults that hold an encrypted value are not merged, or it would reach a section that is parsed.
        if not isinstance(defaults, dict) or f"{NAMESPACE}{DEFAULTS}" in self.encrypted:
            return own
        return dict(_merged(defaults, own))

    @property
    def withheld(self) -> set[str]:
        """Returns the sections that hold an encrypted value. They are not parsed, so that no error can show it."""
        return {key.removeprefix(NAMESPACE) for key in self.encrypted if _is_section(key)}

    @property
    def location(self) -> str | None:
        location = self.values.get("azure-native:location") or os.environ.get("ARM_LOCATION")
        return str(location) if location else None

    def findings(self) -> Iterator[Finding]:
        """Yields the problems that can be seen without parsing the sections."""
        for key in sorted(self.withheld):
            yield Finding("misplaced-secret", key, "This holds an encrypted value.", SET_A_SECRET)
        if not self.location:
            fix = "Run: pulumi config set azure-native:location swedencentral"
            yield Finding("missing-key", "azure-native:location", "No Azure region is set.", fix)
        if not isinstance(self.values.get(f"{NAMESPACE}{DEFAULTS}") or {}, dict):
            yield Finding("wrong-type", DEFAULTS, "This must be a map of sections.", "Put `pools:` and so on under it.")
        yield from self._placeholder_ids()
        yield from self._plain_secrets()
        yield from self._misplaced_sections()

    def finish(self, findings: Iterable[Finding], ignored: Collection[str]) -> list[Finding]:
        """Makes the final list from the parser's and the rules' findings.

        It adds this config's own, drops repeats and ignored rules, places each in its file, and puts errors first.
        """
        all_findings = [*self.findings(), *findings]
        reported_paths = {finding.path for finding in all_findings}
        all_findings += [finding for finding in self._altered_text() if finding.path not in reported_paths]
        distinct = dict.fromkeys(all_findings)
        placed = [self.placed(finding) for finding in without_ignored(distinct, ignored)]
        # "error" sorts before "warning".
        return sorted(
            placed, key=lambda finding: (finding.severity, finding.file or "", finding.line or 0, finding.path)
        )

    def placed(self, finding: Finding) -> Finding:
        """Gives a finding its file and line, and takes its value out if that could be a credential."""
        if _may_show_credential(finding):
            finding = dataclasses.replace(finding, value=None)
        if self.source is None:
            return finding
        file, line = self.source.locate(finding.path)
        return dataclasses.replace(finding, file=os.path.relpath(file), line=line)

    def _placeholder_ids(self) -> Iterator[Finding]:
        for key in _ID_SETTINGS:
            value = str(self.values.get(key) or "")
            if key not in self.encrypted and is_placeholder_guid(value):
                yield Finding("placeholder-id", key, "This id is a placeholder.", "Give your own.", value, "warning")

    def _plain_secrets(self) -> Iterator[Finding]:
        if not isinstance(self.values.get(_SECRETS) or {}, dict):
            yield Finding("wrong-type", "secrets", "This must be a map of names to secrets.", _SET_EACH)
        elif self.secrets and _SECRETS not in self.encrypted:
            yield Finding("plain-secret", "secrets", "These values are not encrypted.", _SET_EACH)
        else:
            # Pulumi flags the whole map if any value in it is encrypted. Only the file shows which ones are.
            written = self._secrets_as_written()
            for name, value in self.secrets.items():
                if name in written and not is_encrypted(written[name]):
                    yield Finding("plain-secret", f"secrets.{name}", "This value is not encrypted.", _SET_EACH)
                elif name not in written and not isinstance(value, str):
                    yield Finding("wrong-type", f"secrets.{name}", "This must be encrypted text.", _SET_EACH)

    def _secrets_as_written(self) -> Mapping[str, Entry]:
        """Returns the file's entry for each secret. There are none if the whole map is encrypted as one value."""
        if self.source is None:
            return {}
        setting = self.source.settings.get(_SECRETS)
        if setting is None or is_encrypted(setting.entry):
            return {}
        return setting.entry.children

    def _misplaced_sections(self) -> Iterator[Finding]:
        """Finds sections outside the namespace. Ignoring a misspelt `batchyrd:pools` would delete every pool.

        A bare `pools` is found too, which Pulumi puts in the namespace of the project.
        """
        sections = {field.alias for field in StackSpec.model_fields.values()} | {DEFAULTS}
        for key in self.values:
            namespace, _, section = key.partition(":")
            is_typo = bool(difflib.get_close_matches(f"{namespace.lower()}:", [NAMESPACE], cutoff=0.8))
            if section in sections and not key.startswith(NAMESPACE) and (is_typo or namespace == self.project):
                # In the project's namespace, a name such as `tags` or `network` may be meant for the user's own
                # program. So only the sections that are unmistakably batchyard's are errors there.
                severity: Severity = "error" if is_typo or section in ("pools", "jobs", "schedules") else "warning"
                message = "batchyard reads only its own namespace."
                fix = f"Did you mean {NAMESPACE}{section}?"
                yield Finding("wrong-namespace", key, message, fix, severity=severity)

    def _altered_text(self) -> Iterator[Finding]:
        """Finds values that YAML has changed: 3.10 arrives as 3.1, 0750 as 488, and a date as Go prints it.

        Only the file still shows what was typed.
        """
        if self.source is None:
            return
        for key, setting in self.source.settings.items():
            if not _is_section(key):
                continue
            for full_path, entry in walk(setting.entry, key.removeprefix(NAMESPACE)):
                path = full_path.removeprefix(f"{DEFAULTS}.")
                for name, key_entry in entry.keys.items():
                    if key_entry.typed:
                        yield _quote_it(f"{path}.{name}", key_entry)
                if entry.typed and _was_meant_as_text(path, entry.typed, entry.content):
                    yield _quote_it(path, entry)


def _is_section(key: str) -> bool:
    return key.startswith(NAMESPACE) and key != _SECRETS


def _quote_it(path: str, entry: Entry) -> Finding:
    return Finding("quote-it", path, f"YAML turns this into {entry.content}.", "Quote it.", entry.typed)


def _was_meant_as_text(path: str, typed: str, passed_on: object) -> bool:
    """Tells whether it matters that Pulumi passes a number or date on in another form than it was typed."""
    steps = re.split(r"[.\[]", path)
    # A rewritten value that arrives as text was a date. Only the keys that take a date can read Go's form of it.
    if isinstance(passed_on, str) and steps[-1] not in _DATE_KEYS:
        return True
    # A leading zero makes a number octal, which changes its value unless it is below 8.
    if re.fullmatch(r"0[0-7]+", typed) and int(typed) != passed_on:
        return True
    return any(step in _TEXT_KEYS for step in steps)


def _may_show_credential(finding: Finding) -> bool:
    text = _unquoted(finding.value or "")
    # A map that is shown may hold a credential under one of its keys.
    if re.search(r'(?i)"\w*(pass\w*|token|key)": "', text):
        return True
    # An unknown key may be a misspelling of `password`, `secret` or `token`, so their first letters are enough.
    last_key = finding.path.rpartition(".")[2]
    if finding.rule == "unknown-key" and re.search("(?i)pas|sec|tok|key|sas", last_key):
        return True
    # The value of `secret-not-set` is only the secret's name.
    return finding.rule != "secret-not-set" and looks_secret(finding.path, text)


def _unquoted(shown: str) -> str:
    """Returns a finding's value, which is shown as JSON, without JSON's quotes if it is a string."""
    try:
        value = json.loads(shown)
    except ValueError:
        return shown
    return value if isinstance(value, str) else shown


def _merged(defaults: Any, own: Any, path: tuple[str, ...] = ()) -> Any:
    """Merges the stack's own maps over the defaults, and sorts them by key, as Pulumi does with any map."""
    if not isinstance(defaults, dict) or not isinstance(own, dict):
        return own
    merged = dict(defaults)
    for key, value in own.items():
        if value is None and key in defaults and _is_removable(defaults[key], path):
            del merged[key]
        else:
            merged[key] = _merged(defaults.get(key), value, (*path, key))
    return dict(sorted(merged.items()))


def _is_removable(default: Any, path: tuple[str, ...]) -> bool:
    """Tells whether a stack removes this default, of the map at `path`, by leaving its key empty.

    Over a default such as `{}` or false, the empty key stays wherever it has a meaning of its own, since deployed
    stacks rely on that. `data:` declares a blob container, for one, and removing it would delete the container.
    """
    if default:
        return True
    is_in_map_of_values = bool(path) and path[-1] in _MAPS_OF_VALUES and _FREE_FORM_KEYS.isdisjoint(path)
    return is_in_map_of_values and isinstance(default, str | int | float)
