"""What became of every key that an import was given, and what is left to do."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

Status = Literal["mapped", "changed", "unsupported"]
"""A mapped key is carried over as it was, a changed one with a difference, and an unsupported one not at all."""


class KeyOutcome(NamedTuple):
    """What became of the key at `path` in one of the imported files."""

    file: str
    path: str
    status: Status
    note: str


class Gap(NamedTuple):
    """A key for which the user must fill something in."""

    file: str
    path: str
    note: str


@dataclass(frozen=True)
class Report:
    """The report of one import."""

    keys: Sequence[KeyOutcome]
    gaps: Sequence[Gap]
    secrets: dict[str, str]
    """This maps the name of each secret to the place in the imported files that its value is to be taken from."""
    unread: Sequence[str] = ()
    """These files of a Shipyard folder were passed over."""

    def commands(self, output: Path) -> dict[str, str]:
        """Returns the command that sets each secret in the stack file `output`, by the secret's name.

        A command has no value in it. Pulumi asks for that, which keeps it out of the shell's history.
        """
        file = shlex.quote(str(output))
        return {
            name: f"pulumi config set --secret --path batchyard:secrets.{name} --config-file {file}"
            for name in self.secrets
        }

    def as_json(self, output: Path) -> dict[str, Any]:
        commands = self.commands(output)
        return {
            "keys": [key._asdict() for key in self.keys],
            "fillIn": [gap._asdict() for gap in self.gaps],
            "secrets": [
                {"name": name, "source": place, "command": commands[name]} for name, place in self.secrets.items()
            ],
            "unreadFiles": list(self.unread),
            "output": str(output),
        }

    def as_text(self, output: Path) -> str:
        sections = {status.capitalize(): list(self._lines(status)) for status in ("mapped", "changed", "unsupported")}
        sections["Not read, since they are none of Shipyard's six kinds of file"] = list(self.unread)
        sections["To fill in"] = [f"{gap.file}: {gap.path}\n      {gap.note}" for gap in self.gaps]
        sections["Secrets to set"] = [
            f"{line}   # from {self.secrets[name]}" for name, line in self.commands(output).items()
        ]
        counts = Counter(key.status for key in self.keys)
        summary = (
            f"{counts['mapped']} keys mapped, {counts['changed']} changed and {counts['unsupported']} unsupported."
        )
        parts = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
        return "\n\n".join([*parts, f"Wrote {output}: {summary}"])

    def _lines(self, status: str) -> Iterator[str]:
        """Yields the lines for the keys with this status. Keys that have the same note stand together."""
        places_by_note: dict[str, list[str]] = {}
        for key in self.keys:
            if key.status == status:
                places_by_note.setdefault(key.note, []).append(f"{key.file}: {key.path}")
        for note, places in places_by_note.items():
            if status == "mapped":
                # Such a note is short: it only names the key of the new config.
                yield from (f"{place} -> {note}" for place in places)
            else:
                yield from places
                yield f"    {note}"
