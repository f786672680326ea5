"""Shipyard's files as a tree that remembers which keys were read, and what became of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from batchyard.errors import BatchyardError
from batchyard.importers.report import Status
from batchyard.importers.shipyard.keys import Key
from batchyard.spec.base import suggest

PLACEHOLDER = re.compile(r"<[A-Za-z][^<>|&;\n]{2,}(?<! )>(?!\w)")
"""Shipyard's recipes have texts such as `<batch account name>` where their user must fill something in. The
pattern does not match a shell's redirections, as in `sort <in.txt >out.txt` or `sort <in.txt>out.txt`."""
_UNUSED = "It has no effect with the other imported settings."
"""The report has this note for a key that could have been carried over, and that the importer never read."""


class Verdict(NamedTuple):
    """A verdict says what became of a key in the import."""

    status: Status
    note: str
    is_partial: bool = False
    """The key was changed in a way that loses some of its meaning, so a person should look."""


@dataclass(eq=False)
class Node:
    """A node is one key or list item of a file. An absent key is an empty node, so that any path can be followed.

    The methods `changed`, `partly_kept` and `unsupported` each give the node that verdict, with a note for the report.

    `text`, `texts`, `number`, `is_on`, `is_off` and `filled_in_text` all mark the node as read, and the report then
    counts it as carried over. To look at a node without that, test its truth or take its `value`.
    """

    file: str
    path: str
    line: int
    key: Key | None = None
    """This is the node's entry in keys.yaml, or None if Shipyard has no such key."""
    parent: "Node | None" = None
    name: str = ""
    value: str | None = None
    """A scalar has the text that was typed, except that a boolean is `true` or `false`."""
    is_text: bool = True
    """This is false for a scalar that YAML reads as a number or a boolean."""
    children: dict[str, "Node"] = field(default_factory=dict)
    items: list["Node"] = field(default_factory=list)
    was_read: bool = False
    verdict: Verdict | None = None
    """This overrides the status in keys.yaml. Of the keys inside this node, it holds only for those that have no
    verdict of their own, and that keys.yaml calls `mapped` or `changed`."""

    def __getitem__(self, name: str) -> "Node":
        if name in self.children:
            return self.children[name]
        return Node(self.file, f"{self.path}.{name}".lstrip("."), self.line, name=name)

    def __iter__(self) -> Iterator["Node"]:
        """Yields a list's items or a map's entries, but none that is empty or that Shipyard does not know."""
        return (inner for inner in (*self.items, *self.children.values()) if inner and inner.key)

    def __bool__(self) -> bool:
        """Tells whether the node asks for something. A flag that is off does not, since that is its default."""
        if self.value is None:
            return any(True for _ in self)
        if self.key and self.key.kind == "flag" and self.value == "false":
            return False
        return self.value != ""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}: {self.path}".removesuffix(": ")

    def read(self) -> "Node":
        """Marks this node and all inside it as carried over, and returns it."""
        for node in self.walk():
            node.was_read = True
        return self

    @property
    def text(self) -> str:
        return self.read().value or ""

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.read()]

    @property
    def number(self) -> int | None:
        return int(self.text) if self.text else None

    @property
    def is_on(self) -> bool:
        return self.text == "true"

    @property
    def is_off(self) -> bool:
        """Tells whether the key is set to false. An absent key is neither on nor off."""
        return self.text == "false"

    @property
    def filled_in_text(self) -> str:
        """Returns the text, or "" if it still holds a placeholder."""
        return "" if PLACEHOLDER.search(self.text) else self.text.strip()

    def changed(self, note: str) -> None:
        self.verdict = Verdict("changed", note)

    def partly_kept(self, note: str) -> None:
        self.verdict = Verdict("changed", note, is_partial=True)

    def unsupported(self, note: str) -> None:
        self.verdict = Verdict("unsupported", note)

    def forget_verdicts(self) -> None:
        for node in self.walk():
            node.verdict = None

    def fail(self, message: str, fix: str) -> NoReturn:
        raise BatchyardError(f"{self.place}: {message} {fix}")

    def walk(self) -> Iterator["Node"]:
        yield self
        for inner in (*self.items, *self.children.values()):
            yield from inner.walk()

    def leaves(self) -> Iterator["Node"]:
        """Yields the keys that the report lists. A list of scalars counts as one key."""
        branches = [*self.children.values(), *(item for item in self.items if item.children)]
        is_whole_file = self.parent is None
        if not branches and not is_whole_file:
            yield self
        for branch in branches:
            yield from branch.leaves()

    def judged_section(self) -> "Node | None":
        """Returns this node if it has a verdict, and otherwise its nearest ancestor that has one."""
        node: Node | None = self
        while node is not None and not node.verdict:
            node = node.parent
        return node

    @property
    def is_unused(self) -> bool:
        """Says whether the key could have been carried over, but nothing needed it."""
        return self.outcome().note == _UNUSED

    def outcome(self) -> Verdict:
        """Returns the verdict for the report, once the draft is complete.

        Unless the importer has given one, it follows from the key's status, which the top of keys.yaml explains.
        """
        if self.key is None:
            return Verdict("unsupported", self._unknown_key_note())
        if self.verdict:
            return self.verdict
        is_used_as_empty_text = self.was_read and self.value == ""
        if not self and not is_used_as_empty_text:
            return Verdict("mapped", "It is empty or off, so there is nothing to carry over.")

        status = self.key.status
        note = self.key.note
        if status == "unsupported":
            return Verdict("unsupported", note)
        if status == "lost":
            return Verdict("changed", note, is_partial=True)
        if status == "replaced":
            return Verdict("changed", note)
        # A section's verdict is only for the keys that would otherwise have been carried over.
        section = self.judged_section()
        if section is not None and section.verdict and status in ("mapped", "changed"):
            return section.verdict
        if not self.was_read:
            return Verdict("unsupported", _UNUSED)
        return Verdict("mapped" if status == "mapped" else "changed", note)

    def _unknown_key_note(self) -> str:
        """Returns the note for a key that Shipyard does not have.

        Everything inside an unknown key is unknown too, so the note names the outermost one.
        """
        outermost = self
        while outermost.parent is not None and outermost.parent.key is None:
            outermost = outermost.parent
        note = f"Shipyard has no key {outermost.name} here."
        section = outermost.parent
        known_names = section.key.children if section is not None and section.key else {}
        hint = suggest(outermost.name, known_names)
        # Without a close match, the hint would list every key of the section.
        has_close_match = hint.startswith("Did")
        if has_close_match:
            return f"{note} {hint}"
        return note
