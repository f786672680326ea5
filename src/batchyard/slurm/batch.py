"""Batch, as the controller's managed identity. Nothing is retried here, since the next pass does that."""

import http.client
import json
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from batchyard.slurm.cluster import JOB_STATE_KEY, RETIRED, Cluster, Job, Node, Task

_API_VERSION = "2026-10-01"
_REQUEST_SECONDS = 30
_RENEWAL_SECONDS = 300
_LAST_BYTES = 250


class BatchError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Batch:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._token, self._expires = cluster, "", 0.0
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def jobs(self) -> dict[str, Job]:
        where = f"startswith(id, '{self._cluster.job_prefix}') and state eq 'active'"
        return {job["id"]: self._job(job) for job in self._list("/jobs", "id,poolInfo,metadata", where)}

    def change(self, method: str, path: str, body: object = None) -> None:
        """What has already happened, or cannot happen any more, is no error."""
        try:
            self._send(method, self._url(path), body)
        except BatchError as error:
            if error.status not in (404, 409):
                raise

    def _job(self, job: dict[str, Any]) -> Job:
        pool_id = job["poolInfo"]["poolId"]
        listed = self._list(f"/jobs/{job['id']}/tasks", "id,state,creationTime,executionInfo,nodeInfo")
        tasks = {task["id"]: _task(task, self._last_words(job["id"], task)) for task in listed}
        is_retired = {"name": JOB_STATE_KEY, "value": RETIRED} in (job.get("metadata") or [])
        try:
            # The pool first: if it is steady, the nodes that are listed next are all that it has.
            pool = self._send("GET", self._url(f"/pools/{pool_id}"))
            nodes = {
                node["id"]: _node(node)
                for node in self._list(f"/pools/{pool_id}/nodes", "id,state,ipAddress,isDedicated,startTaskInfo,errors")
            }
        except BatchError as error:
            if error.status != 404:
                raise
            return Job(pool_id, tasks, {}, steady_since=None, is_retired=True)
        is_steady = pool["allocationState"].lower() == "steady" and pool["state"].lower() == "active"
        errors = "; ".join(f"{each['code']}: {each.get('message', '')}" for each in pool.get("resizeErrors") or [])
        target = (pool.get("targetDedicatedNodes") or 0, pool.get("targetLowPriorityNodes") or 0)
        since = _seconds(pool["allocationStateTransitionTime"]) if is_steady else None
        return Job(pool_id, tasks, nodes, target, since, errors, is_retired)

    def _last_words(self, job_id: str, task: dict[str, Any]) -> str:
        """The end of an ended task's stderr, which goes when the task is deleted."""
        if task["state"].lower() != "completed":
            return ""
        url = self._url(f"/jobs/{job_id}/tasks/{task['id']}/files/stderr.txt")
        try:
            size = int(self._open(self._signed("HEAD", url))[1]["Content-Length"])
            request = self._signed("GET", url)
            request.add_header("ocp-range", f"bytes={max(0, size - _LAST_BYTES)}-{size - 1}")
            return self._open(request)[0].decode(errors="replace") if size else ""
        except BatchError:
            return ""

    def _url(self, path: str, query: dict[str, str] | None = None) -> str:
        values = {"api-version": _API_VERSION, **(query or {})}
        return f"{self._cluster.account_url}{quote(path)}?{urlencode(values, quote_via=quote)}"

    def _list(self, path: str, select: str, where: str = "") -> Iterator[dict[str, Any]]:
        link: str | None = self._url(path, {"$select": select, **({"$filter": where} if where else {})})
        while link:
            page = self._send("GET", link)
            yield from page.get("value", [])
            link = page.get("odata.nextLink")

    def _send(self, method: str, url: str, body: object = None) -> Any:
        return json.loads(self._open(self._signed(method, url, body))[0] or b"{}")

    def _signed(self, method: str, url: str, body: object = None) -> urllib.request.Request:
        if time.time() > self._expires - _RENEWAL_SECONDS:
            cluster = self._cluster
            query = urlencode(
                {"api-version": "2018-02-01", "resource": cluster.audience, "client_id": cluster.client_id}
            )
            request = urllib.request.Request(f"{cluster.token_url}?{query}", headers={"Metadata": "true"})
            token = json.loads(self._open(request)[0])
            self._token, self._expires = token["access_token"], float(token["expires_on"])
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json; odata=minimalmetadata"}
        content = None if body is None else json.dumps(body).encode()
        return urllib.request.Request(url, content, headers, method=method)

    def _open(self, request: urllib.request.Request) -> tuple[bytes, http.client.HTTPMessage]:
        place = f"{request.get_method()} {request.full_url.partition('?')[0]}"
        try:
            with self._opener.open(request, timeout=_REQUEST_SECONDS) as response:
                return response.read(), response.headers
        except urllib.error.HTTPError as error:
            # The metadata service answers 404 while it is updated, which says nothing about a pool.
            status = 0 if request.has_header("Metadata") else error.code
            self._expires = 0 if status == 401 else self._expires
            raise BatchError(f"{place}: {error.code} {error.read(600).decode(errors='replace')}", status) from None
        except (OSError, http.client.HTTPException) as error:
            raise BatchError(f"{place}: {error}") from None


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _node(node: dict[str, Any]) -> Node:
    problems = [*(node.get("errors") or []), (node.get("startTaskInfo") or {}).get("failureInfo")]
    failure = "; ".join(f"{each.get('code')}: {each.get('message')}" for each in problems if each)
    return Node(node["state"].lower(), node.get("ipAddress") or "", node.get("isDedicated") is False, failure)


def _task(task: dict[str, Any], last_words: str) -> Task:
    run, state = task.get("executionInfo") or {}, task["state"].lower()
    failure = (run.get("failureInfo") or {}).get("message", "")
    return Task(
        state,
        _seconds(task["creationTime"]),
        "" if state == "active" else (task.get("nodeInfo") or {}).get("nodeId", ""),
        bool(run.get("requeueCount") or run.get("retryCount")),
        f"its task exited with {run['exitCode']}: {last_words}" if run.get("exitCode") else failure,
    )
