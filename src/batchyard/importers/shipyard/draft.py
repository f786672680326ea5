"""The stack config as it is being put together, and what the user must still supply."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from batchyard.importers.config import LONGEST_NAME, Config, Place, slug, unique
from batchyard.importers.shipyard.reading import Folder
from batchyard.importers.shipyard.source import PLACEHOLDER, Node
from batchyard.spec.secret_text import looks_secret
from batchyard.spec.values import FILL_IN

_LONGEST_VARIANT = 16
"""A name that is taken gets at most this many characters of its file's variant added. See `variant_of`."""
_ROOM_FOR_VARIANT = 20
"""Such a name first leaves this many characters free: for a dash, the variant, and any number that `unique` adds."""


@dataclass
class Draft:
    """The stack config while the import puts it together."""

    folder: Folder
    today: date
    root: Path
    """The paths of local files in the output start at this folder."""
    config: Config = field(default_factory=dict)
    """These sections are written in the namespace `batchyard:`."""
    azure: Config = field(default_factory=dict)
    """These settings are written in the namespace `azure-native:`."""
    secrets: dict[str, Node] = field(default_factory=dict)
    """This maps each secret's name to the node where the user finds its value. The output never holds that value."""
    gaps: dict[str, tuple[Node, str]] = field(default_factory=dict)
    """A gap is something that the user must fill in. This maps a node's `place` to that node and the advice for it."""
    places: dict[Node, list[Place]] = field(default_factory=dict)
    """This maps each of Shipyard's pools, jobs, tasks and shared sections to the config's entries that it became."""

    @property
    def credentials(self) -> Node:
        return self.folder.one("credentials")["credentials"]

    @property
    def resources(self) -> Node:
        return self.folder.one("config")["global_resources"]

    @property
    def shipyard_settings(self) -> Node:
        return self.folder.one("config")["batch_shipyard"]

    @property
    def remote_fs(self) -> Node:
        return self.folder.one("fs")["remote_fs"]

    @property
    def slurm(self) -> Node:
        return self.folder.one("slurm")["slurm"]

    def section(self, *path: str) -> Config:
        """Returns the map at this path of the config, and adds it if it is not there yet."""
        section = self.config
        for key in path:
            section = section.setdefault(key, {})
        return section

    def became(self, source: Node, *place: str) -> None:
        """Records the entry that a node went into. Comments on what the node has lost are written above that entry."""
        self.places.setdefault(source, []).append(place)

    def secret(self, name: str, source: Node) -> Config:
        """Returns a reference to a secret of the stack. A node that is used twice makes one secret."""
        earlier_name = next((key for key, node in self.secrets.items() if node.place == source.place), None)
        name = earlier_name or unique(slug(name).lower(), self.secrets)
        self.secrets[name] = source.read()
        return {"secret": name}

    def gap(self, source: Node, advice: str) -> str:
        """Records something to fill in, and returns the comment that says so. `advice` completes "Fill in …"."""
        self.gaps[source.place] = (source, advice)
        return f"FILL IN: {advice}"

    def holds_credential(self, text: str) -> bool:
        return any(credential in text for credential in self.folder.credentials)

    def environment(self, variables: Node) -> Config:
        """Converts a map of environment variables. It leaves out invalid names, and makes secrets of credentials."""
        env: Config = {}
        for name, node in variables.children.items():
            if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
                node.unsupported("A variable's name is letters, digits and _. Set this one with `env` in the command.")
            elif looks_secret(name, node.text) or self.holds_credential(node.text):
                env[name] = self.secret(name, node)
                node.changed("It looks like a credential, so it becomes a secret of the stack, which you set.")
            else:
                env[name] = node.text
        return env


def text_with_fill_ins(source: Node) -> str:
    """Reads the node's text, with batchyard's word for something to fill in where it has a placeholder."""
    return PLACEHOLDER.sub(FILL_IN, source.text).strip()


def variant_of(source: Node) -> str:
    """Returns what follows `jobs` or `pool` in the name of the node's file, such as `gpu` for pool-gpu.yaml."""
    return re.sub(r"(?i)^(jobs|pool)s?", "", Path(source.file).stem).strip("-_.")


def config_name(source: Node, fallback: str, taken: Collection[str], longest: int = LONGEST_NAME) -> str:
    """Turns one of Shipyard's ids into a key of the config. If that is taken, the variant of its file is added.

    `fallback` stands in for an id that is missing or still holds a placeholder.
    """
    name = slug(source.filled_in_text, longest) if source.filled_in_text else fallback
    # Unlike `in`, `unique` ignores letter case, as Azure does.
    is_taken = unique(name, taken) != name
    if is_taken:
        with_variant = f"{name[: longest - _ROOM_FOR_VARIANT]}-{variant_of(source)[:_LONGEST_VARIANT]}"
        name = unique(slug(with_variant, longest), taken)
        source.changed(f"Another has this id, so this one is called {name}.")
    elif name != source.text:
        source.changed(f"It is called {name}, which is a valid name.")
    return name
