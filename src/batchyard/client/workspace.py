"""The Batch account that the client works on, and what its stack knows about it.

A pool has a name in the config and an id in Batch, and the id changes whenever the pool is replaced. An account may
also be shared with other stacks. The workspace translates between names and ids, and tells whose a pool or job is.
"""

import dataclasses
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Self
from urllib.parse import urlsplit

from batchyard.client.errors import InvalidArgument
from batchyard.client.local.pulumi_cli import PulumiStack, sign_in_for
from batchyard.client.saved_outputs import with_todays_pools
from batchyard.dataplane.transport.client import Batch, metadata_of
from batchyard.dataplane.transport.option_names import OptionNames
from batchyard.dataplane.transport.sign_in import SignIn, connect
from batchyard.dataplane.transport.waiting import Progress
from batchyard.errors import BatchyardError
from batchyard.outputs import StackOutputs
from batchyard.plan.wire import OWNER_KEY, POOL_KEY
from batchyard.recovery.stack_outputs import current_outputs, owners_in
from batchyard.recovery.state import State
from batchyard.spec.base import suggest

NO_WAIT_FOR_ROLES = timedelta(0)
"""A deploy waits for the roles that it has just assigned to take effect. The client assigns none, so it never waits."""

_ACCOUNT_URL = re.compile(r"https://[\w-]+(\.[\w-]+)+(:\d{1,5})?(/[\w/-]*)?")
_GENERATED_POOL_ID = re.compile(r"(?P<name>.+)-[0-9a-fA-F]{8}")


