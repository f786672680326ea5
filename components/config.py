"""Reads the stack's config, and keeps the values of secrets away from everything that could print them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pulumi

from batchyard.checks import check_config
from batchyard.checks.raw_config import RawConfig
from batchyard.checks.rules.monitoring import webhook_findings
from batchyard.components.certificates import certificate_from
from batchyard.components.findings import report_findings
from batchyard.components.stack_references import StackReferences
from batchyard.errors import BatchyardError
from batchyard.findings import Finding
from batchyard.spec import StackSpec
from batchyard.spec.base import Invalid
from batchyard.stackfile.pulumi_yaml import YamlProblem
from batchyard.stackfile.stack_file import StackFile, decoded


@dataclass(frozen=True)
class StackConfig:
    """A checked config with its region and secrets, from which an `Environment` is declared.

    `load_config` reads it from the stack, or a program makes its own.
    """

    spec: StackSpec
    location: str
    secrets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict, repr=False)
    placed: Callable[[Finding], Finding] = field(default=lambda finding: finding, repr=False)
    """A function that adds the stack's file and the line to a finding that is made after the config has been read."""


async def load_config() -> StackConfig:
    """Reads and checks the `batchyard:` config of the stack. It fails with one report of every problem."""
    raw = _raw_config()
    references = StackReferences()
    sections = {}
    for key, value in raw.sections.items():
        sections[key] = value if key in raw.withheld else await references.resolve(value, key)
    unresolved = {_section_of(finding) for finding in references.findings}
    # `check_config` skips these sections. Each holds an encrypted value or a reference that could not be resolved, and
    # has a finding for that already.
    withheld = {*raw.withheld, *unresolved}
    try:
        spec, findings = check_config(sections, raw.secrets.keys(), Path.cwd(), withheld, location=raw.location)
    except BatchyardError as error:
        raise pulumi.RunError(str(error)) from None
    findings = [*references.findings, *findings, *_certificate_findings(spec, raw.secrets)]
    findings += webhook_findings(spec, raw.secrets)
    report_findings(raw.finish(findings, spec.checks.ignore))
    # A missing region is one of the findings, so the report has failed the run without one.
    assert raw.location
    secrets = {name: pulumi.Output.secret(value) for name, value in raw.secrets.items()}
    return StackConfig(spec, raw.location, secrets, raw.placed)


def _raw_config() -> RawConfig:
    values = {key: decoded(text) for key, text in pulumi.runtime.get_config_env().items()}
    secret_keys = set(filter(pulumi.runtime.is_config_secret, values))
    try:
        file = StackFile.read(Path(f"Pulumi.{pulumi.get_stack()}.yaml"), Path.cwd())
    except YamlProblem:
        # The values come from Pulumi, which may have taken them from another file. Findings then have no lines.
        file = None
    return RawConfig(values, secret_keys, pulumi.get_project(), file)


def _section_of(finding: Finding) -> str:
    """Returns the first key of the finding's path, such as `pools` for `pools.cpu.vmSize`."""
    return re.split(r"[.\[]", finding.path)[0]


def _certificate_findings(spec: StackSpec, secrets: Mapping[str, Any]) -> Iterator[Finding]:
    """Reads each certificate that comes from secrets, and not from a vault, only to see whether it is valid.

    The rules of `check_config` cannot do that, since they see no secret's value.
    """
    for name, certificate in spec.certificates.items():
        try:
            if not certificate.vault_id:
                certificate_from(certificate, {key: str(value) for key, value in secrets.items()})
        except Invalid as problem:
            yield Finding("bad-certificate", f"certificates.{name}", problem.message, problem.fix)
