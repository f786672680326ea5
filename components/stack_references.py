"""Replaces each `{stack, output}` in a config by its value, so that it is checked and hashed like any other."""

import weakref
from typing import Any

import pulumi

from batchyard.findings import Finding
from batchyard.spec.base import suggest
from batchyard.spec.parse import show
from batchyard.stackfile.stack_file import is_reference

# A `StackReference` is a resource that is named after its stack, so a program that calls `load_config` twice must reuse
# it. The key is the program's root resource, because one process can run several through Pulumi's Automation API.
_references: weakref.WeakKeyDictionary[pulumi.Resource, dict[str, pulumi.StackReference]] = weakref.WeakKeyDictionary()


class StackReferences:
    """Looks up the outputs of other stacks that a config refers to.

    A reference that cannot be resolved becomes None, and adds to `findings`.
    """

    def __init__(self) -> None:
        self.findings: list[Finding] = []

    async def resolve(self, value: Any, path: str) -> Any:
        """Returns the value with every reference in it replaced. `path` is its place in the config, for findings."""
        if isinstance(value, list):
            return [await self.resolve(item, f"{path}[{index}]") for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if is_reference(value):
            return await self._look_up(value, path)
        return {key: await self.resolve(item, f"{path}.{key}") for key, item in value.items()}

    async def _look_up(self, reference: dict[str, str], path: str) -> Any:
        name = reference["stack"]
        # The first step names the stack's output, and any further ones lead into its value.
        steps = reference["output"].split(".")
        details = await _reference_to(name).get_output_details(steps[0])
        if details.secret_value is not None:
            fix = "Export it as plain text, or put it in batchyard:secrets."
            self.findings.append(Finding("stack-reference", path, "This output is a secret.", fix, show(reference)))
            return None
        # The output is wrapped in a map, so that the loop reports a missing output as it does a missing key.
        value: Any = {steps[0]: details.value}
        for step in steps:
            children = _children_of(value)
            value = children.get(step)
            if value is None:
                others = [key for key in children if key != step]
                fix = suggest(step, others) if others else "Deploy that stack first, or correct the path."
                message = f"{name} has no output {step}."
                self.findings.append(Finding("stack-reference", path, message, fix, show(reference)))
                return None
        return _whole_numbers(value)


def _reference_to(stack: str) -> pulumi.StackReference:
    root = pulumi.runtime.get_root_resource()
    assert root is not None
    references = _references.setdefault(root, {})
    if stack not in references:
        references[stack] = pulumi.StackReference(stack)
    return references[stack]


def _children_of(value: Any) -> dict[str, Any]:
    """Returns what the next step of a path can name: a map's keys, or a list's positions."""
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _whole_numbers(value: Any) -> Any:
    """Turns each whole float in a value back into an int. Pulumi hands every number over as a float."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