@dataclass(frozen=True)
class Workspace:
    """A signed-in Batch account, with its stack's outputs and secrets if those are known.

    It lists the account's pools once, when it first needs them. A caller that runs for long uses `renewed`.
    """

    batch: Batch
    sign_in: SignIn
    stack: PulumiStack | None = None
    """This is None for an account that was opened by its URL, or by a saved copy of its stack's outputs."""
    outputs: StackOutputs | None = None
    """This is None for an account that was opened by its URL alone."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """These are the values of `batchyard:secrets`, by name."""
    owners_in_state: frozenset[str] = frozenset()
    """The stack's state gives these owner names. `owners` adds those that its pools carry in Batch."""
    config: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """This is the stack's config as Pulumi gives it, with its secrets decrypted. It has not been checked."""
    state: State | None = field(default=None, repr=False)
    """This is the stack's state as it was when the workspace was opened."""

    @classmethod
    def from_account(cls, account_url: str, progress: Progress, option_names: OptionNames | None = None) -> Self:
        """Opens an account by its URL alone. An error that advises an option calls it by its name in `option_names`."""
        url = _normalised_url(account_url)
        # There is no stack, and so no config that could say how to sign in.
        sign_in = sign_in_for({})
        _require_trusted_host(url, sign_in)
        return cls(Batch(url, connect(url, sign_in), NO_WAIT_FOR_ROLES, progress, option_names), sign_in)

    @classmethod
    def from_stack(
        cls,
        stack: PulumiStack,
        progress: Progress,
        option_names: OptionNames | None = None,
        *,
        expected_url: str | None = None,
    ) -> Self:
        """Opens the account of a deployed stack.

        The stack is refused if `expected_url` is given, and is not the URL of its account.
        """
        # Reading the config and reading the state each start the Pulumi CLI, which is slow, so they run side by side.
        with ThreadPoolExecutor() as executor:
            pending_config = executor.submit(stack.read_config)
            state = stack.read_state()
            config = pending_config.result()
        outputs = current_outputs(state)
        # Resource Manager gave the deploy this URL. Unlike one that is typed or read from a file, it needs no check of
        # its host.
        url = outputs.account.url
        _require_same_account(url, expected_url)
        sign_in = sign_in_for(config)
        secrets = config.get("batchyard:secrets") or {}
        batch = Batch(url, connect(url, sign_in), NO_WAIT_FOR_ROLES, progress, option_names)
        batch.hiding(map(str, secrets.values()))
        return cls(batch, sign_in, stack, outputs, secrets, frozenset(owners_in(state)), config, state)

    @classmethod
    def from_outputs(
        cls,
        outputs: StackOutputs,
        progress: Progress,
        option_names: OptionNames | None = None,
        *,
        expected_url: str | None = None,
    ) -> Self:
        """Opens the account of a stack whose outputs someone has saved. Its pools may have been replaced since."""
        _require_same_account(outputs.account.url, expected_url)
        workspace = cls.from_account(outputs.account.url, progress, option_names)
        return dataclasses.replace(workspace, outputs=outputs).renewed()

    def renewed(self) -> Self:
        """Returns a copy that lists the pools anew. It has today's outputs if a deploy has replaced a pool."""
        # A copy has none of the cached properties, and so asks Batch again.
        fresh = dataclasses.replace(self)
        has_lost_a_pool = any(pool_id not in fresh._pool_metadata for pool_id in self._declared_pools.values())
        if not has_lost_a_pool or self.outputs is None:
            return fresh
        if self.stack:
            return dataclasses.replace(self, outputs=self.stack.read_outputs())
        return dataclasses.replace(self, outputs=with_todays_pools(self.outputs, self.batch))

    def serving_pool_id(self, pool_id: str) -> str:
        """Returns the id of the pool that does this one's work today. After a roll, that is the new pool."""
        live_id = self.existing_pool_id(pool_id)
        if live_id is None:
            # The pool's metadata has gone with it, so only a generated id can still tell the pool's name.
            generated = _GENERATED_POOL_ID.fullmatch(pool_id)
            if generated and self._knows_pool_name(generated["name"]):
                return self.pool_id(generated["name"])
            raise BatchyardError(f"The job's pool {pool_id} no longer exists. Submit its file to another pool.")
        name = self._pool_metadata[live_id].get(POOL_KEY, "")
        if name in self._declared_pools and self.owns_pool(live_id):
            return self.pool_id(name)
        return live_id

    def _knows_pool_name(self, name: str) -> bool:
        """With a stack, only its own names count, since another stack's pool may carry the same one."""
        if self.outputs is None:
            return bool(self.pools_named(name))
        return name in self._declared_pools

    def pool_id(self, name: str) -> str:
        """Returns the id of the pool that has this name in the config, or that has this id in any letter case."""
        if name in self._declared_pools:
            pool_id = self._declared_pools[name]
            if pool_id not in self._pool_metadata:
                fix = "Declare a pool in its place." if self.is_existing_pool(pool_id) else "Run `pulumi up --refresh`."
                raise BatchyardError(f"The pool {name} ({pool_id}) no longer exists. {fix}")
            return pool_id
        matches = [pool_id for pool_id in self._pool_metadata if pool_id.lower() == name.lower()]
        # With outputs, a name must be one of theirs, since another stack's pool may carry the same one.
        if not matches and self.outputs is None:
            matches = self.pools_named(name)
        if len(matches) > 1:
            raise BatchyardError(f"Several pools are called {name}. Give one of their ids: {', '.join(matches)}.")
        if not matches:
            names = [self.pool_name(pool_id) for pool_id in self._pool_metadata if self.uses_pool(pool_id)]
            fix = suggest(name, names) if names else "Run `pulumi up`."
            raise BatchyardError(f"There is no pool {name}. {fix}")
        return matches[0]

    def pool_name(self, pool_id: str) -> str:
        """Returns the name that stands for this pool and no other, or else its id.

        While a deploy replaces a pool, the old pool and the new one carry the same name in their metadata.
        """
        if self.outputs is not None:
            for name, declared_id in self._declared_pools.items():
                if declared_id == pool_id:
                    return name
            return pool_id
        name = self._pool_metadata.get(pool_id, {}).get(POOL_KEY, pool_id)
        return name if self.pools_named(name) == [pool_id] else pool_id

    def pools_named(self, name: str) -> list[str]:
        """Returns the ids of the account's pools that carry this name in their metadata, whichever stack made them."""
        return [pool_id for pool_id, metadata in self._pool_metadata.items() if metadata.get(POOL_KEY) == name]

    def existing_pool_id(self, pool_id: str) -> str | None:
        """Returns the id as the pool spells it, or None if there is no such pool. Batch ignores the case of an id.

        This finds any pool of the account. Unlike `is_existing_pool`, it is not about the config's key `existing`.
        """
        return self._pool_ids_by_lower_case.get(pool_id.lower())

    def owns_pool(self, pool_id: str) -> bool:
        """Tells whether the pool is this stack's. Without a stack, every pool of the account counts."""
        if self.is_existing_pool(pool_id):
            return False
        if self.outputs is None or self.pool_name(pool_id) in self._declared_pools:
            return True
        return self._pool_metadata.get(pool_id, {}).get(OWNER_KEY) in self.owners

    def is_existing_pool(self, pool_id: str) -> bool:
        """Tells whether the stack's config names this pool with `existing`."""
        declared = self.outputs.pools.get(self.pool_name(pool_id)) if self.outputs else None
        return declared is not None and declared.existing

    def uses_pool(self, pool_id: str) -> bool:
        """Tells whether the pool is this stack's, or one that its config names with `existing`."""
        return self.owns_pool(pool_id) or self.is_existing_pool(pool_id)

    @cached_property
    def owners(self) -> frozenset[str]:
        """These are the names that mark a pool or job as this stack's, in its metadata. A renamed stack has several."""
        owners = set(self.owners_in_state)
        # A pool named with `existing` adds no other stack's name, since a deploy refuses one that has an owner.
        for pool_id in self._declared_pools.values():
            metadata = self._pool_metadata.get(pool_id, {})
            if OWNER_KEY in metadata:
                owners.add(metadata[OWNER_KEY])
        return frozenset(owners)

    def declares_job(self, job_id: str) -> bool:
        return self.outputs is not None and job_id in self.outputs.jobs

    def declares_schedule(self, schedule_id: str) -> bool:
        return self.outputs is not None and schedule_id in self.outputs.schedules

    @cached_property
    def _declared_pools(self) -> dict[str, str]:
        """This maps the name of each pool in the stack's outputs to its id."""
        if self.outputs is None:
            return {}
        return {name: pool.id for name, pool in self.outputs.pools.items()}

    @cached_property
    def _pool_metadata(self) -> dict[str, dict[str, str]]:
        """This maps the id of each pool in the account to its metadata."""
        return {pool["id"]: metadata_of(pool) for pool in self.batch.list("/pools", select="id,metadata")}

    @cached_property
    def _pool_ids_by_lower_case(self) -> dict[str, str]:
        return {pool_id.lower(): pool_id for pool_id in self._pool_metadata}


