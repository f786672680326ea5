"""The config of the operating system image that a pool's nodes boot."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from batchyard.spec import catalogue
from batchyard.spec.base import Invalid, Model, suggest
from batchyard.spec.values import ExactText, Text, matching

ALIASES = {
    "ubuntu-24.04": ("canonical", "ubuntu-24_04-lts", "server"),
    "ubuntu-hpc-24.04": ("microsoft-dsvm", "ubuntu-hpc", "2404"),
    "ubuntu-hpc-22.04": ("microsoft-dsvm", "ubuntu-hpc", "2204"),
    "almalinux-9": ("almalinux", "almalinux-x86_64", "9-gen2"),
    "windows-2022": ("microsoftwindowsserver", "windowsserver", "2022-datacenter-g2"),
    "windows-2025": ("microsoftwindowsserver", "windowsserver", "2025-datacenter-g2"),
    "windows-containers-2019": ("microsoft-dsvm", "dsvm-win-2019", "winserver-2019"),
}
"""This maps each alias to a publisher, offer and SKU. Never repoint one, since that would replace every pool on it."""

_AGENT_HINTS = (
    (r"windows|\bwin\b", "windows amd64"),
    (r"ubuntu.*(24.?04|noble).*(arm64|aarch64)", "ubuntu 24.04-arm64"),
    (r"ubuntu.*(24.?04|noble)", "ubuntu 24.04"),
    (r"ubuntu.*(22.?04|jammy)", "ubuntu 22.04"),
    (r"ubuntu.*(20.?04|focal)", "ubuntu 20.04"),
    (r"ubuntu.*(18.?04|bionic)", "ubuntu 18.04"),
    (r"ubuntu.*(16.?04|xenial)", "ubuntu 16.04"),
    (r"centos.* 7", "centos 7"),
    (r"centos.* 8", "centos 8"),
    (r"(alma|rocky|rhel).* 9", "el 9"),
    (r"(alma|rocky|rhel).* 8", "el 8"),
)
"""An image that is not in the catalogue gets the node agent of the first pattern that its names match."""
_GALLERY = (
    r"(?i)/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/galleries/[^/]+/images/[^/]+"
    r"(/versions/[^/]+)?|/(Community|Shared)Galleries/.+"
)
Lower = Annotated[Text, AfterValidator(lambda text: text.strip().lower())]


def _not_managed(image_id: str) -> str:
    """Returns the id, or raises if it is that of a managed image."""
    if "/microsoft.compute/images/" in image_id.lower():
        fix = "Make a Compute Gallery image version from it, with a replica in the account's region, and give its id."
        raise Invalid("Batch has retired pools from managed images.", fix, rule="managed-image")
    return image_id


def _full_agent_name(text: str) -> str:
    return f"batch.node.{text.removeprefix('batch.node.')}"


class ImageSpec(Model):
    publisher: Lower | None = None
    """Together with `offer` and `sku`, the publisher names an image in the Azure Marketplace, such as `canonical`."""
    offer: Lower | None = None
    """This is the marketplace image's offer, such as `ubuntu-24_04-lts`."""
    sku: Lower | None = None
    """This is the marketplace image's SKU, such as `server`."""
    version: ExactText = "latest"
    """Nodes boot this version of the marketplace image."""
    gallery: (
        Annotated[str, AfterValidator(_not_managed), matching(_GALLERY, "the id of a Compute Gallery image")] | None
    ) = None
    """Nodes boot the Azure Compute Gallery image, or image version, with this id, in place of a marketplace image."""
    node_agent: Annotated[Lower, AfterValidator(_full_agent_name)] | None = None
    """Batch runs an agent on each node, and this names the one for the image's system, such as `batch.node.ubuntu
    24.04`. batchyard looks it up for a marketplace image. A gallery image needs it."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_one_of("publisher", "gallery")
        if self.gallery:
            self.forbid(["offer", "sku", "version"], "with gallery")
        else:
            self.require("offer", "sku")
        if not self.agent:
            fix = "Add nodeAgent, such as `batch.node.ubuntu 24.04`."
            raise Invalid("Batch needs to know this image's system.", fix, at=("nodeAgent",), rule="missing-key")
        return self

    @classmethod
    def named(cls, alias: str) -> "ImageSpec":
        return cls.model_validate(_expand_alias(alias))

    @property
    def known(self) -> catalogue.KnownImage | None:
        """Returns what the catalogue says of this image, if it has it."""
        return catalogue.images().get((self.publisher or "", self.offer or "", self.sku or ""))

    @property
    def architecture(self) -> str | None:
        """Returns `x64` or `arm64`, or None if neither the catalogue nor the image's names tell."""
        if self.known:
            return self.known.architecture
        if re.search("arm64|aarch64", f"{self.offer} {self.sku} {self.agent}"):
            return "arm64"
        return None

    @property
    def alias(self) -> str | None:
        names = (self.publisher, self.offer, self.sku)
        for alias, aliased_names in ALIASES.items():
            if aliased_names == names:
                return alias
        return None

    @property
    def agent(self) -> str:
        """Returns the node agent that is given, known or guessed, in that order. It is empty if there is none."""
        if self.node_agent:
            return self.node_agent
        if self.known:
            return self.known.node_agent
        words = f"{self.publisher} {self.offer} {self.sku}"
        for pattern, agent in _AGENT_HINTS:
            if re.search(pattern, words):
                return _full_agent_name(agent)
        return ""


def _expand_alias(value: Any) -> Any:
    """Returns the publisher, offer and SKU of an alias. What is not text is left for `ImageSpec` to validate."""
    if not isinstance(value, str):
        return value
    if value.startswith("/"):
        # A managed image gets its own error, since it would be refused in a map too.
        gallery_id = _not_managed(value)
        raise Invalid("An image's id goes in a map.", f"Write {{gallery: {gallery_id}, nodeAgent: AGENT}}.")
    alias = value.strip().lower()
    if alias not in ALIASES:
        raise Invalid("There is no such image alias.", f"{suggest(value, ALIASES)} Or give publisher, offer and sku.")
    publisher, offer, sku = ALIASES[alias]
    return {"publisher": publisher, "offer": offer, "sku": sku}


Image = Annotated[ImageSpec, BeforeValidator(_expand_alias, json_schema_input_type=str | ImageSpec)]
