"""Turns `pulumi preview --json` into a comment for a pull request. It reads only fields that hold no secret."""

from batchyard.report.jobs import job_items
from batchyard.report.markdown import MAX_BYTES, Section, code, document, quoted
from batchyard.report.pools import core_items, pool_items
from batchyard.report.preview import Preview
from batchyard.report.risks import deleted_data, widened_access

_VERBS = {"create": "created", "update": "updated", "replace": "replaced", "delete": "deleted"}


def report(preview: Preview, max_bytes: int = MAX_BYTES) -> str:
    counts = [f"{preview.counts[op]:,} {verb}" for op, verb in _VERBS.items() if preview.counts.get(op)]
    lead = f"Resources: {', '.join(counts)}." if counts else "No changes."
    if preview.errors:
        lead = "**The preview failed**, so what follows may be incomplete."
    sections = [
        Section("Errors", [quoted(text) for text in preview.errors]),
        Section("Pools", list(pool_items(preview))),
        Section("Jobs and schedules", list(job_items(preview))),
        Section("Deleted data", list(deleted_data(preview))),
        Section("Wider access", list(widened_access(preview))),
        Section("Findings", [quoted(text) for text in preview.warnings]),
        Section("Peak cores", list(core_items(preview))),
    ]
    return document(f"batchyard: {code(preview.stack)}" if preview.stack else "batchyard", lead, sections, max_bytes)
