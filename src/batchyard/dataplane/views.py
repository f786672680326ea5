"""Turns Batch's resources into the rows that listings show."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from batchyard.dataplane.jobs.any_job import pool_info_of
from batchyard.dataplane.jobs.tasks import TaskCounts
from batchyard.dataplane.pools.pool_state import FaultyNode, PoolState
from batchyard.dataplane.pools.verdict import summary
from batchyard.dataplane.transport.client import metadata_of
from batchyard.dataplane.transport.service import describe_error
from batchyard.dataplane.view_types import (
    AutoscaleRunView,
    EndpointView,
    ImageView,
    JobView,
    NodeView,
    PoolView,
    QuotaView,
    TaskView,
)
from batchyard.plan.job.settings import LABEL_PREFIX
from batchyard.plan.wire import Body
from batchyard.spec import catalogue
from batchyard.spec.image import ALIASES

NODE_FIELDS = (
    "id,state,allocationTime,stateTransitionTime,ipAddress,isDedicated,runningTasksCount,startTaskInfo,errors,"
    "endpointConfiguration,virtualMachineInfo"
)
SCHEDULE_FIELDS = "id,state,creationTime,jobSpecification,metadata"
TASK_FIELDS = "id,state,executionInfo,nodeInfo"
# Images are listed newest first, but Batch does not say when one came out. These systems have no year in their names.
_RELEASE_YEARS = {
    "el 7": 2014,
    "el 8": 2019,
    "el 9": 2022,
    "el 10": 2025,
    "debian 11": 2021,
    "debian 12": 2023,
    "debian 13": 2025,
    "mariner 2.0": 2022,
    "azurelinux 3.0": 2024,
}


def pool_view(name: str, pool: Body, counts: Body) -> PoolView:
    """Makes the row of a pool. `counts` has Batch's counts of its nodes in each state."""
    state = PoolState.read(pool, counts)
    run = pool.get("autoScaleRun")
    last_run = None
    if run:
        last_run = AutoscaleRunView(time=run.get("timestamp"), results=run.get("results"))
    size = catalogue.vm_sizes().get(state.vm_size.lower())
    errors = [error.description for error in state.resize_errors]
    if state.formula_error:
        errors.append(f"its formula fails: {state.formula_error}")
    return {
        "name": name,
        "id": state.id,
        "vmSize": size.name if size else state.vm_size,
        "taskSlots": pool.get("taskSlotsPerNode", 1),
        "state": "deleting" if state.deleting else pool["allocationState"].lower(),
        "summary": summary(state),
        "nodes": dict(state.nodes),
        "dedicated": sum(state.dedicated.values()),
        "spot": sum(state.spot.values()),
        "targetDedicated": state.target.dedicated,
        "targetSpot": state.target.spot,
        "autoscale": state.autoscale,
        "lastAutoscaleRun": last_run,
        "errors": errors,
    }


def node_view(index: int, node: Body) -> NodeView:
    endpoints = (node.get("endpointConfiguration") or {}).get("inboundEndpoints") or []
    return {
        "index": index,
        "id": node["id"],
        "state": node["state"].lower(),
        "since": node.get("stateTransitionTime"),
        "address": node.get("ipAddress"),
        "spot": node.get("isDedicated") is False,
        "runningTasks": node.get("runningTasksCount", 0),
        "error": FaultyNode.read(node).description or None,
        "endpoints": [_endpoint_view(endpoint) for endpoint in endpoints],
        "allocated": node.get("allocationTime"),
        "imageVersion": _image_version(node),
    }


def _image_version(node: Body) -> str | None:
    """Returns the version that the node booted from, if Batch says. It may leave it out, or answer `latest`."""
    image = (node.get("virtualMachineInfo") or {}).get("imageReference") or {}
    _, _, in_gallery = image.get("virtualMachineImageId", "").lower().partition("/versions/")
    for version in (image.get("exactVersion"), image.get("version"), in_gallery):
        if version and version.lower() != "latest":
            return str(version)
    return None


def _endpoint_view(endpoint: Body) -> EndpointView:
    return {
        # Batch adds the node's number to the name.
        "name": re.sub(r"\.\d+$", "", endpoint["name"]),
        "protocol": endpoint["protocol"].lower(),
        "address": endpoint.get("publicIPAddress") or endpoint.get("publicFQDN"),
        "port": endpoint["frontendPort"],
        "nodePort": endpoint["backendPort"],
    }


def labels_of(job: Body) -> dict[str, str]:
    marks = metadata_of(job).items()
    return {name.removeprefix(LABEL_PREFIX): value for name, value in marks if name.startswith(LABEL_PREFIX)}


def pool_of(job: Body) -> str:
    """Returns the id of the pool that a job or schedule names, or else of the one that Batch ran it on, or else ""."""
    return str(pool_info_of(job).get("poolId") or (job.get("executionInfo") or {}).get("poolId") or "")


def job_view(job: Body, pool_name: str, counts: TaskCounts, stranded: str | None) -> JobView:
    """Makes the row of a job or a schedule. `stranded` is the text for one whose pool is gone."""
    return {
        "id": job["id"],
        "kind": "schedule" if "jobSpecification" in job else "job",
        "state": job["state"].lower(),
        "stranded": stranded,
        "pool": pool_name,
        "poolId": pool_of(job),
        "priority": (job.get("jobSpecification") or job).get("priority", 0),
        "created": job.get("creationTime"),
        "endReason": (job.get("executionInfo") or {}).get("terminateReason"),
        "labels": labels_of(job),
        "tasks": {
            "total": counts.total,
            "queued": counts.queued,
            "running": counts.running,
            "succeeded": counts.succeeded,
            "failed": counts.failed,
        },
        # For a job that has been retried, the caller replaces this with the ids of all its attempts.
        "attempts": [job["id"]],
    }


