"""The base class of the dynamic providers.

This code runs in Pulumi's provider host, which is a process apart from the program. Azure's SDKs are imported only
inside the functions that sign in, because most previews call none of those and should not pay for loading them.
"""

import contextlib
import functools
import gc
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, TypeVar

import pulumi
from pulumi import dynamic

from batchyard.dataplane.masking.secret_search import mask
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.option_names import OptionNames
from batchyard.dataplane.transport.service import Service
from batchyard.dataplane.transport.settings import VARIABLES
from batchyard.dataplane.transport.waiting import Progress
from batchyard.dynamic.internals import end_with_engine, save_despite_failure, widen_host
from batchyard.dynamic.properties import DriftProps, InAccountProps, access_timeout
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import Cloud

if TYPE_CHECKING:
    from azure.batch import BatchClient
    from azure.core.credentials import TokenCredential

    from batchyard.dataplane.storage.uploads import Uploader
    from batchyard.dataplane.transport.sign_in import SignIn

P = ParamSpec("P")
R = TypeVar("R")
_Settings = tuple[tuple[str, str], ...]
"""The sign-in settings are pairs of a key and a value, so that they can be the key of a cache."""

# A step that fails stores one of these as the resource's `drift`.
UPDATE_FAILED = "an update failed"
WAIT_FAILED = "the wait for it failed"

IN_ANOTHER_ACCOUNT = dynamic.DiffResult(changes=True, replaces=["account"], delete_before_replace=True)
"""A provider's `diff` returns this when its resource moves to another Batch account. Pulumi then deletes the resource
in the old account before it creates the one in the new account, so the stack never has both."""
_LONGEST_WAIT_TO_READ = timedelta(minutes=2)
"""A refresh waits at most this long for the caller's role to start working."""
_MOST_TRACEBACK_FRAMES = 50
"""A bug's traceback needs a limit of its own, since an earlier error may have set `sys.tracebacklimit` to 0."""
_OPTION_NAMES = OptionNames(retry="`batchyard job retry {job}`", repair="`batchyard pool repair {pool}`")
"""A deploy's errors advise these commands, since whoever runs a deploy also has the `batchyard` command at hand."""
_kinds: dict[str, type["Provider"]] = {}


def load_provider(kind: str) -> "Provider":
    """Returns a new provider of a kind.

    Users' state names this function and a kind. Never move it, and never remove a kind.
    """
    return _kinds[kind]()


# Pickle stores a function by its module and name. This makes the state name the package, and not this file.
load_provider.__module__ = "batchyard.dynamic"

# Pulumi types all properties as a plain dict. Hiding its class from mypy lets each provider name its own TypedDict.
_ResourceProvider: Any = dynamic.ResourceProvider


class Provider(_ResourceProvider):  # type: ignore[misc]
    """The base class of batchyard's dynamic providers.

    A subclass names its kind, as in `class _JobProvider(Provider, kind="job")`, and is pickled as that name alone.
    Every provider repeats its inputs among its outputs. `diff` gets the old outputs and the new inputs, and so can
    compare them. Pulumi also keeps an output secret if the input of the same name is.
    """

    kind: ClassVar[str]
    # Pulumi would encrypt each pickled provider in the state. These hold only their kind, which is no secret.
    serialize_as_secret_always = False

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind = kind
        _kinds[kind] = cls
        for operation in ("check", "diff", "create", "read", "update", "delete"):
            if operation in vars(cls):
                setattr(cls, operation, _reported_plainly(getattr(cls, operation)))

    def __reduce__(self) -> tuple[Callable[[str], "Provider"], tuple[str]]:
        return load_provider, (self.kind,)

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        """Prepares the host, and keeps the stack's `azure-native:` settings for signing in. Pulumi calls this."""
        _prepare_host()
        settings = []
        for key in VARIABLES:
            value = req.config.get(f"azure-native:{key}")
            if value is not None:
                settings.append((key, _as_text(value)))
        self._settings: _Settings = tuple(settings)

    def sign_in(self) -> "SignIn":
        return _sign_in(self._settings)

    def credential(self, cloud: Cloud) -> "TokenCredential":
        return _credential(cloud, self._settings)

    def uploader(self, props: InAccountProps) -> "Uploader":
        from batchyard.dataplane.storage.uploads import Uploader

        return Uploader(props["account"]["url"], self.sign_in(), access_timeout(props), logged_progress())

    def batch(self, props: InAccountProps, *, to_read: bool = False) -> Batch:
        """Returns a client of the resource's Batch account.

        A refresh passes `to_read`, so that it gives up sooner if the caller has no role.
        """
        url = props["account"]["url"]
        timeout = _role_timeout(props, to_read=to_read)
        batch = Batch(url, _client(url, self._settings), timeout, logged_progress(), option_names=_OPTION_NAMES)
        return batch.hiding(_secrets_in(props))

    def resource_manager(self, props: InAccountProps, *, to_read: bool = False) -> Service:
        from batchyard.dataplane.transport.management import resource_manager

        sign_in = self.sign_in()
        cloud = sign_in.cloud(props["account"]["url"])
        timeout = _role_timeout(props, to_read=to_read)
        service = resource_manager(sign_in, cloud, self.credential(cloud), timeout, logged_progress())
        return service.hiding(_secrets_in(props))


