"""The types that the models' fields are built from. They read values as people type them."""

import ipaddress
import re
import uuid
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, ValidationInfo

from batchyard.spec.base import Invalid, Model, Source, suggest

T = TypeVar("T")

FILL_IN = "to-fill-in"
"""`batchyard import` writes this where it has no value, for the user to replace."""


def matching(pattern: str, what: str) -> AfterValidator:
    """Accepts text that matches the whole pattern. `what` completes the sentence "This must be …"."""

    def validate(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise Invalid(f"This must be {what}.", "Change it to fit.")
        return value

    return AfterValidator(validate)


def any_case(*options: str) -> BeforeValidator:
    """Accepts one of the options in any letter case, and spells it as the option does."""

    def validate(value: Any) -> str:
        for option in options:
            if option.lower() == str(value).strip().lower():
                return option
        raise Invalid("This is not one of the allowed values.", suggest(str(value), options))

    return BeforeValidator(validate)


def require_declared(name: str | None, section: str, info: ValidationInfo, at: tuple[str, ...] = ()) -> None:
    """Refuses a name that is no entry of that section of the config.

    A model that is built in Python is not checked, since it has no `Source` that lists the config's entries.

    :param at: The keys that lead from the value being validated to the name, for the error's path.
    """
    if name is None or not isinstance(info.context, Source):
        return
    names = info.context.names[section]
    if name in names:
        return
    fix = f"Declare it under {section}."
    if names:
        fix = f"{suggest(name, names)} Or declare it under {section}."
    raise Invalid(f"{section} has no such entry.", fix, at=at, rule="unknown-reference")


def declared_in(section: str) -> AfterValidator:
    """Accepts the name of an entry in another section of the config, such as `storage.containers`."""

    def validate(name: str, info: ValidationInfo) -> str:
        require_declared(name, section, info)
        return name

    return AfterValidator(validate)


def _quote_it(value: Any) -> Invalid:
    kind = "a boolean" if isinstance(value, bool) else "a number"
    message = f"YAML read this as {kind}, which may not be what you typed (22.10 becomes 22.1, and 0750 becomes 488)."
    return Invalid(message, "Quote it.", rule="quote-it")


def _exact_text(value: Any) -> Any:
    if isinstance(value, int | float):
        raise _quote_it(value)
    if isinstance(value, dict) and list(value) == ["secret"]:
        raise Invalid("This key takes no secret.", "Pass it in `env`, and use the variable.")
    if isinstance(value, str) and "\0" in value:
        raise Invalid("Batch cannot carry a NUL character.", "Remove it.")
    return value


def _text(value: Any) -> Any:
    # A bool is an int too, and True becomes "true".
    if isinstance(value, int):
        return str(value).lower()
    return _exact_text(value)


def _not_boolean(value: Any) -> Any:
    """Refuses true and false, which pydantic would read as 1 and 0."""
    if isinstance(value, bool):
        raise Invalid("This must be a whole number.", "Write a number, such as 2.")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict) else value


def _guid(value: str) -> str:
    try:
        return str(uuid.UUID(value.strip()))
    except ValueError:
        raise Invalid("This is not a GUID.", "Use the object id, as `az ad sp show --query id` prints it.") from None


def _cidr(value: str) -> str:
    try:
        interface = ipaddress.IPv4Interface(value.strip())
    except ValueError:
        raise Invalid("This is not an IPv4 range.", "Write it like 10.40.0.0/20.") from None
    if interface.ip != interface.network.network_address:
        raise Invalid("This address is not the start of its range.", f"Did you mean {interface.network}?")
    return str(interface.network)


def _star_as_range(value: Any) -> Any:
    return "0.0.0.0/0" if value == "*" else value


def _merged_ranges(ranges: tuple[str, ...]) -> tuple[str, ...]:
    """Merges address ranges that overlap, since Azure refuses a network rule that has such ranges."""
    networks = [ipaddress.IPv4Network(cidr) for cidr in ranges]
    return tuple(str(network) for network in ipaddress.collapse_addresses(networks))


Text = Annotated[str, BeforeValidator(_text)]
"""This is text for which YAML's 4 and true are accepted, as "4" and "true"."""
ExactText = Annotated[str, BeforeValidator(_exact_text)]
"""This is text that YAML must not have read as a number, such as a version, a file mode or a command."""
Integer = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[Integer, Field(ge=0)]
Retries = Annotated[Integer, Field(ge=-1, le=2**31 - 1)]
"""Batch keeps this as a 32-bit integer, in which -1 means that there is no limit."""
Guid = Annotated[str, AfterValidator(_guid)]
Cidr = Annotated[str, AfterValidator(_cidr)]
Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""This is a list in whose place the user may write a single value."""
Addresses = Annotated[Many[Annotated[Cidr, BeforeValidator(_star_as_range)]], AfterValidator(_merged_ranges)]
"""These are IPv4 ranges, among which `*` stands for every address."""
Name = Annotated[
    Text,
    matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", "1 to 48 letters, digits, - and _, starting with a letter or digit"),
]
BatchId = Annotated[Text, matching(r"[A-Za-z0-9_-]{1,64}", "1 to 64 letters, digits, - and _")]
ImageName = Annotated[
    Text, matching(r"(?!.*://)[A-Za-z0-9][\w./:@-]*", "an image reference without a scheme, such as python:3.12-slim")
]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "letters, digits and _, not starting with a digit")]


def by_shape(value: Any) -> str:
    """Returns the tag of the member of a union that should read this value.

    Without such a choice pydantic tries every member, and reports one mistake once for each of them. The tags are in
    angle brackets, and `parse.py` lists them so that it can take them out of an error's path.
    """
    if isinstance(value, dict | Model):
        return "<map>"
    return "<list>" if isinstance(value, list | tuple) else "<scalar>"


# These three choose a tag as `by_shape` does, each for a union that has only the two members in its name.
def scalar_or_map(value: Any) -> str:
    return "<map>" if by_shape(value) == "<map>" else "<scalar>"


def word_or_number(value: Any) -> str:
    return "<word>" if isinstance(value, str) and value.strip().isalpha() else "<scalar>"


def scalar_or_list(value: Any) -> str:
    return "<list>" if by_shape(value) == "<list>" else "<scalar>"


Command = Annotated[
    Annotated[ExactText, matching(r"(?s).*\S.*", "a command, not blank"), Tag("<scalar>")]
    | Annotated[tuple[Text, ...], Field(min_length=1), Tag("<list>")],
    Discriminator(scalar_or_list),
]
"""A command is a line for the shell, or a program and its arguments as a list."""
