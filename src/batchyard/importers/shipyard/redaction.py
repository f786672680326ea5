"""Finds the credentials in Shipyard's files, and takes them out of other text."""

from batchyard.importers.shipyard.source import PLACEHOLDER, Node
from batchyard.spec.secret_text import looks_secret, without_credentials
from batchyard.spec.values import FILL_IN

# A shorter value would also turn up by chance in other texts.
_SHORTEST_SECRET = 8
# A name that happens to equal a password must stay as it is, or it would no longer name anything.
_KEYS_THAT_HOLD_NAMES = ("id", "name", "username", "account")


def credential_in(node: Node) -> str | None:
    """Returns the node's value if that is a credential which other texts should be searched for.

    `node.key.kind` is the key's type in keys.yaml. A `variable` is the value of an environment variable.
    """
    value = node.value or ""
    if node.key is None or len(value) < _SHORTEST_SECRET or PLACEHOLDER.fullmatch(value):
        return None
    if node.key.kind == "secret" or (node.key.kind == "variable" and looks_secret(node.name, value)):
        return value
    return None


def redact(node: Node, credentials: frozenset[str]) -> bool:
    """Takes all credentials out of a free text, such as a command, and says whether it held any.

    This changes the node's value, and only for the types `text` and `words`. Environment variables and the URLs of
    resource files are dealt with when they are converted: the variable becomes a secret, and the URL loses its
    signature.
    """
    if not node.key or node.key.kind not in ("text", "words"):
        return False
    # Apart from its secrets, credentials.yaml holds only names, ids and addresses, which must also stay as they are.
    is_in_credentials_file = node.file.lower().startswith("cred")
    if node.name in _KEYS_THAT_HOLD_NAMES or is_in_credentials_file:
        return False
    original = node.value or ""
    node.value = without_credentials(original, FILL_IN)
    # The longest goes first, in case it contains another.
    for credential in sorted(credentials, key=len, reverse=True):
        node.value = node.value.replace(credential, FILL_IN)
    return node.value != original
