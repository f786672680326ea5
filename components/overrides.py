"""Declares azure-native resources from camelCase inputs, which is the form that `overrides` patches."""

import json
from collections.abc import Mapping
from typing import Any

from pulumi_azure_native import batch, storage

from batchyard.checks.rules.overrides import override_problems
from batchyard.components.findings import report_findings
from batchyard.components.sdk_shapes import require_known_inputs
from batchyard.findings import Finding
from batchyard.plan.wire import Body, merge_patch
from batchyard.sdk_inputs import python_names, shape_of


def require_valid(section: str, overrides: Mapping[str, Any]) -> None:
    """Raises if a section's `overrides` do not fit azure-native's inputs.

    A program that makes its specs itself does not call `load_config`, which would have checked the overrides.
    """
    report_findings(
        Finding("bad-override", problem.path, problem.message, problem.fix)
        for problem in override_problems(section, overrides)
    )


def shapes_file() -> str:
    """Returns the text of spec/data/inputs.json, which `make docs` writes.

    That file has the shape of azure-native's inputs for each section that takes `overrides`. With it, overrides are
    checked without importing azure-native.
    """
    classes = {"account": batch.BatchAccountArgs, "pools": batch.PoolArgs, "storage": storage.StorageAccountArgs}
    shapes = {section: shape_of(args_class, whole=True) for section, args_class in classes.items()}
    return json.dumps(shapes, sort_keys=True) + "\n"


def arguments(args_class: type, inputs: Body, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Returns the keyword arguments for a resource, from its camelCase `inputs` with the `overrides` merged in.

    Only the top-level keys get their Python names, since the SDK passes nested camelCase keys on as they are.
    """
    patched = merge_patch(inputs, dict(overrides or {}))
    require_known_inputs(args_class, patched)
    names = python_names(args_class)
    return {names[key]: value for key, value in patched.items()}
