"""The command that prepares each node."""

from batchyard.spec.base import Model
from batchyard.spec.values import ExactText, Many, Retries, TextOrSecret, VariableName


class StartTaskSpec(Model):
    commands: Many[ExactText] = ()
    """Shell commands, run in order in one shell. The first failure stops them."""
    admin: bool = False
    """Run as root."""
    retries: Retries = 0
    """How often Batch runs it again after a failure; -1 for no limit."""
    env: dict[VariableName, TextOrSecret] = {}
    """Environment variables."""
