"""Tells whether plain text is likely to be a credential."""

import re

_KNOWN_FORMS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|(AccountKey|SharedAccessKey)=[\w+/]{16}"
    r"|[?&]sig=[\w%+/]{16}"
    r"|\b(gh[pousr]_|github_pat_|glpat-|xox[abp]-|dckr_pat_|hf_)[\w-]{20}"
    r"|\bAKIA[A-Z0-9]{16}\b"
    r"|\beyJ[\w-]{10,}\.eyJ[\w-]{10}"
    r"|\b[\w.~-]{3}\dQ~[\w.~-]{31}"
    r"|(?<![\w+/-])[A-Za-z0-9+/]{86}=="
    r"|://[^\s/:@]{1,200}:[^\s/@$%{]{4,200}@"
)
_TELLING_NAME = re.compile(
    r"(?i)(pass(word|wd|phrase)|_pass|secret|token|(api|access|account|private|licen[cs]e)_?key)$"
)
_HARMLESS = re.compile(r"(?i)[/.$%<~].*|[a-z]:\\.*|\w+://.*|.*(\{\{| ).*|true|false|none|.{0,5}", re.DOTALL)


def looks_secret(name: str, text: str) -> bool:
    """`name` is the key or variable that holds the text."""
    return bool(_KNOWN_FORMS.search(text) or (_TELLING_NAME.search(name) and not _HARMLESS.fullmatch(text)))
