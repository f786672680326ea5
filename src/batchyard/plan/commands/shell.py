"""Command lines for Linux nodes. Batch splits a command line into words, and runs it without a shell."""

import shlex
from collections.abc import Callable, Iterable


def under_shell(script: str, shell: str = "/bin/bash") -> str:
    return f"{shell} -c {shlex.quote(script)}"


def with_arguments(script: str, command_line: str) -> str:
    """Returns a command line that runs a POSIX script, which gets the words of another command line as `"$@"`."""
    # The first word after the script becomes `$0`.
    return f"{under_shell(script, '/bin/sh')} sh {command_line}"


def before_command(script: str) -> Callable[[str], str]:
    """Returns a function that makes a command line run a POSIX script first.

    The script is quoted here, so that the work is not repeated for each task of a sweep.
    """
    prefix = with_arguments(f'{script}\nexec "$@"', command_line="")
    return lambda command_line: prefix + command_line


def until_first_failure(commands: Iterable[str], first: Iterable[str] = ()) -> str:
    """Returns a bash script that runs batchyard's own steps in `first`, and then the user's commands.

    `set -e` alone would run on after a failed `a && b`, but a failed `eval` always stops the script.
    """
    evaluations = [f"eval {shlex.quote(command)}" for command in commands]
    return "\n".join(["set -eo pipefail", *first, *evaluations])
