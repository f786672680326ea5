"""Takes every credential out of the definitions, before anything is copied from them."""

from collections.abc import Iterator, Sequence

from batchyard.importers.pools.source import Node, Sensitive, folded
from batchyard.spec.secret_text import looks_secret, without_credentials
from batchyard.spec.values import FILL_IN

# The next four constants name properties as `folded` writes them, in lower case and without underscores.
_SECRET_PROPERTIES = ("password", "accountkey", "saskey", "sshprivatekey", "protectedsettings")
"""All that these hold is secret, whatever it looks like."""
_NAMED_BY_THE_USER = ("environmentsettings", "metadata", "tags", "resourcetags")
"""These hold pairs of a name and a value, so only the look of a pair can tell whether it is secret."""
_EXTENSION_SETTINGS = "settings"
"""A VM extension's settings are JSON of any shape, so each value in them is judged by its look too."""
_FREE_TEXTS = (
    "commandline",
    "containerrunoptions",
    "mountoptions",
    "blobfuseoptions",
    "displayname",
    "httpurl",
    "blobsource",
    "storagecontainerurl",
)
"""These are not secret as a whole, but may repeat a credential somewhere in their text."""
# A shorter secret is still replaced where it stands. Other texts are not searched for it, as it could match by chance.
_SHORTEST_SECRET = 8


def redact(roots: Sequence[Node]) -> None:
    """Replaces each credential with the placeholder `FILL_IN`, also where a command line or the like repeats it."""
    secrets = [secret for root in roots for secret in _secrets_in(root)]
    credentials = {secret.text for secret in secrets if len(secret.text) >= _SHORTEST_SECRET}
    # A value that is the placeholder already is no credential to search for.
    credentials.discard(FILL_IN)
    for secret in secrets:
        secret.value = FILL_IN
        secret.held_credential = True
    # The longest goes first, in case it contains another.
    longest_first = sorted(credentials, key=len, reverse=True)
    for root in roots:
        for leaf in _free_texts_in(root):
            text = leaf.text
            for credential in longest_first:
                text = text.replace(credential, FILL_IN)
            _replace_text(leaf, text)
        # Any value may also hold a credential that is found nowhere else, and that only its name or form gives away.
        for leaf in root.leaves():
            _replace_text(leaf, without_credentials(leaf.text, FILL_IN))


def _replace_text(leaf: Node, text: str) -> None:
    if text != leaf.text:
        leaf.value = text
        leaf.held_credential = True


def _secrets_in(node: Node) -> Iterator[Node]:
    """Yields the values that are secret as a whole."""
    name = folded(node.name)
    if name in _SECRET_PROPERTIES or isinstance(node.value, Sensitive):
        yield from (leaf for leaf in node.leaves() if leaf)
    elif name == _EXTENSION_SETTINGS:
        yield from (leaf for leaf in node.leaves() if leaf.kind == "scalar" and _is_secret_setting(leaf))
    elif name in _NAMED_BY_THE_USER:
        for key, value, _ in node.pairs():
            if isinstance(value.value, Sensitive) or looks_secret(key, value.text):
                yield value
    else:
        for child in node.children:
            yield from _secrets_in(child)


def _is_secret_setting(leaf: Node) -> bool:
    return isinstance(leaf.value, Sensitive) or looks_secret(leaf.name, leaf.text)


def _free_texts_in(node: Node) -> Iterator[Node]:
    """Yields the values that may repeat a credential. A name that happens to equal a password is not among them."""
    name = folded(node.name)
    if name in _FREE_TEXTS or name == _EXTENSION_SETTINGS:
        yield from node.leaves()
    elif name in _NAMED_BY_THE_USER:
        yield from (value for _, value, _ in node.pairs())
    else:
        for child in node.children:
            yield from _free_texts_in(child)
