"""Finds out whether a stack will deploy, without changing anything.

This module gathers the facts: this machine's tools, the stack's config and state, and Azure's answers. The rules in
`batchyard.checks` judge them.
"""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from batchyard.checks.doctor import preflight, tool_versions
from batchyard.checks.doctor.diagnosis import Diagnosis
from batchyard.client.errors import InvalidArgument, NoProject
from batchyard.client.local import tools
from batchyard.client.local.pulumi_cli import PROVIDER_PREFIX, PulumiStack
from batchyard.client.project.stack_files import check_stack_file, project_stack_files, stack_name_of
from batchyard.dataplane.survey import take_survey
from batchyard.dataplane.transport.sign_in import AZURE_CLI, SignIn, SignInError
from batchyard.plan.needs import outside_actions
from batchyard.plan.survey import DeployedResources, Target
from batchyard.recovery.state import Entry, State
from batchyard.spec import StackSpec
from batchyard.stackfile.pulumi_yaml import YamlProblem
from batchyard.stackfile.stack_file import StackFile, find_project_root

_PARTS_OF_A_TOP_LEVEL_ID = 9
"""/subscriptions/ID/resourceGroups/NAME/providers/NAMESPACE/TYPE/NAME splits into this many parts at its slashes."""


def examine(stack: str | None) -> Iterator[Diagnosis]:
    """Yields each diagnosis as soon as it is known. By default it examines the selected stack, or the only one."""
    project = find_project_root(Path.cwd())
    if project is None:
        raise NoProject
    stack = stack or tools.output_of("pulumi", "stack", "--show-name", "--non-interactive")
    file = _file_of_stack(project, stack) if stack else _only_stack_file()
    stack = stack or stack_name_of(file)

    yield tool_versions.judge_pulumi(tools.pulumi_version())
    yield from _examine_python(project)

    spec, findings = check_stack_file(file)
    yield from preflight.judge_config(file.name, findings)
    try:
        stack_file = StackFile.read(file, project)
    except YamlProblem:
        yield preflight.not_asked("the config cannot be read")
        return

    export = tools.json_of("pulumi", "stack", "export", "--non-interactive", f"--stack={stack}")
    if export is None:
        message = f"Pulumi cannot read the stack {stack}, so it is taken for one that was never deployed."
        fix = f"Run `pulumi login`, and if the stack is new, `pulumi stack init {stack}`."
        yield Diagnosis("stack", "warning", message, fix)

    settings = _provider_settings(stack_file, stack)
    if settings is None:
        fix = "Run `pulumi login`, and set PULUMI_CONFIG_PASSPHRASE if the stack has a passphrase."
        yield from _no_sign_in("Pulumi cannot give the stack's azure-native settings.", fix)
        return
    deployed = _deployed_resources(State(export or {}))
    yield from _examine_azure(spec, settings, deployed, _stand_in_names(spec, stack_file))


def _file_of_stack(project: Path, stack: str) -> Path:
    """Returns the stack's config file.

    A stack's name may begin with its organisation and project, which its file's name lacks.
    """
    name = stack.rpartition("/")[2]
    for suffix in ("yaml", "yml"):
        file = project / f"Pulumi.{name}.{suffix}"
        if file.is_file():
            return file
    raise InvalidArgument(f"There is no Pulumi.{name}.yaml in {project}.", "stack")


def _only_stack_file() -> Path:
    files = project_stack_files()
    if len(files) > 1:
        names = ", ".join(stack_name_of(file) for file in files)
        raise InvalidArgument(f"No stack is selected. Give one of: {names}.", "stack")
    return files[0]


def _examine_python(project: Path) -> Iterator[Diagnosis]:
    """Checks the project's virtual environment, and the versions of the packages in it."""
    python = tools.project_python(project)
    if not python.exists():
        virtual_environment = python.parent.parent
        message = f"{virtual_environment} does not exist yet, so its Python and SDKs were not checked."
        yield Diagnosis("tools", "unknown", message, "Run `pulumi install`. The first deploy also makes it.")
        return
    versions = tools.package_versions(python, ("batchyard", *tool_versions.SDKS))
    if not versions:
        fix = "Delete its environment, and run `pulumi install`."
        yield Diagnosis("tools", "error", f"{python} does not run.", fix)
        return
    yield from tool_versions.judge_python(versions, tools.required_versions(), str(python))


def _provider_settings(stack_file: StackFile, stack: str) -> dict[str, str] | None:
    """Returns the `azure-native:` keys without that prefix, or None if they cannot be read."""
    config = _config_for_provider(stack_file, stack)
    if config is None:
        return None
    settings = {}
    for key, value in config.items():
        if key.startswith(PROVIDER_PREFIX) and value is not None:
            settings[key.removeprefix(PROVIDER_PREFIX)] = value if isinstance(value, str) else json.dumps(value)
    return settings


