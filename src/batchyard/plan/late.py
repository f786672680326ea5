"""Stand-ins for values that a plan cannot know: ids that Azure assigns, and secrets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from batchyard.spec.values import SecretRef

Kind = Literal["secret", "subnet", "identity", "storageAccount", "container"]


@dataclass(frozen=True, order=True)
class Late:
    kind: Kind
    name: str = ""

    def __str__(self) -> str:
        """What a hash sees in place of the value."""
        return f"{self.kind}:{self.name}"


def text_or_secret(value: str | SecretRef) -> str | Late:
    return Late("secret", value.secret) if isinstance(value, SecretRef) else value


def fill(body: Any, resolve: Callable[[Late], Any]) -> Any:
    """A copy of `body` with every stand-in resolved."""
    if isinstance(body, Late):
        return resolve(body)
    if isinstance(body, dict):
        return {key: fill(value, resolve) for key, value in body.items()}
    if isinstance(body, list):
        return [fill(value, resolve) for value in body]
    return body


def stand_ins(body: Any) -> list[Late]:
    found: set[Late] = set()
    fill(body, found.add)
    return sorted(found)
