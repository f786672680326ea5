"""One task's request body, from its spec and a sweep's values.

A sweep may have a million tasks. So each builder here does once what they all share, and returns a function that makes
the body of one of them.

The package's docstring defines "place", "bundle" and "host".
"""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from batchyard.plan.commands.template import ShellTemplate, Template
from batchyard.plan.job import folders, mpi, python
from batchyard.plan.job.file_patterns import has_wildcard, parts_between_stars, upload_pattern
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.late import Late, fill
from batchyard.plan.pool import apptainer
from batchyard.plan.resource_files import Upload, blob_name, resource_file, uploaded_file
from batchyard.plan.wire import Body, compact, iso_duration, pairs
from batchyard.spec import TaskSpec
from batchyard.spec.bundle import Bundle
from batchyard.spec.docker_options import PASS_THROUGH_ENTRYPOINT
from batchyard.spec.environment import MERGED_SECRET_KEY, Setting, VaultSecretRef
from batchyard.spec.job import WorkSpec
from batchyard.spec.mpi import MpiSpec
from batchyard.spec.secret_refs import SecretRef
from batchyard.spec.start_task import InputSpec
from batchyard.spec.sweep import BlobsSpec
from batchyard.spec.task import CommandSpec, ExitRuleSpec, LogsSpec

Values = Mapping[str, str]
"""One task of a sweep has these values, by the name of their parameter."""

_UPLOAD_CONDITIONS = {"success": "tasksuccess", "failure": "taskfailure", "always": "taskcompletion"}
# Batch writes stdout.txt and stderr.txt beside the task's working directory.
_LOG_FILES = "../std*.txt"
_SHORTEST_HIDDEN_VALUE = 6
_SHARED_BUNDLES_FOLDER = "bundles"


@dataclass(frozen=True)
class JobContext:
    """This holds what a job's tasks need from the deployed stack."""

    job_id: str = ""
    host: TaskHost = field(default_factory=TaskHost)
    places: Mapping[str, str] = field(default_factory=dict)
    """The id of the pool's identity and the URL of each container are here, under the text of their stand-ins."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    secret_revisions: Mapping[str, int] = field(default_factory=dict)
    """A revision counts a secret's changes. It stands for the secret in hashes, which no value may reach."""
    vault_values: Mapping[str, str] = field(default_factory=dict, repr=False)
    """These Key Vault secrets are each the value of one variable. They are listed by URL."""
    vault_maps: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    """These Key Vault secrets each hold a whole map of variables. They are listed by URL."""
    mpi_key: str = field(default="", repr=False)
    """The nodes of an MPI task reach each other by SSH with this private key."""
    is_submitted: bool = False
    """The job is not one that a stack declares."""

    def environment(self, env: Mapping[str, Setting]) -> dict[str, str]:
        """Returns `env` with the secrets' values put in. Its own variables win over those of a vault's map."""
        variables: dict[str, str] = {}
        vault_map = env.get(MERGED_SECRET_KEY)
        if isinstance(vault_map, VaultSecretRef):
            variables.update(self.vault_maps[vault_map.vault_secret])
        for name, setting in env.items():
            if name != MERGED_SECRET_KEY:
                variables[name] = self._value(setting)
        return variables

    def _value(self, setting: Setting) -> str:
        if isinstance(setting, VaultSecretRef):
            return self.vault_values[setting.vault_secret]
        if isinstance(setting, SecretRef):
            return self.secrets[setting.secret]
        return setting

    @property
    def hidden(self) -> list[str]:
        """Returns the values to mask in a task's output. Some may be empty, such as `mpi_key`, and mask nothing."""
        values = [*self.secrets.values(), *self.vault_values.values()]
        for variables in self.vault_maps.values():
            # A map also holds plain settings such as `1`, and masking those would hide too much.
            values += [value for value in variables.values() if len(value) >= _SHORTEST_HIDDEN_VALUE]
        return [*values, self.mpi_key]