def _config_for_provider(stack_file: StackFile, stack: str) -> Mapping[str, Any] | None:
    """Returns the config that holds the provider's settings, or None if they cannot be decrypted.

    Pulumi is asked only if a provider setting is encrypted, or may come from a Pulumi ESC environment.
    """
    if stack_file.imports_environment:
        # If Pulumi gives nothing, the examination goes on with the file's own settings.
        return PulumiStack(stack).read_config() or stack_file.values
    if any(key.startswith(PROVIDER_PREFIX) for key in stack_file.encrypted):
        return PulumiStack(stack).read_config() or None
    return stack_file.values


def _deployed_resources(state: State) -> DeployedResources:
    """Finds the group, account and Slurm VMs in the state.

    What the stack has made already needs no more quota, and no free name.
    """

    def resources_in(component: str, token: str) -> list[Entry]:
        # A URN has the type of a resource's parent, a `$`, and the resource's own type.
        urn_part = f"batchyard:index:{component}$azure-native:{token}::"
        return [entry for entry in state.entries if urn_part in entry.urn and entry.id and not entry.is_replaced]

    groups = resources_in("ResourceGroup", "resources:ResourceGroup")
    accounts = resources_in("Account", "batch:BatchAccount")
    machines = resources_in("SlurmCluster", "compute:VirtualMachine")
    return DeployedResources(
        group_id=groups[0].id if groups else None,
        account_id=accounts[0].id if accounts else None,
        vm_sizes=tuple(machine.inputs["hardwareProfile"]["vmSize"] for machine in machines),
    )


def _stand_in_names(spec: StackSpec, stack_file: StackFile) -> frozenset[str]:
    """Returns the ids and names that Azure must not be asked about, because they are made up.

    Only Pulumi can read another stack's output, so the offline check puts a stand-in in its place. A stand-in is
    therefore in the spec, but nowhere in the config as it was written.
    """
    config_text = json.dumps(stack_file.values, ensure_ascii=False, default=str).lower()
    # A reference to another stack is written `{stack: NAME, output: KEY}`.
    if '"output"' not in config_text:
        return frozenset()
    # The config names a container or a secret by the id of the account or vault that holds it.
    names = {_top_level_id(scope) for scope in outside_actions(spec)}
    if spec.resource_group.existing:
        names.add(spec.resource_group.existing)
    return frozenset(name for name in names if name.lower() not in config_text)


def _top_level_id(resource_id: str) -> str:
    return "/".join(resource_id.split("/")[:_PARTS_OF_A_TOP_LEVEL_ID])


def _examine_azure(
    spec: StackSpec, settings: dict[str, str], deployed: DeployedResources, stand_ins: frozenset[str]
) -> Iterator[Diagnosis]:
    """Checks the sign-in and the region, and then what Azure says about the stack's needs."""
    sign_in = SignIn(settings, os.environ)
    subscription_id: str | None = sign_in.subscription_id
    if sign_in.method == AZURE_CLI:
        yield tool_versions.judge_azure_cli(tools.azure_cli_version())
        subscription_id = subscription_id or tools.azure_cli_subscription()
        if_no_subscription = (
            "You are not signed in: the Azure CLI has no account, and no ARM_* variable chooses another way."
        )
        sign_in_fix = "Run `az login`, and `az account set` if you have several subscriptions."
    else:
        if_no_subscription = f"The sign-in is with {sign_in.method}, and names no subscription."
        sign_in_fix = "Check the ARM_* variables and the azure-native: config. They must include the subscription's id."
    if not subscription_id:
        yield from _no_sign_in(if_no_subscription, sign_in_fix)
        return

    region = settings.get("location") or os.environ.get("ARM_LOCATION")
    if not region:
        fix = "Run: pulumi config set azure-native:location swedencentral"
        yield Diagnosis("region", "error", "No region is set.", fix)
        yield preflight.not_asked("there is no region")
        return

    # azure-native also takes a region's display name, such as "Sweden Central".
    region = region.replace(" ", "").lower()
    target = Target(spec, subscription_id, region, deployed, stand_ins)
    try:
        survey = take_survey(target, sign_in)
    except SignInError as error:
        yield from _no_sign_in(str(error).splitlines()[0], sign_in_fix)
        return
    yield from preflight.judge_survey(target, survey, sign_in.method)


def _no_sign_in(cause: str, fix: str) -> Iterator[Diagnosis]:
    """Yields the diagnoses that the sign-in has failed, and that Azure was therefore not asked."""
    yield Diagnosis("sign-in", "error", cause, fix)
    yield preflight.not_asked("there is no sign-in")