@functools.cache
def _prepare_host() -> None:
    """Tunes the process that hosts the providers, and makes it end with Pulumi's engine.

    Pulumi configures providers only in the host, so this never changes the process of a user's program.
    """
    # The imported classes live as long as the host, and the collector need not walk through them.
    gc.freeze()
    widen_host()
    end_with_engine()


def _as_text(setting: object) -> str:
    if isinstance(setting, bool):
        return str(setting).lower()
    return str(setting)


def _secrets_in(props: Mapping[str, object]) -> list[str]:
    """Returns the values to mask: a user's password, the value of a vault's secret, or a pool's or job's secrets."""
    values = [props.get("password"), props.get("value")]
    secrets = props.get("secrets")
    if isinstance(secrets, dict):
        values.extend(secrets.values())
    return [value for value in values if isinstance(value, str)]


def _role_timeout(props: InAccountProps, *, to_read: bool) -> timedelta:
    if to_read:
        return min(access_timeout(props), _LONGEST_WAIT_TO_READ)
    return access_timeout(props)


def _sign_in(settings: _Settings) -> "SignIn":
    from batchyard.dataplane.transport.sign_in import SignIn

    return SignIn(dict(settings), os.environ)


@functools.cache
def _credential(cloud: Cloud, settings: _Settings) -> "TokenCredential":
    return _sign_in(settings).credential(cloud)


@functools.cache
def _client(url: str, settings: _Settings) -> "BatchClient":
    from batchyard.dataplane.transport.sign_in import connect

    return connect(url, _sign_in(settings))


def logged_progress() -> Progress:
    """Returns a function that logs a line of progress, unless it is the same as the line before."""

    @functools.lru_cache(maxsize=1)
    def log_unless_repeated(line: str) -> None:
        pulumi.log.info(line)

    return log_unless_repeated


class _Reported(BatchyardError):
    """An error in the form in which Pulumi shows it to the user.

    The host begins an error with its class's module and name. These attributes make that read `batchyard:`.
    """

    __module__ = "builtins"
    __qualname__ = "batchyard"


def _reported_plainly(operation: Callable[P, R]) -> Callable[P, R]:
    """Wraps an operation so that users see a `BatchyardError` as its message, and a bug as a masked traceback."""

    @functools.wraps(operation)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return operation(*args, **kwargs)
        except Exception as error:
            message = _message_for(error, args)
            # The host prints every exception with its traceback, unless the interpreter is told to show none.
            sys.tracebacklimit = 0
            raise _Reported(message) from None

    return wrapper


def _message_for(error: Exception, arguments: tuple[object, ...]) -> str:
    if isinstance(error, BatchyardError):
        return str(error)
    secrets = []
    for argument in arguments:
        if isinstance(argument, dict):
            secrets += _secrets_in(argument)
    detail = "".join(traceback.format_exception(error, limit=_MOST_TRACEBACK_FRAMES))
    return f"A bug:\n{mask(detail, secrets)}"


@contextlib.contextmanager
def saved_on_failure(resource_id: str, outputs: Mapping[str, object]) -> Iterator[None]:
    """Wraps work that may have changed Azure by the time it fails. The state then gets these outputs all the same.

    That holds only for a `BatchyardError`. Any other exception saves nothing.
    """
    try:
        yield
    except BatchyardError as error:
        save_despite_failure(resource_id, outputs, str(error))
        raise


def gone() -> dynamic.ReadResult:
    """Returns the result, with an empty id, that tells Pulumi that a resource no longer exists."""
    return dynamic.ReadResult("", {})


def drifted(resource_id: str, props: DriftProps, differences: list[str] | None) -> dynamic.ReadResult:
    """Returns the result of a refresh that found these differences. None means that the resource is gone."""
    if differences is None:
        return gone()
    # A refresh makes Pulumi forget that a step failed. Only these notes then make the next deploy repeat the step.
    earlier_notes = (props.get("drift") or "").split("; ")
    failures = [note for note in earlier_notes if note in (UPDATE_FAILED, WAIT_FAILED)]
    drift = "; ".join([*failures, *differences])
    return dynamic.ReadResult(resource_id, {**props, "drift": drift or None})
