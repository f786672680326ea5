"""Finds Docker options that do not suit a Batch task. The checks report them, and an import leaves them out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

PASS_THROUGH_ENTRYPOINT = "--entrypoint=/usr/bin/env"
"""With this option, a container runs the task's command in place of the image's own entrypoint."""

_TAKE_A_VALUE = ("--gpus", "--runtime", "--entrypoint", "--detach-keys")
"""Of the options that may be unsuitable, these take a value, which may be the next word. Others are not parsed."""
_ONLY_FOR_DOCKER_RUN = ("-d", "--detach", "--detach-keys", "--sig-proxy")
_BUNDLED_DETACH = re.compile(r"-[itPq]*d[itPq]*[acehlmpuvw]?")
"""This matches `-d` among other short switches, as in `-dit`. The last letter may be an option that takes a value."""


@dataclass(frozen=True)
class UnsuitableOption:
    """A Docker option that does not suit a Batch task, with the reason and the fix."""

    name: str
    value: str
    positions: range
    """The option and its value are the words at these indexes of the list."""
    why: str
    fix: str
    is_refused: bool = False
    """This is true if Batch is known to fail a task that has the option."""
    remainder: str = ""
    """If the option shares its word with others, this is the word without it, such as `-it` for `-dit`."""


def unsuitable_options(words: Sequence[str]) -> Iterator[UnsuitableOption]:
    for position, word in enumerate(words):
        # Microsoft's documentation prints --gpus with an en dash in place of the two hyphens, and people copy that.
        plain_word = word.strip().replace("\N{EN DASH}", "--")
        # One word may hold both the option and its value, as `--gpus=all` and `--gpus all` do.
        name, *joined_value = re.split(r"[=\s]", plain_word, maxsplit=1)
        value = ""
        end = position + 1
        if joined_value:
            value = joined_value[0]
        elif name in _TAKE_A_VALUE and end < len(words):
            value = words[end]
            end += 1
        option = _unsuitable_option(name, value.strip("\"' "), range(position, end))
        if option:
            yield option
        elif _BUNDLED_DETACH.fullmatch(name):
            why = _why_only_for_docker_run("-d")
            remainder = plain_word.replace("d", "", 1)
            yield UnsuitableOption("-d", "", range(position, end), why, f"Write `{remainder}`.", remainder=remainder)


def _why_only_for_docker_run(name: str) -> str:
    return f"Batch gives these options to `docker create`, which has no {name}."


def _unsuitable_option(name: str, value: str, positions: range) -> UnsuitableOption | None:
    if name == "--gpus":
        why = "Batch passes a node's GPUs in by itself, and fails a task that has --gpus."
        fix = "Remove it. To use only some GPUs, set CUDA_VISIBLE_DEVICES in `env`."
        return UnsuitableOption(name, value, positions, why, fix, is_refused=True)
    if name == "--runtime":
        return UnsuitableOption(name, value, positions, "Batch chooses the container's runtime itself.", "Remove it.")
    if name in _ONLY_FOR_DOCKER_RUN:
        return UnsuitableOption(name, value, positions, _why_only_for_docker_run(name), "Remove it.")
    if name == "--entrypoint" and not value:
        why = "Batch is known to take --entrypoint only with a program after it."
        fix = f"Write `{PASS_THROUGH_ENTRYPOINT}`, which runs the command as it is."
        return UnsuitableOption(name, value, positions, why, fix)
    return None
