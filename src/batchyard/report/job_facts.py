"""What a job's provider and the report both need to know of a change to the job. Both import this module.

The report reads most things from a resource's inputs in the JSON of a preview. That JSON hides every secret, so only
the provider can tell that a secret has a new value. The provider cannot add an input to say so, since the preview would
show that as a change. But the JSON also has the provider's log, so the provider logs a record that the report reads.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

_RECORD_MARK = "batchyard-report:"


@dataclass(frozen=True)
class RenewedSecrets:
    """The record that names the secrets of a job that have a new value."""

    job: str
    account: str
    """The name of the job's Batch account, since two environments of one program can have jobs of one id."""
    secrets: list[str]

    def as_record(self) -> str:
        return _RECORD_MARK + json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def records_in(cls, log: str) -> Iterator[Self]:
        """Yields each record in the text of a log, and ignores the words around it."""
        for text in log.split(_RECORD_MARK)[1:]:
            fields, _ = json.JSONDecoder().raw_decode(text)
            yield cls(**fields)


def needs_new_job(olds: Mapping[str, Any], news: Mapping[str, Any], renewed_secrets: Collection[str]) -> bool:
    """Says whether a change is one that Batch cannot make to a job that exists.

    The settings that Batch takes only when it creates a job are called *fixed*. In `olds` and `news`, `fixed` is a hash
    of them, and `fixedSecrets` names the secrets that they use. `batchyard.dynamic.work_properties` describes the rest.
    """
    if any(name in renewed_secrets for name in news.get("fixedSecrets", [])):
        return True
    # The hash can depend on the pool's name. So that a rename is no change, `previousFixed` has it under the old name.
    if olds["fixed"] not in (news["fixed"], news.get("previousFixed")):
        return True
    # Batch cannot switch `autoComplete` off.
    return bool(stored_spec(olds).get("autoComplete")) and not stored_spec(news).get("autoComplete")


def stored_spec(props: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a job's or schedule's config keys, unparsed, since parsing reads local files that may be gone by now."""
    spec: dict[str, Any] = json.loads(props["spec"])
    return spec