class _Upload(NamedTuple):
    """Files that Batch uploads when a task ends: one of its outputs, or its logs."""

    files: str
    target: LogsSpec
    default_when: str
    """This key of `_UPLOAD_CONDITIONS` applies if the target has no `when` of its own."""


def container_place(setting: InputSpec | LogsSpec | BlobsSpec) -> Late:
    """Returns the stand-in under whose text `JobContext.places` has the URL of this setting's container."""
    return Late("containerUrl", f"{setting.account or ''}/{setting.container}".removeprefix("/"))


def files_folder(job_id: str) -> str:
    """Returns the blob folder to which a job's local files are uploaded.

    The name is in lower case, since ids that differ in case are one job.
    """
    return f"jobs/{job_id.lower()}"


def _bundles_folder(job_id: str, *, is_submitted: bool) -> str:
    """Returns the blob folder to which a job's bundles are uploaded.

    Submitted jobs share their bundles. A declared job has its own, since they are deleted with it.
    """
    return _SHARED_BUNDLES_FOLDER if is_submitted else files_folder(job_id)


def job_uploads(job_id: str, job: WorkSpec, *, is_submitted: bool = False) -> dict[str, Upload]:
    """Returns the local files that a job needs, by the names of their blobs. Files of the same content share one."""
    uploads = {}
    for content in job.local_files():
        if isinstance(content, Bundle):
            folder = _bundles_folder(job_id, is_submitted=is_submitted)
            upload = Upload(content.digest, path=content.path, bundle="folder" if content.is_folder else "requirements")
        else:
            folder = files_folder(job_id)
            upload = Upload(content.digest, path=content.path)
        uploads[blob_name(folder, content.digest)] = upload
    return uploads


def task_builder(task: TaskSpec, job: WorkSpec, context: JobContext) -> Callable[[str, Values], Body]:
    """Returns a function from a task's id and values to its body, which still lacks that id and its dependencies."""
    shared_settings = compact(
        {
            "constraints": _constraints(task, job),
            "requiredSlots": task.slots if task.slots > 1 else None,
            "exitConditions": exit_conditions(task.on_exit, job),
        }
    )
    uploads = [_Upload(output.files, output, default_when="success") for output in task.outputs]
    logs = task.logs or job.logs
    if logs:
        uploads.append(_Upload(_LOG_FILES, logs, default_when="always"))
    build_command = command_builder(task, context)
    add_python = _python_adder(task, job, context)

    def build(task_id: str, values: Values) -> Body:
        body = build_command(values)
        if add_python:
            add_python(body)
        body.update(shared_settings)
        if uploads:
            body["outputFiles"] = [_output_file(upload, task_id, values, context) for upload in uploads]
        return body

    return build


def _python_adder(task: TaskSpec, job: WorkSpec, context: JobContext) -> Callable[[Body], None] | None:
    """Returns a function that makes a task's body run in the job's Python environment, if the job has one."""
    if job.python is None:
        return None
    requirements = _archive_file(job.python.requirements, context)
    activate = python.activating(task, job, folders.WORKING_DIRECTORY)
    activate_on_every_node = python.activating(task, job, folders.SHARED_DIRECTORY)

    def add(body: Body) -> None:
        instances = body.get("multiInstanceSettings")
        if instances:
            # The ranks on other nodes get their variables from the coordination command, which starts their sshd.
            instances["coordinationCommandLine"] = activate_on_every_node(instances["coordinationCommandLine"])
            instances["commonResourceFiles"] = [*instances.get("commonResourceFiles", []), requirements]
            body["commandLine"] = activate_on_every_node(body["commandLine"])
        else:
            body["commandLine"] = activate(body["commandLine"])
            body["resourceFiles"] = [*body.get("resourceFiles", []), requirements]

    return add


