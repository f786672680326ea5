"""A pool's config in a form that state can hold, so that a preview can say what has changed.

A pool "rolls" when a change replaces it with a new pool, because Batch cannot make that change in place.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, NamedTuple, Self

from batchyard.plan.late import SHARE_KEYS, stand_ins
from batchyard.plan.names import digest
from batchyard.plan.pool.capacity import Nodes, least_nodes, most_nodes
from batchyard.plan.pool.corrections import corrections
from batchyard.plan.pool.inputs import LIVE_INPUTS, UPDATE_POLICY, PoolPlan
from batchyard.plan.pool.pace import Pace
from batchyard.plan.stack_context import StackContext
from batchyard.spec import PoolSpec
from batchyard.spec.base import Model, config_key
from batchyard.spec.image import ALIASES
from batchyard.spec.local import LocalContent, Script
from batchyard.spec.resource_ids import name_of
from batchyard.spec.secret_refs import SecretRef
from batchyard.spec.secret_text import looks_secret
from batchyard.spec.times import format_duration

_KEYS_THAT_ROLL = {config_key(field) for field, policy in UPDATE_POLICY.items() if policy.startswith("roll")}
# Release 1 of batchyard stored descriptions without these attributes and config keys. They are left out while they are
# empty or false, so that a pool which it deployed shows no change after an upgrade.
_ATTRIBUTES_THAT_RELEASE_1_LACKS = ("former_hash", "corrections")
_SWITCHES_THAT_RELEASE_1_LACKS = ("nodeMetrics", "osUpgrades", "acceleratedNetworking")
_OUTSIDE_THE_POOL = "batchyard:"
"""The path of a key starts with this if the key is not the pool's own, and yet rolls it."""
_LONGEST_VALUE = 300
_DIGEST_LENGTH = 6
_HIDDEN = "(hidden)"
_INPUTS_IN_WORDS = {
    "deploymentConfiguration": "its registries, certificates or image",
    "networkConfiguration": "its subnet",
    "mountConfiguration": "the storage that it mounts",
    "startTask": "what its start task fetches",
}
"""When an input changes though none of the pool's own keys has, these words say what in it can have changed."""


class Difference(NamedTuple):
    """A change of the value at one config path. `old` or `new` is None if the key was not set."""

    path: str
    old: str | None
    new: str | None

    @property
    def rolls(self) -> bool:
        """Tells whether this change replaces the pool."""
        if self.path.startswith(_OUTSIDE_THE_POOL):
            return True
        # A key ends at a dot, or at the index of an item in its list.
        top_key, *inner_keys = re.split(r"[.\[]", self.path)
        if top_key == "overrides":
            return not inner_keys or inner_keys[0] not in LIVE_INPUTS
        return top_key in _KEYS_THAT_ROLL or self.path == "rollout.revision"


