"""The base class of the config's models, and what their validators need to report a problem."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel


class Invalid(ValueError):
    """A validator raises this to reject a value, and `parse.py` turns it into a finding.

    `at` is the path from the model that raised it to the key at fault. `hide` keeps the value out of the report, for
    one that may be a credential.
    """

    def __init__(
        self, message: str, fix: str, *, at: tuple[str | int, ...] = (), rule: str = "invalid-value", hide: bool = False
    ) -> None:
        super().__init__(f"{message} {fix}")
        self.message = message
        self.fix = fix
        self.at = at
        self.rule = rule
        self.hide = hide


class _EveryName(frozenset[str]):
    def __contains__(self, name: object) -> bool:
        return True


EVERY_NAME: Collection[str] = _EveryName()
"""This contains any name. It stands in for a section of `Source.names` that is not known yet, or is checked later."""


@dataclass(frozen=True)
class Source:
    """What validators know of the config outside their own model. They get it as pydantic's context.

    With it, a name that refers to nothing is reported in the same pass as every other problem. A model that is built in
    Python has no such context, so its references are not checked.
    """

    names: Mapping[str, Collection[str]]
    """This holds the names that the config declares, by section, such as `storage.containers`."""
    root: Path
    """The paths in the config are relative to this folder."""


@dataclass(frozen=True)
class UnknownKey:
    """This wraps the value of a key that a model does not have, so that pydantic's error carries what a fix needs."""

    value: Any
    known_keys: Collection[str]
    retirement: str | None
    """If Azure has retired what the key was for, this says what to do instead."""


def suggest(word: str, options: Iterable[str]) -> str:
    """Returns the fix for a word that is none of the options: the closest option, or else the whole list."""
    by_lower_case = {option.lower(): option for option in options}
    closest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if closest:
        return f"Did you mean {by_lower_case[closest[0]]}?"
    return f"Use one of: {', '.join(sorted(by_lower_case.values()))}."


def config_key(field: str) -> str:
    """Returns the key that a field has in the config, such as `osDiskGiB` for `os_disk_gib`."""
    return to_camel(field).replace("Gib", "GiB")


class Model(BaseModel):
    """A model is a frozen part of the config. It takes camelCase keys from YAML, and snake_case ones from Python."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=config_key,
        validate_by_name=True,
        # A model's validator is built at its first use, and not when the module is imported.
        defer_build=True,
    )

    retired_keys: ClassVar[dict[str, str]] = {}
    """This maps each key for something that Azure has retired to what the user should do instead."""
    on_when_empty: ClassVar[tuple[str, ...]] = ()
    """These keys switch something on by being there, so leaving one empty in YAML means `{}` and not the default."""

    @model_validator(mode="before")
    @classmethod
    def _read_as_typed(cls, data: Any, info: ValidationInfo) -> Any:
        """Prepares the data as the user typed it. `StackSpec` overrides this, and calls `with_known_keys` too."""
        return cls.with_known_keys(data, info)

    @classmethod
    def with_known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        """Marks unknown keys, and drops those that YAML made null by being left empty, so they get their default.

        Arguments from Python, which come without a `Source`, are left as they are.
        """
        if data is None:
            return {}
        if not isinstance(info.context, Source) or not isinstance(data, dict):
            return data
        # An excluded field, such as `StackSpec.existing_pools`, is filled by a validator and is no key of the config.
        known_keys = [field.alias or name for name, field in cls.model_fields.items() if not field.exclude]
        values: dict[str, Any] = {}
        for key, value in data.items():
            if key not in known_keys:
                values[key] = UnknownKey(value, known_keys, cls.retired_keys.get(key))
            elif value is not None:
                values[key] = value
            elif key in cls.on_when_empty:
                values[key] = {}
        return values

    def require_one_of(self, *fields: str, optional: bool = False) -> None:
        """Refuses the model unless exactly one of the fields is given. With `optional`, none is accepted too."""
        given = [config_key(field) for field in fields if getattr(self, field) not in (None, (), {})]
        if len(given) > 1:
            raise Invalid(f"{' and '.join(given)} exclude each other.", "Keep one of them.", rule="conflicting-keys")
        if not given and not optional:
            keys = ", ".join(map(config_key, fields))
            raise Invalid(f"This needs one of: {keys}.", "Add one of them.", rule="missing-key")

    def require(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field) is None:
                key = config_key(field)
                raise Invalid("This key is required.", f"Add `{key}`.", at=(key,), rule="missing-key")

    def forbid(self, fields: Iterable[str], circumstance: str) -> None:
        """Refuses a field that differs from its default, for a circumstance in which it would be ignored."""
        for field in sorted(fields):
            if getattr(self, field) != type(self).model_fields[field].default:
                at = (config_key(field),)
                raise Invalid(f"This has no effect {circumstance}.", "Remove it.", at=at, rule="conflicting-keys")
