"""Judges the locks that others have put on the Batch account, or on what holds it."""

from collections.abc import Iterator

from batchyard.checks.doctor.diagnosis import Diagnosis, unchecked
from batchyard.plan.survey import Survey, Target, Unread
from batchyard.spec.resource_ids import name_of

_BETWEEN_SCOPE_AND_NAME = "/providers/microsoft.authorization/locks/"


def judge_locks(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    """Reports each lock that covers the pools, by being on their Batch account or on something that holds it.

    The locks that the config's key `locks` makes never do. Each is on an empty application or container.
    """
    if isinstance(survey.locks, Unread):
        yield unchecked("locks", "The locks", survey.locks)
        return
    for lock in survey.locks:
        scope = lock["id"].lower().partition(_BETWEEN_SCOPE_AND_NAME)[0]
        covers_pools = f"{target.home_of_pools.lower()}/".startswith(f"{scope}/")
        if not covers_pools:
            continue
        subject = f"The lock {lock['name']} on {name_of(scope)}"
        if lock["properties"]["level"] == "ReadOnly":
            yield Diagnosis("locks", "error", f"{subject} forbids every change.", "Ask its owner to remove it.")
        else:
            # The only other level is `CanNotDelete`.
            message = f"{subject} also locks pools and roles. A roll would drain the old pool, and fail to delete it."
            fix = "Ask its owner to remove it. `locks` guards the accounts without that drawback."
            yield Diagnosis("locks", "warning", message, fix)
