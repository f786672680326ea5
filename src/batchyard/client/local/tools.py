"""Finds out which programs and Python packages this machine has, and which versions batchyard needs.

A function that asks a program returns None if the program is missing or fails.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from batchyard.client.local.programs import find_program, program_environment
from batchyard.stackfile.pulumi_yaml import YamlProblem, read_document

_TIMEOUT_SECONDS = 120
_PRINT_VERSIONS = """
import json, platform, sys
from importlib import metadata
versions = {"python": platform.python_version()}
for name in sys.argv[1:]:
    try:
        versions[name] = metadata.version(name)
    except metadata.PackageNotFoundError:
        versions[name] = None
print(json.dumps(versions))
"""


def output_of(program: str, *arguments: str) -> str | None:
    """Runs a program and returns what it printed, or None if it is missing or fails."""
    path = find_program(program)
    if path is None:
        return None
    try:
        result = subprocess.run(
            [path, *arguments],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=program_environment(),
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    if result.returncode != 0:
        return None
    return result.stdout.decode(errors="replace").strip()


def json_of(program: str, *arguments: str) -> dict[str, Any] | None:
    """Runs a program and returns the JSON object that it printed, or None if there is none."""
    output = output_of(program, *arguments)
    if output is None:
        return None
    try:
        value = json.loads(output)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def pulumi_version() -> str | None:
    version = output_of("pulumi", "version")
    return version.removeprefix("v") if version else None


def azure_cli_version() -> str | None:
    versions = json_of("az", "version", "--output", "json") or {}
    return versions.get("azure-cli")


def azure_cli_subscription() -> str | None:
    account = json_of("az", "account", "show", "--output", "json") or {}
    return account.get("id")


def project_python(project: Path) -> Path:
    """Returns the interpreter of the virtual environment that Pulumi.yaml names, or else the one that is running."""
    try:
        environment = read_document(project / "Pulumi.yaml").value["runtime"]["options"]["virtualenv"]
    except (YamlProblem, KeyError, TypeError):
        return Path(sys.executable)
    interpreter = "Scripts/python.exe" if os.name == "nt" else "bin/python"
    return project / str(environment) / interpreter


def package_versions(python: Path, packages: Sequence[str]) -> dict[str, Any] | None:
    """Asks a Python interpreter for the versions of these packages.

    A package that is not installed has the version None. The interpreter's own version has the key `python`.
    """
    return json_of(str(python), "-c", _PRINT_VERSIONS, *packages)


def required_versions() -> dict[str, str]:
    """Returns the bounds that batchyard puts on each of its dependencies, such as `<17,>=16`."""
    bounds = {}
    for requirement in metadata.requires("batchyard") or []:
        # A requirement with a semicolon belongs to an extra, and is left out.
        match = re.fullmatch(r"(?P<package>[\w.-]+)(?P<bounds>[^;]*)", requirement)
        if match:
            bounds[match["package"]] = match["bounds"]
    return bounds
