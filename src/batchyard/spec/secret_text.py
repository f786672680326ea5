"""Guesses whether plain text is a credential, from its form and from the name that it goes by."""

import re
import string

_KNOWN_FORMS = re.compile(
    # A private key in PEM.
    r"-----BEGIN [A-Z ]*PRIVATE KEY"
    # The key in an Azure connection string.
    r"|(AccountKey|SharedAccessKey)=[\w+/]{16}"
    # The signature of a SAS token.
    r"|[?&]sig=[\w%+/]{16}"
    # A token of GitHub, GitLab, Slack, Docker Hub or Hugging Face.
    r"|\b(gh[pousr]_|github_pat_|glpat-|xox[abp]-|dckr_pat_|hf_)[\w-]{20}"
    # An AWS access key id.
    r"|\bAKIA[A-Z0-9]{16}\b"
    # A JSON Web Token.
    r"|\beyJ[\w-]{10,}\.eyJ[\w-]{10}"
    # A client secret of Entra ID.
    r"|\b[\w.~-]{3}\dQ~[\w.~-]{31}"
    # A storage or Batch account key, which is 64 bytes in base64.
    r"|(?<![\w+/-])[A-Za-z0-9+/]{86}=="
    # A password in a URL.
    r"|://[^\s/:@]{1,200}:[^\s/@$%{]{4,200}@"
    # `password=` before eight or more characters that include a digit, and are no variable or path.
    r"|(?i:pass(word|wd)|(?<=;)pwd)=['\"]?(?=[^\s;,'\"]{0,60}\d)[^\s;'\"$%{/<`][^\s;'\"]{7}"
)
_PRIVATE_KEY_BLOCK = re.compile(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*-----|$)")
_ASSIGNMENT = re.compile(r"""(?i)([\w-]{0,60}=|--pass(?:word|wd) +|(?<=;)pwd=)('[^']+'|"[^"]+"|[^\s,;|&)'"]+)""")
"""This matches `NAME=value` or `--password value`. The second group is the value, and the first is what precedes it."""
_REST_OF_VALUE = re.compile(r"""^[^\s,;|)'"]*""")
"""This matches the start of a text, up to the first character that would end a value in a command."""
_WORD_CHARACTERS = string.ascii_letters + string.digits + "_"

_PASSWORD_NAME = re.compile(r"(?i)(pass(word|wd|phrase)|.(?<!\bold)_pwd)$")
"""This matches a password's name. `OLD_PWD` is left out, since scripts keep a working directory in it."""
_AMBIGUOUS_NAME = re.compile(r"(?i)(_pass|secret|token|(api|access|account|private|secret|licen[cs]e)_?key)$")
"""This matches a name that may or may not be a credential's.

Such names are also given to render passes, a model's tokens and a vault's secrets, so they prove nothing alone.
"""
_LOOKS_RANDOM = re.compile(r"(?=.*\d.*\d|.*[a-z][A-Z].*[a-z][A-Z]|.*\d[A-Za-z]).{8}")
"""This matches eight or more characters that have two digits, or a capital after a small letter twice, or a letter
after a digit."""
_RANDOMNESS_SAMPLE = 200
"""Only this many characters are tested for randomness, because that pattern is slow on long text."""
_HARMLESS = re.compile(
    r"\$[{(].*|\$[A-Z_][A-Z0-9_]*|(?i:[/.%<~].*|[a-z]:\\.*|\w+://.*|.*(\{\{| ).*|true|false|none|.{0,5})", re.DOTALL
)
"""This matches a variable, a path, a URL, a template, text with a space, a switch, or anything very short."""


def looks_secret(name: str, text: str) -> bool:
    """Tells whether text is likely to be a credential. `name` is the key or variable that holds it."""
    return bool(_KNOWN_FORMS.search(text)) or _is_secret_by_name(name, text)


def _is_secret_by_name(name: str, text: str) -> bool:
    is_password = _PASSWORD_NAME.search(name)
    is_random_token = _AMBIGUOUS_NAME.search(name) and _LOOKS_RANDOM.match(text[:_RANDOMNESS_SAMPLE])
    if is_password or is_random_token:
        return not _HARMLESS.fullmatch(text)
    return False


def without_credentials(text: str, stand_in: str) -> str:
    """Puts the stand-in in place of each value that has a credential's name or form."""
    text = _PRIVATE_KEY_BLOCK.sub(stand_in, text)
    text = _masked_by_name(text, stand_in)
    while credential := _KNOWN_FORMS.search(text):
        # A pattern matches only enough to be sure, so the rest of the word on both sides goes too.
        before = text[: credential.start()].rstrip(_WORD_CHARACTERS)
        after = _REST_OF_VALUE.sub("", text[credential.end() :])
        text = before + stand_in + after
    return text


def _masked_by_name(text: str, stand_in: str) -> str:
    """Puts the stand-in in place of each assignment's value whose name suggests a secret."""
    pieces = []
    position = 0
    while assignment := _ASSIGNMENT.search(text, position):
        value_start = assignment.start(2)
        pieces.append(text[position:value_start])
        if _assigns_secret(assignment):
            pieces.append(stand_in)
            position = assignment.end()
        else:
            # The value may hold an assignment of its own, as in `--env=PASSWORD=value`, so the search goes on in it.
            position = value_start
    pieces.append(text[position:])
    return "".join(pieces)


def _assigns_secret(assignment: re.Match[str]) -> bool:
    """Tells whether an assignment's name suggests that its value is a secret.

    A value in a known form does not count here, because the search for those forms follows.
    """
    name = assignment[1].strip("-= ").replace("-", "_")
    # A connection string calls its password `Pwd`, and `_PASSWORD_NAME` does not match that alone.
    if name.lower() == "pwd":
        name = "password"
    value = assignment[2].strip("'\"")
    return _is_secret_by_name(name, value) and not _KNOWN_FORMS.search(value)
