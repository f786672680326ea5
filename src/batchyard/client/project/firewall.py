"""Lists what a firewall must let out for a stack file."""

from pathlib import Path
from typing import Any, NamedTuple

from batchyard.client.project.whole_stack import read_whole_stack
from batchyard.plan.network.egress import openings

_ABOUT_THE_WAY_OUT = ("no-way-out", "private-account")
"""These rules say that nodes cannot reach something, which is just when their owner needs the list."""


class FirewallList(NamedTuple):
    """The destinations that a stack's machines need."""

    rows: list[dict[str, Any]]
    unread_paths: list[str]
    """Only Pulumi can read these parts of the config, so their hosts may be missing or wrong."""
    existing_pools: list[str]
    """The config does not say what the nodes of these pools need."""


def list_openings(file: Path) -> FirewallList:
    stack = read_whole_stack(file, "destinations", also_tolerated=_ABOUT_THE_WAY_OUT)
    rows = [
        {"destination": each.destination, "port": each.port, "why": each.reasons, "neededBy": each.needed_by}
        for each in openings(stack.spec, stack.location)
    ]
    return FirewallList(rows, list(stack.unread_paths), sorted(stack.spec.existing_pools))
