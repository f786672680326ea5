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
    r"|(?i:pass(word|wd))=['\"]?(?=[^\s;'\"]{0,60}\d)[^\s;'\"$%{/<`][^\s;'\"]{7}"
)
_PASSWORD_NAME = re.compile(r"(?i)pass(word|wd|phrase)$")
# These also name render passes, a model's tokens and a vault's secrets, so the value must look random too.
_TELLING_NAME = re.compile(r"(?i)(_pass|secret|token|(api|access|account|private|secret|licen[cs]e)_?key)$")
_RANDOM = re.compile(r"(?=.*\d.*\d|.*[a-z][A-Z].*[a-z][A-Z]|.*\d[A-Za-z]).{8}")
_HARMLESS = re.compile(
    r"\$[{(].*|\$[A-Z_][A-Z0-9_]*|(?i:[/.%<~].*|[a-z]:\\.*|\w+://.*|.*(\{\{| ).*|true|false|none|.{0,5})", re.DOTALL
)


def looks_secret(name: str, text: str) -> bool:
    """`name` is the key or variable that holds the text."""
    is_telling = _PASSWORD_NAME.search(name) or (_TELLING_NAME.search(name) and _RANDOM.match(text[:200]))
    return bool(_KNOWN_FORMS.search(text) or (is_telling and not _HARMLESS.fullmatch(text)))
