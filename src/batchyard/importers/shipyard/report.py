"""What became of each of Shipyard's keys, and what is left to do."""

from collections.abc import Iterator

from batchyard.importers.report import Gap, KeyOutcome, Report
from batchyard.importers.shipyard.draft import Draft
from batchyard.importers.shipyard.source import PLACEHOLDER, Node
from batchyard.spec.values import FILL_IN


def report_of(draft: Draft) -> Report:
    keys = []
    for leaf in draft.folder.leaves():
        verdict = leaf.outcome()
        keys.append(KeyOutcome(leaf.file, leaf.path, verdict.status, verdict.note))
    secrets = {name: node.place for name, node in draft.secrets.items()}
    return Report(keys, list(_all_gaps(draft)), secrets, draft.folder.unread)


def _all_gaps(draft: Draft) -> Iterator[Gap]:
    """Yields the gaps in the output, and then the placeholders in keys that the output does not use."""
    needed = list(gaps_in_output(draft))
    yield from needed
    listed = {(gap.file, gap.path) for gap in needed}
    for leaf in draft.folder.leaves():
        placeholders = _describe_placeholders(leaf)
        if placeholders and (leaf.file, leaf.path) not in listed:
            yield Gap(leaf.file, leaf.path, f"{placeholders} The output does not need it.")


def gaps_in_output(draft: Draft) -> Iterator[Gap]:
    """Yields what the user must fill in before the output works.

    That is the gaps that the importer recorded, the credentials that it replaced with `FILL_IN`, and the placeholders
    of Shipyard's recipes, such as `<batch account name>`, that it copied.
    """
    recorded = dict(draft.gaps)
    for node in draft.folder.redacted:
        # Each advice completes a sentence that starts with "Fill in".
        advice = f"what stood in place of {FILL_IN}. It was a credential: pass it in `env` as a secret, and use that."
        recorded.setdefault(node.place, (node, advice))
    for node, advice in recorded.values():
        yield Gap(node.file, node.path, f"{_describe_placeholders(node)} Fill in {advice}".strip())
    for leaf in draft.folder.leaves():
        placeholders = _describe_placeholders(leaf)
        if not placeholders or leaf.place in recorded:
            continue
        is_carried_over = leaf.was_read and leaf.outcome().status != "unsupported"
        if is_carried_over:
            yield Gap(leaf.file, leaf.path, f"{placeholders} Fill it in and import again, or edit the output.")


def _describe_placeholders(node: Node) -> str:
    """Returns a sentence that quotes the node's placeholders, or "" if it has none."""
    # A node has no `key` if Shipyard has no such setting, and then nothing says what its value is.
    may_be_secret = node.key is None or node.key.kind in ("secret", "variable")
    placeholders = []
    for scalar in (node, *node.items):
        text = scalar.value or ""
        for placeholder in PLACEHOLDER.findall(text):
            # A credential may hold angle brackets too. So a value that may be secret is quoted only if all of it is
            # one placeholder of several words.
            if not may_be_secret or (placeholder == text and " " in text):
                placeholders.append(placeholder)
    if not placeholders:
        return ""
    return f"It holds {', '.join(dict.fromkeys(placeholders))}."
