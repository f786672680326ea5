"""Command lines for Windows nodes. They need only cmd, since a container may have no PowerShell.

cmd expands `%NAME%` before it parses a line, so such a value can become a command. With `/v:on` it also expands
`!NAME!`, but only after it has parsed the line, so that value stays text. Everything here that must stay text is
therefore passed as `!NAME!`.

Of cmd's other switches, `/d` skips the registry's AutoRun commands, and `/s` makes it take off only the outermost pair
of quotes around what follows `/c`.
"""

import re
from collections.abc import Mapping, Sequence

_SCRIPT_FILE = '"%AZ_BATCH_TASK_DIR%\\batchyard-command.cmd"'
# cmd would act on each of these signs, so a variable stands for it while the script is written to its file.
_SIGN_VARIABLES = {"%": "_1", "!": "_2", "^": "_3", '"': "_4", "&": "_5", "|": "_6", "<": "_7", ">": "_8"}
# In a script file these percent signs already mean what the user meant: `%%`, a variable such as `%NAME%` or
# `%NAME:a=b%`, and a part of the script's own path such as `%~dp0`.
_MEANT_PERCENT = r"%%|%(?!\d)[\w#.()$!-]+(?::[^%]*)?%|%~[a-z]*0"
# These are a subroutine's arguments, such as `%1`, `%~n1` and `%*`.
_ARGUMENT = r"%(?:~[a-z]*)?\d|%\*"


def is_script(command: str | Sequence[str] | None) -> bool:
    """Says whether a command has several lines, and so must run from a file."""
    return isinstance(command, str) and len(_filled_lines(command)) > 1


def one_line(text: str, *, has_variables: bool) -> str:
    """Returns the command line for a text of one line. Any blank lines around that line are dropped.

    :param has_variables: The text holds values as `!NAME!`. Otherwise an exclamation mark stays text.
    """
    line = "".join(_filled_lines(text))
    delayed_expansion = "on" if has_variables else "off"
    return f'cmd /d /s /v:{delayed_expansion} /c "{line}"'


def script_line(text: str, *, has_variables: bool) -> str:
    """Returns a command line that writes the text to a file beside the task's stdout, and runs that file.

    A command line has no line breaks, and labels, blocks and `rem` do not work without them.
    `has_variables` is as in `one_line`.
    """
    lines = ["@echo off"]
    if has_variables:
        lines.append("setlocal EnableDelayedExpansion")
    lines += re.split(r"\r?\n", _with_literal_percents_doubled(text).strip())
    # The empty line ends a last line that has a trailing caret.
    lines += ["", "exit /b %errorlevel%"]
    steps = []
    if not text.isascii():
        # cmd writes and reads the file in the console's code page, so that is set to UTF-8.
        steps.append("chcp 65001 >nul")
    steps += [_set_sign(sign) for sign in _SIGN_VARIABLES if any(sign in line for line in lines)]
    echoes = "&".join(map(_echo, lines))
    # The outer cmd has set the signs' variables, and an inner one expands them.
    steps.append(f'cmd /d /s /v:on /c "{echoes}">{_SCRIPT_FILE}&&call {_SCRIPT_FILE}')
    return f'cmd /d /s /v:off /c "{"&".join(steps)}"'


def passed_on(command_line: str) -> str:
    """Escapes a command line with carets, so that a cmd around it passes it on untouched."""
    return re.sub(r'[()%!^"<>&|]', r"^\g<0>", command_line)


def value_variables(variable: str, value: str) -> Mapping[str, str]:
    """Returns variables that spell a value when they are put side by side.

    Batch expands `%NAME%` and `$NAME` inside a variable's value, so a piece ends at each such sign. An empty value has
    no piece, since Windows has no empty variables.
    """
    pieces = [piece for piece in re.split(r"(?<=[%$])", value) if piece]
    if len(pieces) == 1:
        return {variable: value}
    return {f"{variable}__{number}": piece for number, piece in enumerate(pieces, 1)}


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


def _with_literal_percents_doubled(text: str) -> str:
    """Makes `frame%04d.png` and `for %f in …` mean in a script file what they mean in a command of one line.

    In a file, cmd takes a single percent sign for the start of a variable or an argument.
    """
    has_subroutines = re.search(r"\bcall +:", text, re.IGNORECASE)
    meant = f"{_MEANT_PERCENT}|{_ARGUMENT}" if has_subroutines else _MEANT_PERCENT
    # A loop variable's sign is always doubled, and so is matched first. In `%i-%j`, `%i-%` would pass for a variable.
    loop_variables = "".join(re.findall(r"\bfor\b[^%\n]*%([a-z]) +in\b", text, re.IGNORECASE))
    alternatives = [f"(?P<meant>{meant})", "%"]
    if loop_variables:
        alternatives.insert(0, f"%(?=[{loop_variables}](?!\\w))")
    pattern = re.compile("|".join(alternatives), re.IGNORECASE)
    return "\n".join(pattern.sub(lambda match: match["meant"] or "%%", line) for line in text.split("\n"))


def _set_sign(sign: str) -> str:
    # A caret cannot escape `%`, and `!` needs no escape because the outer cmd has `/v:off`.
    escape = "" if sign in "%!" else "^"
    return f"set {_SIGN_VARIABLES[sign]}={escape}{sign}"


def _echo(line: str) -> str:
    """Returns a command that prints the line as it is."""
    text = "".join(f"!{_SIGN_VARIABLES[char]}!" if char in _SIGN_VARIABLES else char for char in line)
    # After a space, echo would take these for its own arguments, and a blank line for a question about its state.
    is_argument = re.fullmatch(r"\s*(on|off|/\?.*)?\s*", line, re.IGNORECASE)
    return f"echo:{text}" if is_argument else f"echo {text}"
