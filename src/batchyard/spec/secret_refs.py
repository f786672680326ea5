"""`{secret: NAME}`, by which the config refers to a secret, and the types that accept it.

A model holds only a secret's name. The value never reaches pydantic, so it cannot appear in an error or a hash.
"""

from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Tag, ValidationInfo, model_validator

from batchyard.spec.base import Invalid, Model, Source
from batchyard.spec.values import Name, Text, scalar_or_map

SET_A_SECRET = "Set it with `pulumi config set --secret --path batchyard:secrets.NAME`, and write {secret: NAME} here."


def _require_set(name: str, info: ValidationInfo) -> str:
    """Returns the name, or raises if the config has no such secret. A model that is built in Python is not checked."""
    if isinstance(info.context, Source) and name not in info.context.names["secrets"]:
        fix = f"Run: pulumi config set --secret --path batchyard:secrets.{name}"
        raise Invalid("This secret is not set.", fix, rule="secret-not-set")
    return name


class SecretRef(Model):
    secret: Annotated[Name, AfterValidator(_require_set)]
    """This is the name of an entry in `batchyard:secrets`."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_plain_value(cls, data: Any) -> Any:
        if isinstance(data, str | int | float):
            raise Invalid("This takes a secret's name, not its value.", SET_A_SECRET, rule="plain-secret", hide=True)
        return data


TextOrSecret = Annotated[
    Annotated[Text, Tag("<scalar>")] | Annotated[SecretRef, Tag("<map>")], Discriminator(scalar_or_map)
]


def _with_secret_refs(value: Any, info: ValidationInfo) -> Any:
    """Returns the JSON value with a `SecretRef` in place of each map whose only key is `secret`, at any depth."""
    if isinstance(value, list):
        return [_with_secret_refs(item, info) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == ["secret"]:
        return SecretRef.model_construct(secret=_require_set(str(value["secret"]), info))
    return {key: _with_secret_refs(item, info) for key, item in value.items()}


FreeForm = dict[str, Annotated[Any, AfterValidator(_with_secret_refs)]]
"""This is JSON that batchyard passes on to Azure, in which any value may be `{secret: name}`."""
