"""Azure names and hashes. They are in users' state, so their rules never change."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

# Azure refuses a public name that holds one of its trademarks.
RESERVED_WORDS = re.compile("microsoft|windows|^login|^xbox")
_SUFFIX_LENGTH = 10
_LONGEST_GROUP_STEM = 60
_LONGEST_LOCAL_STEM = 50
# With the suffix, this makes the 24 characters that an account's name may have.
_LONGEST_ACCOUNT_STEM = 14
# However long the project's name is, an account's name keeps this many letters of the stack's.
_STACK_LETTERS_KEPT = 5


def digest(value: Any, length: int) -> str:
    """Returns `length` hex digits of a hash. A value that JSON lacks, such as a stand-in, counts as its text."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def identity_mark(identity_id: str) -> str:
    """Returns what the logical names of an existing identity's role assignments end in."""
    return digest(identity_id.lower(), 8)


@dataclass(frozen=True)
class Names:
    """Makes the names of one stack's resources, each from a readable stem and a hash that makes it unique."""

    subscription_id: str
    organization: str
    project: str
    stack: str
    group: str = ""
    """This tells apart the resource groups of one stack."""

    @property
    def owner(self) -> str:
        """Returns the text that marks a pool or job, in its metadata, as made by this stack."""
        return f"{self.organization}/{self.project}/{self.stack}"

    def resource_group(self) -> str:
        return f"{_stem(f'{self.project}-{self.stack}', _LONGEST_GROUP_STEM)}-{self._suffix()}"

    def account(self, name: str) -> str:
        """Returns a name for a Batch or storage account: at most 24 lower-case letters and digits, unique in Azure.

        `name` tells the stack's accounts apart, and goes only into the hash.
        """
        project = slug(self.project).replace("-", "")
        stack = slug(self.stack).replace("-", "")
        room_for_project = _LONGEST_ACCOUNT_STEM - min(len(stack), _STACK_LETTERS_KEPT)
        stem = (project[:room_for_project] + stack)[:_LONGEST_ACCOUNT_STEM]
        return RESERVED_WORDS.sub("x", stem) + self._suffix(name)

    def local(self, name: str) -> str:
        """Names a resource that need only be unique in its resource group, which other stacks may share."""
        return f"{_stem(name, _LONGEST_LOCAL_STEM)}-{self._suffix(name)}"

    def _suffix(self, *parts: str) -> str:
        return digest([self.subscription_id.lower(), self.owner, self.group, *parts], _SUFFIX_LENGTH)


def is_account_name_of(name: str, project: str, stack: str) -> bool:
    """Tells whether a name has the form that this stack gives its accounts, whatever the hash at its end."""
    # The values that are left empty go only into the hash, which is cut off.
    stem = Names(subscription_id="", organization="", project=project, stack=stack).account("")[:-_SUFFIX_LENGTH]
    return bool(re.fullmatch(f"{stem}[0-9a-f]{{{_SUFFIX_LENGTH}}}", name))


def slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))


def _stem(text: str, longest: int) -> str:
    return slug(text)[:longest].rstrip("-") or "batchyard"
