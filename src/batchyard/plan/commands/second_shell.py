"""Finds the holes of a command whose text another shell will parse again, as in `ssh host "echo {{name}}"`.

A hole is the spot where a sweep's value will go. No quoting for the first shell keeps a value literal in the second, so
the checks report such holes. Only the well-known programs that start a shell are recognised.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from batchyard.plan.commands.shell_scanner import HOLE, Command, Word

_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh", "csh", "tcsh")
_TAKE_A_COMMAND_OPTION = ("su", "runuser", "flock", "script")
"""These programs hand the value of their `-c` or `--command` to a shell."""
_JOIN_THEIR_ARGUMENTS = ("eval", "let", "watch")
"""These programs parse all their arguments as code."""
_WRAPPERS = ("sudo", "env", "exec", "command", "builtin", "nohup", "nice", "timeout", "xargs", "sshpass", "setsid")
_WINDOWS_SHELLS = ("powershell", "pwsh", "cmd")
_PARSING_PROGRAMS = (*_SHELLS, *_TAKE_A_COMMAND_OPTION, *_JOIN_THEIR_ARGUMENTS, "ssh", "trap", "parallel")
_SHELL_OPTION_WITH_VALUE = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
# The first class has ssh's switches, which may be bundled before an option. The second has those that take a value.
_SSH_OPTION_WITH_VALUE = re.compile(r"-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]")
_COMMAND_OPTION = re.compile(r"-[A-Za-z]*c|--command")
_WINDOWS_COMMAND_OPTION = re.compile(r"(?i)[-/](c|k|command)")
_XARGS_REPLACE_OPTION = re.compile("-[Ii]|--replace")


def parsed_again(commands: Iterable[Command]) -> dict[int, str]:
    """Returns the number of each hole that is parsed again, with the program that parses it."""
    programs = {}
    for command in commands:
        for program, holes in _parsers(command):
            programs.update(dict.fromkeys(holes, program))
    return programs


def command_of(words: Iterable[str], first_hole: int = 0) -> Command:
    """Makes a command of words that the config lists one by one. Their holes are numbered from `first_hole` on."""
    command = Command()
    for text in words:
        command.words.append(Word(text, range(first_hole, first_hole + text.count(HOLE))))
        first_hole += text.count(HOLE)
    return command


def _parsers(command: Command) -> Iterator[tuple[str, list[int]]]:
    """Yields each program in the command that may parse text as code, with the holes in that text."""
    names = [_program_name(word.text) for word in command.words]
    program_position = _program_position(command.words, names)
    for position, name in enumerate(names):
        arguments = command.words[position + 1 :]
        # A shell with `-c` counts anywhere in the command, since many programs start one: docker, find, srun.
        script = _shell_script(arguments) if name in _SHELLS else None
        if script:
            yield f"{name} -c", list(script.holes)
            if "xargs" in names[:position] and any(_XARGS_REPLACE_OPTION.match(word.text) for word in command.words):
                # `xargs -I` pastes its input into the script's text.
                yield f"xargs {name} -c", _input_holes(command)
        elif name in _WINDOWS_SHELLS:
            yield name, _holes(_after(arguments, _WINDOWS_COMMAND_OPTION))
        elif position == program_position:
            yield name, _parsed_by(name, arguments, command)


def _program_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1].lower().removesuffix(".exe")


def _program_position(words: Sequence[Word], names: Sequence[str]) -> int | None:
    """Finds the word that names the program, after any assignments and any wrapper such as `sudo`."""
    first = next((position for position, word in enumerate(words) if not re.match(r"\w+=", word.text)), None)
    if first is None or names[first] not in _WRAPPERS:
        return first
    # Each wrapper has options of its own, so the first word that names a parsing program is taken.
    for position in range(first, len(names)):
        if names[position] in _PARSING_PROGRAMS:
            return position
    return None


def _parsed_by(name: str, arguments: Sequence[Word], command: Command) -> list[int]:
    """Returns the holes that the program with this name parses as code, in its arguments or in its input."""
    if name in _JOIN_THEIR_ARGUMENTS:
        return _holes(arguments)
    if name == "trap":
        return _holes(arguments[:1])
    if name == "parallel":
        # The words from `:::` on are data, which parallel quotes.
        return _holes(itertools.takewhile(lambda word: not word.text.startswith(":::"), arguments))
    if name in _TAKE_A_COMMAND_OPTION:
        return _parsed_by_command_option(name, arguments, command)
    if name == "ssh":
        return _parsed_by_ssh(arguments, command)
    if name in (*_SHELLS, "source", ".") and _reads_script_from_input(arguments):
        return _input_holes(command)
    return []


def _parsed_by_command_option(name: str, arguments: Sequence[Word], command: Command) -> list[int]:
    scripts = [word for word in arguments if word.text.startswith("--command=")]
    scripts += _after(arguments, _COMMAND_OPTION)[:1]
    if scripts or name == "flock":
        return _holes(scripts)
    # Without the option, all but flock start a shell that reads its input.
    return _input_holes(command)


def _parsed_by_ssh(arguments: Sequence[Word], command: Command) -> list[int]:
    """Returns the holes in the words after ssh's host name, which ssh joins and the remote shell parses again.

    If those words start a shell, or there are none, the holes in ssh's input count too.
    """
    remote_words = _operands(arguments, _SSH_OPTION_WITH_VALUE)[1:]
    holes = _holes(remote_words)
    # One quoted word may hold a whole command, as "cd /data; sudo bash" does.
    names = [_program_name(part) for word in remote_words for part in re.split(r"[\s;&|()]", word.text)]
    starts_a_shell = not remote_words or any(name in _SHELLS for name in names)
    if starts_a_shell:
        holes += _input_holes(command)
    return holes


def _reads_script_from_input(arguments: Sequence[Word]) -> bool:
    files = _operands(arguments, _SHELL_OPTION_WITH_VALUE)
    return not files or files[0].text == "/dev/stdin" or any(word.text == "-s" for word in arguments)


def _shell_script(arguments: Sequence[Word]) -> Word | None:
    """Returns the script that a shell gets with `-c`. The words after it are its arguments, which stay text."""
    operands = _operands(arguments, _SHELL_OPTION_WITH_VALUE)
    options = arguments[: len(arguments) - len(operands)]
    if operands and any(re.fullmatch("-[A-Za-z]*c[A-Za-z]*", word.text) for word in options):
        return operands[0]
    return None


def _operands(arguments: Sequence[Word], option_with_value: re.Pattern[str]) -> Sequence[Word]:
    """Returns the arguments that follow the options."""
    position = 0
    while position < len(arguments) and arguments[position].text.startswith(("-", "+")):
        position += 2 if option_with_value.fullmatch(arguments[position].text) else 1
    return arguments[position:]


def _after(arguments: Sequence[Word], option: re.Pattern[str]) -> Sequence[Word]:
    """Returns the arguments that follow the first use of an option, or none if it is not used."""
    for position, word in enumerate(arguments):
        if option.fullmatch(word.text):
            return arguments[position + 1 :]
    return []


def _holes(words: Iterable[Word]) -> list[int]:
    return [hole for word in words for hole in word.holes]


def _input_holes(command: Command) -> list[int]:
    """Returns the holes that may reach the command's input: from a here-document, or from earlier in its pipeline."""
    holes = list(command.input_holes)
    source = command.piped_from
    while source:
        holes += [*_holes(source.words), *source.input_holes]
        source = source.piped_from
    return holes
