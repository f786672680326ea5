"""The commands `batchyard check` and `batchyard report`, with which a change is reviewed before it is deployed."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from batchyard.cli.advice import usage_errors
from batchyard.cli.output.text import printable
from batchyard.errors import BatchyardError
from batchyard.startup import lasting_imports


def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Stack files or job files. By default the project's stack files."),
    ] = None,
    form: Annotated[Literal["text", "json", "markdown"], typer.Option("--format", help="How to print.")] = "text",
    ignore: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Leave this rule out. Repeatable.")] = None,
    today: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], metavar="DATE", help="Judge by this day which images and sizes have retired."
        ),
    ] = None,
) -> None:
    """Find what Azure would refuse, or accept and never run. It needs no credentials, network or Pulumi."""
    # People run this on each save, and imports take most of its time. So the garbage collector is paused for them.
    with lasting_imports():
        from batchyard.cli.output.findings import finding_json, finding_text, findings_markdown
        from batchyard.client.project.stack_files import review_stack_files

    with usage_errors():
        review = review_stack_files(files or [], today.date() if today else None, ignore or [])
    findings = review.findings
    error_count = len([finding for finding in findings if finding.severity == "error"])
    files_by_kind = {"stack": review.stack_files, "job": review.job_files}
    checked = " and ".join(f"{len(each)} {kind} file(s)" for kind, each in files_by_kind.items() if each)
    summary = f"{error_count} error(s) and {len(findings) - error_count} warning(s) in {checked}."
    if form == "json":
        document: dict[str, object] = {"findings": [finding_json(finding) for finding in findings]}
        if review.notes:
            document["notes"] = review.notes
        typer.echo(json.dumps(document, indent=1))
    elif form == "markdown":
        _write_utf8(findings_markdown(findings, summary, review.notes))
    else:
        paragraphs = [printable(finding_text(finding)) for finding in findings]
        _write_utf8("\n\n".join([*paragraphs, *review.notes, summary]) + "\n")
    if error_count:
        raise typer.Exit(1)


def report(
    file: Annotated[str, typer.Argument(metavar="PREVIEW.json", help="From `pulumi preview --json`, or - for stdin.")],
    # The default fits in a GitHub comment. The minimum leaves room for the title and headings, which are never cut.
    max_bytes: Annotated[
        int, typer.Option(min=3000, metavar="N", help="Shorten the report to at most N bytes.")
    ] = 60_000,
) -> None:
    """Say in Markdown what a preview will do to pools, jobs, data, access and cost."""
    from batchyard.client.project.reporting import report_on
    from batchyard.report.preview import Preview

    is_stdin = file == "-"
    try:
        content = sys.stdin.buffer.read() if is_stdin else Path(file).read_bytes()
    except OSError as error:
        raise BatchyardError(f"Cannot read {file}: {error.strerror}.") from None
    preview = Preview.read(content, "The input" if is_stdin else file)
    _write_utf8(report_on(preview, Path.cwd(), max_bytes))


def _write_utf8(text: str) -> None:
    """Writes text to stdout as UTF-8.

    The console's own encoding, above all on Windows, may lack some of the characters.
    """
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()