@dataclass(frozen=True)
class PoolDescription:
    """What a deploy remembers of a pool, to compare the next config with.

    `str()` gives the form that is stored in users' state, so these fields keep their names.
    """

    hash: str
    fields: Mapping[str, str]
    """The config's values are held as text, by path. Nested keys that have their default are left out."""
    sent: Mapping[str, str]
    """Each input that rolls the pool has a hash here, which shows a change that came from elsewhere in the config."""
    strategy: str
    """This is `rollout.strategy`, or `poolId` for a pool with a fixed id, which is deleted before it is made again."""
    least: Nodes
    most: Nodes | None
    """`least` and `most` bound the pool's size. There is no `most` if a formula of the user's own decides that."""
    former_hash: str = ""
    """An earlier release gave the same pool this hash. It is empty unless it differs from today's."""
    corrections: tuple[str, ...] = ()
    """Each phrase names a fault that release 1 gave a pool with this config, and that this release has corrected."""

    @classmethod
    def of(cls, pool: PoolSpec, plan: PoolPlan, stack_context: StackContext, sized: PoolSpec | None = None) -> Self:
        """Describes a planned pool.

        A pool that Slurm scales has no size in its own config, so `sized` is a copy of it with Slurm's limits.
        """
        fields = _config_fields(pool, stack_context)
        if stack_context.stack.revision:
            fields[f"{_OUTSIDE_THE_POOL}revision"] = str(stack_context.stack.revision)
        # `storage.activeKey` rolls only a pool that mounts a share with that key. Its default, key1, is left out.
        if SHARE_KEYS["key2"] in stand_ins(plan.inputs):
            fields[f"{_OUTSIDE_THE_POOL}storage.activeKey"] = "key2"
        if sized:
            fields.update(_flatten(sized.autoscale, "slurm"))
        return cls(
            hash=plan.hash,
            fields=fields,
            sent={key: digest(value, _DIGEST_LENGTH) for key, value in plan.inputs.items() if key not in LIVE_INPUTS},
            strategy="poolId" if pool.pool_id else pool.rollout.strategy,
            least=least_nodes(sized or pool),
            most=most_nodes(sized or pool),
            former_hash="" if plan.former_hash == plan.hash else plan.former_hash,
            corrections=tuple(corrections(pool, stack_context)),
        )

    @classmethod
    def read(cls, text: object) -> Self | None:
        """Parses the stored form. It returns None for anything else, such as a property that an older state lacks."""
        if not isinstance(text, str) or not text.startswith("{"):
            return None
        data = json.loads(text)
        return cls(
            hash=data["hash"],
            fields=data["fields"],
            sent=data["sent"],
            strategy=data["strategy"],
            least=Nodes(*data["least"]),
            most=Nodes(*data["most"]) if data["most"] else None,
            former_hash=data.get("former_hash", ""),
            corrections=tuple(data.get("corrections", ())),
        )

    def __str__(self) -> str:
        attributes = asdict(self)
        data = {key: value for key, value in attributes.items() if value or key not in _ATTRIBUTES_THAT_RELEASE_1_LACKS}
        return json.dumps(data, sort_keys=True)

    def rolls_from(self, old: "PoolDescription") -> bool:
        return old.hash not in (self.hash, self.former_hash)

    @property
    def vm_size(self) -> str:
        return self.fields["vmSize"]

    @property
    def slots(self) -> int:
        """Returns the task slots of a node, which an override may have set."""
        overridden = self.fields.get("overrides.taskSlotsPerNode", "")
        return int(overridden if overridden.isdecimal() else self.fields["taskSlots"])

    @property
    def pace(self) -> Pace:
        """Returns the settings that decide how many nodes the old and the new pool have at once in a roll."""
        canary = self.fields.get("rollout.canary")
        cap = self.fields.get("rollout.maxTotalNodes")
        return Pace(
            canary=int(canary) if canary else None,
            max_total_nodes=int(cap) if cap else None,
            finishes_jobs=self.fields.get("rollout.jobs") == "finish",
            least=self.least,
            most=self.most,
        )

    def differences(self, old: "PoolDescription") -> list[Difference]:
        """Lists the changed keys, with those of the top level first."""
        paths = self.fields.keys() | old.fields.keys()
        differences = []
        for path in sorted(paths, key=lambda path: ("." in path, path)):
            before = old.fields.get(path)
            after = self.fields.get(path)
            if before and after == _HIDDEN and looks_secret(path, before):
                # An older state may hold in the clear a value that is hidden today. Listing it would print it.
                continue
            difference = Difference(path, before, after)
            if before != after and not _is_told_by_inner_keys(difference, paths):
                differences.append(difference)
        return differences

    def other_causes(self, old: "PoolDescription") -> list[str]:
        """Explains a roll that none of the pool's own keys causes. Each phrase completes "It rolls because of …"."""
        if not self.rolls_from(old) or any(difference.rolls for difference in self.differences(old)):
            return []
        new_corrections = [correction for correction in self.corrections if correction not in old.corrections]
        if new_corrections:
            return [f"a correction in batchyard ({correction})" for correction in new_corrections]
        inputs = sorted(self.sent.keys() | old.sent.keys())
        changed_inputs = [key for key in inputs if self.sent.get(key) != old.sent.get(key)]
        if changed_inputs:
            return [f"a change to {_INPUTS_IN_WORDS.get(key, key)}" for key in changed_inputs]
        # The hash has changed and no input has, so the cause is in what else is hashed.
        return ["a change to the account or private endpoints around it"]


