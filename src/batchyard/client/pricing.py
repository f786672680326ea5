"""Chooses the prices for a workspace's nodes: the stack's own if it has a project, and otherwise the built-in ones."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from batchyard.client.workspace import Workspace
from batchyard.cost import built_in, price_file
from batchyard.cost.nodes import DISKS_NOTE
from batchyard.cost.prices import PriceList, region_key
from batchyard.errors import BatchyardError
from batchyard.plan.wire import merge_patch
from batchyard.spec.cost import CostSpec
from batchyard.stackfile.stack_file import find_project_root

_REGION_IN_URL = re.compile(r"https://[\w-]+\.(\w+)\.(privatelink\.)?batch\.", re.IGNORECASE)
_PRICING_KEYS = ("currency", "discountPercent")


@dataclass(frozen=True)
class Pricing:
    """The prices, or else the reason why there are none. Nodes and tasks are worth showing without them."""

    prices: PriceList | None
    problem: BatchyardError | None = None

    @property
    def currency(self) -> str | None:
        return self.prices.currency if self.prices else None

    @property
    def as_of(self) -> str | None:
        return self.prices.as_of.isoformat() if self.prices else None

    @property
    def basis(self) -> str:
        """Returns the sentence to show with any cost, which says what prices it rests on or why there are none."""
        return f"Costs are at {self.prices.basis}." if self.prices else f"No prices are known. {self.problem}"

    @property
    def assumptions(self) -> list[str]:
        return [DISKS_NOTE, *self.prices.notes] if self.prices else []


def read_pricing(workspace: Workspace) -> Pricing:
    """Returns the prices, or the problem that kept them from being read. It asks Azure nothing."""
    try:
        return Pricing(_prices(workspace))
    except BatchyardError as error:
        return Pricing(None, error)


def _prices(workspace: Workspace) -> PriceList:
    region = _region(workspace)
    project = None
    if workspace.stack:
        project = find_project_root((workspace.stack.directory or Path.cwd()).resolve())
    if project is None:
        return built_in.price_list(region)
    return price_file.prices_for(project, region, _cost_spec(workspace))


def _region(workspace: Workspace) -> str:
    in_url = _REGION_IN_URL.match(workspace.batch.url)
    location = in_url[1] if in_url else workspace.config.get("azure-native:location") or os.environ.get("ARM_LOCATION")
    if not location:
        raise BatchyardError("The account's URL names no region. Set the variable ARM_LOCATION to it.")
    return region_key(str(location))


def _cost_spec(workspace: Workspace) -> CostSpec:
    """Reads only the keys that prices depend on, so that a mistake elsewhere in the config does not hide them."""
    defaults = workspace.config.get("batchyard:defaults")
    section = defaults.get("cost") if isinstance(defaults, dict) else None
    section = merge_patch(section, workspace.config.get("batchyard:cost") or {})
    if isinstance(section, dict):
        section = {key: section[key] for key in _PRICING_KEYS if key in section}
    try:
        return CostSpec.model_validate(section)
    except ValidationError:
        raise BatchyardError("The stack's cost.currency or cost.discountPercent is not valid. Correct it.") from None
