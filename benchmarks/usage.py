"""The memory that `batchyard usage` takes for a million tasks, which a loopback endpoint makes up page by page.

`python -m benchmarks.usage` runs it alone.
"""

import contextlib
import io
import json
import math
import multiprocessing
import os
import re
import socket
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path
from unittest import mock

from aiohttp import web
from azure.batch import BatchClient
from azure.core.credentials import AzureNamedKeyCredential
from azure.core.pipeline.policies import SansIOHTTPPolicy

from batchyard.cli import app
from batchyard.client.workspace import Workspace
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.sign_in import SignIn, pooled_transport
from batchyard.plan.wire import Body

TASKS = 1_000_000
_JOBS = 10
"""Several jobs are read at once, which takes more memory than one long job does."""
_PAGE = 1000
_NODES = 1000
_SLOTS = 2


def _task(number: int) -> Body:
    """Returns a task that ran for an hour, with all that Batch shows in the selected fields."""
    node = f"tvmps_{number % _NODES:064x}_d"
    url = f"https://account.westeurope.batch.azure.com/pools/cpu/nodes/{node}"
    folder = f"workitems/job/job-1/frame-{number}"
    times = {"startTime": "2026-01-01T10:00:00.1234567Z", "endTime": "2026-01-01T11:00:00.1234567Z"}
    return {
        "id": f"frame-{number}",
        "state": "completed",
        "requiredSlots": 1,
        "executionInfo": {**times, "exitCode": 0, "result": "success", "retryCount": 0, "requeueCount": 0},
        "nodeInfo": {
            "affinityId": f"TVM:{node}",
            "nodeUrl": url,
            "poolId": "cpu",
            "nodeId": node,
            "taskRootDirectory": folder,
            "taskRootDirectoryUrl": f"{url}/files/{folder}",
        },
    }


def _serve(listener: socket.socket) -> None:
    created = {"creationTime": "2026-01-01T00:00:00Z"}
    job = {"state": "completed", **created, "poolInfo": {"poolId": "cpu"}}
    machine = {"osDisk": {"diskSizeGB": 30}}
    hardware = {"vmSize": "standard_d2ds_v5", "taskSlotsPerNode": _SLOTS, "virtualMachineConfiguration": machine}
    listings = {
        "/jobs": [{"id": f"job{number}", **job} for number in range(_JOBS)],
        "/pools": [{"id": "cpu", **created, **hardware}],
        "/pools/cpu/nodes": [{"id": f"tvmps_{number:064x}_d", "isDedicated": True} for number in range(_NODES)],
    }

    async def answer(request: web.Request) -> web.Response:
        if request.path in listings:
            return web.json_response({"value": listings[request.path]})
        start = int(request.query.get("$skiptoken", 0))
        page: Body = {"value": [_task(number) for number in range(start, start + _PAGE)]}
        if start + _PAGE < TASKS // _JOBS:
            page["odata.nextLink"] = str(request.url.update_query({"$skiptoken": start + _PAGE}))
        return web.json_response(page)

    server = web.Application()
    server.add_routes([web.get("/{path:.*}", answer)])
    web.run_app(server, sock=listener, print=None, access_log=None)


def _megabytes_of_the_command(url: str) -> float:
    """Runs the whole command but for its sign-in, and checks its sums."""
    os.environ["ARM_LOCATION"] = "westeurope"
    no_key = AzureNamedKeyCredential("", "")
    pipeline = BatchClient(url, no_key, authentication_policy=SansIOHTTPPolicy(), transport=pooled_transport(url))
    workspace = Workspace(Batch(url, pipeline, timedelta(0), lambda _: None), SignIn({}, {}))
    output = io.StringIO()
    with mock.patch.object(Workspace, "from_account", return_value=workspace), contextlib.redirect_stdout(output):
        app(["usage", "--json", "--account-url", url], standalone_mode=False)
    total = json.loads(output.getvalue())["total"]
    assert total["tasks"] == TASKS and math.isclose(total["nodeHours"], TASKS / _SLOTS) and total["cost"], total
    # getrusage would count the parent's memory, which it keeps across exec.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def measure() -> dict[str, float]:
    context = multiprocessing.get_context("spawn")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = context.Process(target=_serve, args=[listener], daemon=True)
        server.start()
        try:
            with ProcessPoolExecutor(1, context) as process:
                run = process.submit(_megabytes_of_the_command, f"http://127.0.0.1:{listener.getsockname()[1]}")
                return {"usageMegabytesAtAMillionTasks": run.result(timeout=600)}
        finally:
            server.kill()


if __name__ == "__main__":
    sys.stdout.writelines(f"{name}: {value:.0f}\n" for name, value in measure().items())
