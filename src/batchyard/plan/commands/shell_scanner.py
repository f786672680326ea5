"""Reads a bash or POSIX script far enough to know what surrounds each hole in it, and which command it is part of.

A "hole" is the spot where a sweep's value will go. It is written as a NUL, and known by its number in the script.
`template.py` chooses from its `Place` how to put a value there. `second_shell.py` finds from the commands which holes
another shell would parse again.
"""

import dataclasses
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

HOLE = "\0"

_WORD_ENDS = " \t\n;&|<>()"
_OPERATOR = re.compile(r"<<<|<<-?|&>>?|[<>][&|>]?|;;&?|;&|&&|\|[|&]?|[;&]")
_PARAMETER_NAME = re.compile(r"[#!]?(?:[\w\0]+|[@*#?$!-])?")
_ELEMENT_ASSIGNMENT = re.compile(r"\w*\[(?=[^\]\s]*\]\+?=)")
# A value that follows one of these two would become part of the variable's name or of the escape's digits.
_OPEN_VARIABLE = re.compile(r"\$\w+\Z")
_OPEN_ESCAPE = re.compile(r"\\[0-7xuU][0-9a-fA-F]*\Z")
_QUOTED_PART = re.compile(r"""'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*+)"|\\(?P<escaped>.)""", re.DOTALL)
_LONGEST_LOOK_BACK = 256
_BEFORE_A_COMMAND = ("if", "then", "elif", "else", "while", "until", "do", "!", "{", "time")
_NUMBER_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


class Quoting(Enum):
    """This is the kind of syntax that a hole stands in.

    For the first four, the value is the form in which a variable is written there. No variable is safe in the others,
    so their value describes them for a message.
    """

    BARE = '"${%s}"'
    DOUBLE = "${%s}"
    SINGLE = "'\"${%s}\"'"
    ANSI_C = "'\"${%s}\"$'"
    ARITHMETIC = "arithmetic, which takes only whole numbers"
    NUMBER_TEST = "a comparison of numbers, which takes only whole numbers"
    NAME = "a name or subscript, which takes only letters, digits and _./:@%+-"
    QUOTED_HEREDOC = "a quoted here-document, which takes only letters, digits and _./:@%+-, and not its own tag"


@dataclass(frozen=True)
class Place:
    """How the shell would read a value that is put into one hole."""

    quoting: Quoting
    needs_variable: bool = False
    """Even a value of letters and digits could be taken for syntax here."""
    follows_dollar: bool = False
    """A `$` before the hole is text, and would join a variable that is put there."""
    backtick_depth: int = 0
    closing_values: frozenset[str] = frozenset()
    """Any of these values would turn the hole's line into the tag that ends its here-document."""


@dataclass(frozen=True)
class Word:
    """One word of a command, with the numbers of the holes in it."""

    text: str
    """The word's text, with its quotes removed."""
    holes: range


@dataclass
class Command:
    """One simple command of a script."""

    words: list[Word] = field(default_factory=list)
    input_holes: list[int] = field(default_factory=list)
    """These holes are in the command's here-documents and here-strings, which it reads as input."""
    piped_from: "Command | None" = None


@dataclass
class Scan:
    """What a scan has found: the place of each hole, and the script's commands."""

    places: list[Place] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)


@dataclass(frozen=True)
class _Heredoc:
    tag: str
    is_quoted: bool
    strips_tabs: bool
    command: Command


def scan(script: str) -> Scan:
    """Finds out how each hole of a script is quoted. A script that is not valid still gets a place for each hole."""
    result = Scan()
    try:
        _Scanner(script, result).commands()
    except RecursionError:
        # The script is nested too deeply, so its remaining holes get a place that takes only harmless values.
        result.places += [Place(Quoting.NAME)] * (script.count(HOLE) - len(result.places))
    return result


