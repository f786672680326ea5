"""A node that cannot be provisioned comes up in the state `unusable`, with an error that says why."""

from batchyard.sandbox.readings.nodes import REFUSED_NODE_ERROR
from batchyard.sandbox.world import World


class Unusable(Exception):
    """A node cannot be provisioned. The code and the message become the node's error."""

    def __init__(self, code: str, message: str, **details: str) -> None:
        pairs = [{"name": name, "value": value} for name, value in details.items()]
        self.error = {"code": code, "message": message, "errorDetails": pairs}


def identity_refused(world: World, code: str, message: str, cause: str, **details: str) -> Unusable:
    """Builds the error of a node whose identity was refused by a registry, a vault or a storage account.

    It is an open question whether Batch passes on the `cause`, so the fault script's reading decides that.
    """
    if world.reading(REFUSED_NODE_ERROR) == "detailed":
        details["Message"] = cause
    return Unusable(code, message, **details)
