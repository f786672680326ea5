"""Makes a project whose program declares the same resources as a deployed stack, without any of batchyard's code."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from batchyard.sandbox.arm.types import args_class
from batchyard.sandbox.project import Sandbox
from batchyard.sdk_inputs import python_names
from benchmarks.deploying import project


@contextlib.contextmanager
def plain_project(source: Sandbox, *, with_dynamic: bool) -> Iterator[Sandbox]:
    """Gives the project, which is not deployed yet.

    :param with_dynamic: Each dynamic resource of the source becomes one that has no properties and does nothing.
    """
    with project() as sandbox:
        shutil.copy(Path(__file__).with_name("plain_program.py"), sandbox.project)
        (sandbox.project / "__main__.py").write_text("import plain_program\n\nplain_program.declare()\n")
        (sandbox.project / "resources.json").write_text(json.dumps(_listing(source, with_dynamic=with_dynamic)))
        yield sandbox


def _listing(source: Sandbox, *, with_dynamic: bool) -> list[dict[str, Any]]:
    """The stack's resources, with their order and the identities' generated ids as references."""
    state = json.loads(source.pulumi("stack", "export", "--show-secrets"))["deployment"]["resources"]
    generated = {
        each["outputs"]["principalId"]: {"$resource": each["urn"], "$output": "principal_id"}
        for each in state
        if each["type"].endswith(":UserAssignedIdentity")
    }
    listing = []
    for each in state:
        package, _, token = each["type"].partition(":")
        entry = {"urn": each["urn"], "type": each["type"], "after": each.get("dependencies", [])}
        if package == "azure-native":
            names = python_names(args_class(token))
            # A constructor's own first argument has this name.
            names |= {"resourceName": "resource_name_"} if "resourceName" in names else {}
            inputs = {names[key]: value for key, value in each["inputs"].items() if key in names}
            if principal := inputs.get("principal_id"):
                inputs |= {"principal_id": generated.get(principal, principal), "principal_type": "ServicePrincipal"}
            listing.append({**entry, "inputs": inputs})
        elif package == "pulumi-python" and with_dynamic:
            listing.append(entry)
    return listing
