"""This program writes the questions into the manual: `python -m batchyard.sandbox.readings.table docs/limits.md`."""

import sys
from pathlib import Path

from batchyard.sandbox.readings import SECTIONS, Question

_MARK = "<!-- From here on, made from the sandbox's questions by `make docs`. -->"


def with_table(page: str) -> str:
    """Returns the page with a new table in place of everything that follows `_MARK`."""
    introduction = page[: page.index(_MARK)]
    lines = [_MARK, "", "| Question | Readings | Evidence | Switch | Live step |", "|---|---|---|---|---|"]
    for title, questions in SECTIONS.items():
        lines.append(f"| **{title}** | | | | |")
        lines += [_row(question) for question in questions]
    return introduction + "\n".join(lines) + "\n"


def _row(question: Question) -> str:
    readings = "<br>".join(f"`{name}`: {meaning}" for name, meaning in question.readings.items())
    switch = f"`{question.name}`"
    if question.why_no_switch:
        switch += f" has none. {question.why_no_switch}"
    cells = (question.text, readings, question.evidence, switch, question.live_step)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(with_table(file.read_text(encoding="utf-8")), encoding="utf-8")
