"""Looks at Batch before a job or schedule is changed, so that a preview refuses what the deploy would.

It also notes which jobs and schedules the program declares. After a rename that changes only letter case, Pulumi
creates a new resource and deletes the old one. Batch ignores case, so both stand for one job, which the delete must
not end.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

import pulumi

from batchyard.dataplane.jobs.job_marks import RELEASED_KEY, stamp_of
from batchyard.dataplane.jobs.managed_job import taken
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.dataplane.transport.service import Refused, ServiceError, is_transient
from batchyard.dynamic.properties import InAccountProps, OwnedProps, is_known
from batchyard.dynamic.provider import Provider
from batchyard.dynamic.work_properties import WorkProps
from batchyard.errors import BatchyardError
from batchyard.plan.wire import OWNER_KEY, Body

T = TypeVar("T")
Kind = Literal["job", "schedule"]

_COLLECTIONS: dict[Kind, str] = {"job": "jobs", "schedule": "jobschedules"}


class _WorkIdentity(NamedTuple):
    """What makes two resources stand for the same job or schedule in Batch."""

    kind: Kind
    lower_case_id: str
    account_url: str
    owner: str


# One process runs the providers for a whole run, and Pulumi calls `check` for each declared resource before any delete.
_declared: set[_WorkIdentity] = set()
# These accounts, by URL, have not answered this caller.
_unreadable_accounts: set[str] = set()


def try_reading(provider: Provider, props: InAccountProps, read: Callable[[Batch], T]) -> T | None:
    """Returns what `read` reads from the Batch account, if it can.

    The result is None if the account does not exist yet, or the read fails. The deploy then finds out what the read
    would have shown. An account that is closed to this caller or does not answer is not asked again, since each try
    can take minutes.
    """
    if not is_known(props["account"]) or props["account"]["url"] in _unreadable_accounts:
        return None
    try:
        return read(provider.batch(props).without_waiting())
    except Refused:
        # This needs no warning. A preview may run without a role on Batch, and a new role takes minutes to work.
        _unreadable_accounts.add(props["account"]["url"])
    except BatchyardError as error:
        concerns_one_request = isinstance(error, ServiceError) and not is_transient(error)
        if not concerns_one_request:
            _unreadable_accounts.add(props["account"]["url"])
            pulumi.log.warn(f"Batch cannot be read, so changes to jobs and schedules are not checked ahead. {error}")
    return None


def check_work(provider: Provider, kind: Kind, work_id: str, olds: WorkProps, news: WorkProps) -> None:
    """Notes that the program declares this job or schedule, and raises if it is new and cannot have its id."""
    if is_known(news["account"]):
        _declared.add(_identity(kind, work_id, news))
    if not olds:
        _require_free_id(provider, kind, work_id, news)


def is_still_declared(kind: Kind, work_id: str, props: OwnedProps) -> bool:
    """Says of a resource that is being deleted whether another in today's program stands for the same work in Batch."""
    return _identity(kind, work_id, props) in _declared


def _identity(kind: Kind, work_id: str, props: OwnedProps) -> _WorkIdentity:
    return _WorkIdentity(kind, work_id.lower(), props["account"]["url"], props["owner"])


def _require_free_id(provider: Provider, kind: Kind, work_id: str, props: WorkProps) -> None:
    """Raises if the id of a new job or schedule is taken.

    The id may also be held by the stack's own work of the same kind, which the new resource then takes over.
    """
    holder = try_reading(provider, props, lambda batch: _holder_of(batch, work_id))
    if holder is None:
        return
    holders_kind, existing = holder
    metadata = metadata_of(existing)
    if metadata.get(OWNER_KEY) != props["owner"]:
        raise taken(holders_kind, work_id, existing)
    if holders_kind != kind:
        raise BatchyardError(
            f"The stack's {holders_kind} {existing['id']} has the id of the new {kind} {work_id}, and Batch does not "
            f"let a job and a schedule share one, even after one has ended. Give the {kind} another id, or first "
            f"remove the {holders_kind} with `onDelete: delete` and deploy."
        )
    # Batch found it without regard to case. If it never left the config, another spelling means that it is renamed.
    if existing["id"] != work_id and RELEASED_KEY not in metadata:
        _require_renamable(kind, work_id, existing, props)


def _require_renamable(kind: Kind, work_id: str, existing: Body, props: WorkProps) -> None:
    """Raises if release 1 deployed the work with files or secrets, which it recorded under the exact spelling."""
    is_from_release_1 = stamp_of(existing) is None
    # `contents` is JSON with the digest of each local file.
    has_local_files = props["contents"] != "{}"
    if is_from_release_1 and (props["secrets"] or has_local_files):
        raise BatchyardError(
            f"The {kind} {existing['id']} was deployed by an older batchyard, which ties its files and secrets to that "
            f"spelling. Deploy once with the name {existing['id']}, and then rename it to {work_id}."
        )


def _holder_of(batch: Batch, work_id: str) -> tuple[Kind, Body] | None:
    for kind, collection in _COLLECTIONS.items():
        existing = batch.find(path(collection, work_id), "id,state,metadata")
        if existing and existing["state"].lower() != "deleting":
            return kind, existing
    return None