def command_builder(spec: CommandSpec, context: JobContext) -> Callable[[Values], Body]:
    """Returns a function from a task's values to the part of its body with the command, user, variables and inputs.

    A job's preparation and release tasks have that part too. The command line is wrapped from the inside out: by
    Apptainer, by MPI's launcher, by the unpacking of its folders, and by the check for its files.
    """
    host = context.host
    mpi_spec = spec.mpi if isinstance(spec, TaskSpec) else None
    expected_files = spec.expect_files if isinstance(spec, TaskSpec) else ()
    user_identity = _user_identity(spec, mpi_spec)
    env_templates = {name: Template.parse(value) for name, value in spec.env.items() if isinstance(value, str)}
    secret_env = context.environment({name: value for name, value in spec.env.items() if name not in env_templates})
    render_command = host.renderer(spec.command, in_container=bool(spec.image or spec.apptainer))
    unpack = folders.unpacking(spec.inputs, folders.WORKING_DIRECTORY, windows=host.windows)

    def build(values: Values) -> Body:
        command_line, command_env = render_command(values)
        body: Body = {}
        if spec.apptainer:
            options = [*host.apptainer_options, *_container_options(spec, values)]
            command_line = apptainer.in_image(command_line, spec.apptainer, values, options)
        if spec.image:
            body.update(host.container(_render(spec.image, values), _container_options(spec, values)))
            if spec.image_workdir:
                body["containerSettings"]["workingDirectory"] = "containerImageDefault"
        if mpi_spec:
            command_line, settings, mpi_env = _multi_instance(spec, mpi_spec, command_line, values, context)
            body["multiInstanceSettings"] = settings
            command_env.update(mpi_env)
        if unpack:
            command_line = unpack(command_line)
        if expected_files:
            command_line = host.with_file_check(
                command_line, [parts_between_stars(file, values) for file in expected_files]
            )
        body["commandLine"] = command_line
        if command_env or spec.env:
            plain_env = {name: template.render(values) for name, template in env_templates.items()}
            body["environmentSettings"] = pairs({**secret_env, **plain_env, **command_env})
        if spec.inputs:
            body["resourceFiles"] = _input_files(spec.inputs, values, context)
        if user_identity:
            body["userIdentity"] = user_identity
        return body

    return build


def exit_conditions(rules: tuple[ExitRuleSpec, ...], job: WorkSpec) -> Body:
    """Says what each way of failing does to a task's dependents and to its job.

    Once any task's failure acts on the job, Batch's default for every other failure is to terminate the job. So in such
    a job even a task without rules needs exit conditions.
    """
    if not rules and not job.acts_on_job:
        return {}
    ranges = []
    for rule in rules:
        for start, end in rule.spans:
            ranges.append({"start": start, "end": end, "exitOptions": _exit_options(rule, job)})
    default_rule = next((rule for rule in rules if not rule.codes), ExitRuleSpec())
    default = _exit_options(default_rule, job)
    return compact(
        {"exitCodeRanges": ranges, "default": default, "preProcessingError": default, "fileUploadError": default}
    )


def _exit_options(rule: ExitRuleSpec, job: WorkSpec) -> Body:
    options: Body = {"dependencyAction": "satisfy" if rule.dependents == "run" else "block"}
    if job.acts_on_job:
        options["jobAction"] = "none" if rule.job == "continue" else rule.job
    return options


def _constraints(task: TaskSpec, job: WorkSpec) -> Body:
    retries = task.retries
    if retries is None and job.retries and (task.timeout is not None or job.retention is not None):
        # Batch documents that a task takes its job's retries only if it has no constraints at all.
        retries = job.retries
    return compact(
        {
            "maxTaskRetryCount": retries,
            "maxWallClockTime": iso_duration(task.timeout) if task.timeout else None,
            "retentionTime": iso_duration(job.retention) if job.retention else None,
        }
    )


def _user_identity(spec: CommandSpec, mpi_spec: MpiSpec | None) -> Body:
    identity = compact({"username": spec.user})
    # Inside a container only root has a user name, and SSH needs one.
    uses_ssh_in_container = spec.image and mpi_spec and mpi_spec.uses_ssh
    if spec.admin or uses_ssh_in_container:
        identity["autoUser"] = {"scope": "pool", "elevationLevel": "admin"}
    return identity