class _Scanner:
    """A recursive descent over the script, which adds each place and command that it passes to the result.

    Each method starts after the sign that opens its construct, and stops after the one that closes it.
    """

    def __init__(self, text: str, result: Scan, backtick_depth: int = 0) -> None:
        self._text = text
        self._at = 0
        self._places = result.places
        self._result = result
        self._backtick_depth = backtick_depth
        self._heredocs: list[_Heredoc] = []

    def commands(self, *, in_parentheses: bool = False) -> None:
        command = self._new_command()
        open_cases = 0
        while char := self._peek():
            if char in " \t":
                self._at += 1
            elif self._take("\\\n"):
                continue
            elif char == "#":
                self._comment()
            elif self._take("\n"):
                self._heredoc_bodies()
                # A command without words goes on in the next line, so that it keeps the pipe of a line ending in `|`.
                if command.words:
                    command = self._new_command()
            elif self._take("(("):
                self._arithmetic("))")
            elif self._take("(") or self._take("<(") or self._take(">("):
                self.commands(in_parentheses=True)
                # A subshell is a command of its own, while `<(…)` and `>(…)` are arguments of one that goes on.
                if char == "(":
                    command = self._new_command()
            elif self._take(")"):
                # Inside `case`, this ends a pattern.
                if in_parentheses and not open_cases:
                    return
                command = self._new_command()
            elif _OPERATOR.match(self._text, self._at):
                command = self._operator(command)
            else:
                start = self._at
                word = self._word()
                # A word is a keyword only at the start of a command, and only without quotes.
                keyword = "" if command.words else self._text[start : self._at]
                if keyword == "case":
                    open_cases += 1
                elif keyword == "esac":
                    open_cases = max(0, open_cases - 1)
                if keyword == "[[":
                    self._condition()
                elif keyword not in _BEFORE_A_COMMAND:
                    command.words.append(word)

    def _operator(self, command: Command) -> Command:
        """Reads an operator, and returns the command that the next word belongs to."""
        operator = self._match(_OPERATOR)
        if "<" in operator or ">" in operator:
            self._redirection(operator, command)
            return command
        if operator in ("|", "|&"):
            return self._new_command(piped_from=command)
        return self._new_command()

    def _new_command(self, piped_from: Command | None = None) -> Command:
        command = Command(piped_from=piped_from)
        self._result.commands.append(command)
        return command

    def _peek(self) -> str:
        return self._text[self._at : self._at + 1]

    def _take(self, sign: str) -> bool:
        """Moves past the sign if it comes next, and says whether it did."""
        if not self._text.startswith(sign, self._at):
            return False
        self._at += len(sign)
        return True

    def _match(self, pattern: re.Pattern[str]) -> str:
        """Moves past the pattern if it comes next, and returns the text that matched."""
        match = pattern.match(self._text, self._at)
        if match is None:
            return ""
        self._at = match.end()
        return match[0]

    def _revise_places(self, first_hole: int, **changes: Any) -> None:
        """Changes the places of this hole and of all that were found after it."""
        self._places[first_hole:] = [dataclasses.replace(place, **changes) for place in self._places[first_hole:]]

    def _plain(self, quoting: Quoting, *, follows_dollar: bool = False) -> None:
        """Reads one character that has no meaning here. If it is a hole, its place is recorded."""
        if self._peek() == HOLE:
            before = self._text[max(0, self._at - _LONGEST_LOOK_BACK) : self._at]
            unfinished = _OPEN_ESCAPE if quoting is Quoting.ANSI_C else _OPEN_VARIABLE
            needs_variable = follows_dollar or bool(unfinished.search(before))
            self._places.append(Place(quoting, needs_variable, follows_dollar, self._backtick_depth))
        self._at += 1

    def _step(self, quoting: Quoting, *, in_quotes: bool) -> None:
        """Reads one escape, expansion or character."""
        if self._take("$$"):
            # This is the shell's process id, so its second `$` starts no expansion.
            return
        if self._take("\\"):
            self._plain(quoting)
        elif self._take("$(("):
            self._arithmetic("))")
        elif self._take("$["):
            self._arithmetic("]")
        elif self._take("$("):
            self.commands(in_parentheses=True)
        elif self._take("${"):
            self._parameter(in_quotes=in_quotes)
        elif self._take("`"):
            self._backticks(in_quotes=in_quotes)
        elif self._text.startswith(f"${HOLE}", self._at):
            self._at += 1
            self._plain(quoting, follows_dollar=True)
        else:
            self._plain(quoting)

    def _unquoted_step(self) -> None:
        """Takes a step where a quote can open, and so may read a whole quoted text."""
        if self._take("'"):
            while self._peek() and not self._take("'"):
                self._plain(Quoting.SINGLE)
        elif self._take("$'"):
            while self._peek() and not self._take("'"):
                self._take("\\")
                self._plain(Quoting.ANSI_C)
        elif self._take('"'):
            self._double_quotes()
        else:
            self._step(Quoting.BARE, in_quotes=False)

    def _double_quotes(self) -> None:
        while self._peek() and not self._take('"'):
            self._step(Quoting.DOUBLE, in_quotes=True)

    def _word(self) -> Word:
        start = self._at
        first_hole = len(self._places)
        element = self._match(_ELEMENT_ASSIGNMENT)
        if element:
            self._subscript(element.removesuffix("["))
        while self._peek() and self._peek() not in _WORD_ENDS:
            self._unquoted_step()
        written = self._text[start : self._at]
        # A number before a redirection is a file descriptor, and a name after `~` is a user.
        is_descriptor = self._peek() in ("<", ">") and re.fullmatch(r"[\d\0]+", written)
        if is_descriptor or written.startswith(f"~{HOLE}"):
            self._revise_places(first_hole, needs_variable=True)
        return Word(_unquoted(written), range(first_hole, len(self._places)))

    def _comment(self) -> None:
        while self._peek() not in ("", "\n"):
            self._plain(Quoting.BARE)

    def _arithmetic(self, closer: str) -> None:
        while self._peek() and not self._take(closer):
            if self._take("("):
                self._arithmetic(")")
            elif self._take("["):
                self._arithmetic("]")
            else:
                self._step(Quoting.ARITHMETIC, in_quotes=True)

    def _subscript(self, array: str) -> None:
        """Reads an array's subscript. Bash evaluates a subscript as arithmetic, unless the array is associative."""
        name = re.escape(array.lstrip("#!"))
        is_associative = array and re.search(rf"(declare|local|typeset) +-\w*A\w* +(\w+ +)*{name}\b", self._text)
        while self._peek() and not self._take("]"):
            if is_associative:
                self._unquoted_step()
            else:
                self._step(Quoting.NAME, in_quotes=True)

    def _parameter(self, *, in_quotes: bool) -> None:
        """Reads the inside of `${…}`."""
        name = self._match(_PARAMETER_NAME)
        self._places += [Place(Quoting.NAME)] * name.count(HOLE)
        if self._take("["):
            self._subscript(name)
        if re.match(r":[^-=?+]", self._text[self._at : self._at + 2]):
            # In `${name:offset:length}`, both numbers are arithmetic.
            self._arithmetic("}")
            return
        first_hole = len(self._places)
        # Inside double quotes, a single quote quotes in a pattern and is text in a default value.
        has_quotes = not in_quotes or self._peek() in "#%/^,"
        while self._peek() and not self._take("}"):
            if has_quotes or self._peek() == '"':
                self._unquoted_step()
            else:
                self._step(Quoting.BARE, in_quotes=True)
        self._revise_places(first_hole, needs_variable=True)

    def _backticks(self, *, in_quotes: bool) -> None:
        """Reads a command in backticks.

        The shell takes one layer of backslashes off the text, and then reads it as a script.
        """
        inside = self._match(re.compile(r"(?:\\.|[^`])*+", re.DOTALL))
        self._take("`")
        escape = r'\\([$`\\"])' if in_quotes else r"\\([$`\\])"
        _Scanner(re.sub(escape, r"\1", inside), self._result, self._backtick_depth + 1).commands()

    def _condition(self) -> None:
        """Reads a `[[ ]]` condition, in which a bare value may be an operator or a pattern, or be evaluated."""
        first_hole = len(self._places)
        words: list[Word] = []
        while self._peek() and not (words and words[-1].text == "]]"):
            if self._peek() in _WORD_ENDS:
                self._at += 1
            else:
                words.append(self._word())
        self._revise_places(first_hole, needs_variable=True)
        self._restrict_evaluated_operands(words)

    def _restrict_evaluated_operands(self, words: list[Word]) -> None:
        """Marks the holes of a condition that Bash evaluates.

        Bash evaluates both sides of a test such as `-eq` as arithmetic, and the word after `-v` as a name.
        """
        for position, word in enumerate(words):
            before = words[position - 1].text if position > 0 else ""
            after = words[position + 1].text if position + 1 < len(words) else ""
            # The value in a substitution is not itself the operand.
            if "$(" in word.text or "`" in word.text:
                continue
            for hole in word.holes:
                if before in _NUMBER_TESTS or after in _NUMBER_TESTS:
                    self._places[hole] = Place(Quoting.NUMBER_TEST)
                elif before == "-v":
                    self._places[hole] = Place(Quoting.NAME)

    def _redirection(self, operator: str, command: Command) -> None:
        while self._peek() in (" ", "\t"):
            self._at += 1
        start = self._at
        word = self._word()
        if operator == "<<<":
            command.input_holes += word.holes
        elif operator.startswith("<<"):
            self._revise_places(word.holes.start, quoting=Quoting.NAME)
            is_quoted = any(sign in self._text[start : self._at] for sign in "'\"\\")
            self._heredocs.append(_Heredoc(word.text, is_quoted, operator == "<<-", command))

    def _heredoc_bodies(self) -> None:
        """Reads the here-documents that the line which has just ended has announced."""
        heredocs = self._heredocs
        self._heredocs = []
        for heredoc in heredocs:
            first_hole = len(self._places)
            lines, is_closed = self._heredoc_lines(heredoc)
            body = _Scanner("\n".join(lines), self._result, self._backtick_depth)
            while body._peek():
                if heredoc.is_quoted:
                    body._plain(Quoting.QUOTED_HEREDOC)
                else:
                    body._step(Quoting.DOUBLE, in_quotes=True)
            self._note_closing_values(lines, heredoc.tag, first_hole)
            heredoc.command.input_holes += range(first_hole, len(self._places))
            if is_closed:
                # The closing line repeats the tag, so any holes in the tag come a second time and need places too.
                self._places += [Place(Quoting.NAME)] * heredoc.tag.count(HOLE)

    def _note_closing_values(self, lines: list[str], tag: str, first_hole: int) -> None:
        hole = first_hole
        for line in lines:
            for _ in range(line.count(HOLE)):
                self._places[hole] = dataclasses.replace(self._places[hole], closing_values=_closing_values(line, tag))
                hole += 1

    def _heredoc_lines(self, heredoc: _Heredoc) -> tuple[list[str], bool]:
        """Returns the body's lines, and whether a line with the tag has ended it."""
        # Without quotes on the tag, a backslash joins the next line to this one.
        pattern = re.compile(r"[^\n]*" if heredoc.is_quoted else r"(?:\\.|[^\n])*+", re.DOTALL)
        lines: list[str] = []
        while self._peek():
            line = self._match(pattern)
            self._take("\n")
            if heredoc.strips_tabs:
                line = line.lstrip("\t")
            if line == heredoc.tag:
                return lines, True
            lines.append(line)
        return lines, False


def _unquoted(word: str) -> str:
    def content(match: re.Match[str]) -> str:
        if match["double"] is not None:
            return re.sub(r'\\([$`"\\])', r"\1", match["double"])
        return match["single"] or match["escaped"] or ""

    return _QUOTED_PART.sub(content, word)


def _closing_values(line: str, tag: str) -> frozenset[str]:
    """Returns the values that could make this line of a here-document equal its tag."""
    first, *middle, last = line.split(HOLE)
    if not (tag.startswith(first) and tag[len(first) :].endswith(last)):
        return frozenset()
    rest = tag[len(first) :].removesuffix(last)
    if not middle:
        return frozenset({rest})
    if not all(part in rest for part in middle):
        return frozenset()
    # With several holes in the line, one of them could supply any piece of the rest.
    return frozenset(rest[start:end] for start in range(len(rest)) for end in range(start + 1, len(rest) + 1))
