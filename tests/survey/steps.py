"""The experiments that settle what is unknown about Azure, and the report of their results."""

import importlib.metadata
import re
from datetime import UTC, datetime

from batchyard.sandbox.readings import QUESTIONS

STEPS = {}
"""By the name of its question. A step takes a `Lab`, and returns the name of the reading that it saw."""


class Unsettled(Exception):
    """The experiment could not be made, or its outcome fits no reading."""


def settles(question):
    def register(step):
        STEPS[question.name] = step
        return step

    return register


def answer(lab, name):
    """Never raises, so that one failed experiment does not cost the others' results."""
    try:
        return STEPS[name](lab)
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        return f"unsettled: {type(error).__name__}: {without_ids(first_line)[:300]}"


def without_ids(text):
    text = re.sub(r"https://\S+|/subscriptions/\S+", "…", text)
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "…", text, flags=re.IGNORECASE)


def report(answers, place):
    """Markdown for a bug report. It names no subscription, account or principal."""
    versions = ", ".join(
        f"{package} {importlib.metadata.version(package)}" for package in ("batchyard", "pulumi-azure-native")
    )
    lines = [
        f"Readings on {datetime.now(UTC):%Y-%m-%d}, {place}, with {versions}",
        "",
        "| Question | Reading | The sandbox's default |",
        "|---|---|---|",
    ]
    for name, question in QUESTIONS.items():
        default = "no switch" if question.why_no_switch else question.default_reading
        reading = answers.get(name, "not tried").replace("|", "/")
        lines.append(f"| {name} | {reading} | {default} |")
    return "\n".join(lines)
