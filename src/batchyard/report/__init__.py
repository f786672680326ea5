"""Turns `pulumi preview --json` into a comment for a pull request. It reads only fields that hold no secret.

`preview` reads the JSON. Modules such as `pools`, `jobs` and `access` each write the items of a section, `verdict` sums
them up in a line, and `markdown` fits the sections into a comment.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from batchyard.report.access import access_items
from batchyard.report.cores import core_items
from batchyard.report.cost import CostReport, cost_report
from batchyard.report.cost_change import Prices
from batchyard.report.deleted_data import deleted_data
from batchyard.report.jobs import job_items
from batchyard.report.markdown import MAX_BYTES, Section, code, document, quoted
from batchyard.report.monitoring import monitoring_items
from batchyard.report.others import other_items
from batchyard.report.pools import pool_items
from batchyard.report.preview import Preview
from batchyard.report.roles import kept_roles
from batchyard.report.slurm import slurm_items
from batchyard.report.tags import tag_items
from batchyard.report.verdict import Concern, Item, verdict

_VERBS = {"create": "created", "update": "updated", "replace": "replaced", "delete": "deleted"}


def report(preview: Preview, max_bytes: int = MAX_BYTES, prices: Prices | None = None) -> str:
    """Returns the report as Markdown. Without `prices` it says nothing of cost."""
    # A failed preview stops before it has shown every resource, so no sum of them would be true.
    cost = cost_report(preview, prices) if prices and not preview.errors else CostReport("", [])
    items_by_heading = {
        "Errors": [Item(quoted(text)) for text in preview.errors],
        **_sections("Pools", pool_items, preview),
        **_sections("Jobs and schedules", job_items, preview),
        **_sections("Slurm", slurm_items, preview),
        **_sections("Deleted data", _as_items(deleted_data, Concern.DELETES_DATA), preview),
        **_sections("Wider access", partial(access_items, direction=Concern.WIDENS_ACCESS), preview),
        **_sections("Narrower access", partial(access_items, direction=Concern.NARROWS_ACCESS), preview),
        **_sections("Alerts and the budget", monitoring_items, preview),
        **_sections("Tags", tag_items, preview),
        **_sections("Other resources", other_items, preview),
        "Findings": [Item(quoted(text)) for text in preview.warnings],
        "Cost": [Item(text) for text in cost.items],
        **_sections("Peak cores", _as_items(core_items), preview),
    }
    concerns = {item.concern for items in items_by_heading.values() for item in items if item.concern}
    sections = [Section(heading, [item.text for item in items]) for heading, items in items_by_heading.items()]
    title = f"batchyard: {code(preview.stack)}" if preview.stack else "batchyard"
    return document(title, _lead(preview, concerns, cost.sentence), sections, max_bytes)


def _lead(preview: Preview, concerns: set[Concern], cost: str) -> str:
    """Returns the text above the sections: the verdict, the sentence on cost, and how many resources change."""
    if preview.errors:
        return "**The preview failed**, so what follows may be incomplete, and its cost is not known."
    numbers = Counter(preview.counts)
    # Pulumi counts some role assignments as replaced that the deploy will leave alone.
    numbers["replace"] -= sum(len(kept_roles(part)) for part in preview.by_environment().values())
    counts = [f"{numbers[op]:,} {verb}" for op, verb in _VERBS.items() if numbers[op] > 0]
    if not counts and not concerns:
        return "No changes."
    line = f"{verdict(concerns, has_findings=bool(preview.warnings))} {cost}".rstrip()
    return f"{line}\n\nResources: {', '.join(counts)}." if counts else line


def _as_items(
    texts_of: Callable[[Preview], Iterable[str]], concern: Concern | None = None
) -> Callable[[Preview], Iterable[Item]]:
    """Adapts the writer of a section whose items all raise the same concern."""
    return lambda preview: (Item(text, concern) for text in texts_of(preview))


def _sections(title: str, items_of: Callable[[Preview], Iterable[Item]], preview: Preview) -> dict[str, list[Item]]:
    """Returns the items on one subject, by their heading.

    Each named environment gets a section of its own, since two of them can have pools and jobs of one name.
    """
    sections = {}
    for environment, part in preview.by_environment().items():
        heading = f"{title} in {code(environment)}" if environment else title
        sections[heading] = list(items_of(part))
    return sections