def _require_same_account(url: str, expected_url: str | None) -> None:
    if expected_url and _normalised_url(expected_url).lower() != url.lower():
        message = f"The stack's account is {url}, not {expected_url}. Give either the stack or the account's URL."
        raise InvalidArgument(message, "account_url")


def _require_trusted_host(url: str, sign_in: SignIn) -> None:
    """Raises unless the URL may be sent the caller's token, which opens every Batch account of theirs.

    The host of the caller's Resource Manager passes too, since their own settings already trust it with a token.
    """
    host = urlsplit(url).hostname or ""
    cloud = sign_in.cloud(url)
    is_batchs = host.endswith(f".{cloud.batch_suffix}")
    if not is_batchs and host != urlsplit(sign_in.resource_manager(cloud)).hostname:
        raise BatchyardError(f"{host} is not a Batch account. Give a URL that ends in .{cloud.batch_suffix}.")


def _normalised_url(text: str) -> str:
    """Checks an account's URL, and adds `https://` if that is missing.

    Resource Manager shows an account's address without its scheme, so people paste it that way.
    """
    url = text.strip().rstrip("/")
    if "://" not in url:
        url = f"https://{url}"
    if not _ACCOUNT_URL.fullmatch(url):
        raise InvalidArgument("Write it like https://ACCOUNT.REGION.batch.azure.com.", "account_url")
    return url