def task_view(task: Body) -> TaskView:
    info = task.get("executionInfo") or {}
    state = task["state"].lower()
    if state == "completed":
        has_failed = info.get("result", "").lower() == "failure" or info.get("failureInfo")
        state = "failed" if has_failed else "succeeded"
    seconds = None
    has_started = state != "active" and info.get("startTime")
    if has_started:
        end = datetime.fromisoformat(info["endTime"]) if info.get("endTime") else datetime.now(UTC)
        seconds = round(max((end - datetime.fromisoformat(info["startTime"])).total_seconds(), 0), 1)
    return {
        "id": task["id"],
        "state": "queued" if state == "active" else state,
        "exitCode": info.get("exitCode"),
        "node": (task.get("nodeInfo") or {}).get("nodeId") if has_started else None,
        "started": info["startTime"] if has_started else None,
        "seconds": seconds,
        "retries": info.get("retryCount", 0),
        "failure": describe_error(info.get("failureInfo")) or None,
    }


def image_views(images: Iterable[Body]) -> list[ImageView]:
    """Returns a view of each image. The newest come first, and within a year those that have an alias."""

    def order(view: ImageView) -> tuple[int, bool, str]:
        lacks_alias = isinstance(view["image"], dict)
        return -_release_year(view), lacks_alias, str(view["image"])

    return sorted(map(_image_view, images), key=order)


def _image_view(image: Body) -> ImageView:
    """Makes the row of an image. Its `image` is what to write in a config: an alias, or else a map of its names."""
    reference = image["imageReference"]
    publisher = reference["publisher"].lower()
    offer = reference["offer"].lower()
    sku = reference["sku"].lower()
    aliases = {names: alias for alias, names in ALIASES.items()}
    in_config = {"publisher": publisher, "offer": offer, "sku": sku}
    if (publisher, offer, sku) not in catalogue.images():
        # batchyard knows the node agent only of the images in its catalogue.
        in_config["nodeAgent"] = image["nodeAgentSKUId"]
    end_of_life, _, _ = (image.get("batchSupportEndOfLife") or "").partition("T")
    return {
        "image": aliases.get((publisher, offer, sku)) or in_config,
        "publisher": publisher,
        "offer": offer,
        "sku": sku,
        "nodeAgent": image["nodeAgentSKUId"],
        "containers": "DockerCompatible" in (image.get("capabilities") or []),
        "verified": image["verificationType"].lower() == "verified",
        "endOfLife": end_of_life or None,
    }


def _release_year(image: ImageView) -> int:
    """Reads the year from a name such as `ubuntu 22.04` or `2022-datacenter`, or looks it up. An unknown one is 0."""
    system = image["nodeAgent"].removeprefix("batch.node.")
    year = re.match(r"ubuntu (\d\d)", system) or re.search(r"\b20(\d\d)\b", f"{image['sku']} {image['offer']}")
    if year:
        return 2000 + int(year[1])
    return _RELEASE_YEARS.get(system, 0)


def quota_views(quotas: Body, pools: Sequence[PoolView], open_jobs: int) -> list[QuotaView]:
    """Returns how much of each quota is in use.

    `quotas` are the account's properties in Resource Manager, and `pools` are all of the account's pools.
    """
    dedicated = [(pool["vmSize"], pool["dedicated"]) for pool in pools]
    spot = [(pool["vmSize"], pool["spot"]) for pool in pools]
    views = [
        _quota_view("dedicated cores", _cores(dedicated), quotas.get("dedicatedCoreQuota")),
        _quota_view("Spot cores", _cores(spot), quotas.get("lowPriorityCoreQuota")),
    ]
    if quotas.get("dedicatedCoreQuotaPerVMFamilyEnforced"):
        limits = {item["name"].lower(): item["coreQuota"] for item in quotas.get("dedicatedCoreQuotaPerVMFamily") or []}
        for family, used in sorted(_cores_by_family(dedicated).items()):
            views.append(_quota_view(family, used, limits.get(family.lower())))
    views.append(_quota_view("pools", len(pools), quotas.get("poolQuota")))
    views.append(_quota_view("jobs and schedules", open_jobs, quotas.get("activeJobAndJobScheduleQuota")))
    return views


def _cores(nodes: Iterable[tuple[str, int]]) -> int | None:
    """Adds up the cores of VM sizes, each of which comes with a number of nodes.

    Returns None if a size that is in use is not in the catalogue.
    """
    cores = 0
    for vm_size, count in nodes:
        size = catalogue.vm_sizes().get(vm_size.lower())
        if size:
            cores += size.cores * count
        elif count:
            return None
    return cores


def _cores_by_family(nodes: Iterable[tuple[str, int]]) -> dict[str, int]:
    cores: dict[str, int] = {}
    for vm_size, count in nodes:
        size = catalogue.vm_sizes().get(vm_size.lower())
        if size and size.quota_family:
            cores[size.quota_family] = cores.get(size.quota_family, 0) + size.cores * count
    return cores


def _quota_view(name: str, used: int | None, limit: int | None) -> QuotaView:
    free = None
    if used is not None and limit is not None:
        free = limit - used
    return {"name": name, "used": used, "limit": limit, "free": free}
