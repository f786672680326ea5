"""These functions check the body with which a task is added, and read its constraints, dependencies and exit rules."""

from typing import Any

from batchyard.sandbox.batch.jobs.job_settings import JobSettings
from batchyard.sandbox.batch.wire.bodies import UNLIMITED, checked_fields, checked_id, checked_seconds
from batchyard.sandbox.batch.wire.defaults import DEFAULT_USER, with_defaults
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_property
from batchyard.sandbox.world import Json

_OPTIONAL_FIELDS = (
    "displayName",
    "environmentSettings",
    "constraints",
    "requiredSlots",
    "userIdentity",
    "dependsOn",
    "containerSettings",
    "resourceFiles",
    "outputFiles",
    "exitConditions",
    "multiInstanceSettings",
    "applicationPackageReferences",
    "affinityInfo",
)
_RESOURCE_FILE_FIELDS = (
    "httpUrl",
    "storageContainerUrl",
    "autoStorageContainerName",
    "blobPrefix",
    "filePath",
    "fileMode",
    "identityReference",
)
_MAX_DEPENDENCY_CHARACTERS = 64_000


def checked_task_body(job: JobSettings, given: Any) -> Json:
    """Returns the body with Batch's default constraints and user filled in."""
    body = checked_fields(given, required=("id", "commandLine"), optional=_OPTIONAL_FIELDS)
    checked_id(body["id"])
    slots = int(body.get("requiredSlots", 1))
    if slots < 1:
        raise invalid_property("requiredSlots", slots, "A task takes at least one slot.")
    body["constraints"] = checked_constraints(job, body.get("constraints", {}))
    body.setdefault("userIdentity", DEFAULT_USER)
    if "containerSettings" in body:
        optional = ("containerRunOptions", "workingDirectory", "registry")
        checked_fields(body["containerSettings"], required=("imageName",), optional=optional)
    if "multiInstanceSettings" in body:
        _check_multi_instance_settings(body["multiInstanceSettings"], slots)
    for file in body.get("resourceFiles", []):
        checked_fields(file, optional=_RESOURCE_FILE_FIELDS)
    if "affinityInfo" in body:
        checked_fields(body["affinityInfo"], required=("affinityId",))
    for reference in body.get("applicationPackageReferences", []):
        checked_fields(reference, required=("applicationId",), optional=("version",))
    # Any of the exit conditions may have a `jobAction`, at several depths, so their whole text is searched.
    has_job_action = "jobAction" in str(body.get("exitConditions"))
    if has_job_action and not job.acts_on_task_failure:
        raise invalid_property("jobAction", "", "The job's onTaskFailure must be performexitoptionsjobaction.")
    return body


def _check_multi_instance_settings(settings: Json, slots: int) -> None:
    optional = ("numberOfInstances", "commonResourceFiles")
    checked_fields(settings, required=("coordinationCommandLine",), optional=optional)
    instances = int(settings.get("numberOfInstances", 1))
    if instances < 1:
        raise invalid_property("numberOfInstances", instances, "A multi-instance task takes at least one node.")
    if slots != 1:
        raise invalid_property("requiredSlots", slots, "A multi-instance task takes one slot.")
    for file in settings.get("commonResourceFiles", []):
        checked_fields(file, optional=_RESOURCE_FILE_FIELDS)


def checked_constraints(job: JobSettings, given: Json) -> Json:
    """Checks a task's constraints, and fills in the defaults.

    A task that sets no number of retries takes the one that its job has at that moment.
    """
    limits = checked_fields(given, optional=("maxWallClockTime", "retentionTime", "maxTaskRetryCount"))
    for name in ("maxWallClockTime", "retentionTime"):
        checked_seconds(name, limits.get(name))
    retries = job.constraints["maxTaskRetryCount"]
    defaults = {"maxWallClockTime": UNLIMITED, "retentionTime": "P7D", "maxTaskRetryCount": retries}
    return dict(with_defaults(defaults | limits))


def dependency_ids(job: JobSettings, body: Json) -> set[str]:
    """Returns the ids of the tasks that a task depends on, in lower case and with ranges written out."""
    if "dependsOn" not in body:
        return set()
    if not job.body["usesTaskDependencies"]:
        raise BatchError(400, "TaskDependenciesNotSpecifiedOnJob", "The job does not use task dependencies.")
    depends_on = checked_fields(body["dependsOn"], optional=("taskIds", "taskIdRanges"))
    listed_ids = depends_on.get("taskIds", [])
    if sum(len(task_id) for task_id in listed_ids) > _MAX_DEPENDENCY_CHARACTERS:
        raise BatchError(400, "TaskDependencyListTooLong", "The list of task dependencies is too long.")
    ids = {task_id.lower() for task_id in listed_ids}
    for id_range in depends_on.get("taskIdRanges", []):
        ids.update(str(number) for number in range(id_range["start"], id_range["end"] + 1))
    return ids


def exit_options_of_failure(body: Json, exit_code: int | None) -> Json:
    """Returns the entry of a failed task's `exitConditions` that applies to the way in which it failed."""
    conditions = body.get("exitConditions", {})
    default = conditions.get("default", {})
    # A task without an exit code counts as one that failed before its command started.
    if exit_code is None:
        return dict(conditions.get("preProcessingError", default))
    # A task that exited with 0 can have failed only in its upload.
    if exit_code == 0:
        return dict(conditions.get("fileUploadError", default))
    for rule in conditions.get("exitCodes", []):
        if rule["code"] == exit_code:
            return dict(rule["exitOptions"])
    for rule in conditions.get("exitCodeRanges", []):
        if rule["start"] <= exit_code <= rule["end"]:
            return dict(rule["exitOptions"])
    return dict(default)
