"""Words the problems that were found in a config, as text, JSON or Markdown."""

from collections.abc import Sequence

from batchyard.findings import Finding


def finding_json(finding: Finding) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "path": finding.path,
        "message": finding.message,
        "fix": finding.fix,
        "file": finding.file,
        "line": finding.line,
    }


def finding_text(finding: Finding) -> str:
    heading = f"{finding.file}:{finding.line}: {finding.severity}: {finding.path}"
    if finding.value is not None:
        heading += f" = {finding.value}"
    return f"{heading}\n    {finding.message} [{finding.rule}]\n    Fix: {finding.fix}"


def findings_markdown(findings: Sequence[Finding], summary: str, notes: Sequence[str] = ()) -> str:
    # This is imported here so that the other formats need not load the package `report`.
    from batchyard.report.markdown import Section, document, quoted

    sections = []
    for severity, title in (("error", "Errors"), ("warning", "Warnings")):
        texts = [quoted(finding_text(finding)) for finding in findings if finding.severity == severity]
        sections.append(Section(title, texts))
    sections.append(Section("Notes", [quoted(note) for note in notes]))
    return document("batchyard check", summary, sections)
