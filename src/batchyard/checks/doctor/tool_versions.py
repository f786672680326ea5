"""Judges the versions of the programs and packages that a deploy runs."""

import re
from collections.abc import Iterator, Mapping

from batchyard.checks.doctor.diagnosis import Diagnosis

SDKS = ("pulumi", "pulumi-azure-native", "azure-batch", "azure-identity", "azure-storage-blob")
_PYTHON = ">=3.11"
_PULUMI_CLI = ">=3.125,<4"
_SOUND_PULUMI_CLI = ">=3.131"
"""An earlier one can spoil the state when it resumes a replacement that deletes first (pulumi/pulumi#17146)."""
_AZURE_CLI = ">=2.37,<3"
"""azure-native demands these versions of the Azure CLI when it signs in with it."""


def _numbers(version: str) -> tuple[int, ...]:
    """Returns the first dotted number in the text, so that `v3.2.1-alpha.4` gives 3, 2 and 1."""
    dotted = re.search(r"\d+(\.\d+)*", version)
    if dotted is None:
        return ()
    return tuple(int(number) for number in dotted[0].split("."))


def is_within(version: str, bounds: str) -> bool:
    """Tells whether a version is within bounds that are written as in a requirement, such as `>=3.29,<4`."""
    numbers = _numbers(version)
    lower_bounds = [_numbers(bound) for bound in re.findall(r">=\s*([\d.]+)", bounds)]
    upper_bounds = [_numbers(bound) for bound in re.findall(r"<\s*([\d.]+)", bounds)]
    return all(numbers >= bound for bound in lower_bounds) and all(numbers < bound for bound in upper_bounds)


def _judge(name: str, version: str | None, bounds: str, fix: str) -> Diagnosis:
    if version is None:
        return Diagnosis("tools", "error", f"{name} is not installed, or does not run.", fix)
    if not is_within(version, bounds):
        return Diagnosis("tools", "error", f"{name} is {version}, and must be {bounds}.", fix)
    return Diagnosis("tools", "ok", f"{name} {version}.")


def judge_pulumi(version: str | None) -> Diagnosis:
    if version and is_within(version, _PULUMI_CLI) and not is_within(version, _SOUND_PULUMI_CLI):
        message = f"The Pulumi CLI {version} can spoil the state when it resumes the failed roll of a fixed poolId."
        return Diagnosis("tools", "warning", message, f"Install a Pulumi CLI {_SOUND_PULUMI_CLI}.")
    return _judge("The Pulumi CLI", version, _PULUMI_CLI, "Install a current one, or run `batchyard sandbox setup`.")


def judge_azure_cli(version: str | None) -> Diagnosis:
    fix = "Install a current one, or sign in another way with the ARM_* variables."
    return _judge("The Azure CLI", version, _AZURE_CLI, fix)


def judge_python(versions: Mapping[str, str | None], bounds: Mapping[str, str], python: str) -> Iterator[Diagnosis]:
    """Judges the interpreter at the path `python`, and its packages.

    `versions` has what is installed there, and `bounds` has what batchyard requires of each package.
    """
    yield _judge("Python", versions["python"], _PYTHON, f"Make the environment of {python} again, with a newer Python.")
    fix = f"Correct requirements.txt if it pins another, and run: {python} -m pip install -r requirements.txt"
    packages = [_judge(name, versions[name], bounds.get(name, ""), fix) for name in ("batchyard", *SDKS)]
    problems = [package for package in packages if package.status != "ok"]
    if problems:
        yield from problems
    else:
        listed = ", ".join(package.message.rstrip(".") for package in packages)
        yield Diagnosis("tools", "ok", f"{listed}.")