def _container_options(spec: CommandSpec, values: Values) -> list[str]:
    options = [_render(word, values) for word in spec.container_options]
    # None, which means that the key is not set, keeps the image's entrypoint as True does.
    if spec.image_entrypoint is False:
        options.append(PASS_THROUGH_ENTRYPOINT)
    return options


def _multi_instance(
    task: CommandSpec, mpi_spec: MpiSpec, command_line: str, values: Values, context: JobContext
) -> tuple[str, Body, dict[str, str]]:
    """Returns the first node's command line, the multi-instance settings, and the variables that the two need."""
    nodes = context.host.nodes if mpi_spec.nodes == "pool" else mpi_spec.nodes
    coordination = None
    variables: dict[str, str] = {}
    if mpi_spec.coordination:
        render_coordination = context.host.renderer(mpi_spec.coordination, in_container=bool(task.image))
        coordination, variables = render_coordination(values)
    if mpi_spec.uses_ssh:
        setup = ShellTemplate(mpi_spec.setup or "").render(values)
        coordination = mpi.coordination_line(coordination, setup)
        options = [_render(word, values) for word in mpi_spec.options]
        command_line = mpi.launch_line(mpi_spec, nodes, command_line, setup, options)
        variables[mpi.KEY_VARIABLE] = context.mpi_key
    unpack = folders.unpacking(mpi_spec.inputs, folders.SHARED_DIRECTORY, windows=context.host.windows)
    if unpack and coordination:
        coordination = unpack(coordination)
    files = _input_files(mpi_spec.inputs, values, context)
    settings = {"numberOfInstances": nodes, "coordinationCommandLine": coordination, "commonResourceFiles": files}
    return command_line, compact(settings), variables


def _render(text: str, values: Values) -> str:
    return Template.parse(text).render(values)


def _input_files(inputs: Sequence[InputSpec], values: Values, context: JobContext) -> list[Body]:
    """Returns the `resourceFiles` for inputs.

    Folders of the same content share an archive, which must be fetched only once.
    """
    files = [_input_file(source, values, context) for source in inputs if not source.folder]
    bundles = {source.folder.digest: source.folder for source in inputs if source.folder}
    return files + [_archive_file(bundle, context) for bundle in bundles.values()]


def _input_file(source: InputSpec, values: Values, context: JobContext) -> Body:
    templates = {"blob": source.blob, "prefix": source.prefix, "path": source.path}
    rendered = {key: _render(text, values) for key, text in templates.items() if text}
    if source.url:
        url = Template.parse(source.url)
        rendered["url"] = url.render({name: quote(values[name]) for name in url.names})
    body = resource_file(source.model_copy(update=rendered), container_place(source), files_folder(context.job_id))
    return _with_places(body, context)


def _archive_file(bundle: Bundle, context: JobContext) -> Body:
    blob = uploaded_file(_bundles_folder(context.job_id, is_submitted=context.is_submitted), bundle.digest)
    return _with_places({**blob, "filePath": folders.archive_path(bundle)}, context)


def _with_places(body: Body, context: JobContext) -> Body:
    """Replaces the stand-ins in a body with the URLs and ids from `context.places`."""
    filled: Body = fill(body, resolve=lambda late: context.places[str(late)], join=lambda *parts: "".join(parts))
    return filled


def _output_file(upload: _Upload, task_id: str, values: Values, context: JobContext) -> Body:
    target = upload.target
    pattern = upload_pattern(upload.files, values, windows=context.host.windows)
    path = f"{context.job_id}/{task_id}" if target.prefix is None else _render(target.prefix, values).strip("/")
    if not has_wildcard(pattern):
        # Batch takes the path for a folder only if the pattern has a wildcard, and otherwise for the blob's name.
        path = posixpath.join(path, posixpath.basename(pattern))
    container = {
        "containerUrl": context.places[str(container_place(target))],
        "path": path or None,
        "identityReference": {"resourceId": context.places[str(Late("identity"))]},
    }
    return {
        "filePattern": pattern,
        "destination": {"container": compact(container)},
        "uploadOptions": {"uploadCondition": _UPLOAD_CONDITIONS[target.when or upload.default_when]},
    }
