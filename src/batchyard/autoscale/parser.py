"""Parses the text of a formula into a syntax tree, and refuses what Batch would refuse without running it."""

import functools

import lark

from batchyard.errors import BatchyardError

MAX_BYTES = 8 * 1024
MAX_STATEMENTS = 100

# This is in lark's notation. The operators' rules go from the loosest binding, `choice`, to the tightest, `postfix`.
# `variable_member` is the same as `member`, on a bare name. It is needed because the parser, which looks one token
# ahead, would otherwise take every `NAME.` for the start of a method call.
# The priority in `COMMENT.2` makes `//` start a comment, and not be read as two divisions.
_GRAMMAR = r"""
start: (_statement? ";")* _statement?
_statement: assign | choice
assign: NAME "=" choice

?choice: either | either "?" choice ":" choice -> choose
?either: both | either "||" both -> or_else
?both: equality | both "&&" equality -> and_then
?equality: comparison | equality EQUALITY comparison -> binary
?comparison: sum | comparison ORDER sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: unary | product (TIMES | DIVIDE) unary -> binary
?unary: postfix | (PLUS | MINUS | NOT) unary -> unary
?postfix: atom
    | postfix "." NAME -> member
    | NAME "." NAME "(" [arguments] ")" -> method
    | NAME "." NAME -> variable_member
?atom: NUMBER -> number | STRING -> string | call | "(" choice ")" | NAME -> variable
call: NAME "(" [arguments] ")"
arguments: choice ("," choice)*

EQUALITY: "==" | "!="
ORDER: "<=" | ">=" | "<" | ">"
PLUS: "+"
MINUS: "-"
TIMES: "*"
DIVIDE: "/"
NOT: "!"
NAME: /\$?[A-Za-z_]\w*/
NUMBER: /(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?/
STRING: /"[^"]*"/
COMMENT.2: /\/\/[^\n]*/
%ignore COMMENT
%ignore /\s+/
"""
_STATEMENT_KINDS = ("assign", "call", "method", "choose")
"""A statement must be one of these kinds of node. `choose` is `a ? b : c`, whose branches may call `stop()`."""


class FormulaError(BatchyardError):
    """Batch would refuse the formula, or fail to evaluate it. `code` is the error code that Batch gives."""

    def __init__(self, message: str, code: str = "AutoScalingFormulaEvaluationError") -> None:
        super().__init__(message)
        self.code = code


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


@functools.lru_cache(maxsize=256)
def parse(formula: str) -> lark.Tree[lark.Token]:
    size = len(formula.encode())
    if size > MAX_BYTES:
        raise FormulaError(f"It has {size:,} bytes, and Batch allows {MAX_BYTES:,}.", "AutoScalingFormulaTooLong")
    try:
        tree = _parser().parse(formula)
    except lark.UnexpectedInput as error:
        raise FormulaError(_syntax_message(error), "AutoScalingFormulaSyntaxError") from None
    if len(tree.children) > MAX_STATEMENTS:
        message = f"It has {len(tree.children)} statements, and Batch allows {MAX_STATEMENTS}."
        raise FormulaError(message, "AutoScalingFormulaTooLong")
    for statement in tree.children:
        if isinstance(statement, lark.Tree) and statement.data not in _STATEMENT_KINDS:
            message = f"Line {statement.meta.line}: this statement assigns nothing."
            raise FormulaError(message, "AutoScalingFormulaSyntaxError")
    return tree


def _syntax_message(error: lark.UnexpectedInput) -> str:
    # lark's error has a `char` if no token could be made, and otherwise a `token`, which is empty at the text's end.
    unexpected = getattr(error, "char", None) or str(getattr(error, "token", ""))
    if not unexpected:
        return "It ends too early."
    return f"Line {error.line}, column {error.column}: unexpected {unexpected!r}."


def names_in(formula: str) -> set[str]:
    """Returns the name of every variable, function, method and member. Comments and strings do not count."""
    parts = (part for node in parse(formula).iter_subtrees() for part in node.children)
    return {str(part) for part in parts if isinstance(part, lark.Token) and part.type == "NAME"}


def assigned_in(formula: str) -> set[str]:
    """Returns the variables that some statement sets, spelt as they are written."""
    return {str(statement.children[0]) for statement in parse(formula).find_data("assign")}
