"""The FILL IN comments for all that the import drops or leaves open, each at the entry that it concerns."""

from collections.abc import Iterator
from typing import Any

from batchyard.importers.config import TOP, Commented, Place, as_subject
from batchyard.importers.shipyard.draft import Draft
from batchyard.importers.shipyard.report import gaps_in_output
from batchyard.importers.shipyard.source import Node


def marks(draft: Draft) -> dict[Place, list[str]]:
    """Returns the comments to write above each entry of the config."""
    by_place: dict[Place, list[str]] = {}
    for place, text in (*_loss_comments(draft), *_gap_comments(draft), *_unread_file_comments(draft)):
        comment = f"FILL IN: {text}"
        comments = by_place.setdefault(place, [])
        if comment not in comments:
            comments.append(comment)
    return by_place


def _is_written(draft: Draft, place: Place) -> bool:
    """Tells whether a place's top-level section, such as `pools`, is written to the file. An empty one is not."""
    return bool(draft.config.get(place[0]))


def _locate(draft: Draft, file: str, path: str) -> tuple[list[Place], str]:
    """Returns where the comments on one of Shipyard's keys go, and what they call that key.

    They go above the entries that the pool, job, task or section around the key became, and give the key's path from
    there. If it became no entry, they go at the top of the file and give the whole path.
    """
    sections = [section for section in draft.places if section.file == file and _is_within(path, section.path)]
    if not sections:
        return [TOP], path
    nearest = max(sections, key=lambda section: len(section.path))
    places = [place for place in draft.places[nearest] if _is_written(draft, place)]
    if not places:
        return [TOP], path
    return places, path.removeprefix(nearest.path).lstrip(".") or path


def _is_within(path: str, section_path: str) -> bool:
    return path == section_path or path.startswith((f"{section_path}.", f"{section_path}["))


def _losses(draft: Draft) -> Iterator[tuple[Node, str]]:
    """Yields each key or section that was left out in whole or in part, and what to say of it."""
    for leaf in draft.folder.leaves():
        verdict = leaf.outcome()
        if verdict.status != "unsupported" and not verdict.is_partial:
            continue
        # An account or a login that nothing uses is no loss.
        if leaf.path.startswith("credentials.") and leaf.is_unused:
            continue
        # If the verdict is that of a whole section, the comment names the section and not each of its keys.
        section = leaf.judged_section()
        subject = section if section is not None and section.verdict == verdict else leaf
        # A gap's comment says the same, and also what to do.
        if subject.place not in draft.gaps:
            how = "did not carry over as it was" if verdict.is_partial else "is left out"
            yield subject, f"{how}. {verdict.note}"


def _loss_comments(draft: Draft) -> Iterator[tuple[Place, str]]:
    """Yields a comment for what did not carry over, with the place where it goes.

    Keys of one file that have the same note and belong to the same entry share a comment.
    """
    # For each place, file and note, this has the names of the keys with their line numbers.
    groups: dict[tuple[Place, str, str], dict[str, int]] = {}
    for subject, text in _losses(draft):
        places, name = _locate(draft, subject.file, subject.path)
        for place in places:
            groups.setdefault((place, subject.file, text), {})[name] = subject.line
    for (place, file, text), lines_by_name in groups.items():
        first_line = min(lines_by_name.values())
        yield place, f"{as_subject(list(lines_by_name))} ({file}:{first_line}) {text}"


def _comments_in(value: Any) -> Iterator[str]:
    """Yields the comments that the importer has attached to keys of the config, at any depth."""
    if isinstance(value, dict):
        yield from (key.comment for key in value if isinstance(key, Commented))
        yield from _comments_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _comments_in(item)


def _gap_comments(draft: Draft) -> Iterator[tuple[Place, str]]:
    """Yields a comment for each gap to which the importer has not already attached one."""
    comments = set(_comments_in([draft.azure, draft.config]))
    commented = {(node.file, node.path) for node, advice in draft.gaps.values() if f"FILL IN: {advice}" in comments}
    for gap in gaps_in_output(draft):
        if (gap.file, gap.path) not in commented:
            places, name = _locate(draft, gap.file, gap.path)
            yield from ((place, f"{name} ({gap.file}): {gap.note}") for place in places)


def _unread_file_comments(draft: Draft) -> Iterator[tuple[Place, str]]:
    for name in draft.folder.unread:
        yield TOP, f"{name} was not read, since it is none of the six kinds of file that the import takes."