def _is_told_by_inner_keys(difference: Difference, paths: Iterable[str]) -> bool:
    """Tells whether a section is stored as one value on one side, and key by key on the other.

    An empty section is stored as one value, and so is an image that has an alias. That value would seem to come or go.
    """
    values = (difference.old, difference.new)
    is_section = "{}" in values or difference.path == "image"
    return is_section and None in values and any(path.startswith(f"{difference.path}.") for path in paths)


def _config_fields(pool: PoolSpec, stack_context: StackContext) -> dict[str, str]:
    """Returns the pool's keys with the values that take effect, so that another spelling shows as no change."""
    # Tags are left out, since the resource `PoolLabels` shows a change to them.
    fields = {key: text for key, text in _flatten(pool, "") if not key.startswith("tags.")}
    alias = _image_alias(pool)
    if alias:
        # An image that has an alias is shown by that, even if the config spells out its publisher, offer and SKU.
        fields = {key: text for key, text in fields.items() if not key.startswith("image.") or key == "image.version"}
        fields["image"] = alias
    fields.pop("applications", None)
    for name in pool.applications:
        fields[f"applications.{name}"] = stack_context.application_version(name)
    # This is an existing subnet's id, or the name of one of the stack's, whose stand-in prints as `subnet:NAME`.
    fields["subnet"] = str(stack_context.subnet(pool)).removeprefix("subnet:")
    if pool.identity:
        # The id is shown by its name. The digest tells apart two identities that have the same name.
        identity = pool.identity.lower()
        fields["identity"] = f"{name_of(identity)} ({digest(identity, _DIGEST_LENGTH)})"
    fields["taskSlots"] = str(pool.slots)
    for key in _SWITCHES_THAT_RELEASE_1_LACKS:
        if fields[key] == "false":
            del fields[key]
    # Removing this key after a rename must change nothing.
    fields.pop("previousName", None)
    return fields


def _image_alias(pool: PoolSpec) -> str | None:
    image = pool.chosen_image
    aliases = {marketplace_names: alias for alias, marketplace_names in ALIASES.items()}
    return aliases.get((image.publisher or "", image.offer or "", image.sku or ""))


def _flatten(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Yields the config path and the text of every value inside `value`. A list of scalars counts as one value."""
    if isinstance(value, Model) and not isinstance(value, SecretRef):
        yield from _flatten_model(value, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(item, f"{path}.{key}")
    elif isinstance(value, list | tuple) and not all(map(_is_scalar, value)):
        for index, item in enumerate(value):
            yield from _flatten(item, f"{path}[{index}]")
    else:
        yield path, _stored_text(value, path)


def _flatten_model(model: Model, path: str) -> Iterator[tuple[str, str]]:
    """Yields the keys that differ from their default. The pool's own scalar keys are yielded even if they do not."""
    is_top_level = not path
    shown = {}
    for name, value in model:
        is_default = value == type(model).model_fields[name].default
        if not is_default or (is_top_level and _is_scalar(value)):
            shown[name] = value
    # An empty section, such as `containers: {}`, can switch a feature on. An empty start task does not.
    if not shown and not path.endswith("startTask"):
        yield path, "{}"
    for name, value in shown.items():
        yield from _flatten(value, f"{path}.{config_key(name)}".lstrip("."))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float | timedelta)


def _stored_text(value: Any, path: str) -> str:
    text = _text(value)
    if looks_secret(path, text):
        return _HIDDEN
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]}… ({digest(text, _DIGEST_LENGTH)})"
    return text


def _text(value: Any) -> str:
    match value:
        case SecretRef():
            return f"{{secret: {value.secret}}}"
        case Script():
            return f"{value.name} ({digest(value.text, _DIGEST_LENGTH)})"
        case LocalContent():
            return f"{value.path} ({value.digest[:_DIGEST_LENGTH]})"
        case timedelta():
            return format_duration(value)
        case str():
            return value
    return json.dumps(value, ensure_ascii=False)
