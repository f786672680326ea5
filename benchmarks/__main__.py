"""Prints a table of the benchmarks, and writes build/bench.json."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    containers,
    data,
    growth,
    idling,
    noticing,
    overhead,
    readiness,
    replacement,
    scaling,
    submission,
    usage,
)
from benchmarks.deploying import ROOT, seconds_for

AT_MOST = {
    **{f"{command}OverPlainAt{pools}Pools": 1.15 for command in ("preview", "up") for pools in (5, 50)},
    "timeForTenTimesThePools": 10,
    "memoryForTenTimesThePools": 10,
    "requestsPerPollAt1000Nodes": 3,
    "secondsToNoticeWithinAMinute": 3,
    "percentToNoticeLater": 5,
    "twelvePoolsOverOne": 1.3,
    "timeForTenTimesTheTasks": 11,
    "peakMegabytesAt100000Tasks": 200,
    "previewForTenTimesTheTasks": 1.1,
    "stateForTenTimesTheTasks": 1.01,
    "requestsToReplaceATask": 1.05,
    "replacementOverCreation": 1.3,
    "cpuForTenTimesTheStack": 10,
    "ownCpuForTenTimesTheStack": 10,
    "secondsThatAContainerAdds": 0.3,
    "idleWhenReleasedOverKept": 0.5,
    "idleWhenFinishedOverKept": 0.5,
    "largeUploadOverAzcopy": 1.5,
    "largeDownloadOverAzcopy": 1.5,
    "peakMegabytesForALargeFile": 300,
    "usageMegabytesAtAMillionTasks": 200,
    "helpSeconds": 0.3,
    "checkSeconds": 1,
}
AT_LEAST = {
    "submissionOverBareSender": 0.5,
    "submissionOverBulkHelper": 2,
    "submissionOverLoop": 300,
    "smallFilesOverLoop": 10,
}


def _command_seconds() -> dict[str, float]:
    program = str(Path(sys.executable).with_name("batchyard"))
    commands = {"helpSeconds": ["--help"], "checkSeconds": ["check", "examples/mpi/Pulumi.dev.yaml"]}
    return {name: min(seconds_for(program, *arguments) for _ in range(5)) for name, arguments in commands.items()}


MEASUREMENTS: list[Callable[[], dict[str, float]]] = [
    overhead.measure,
    noticing.measure,
    lambda: {"twelvePoolsOverOne": readiness.twelve_pools_over_one()},
    submission.measure,
    growth.measure,
    replacement.measure,
    scaling.measure,
    containers.measure,
    idling.measure,
    data.measure,
    usage.measure,
    _command_seconds,
]

values: dict[str, float] = {}
for measure in MEASUREMENTS:
    measured = measure()
    # The whole run is long, so each figure is shown at once, in case a later measurement fails.
    sys.stderr.writelines(f"{name} is {value:.2f}\n" for name, value in measured.items())
    values |= measured
results = {
    name: {
        "value": round(value, 2),
        # One with no target is only reported.
        "target": (AT_MOST | AT_LEAST).get(name),
        "ok": AT_LEAST.get(name, value) <= value <= AT_MOST.get(name, value),
    }
    for name, value in values.items()
}
(ROOT / "build").mkdir(exist_ok=True)
(ROOT / "build/bench.json").write_text(json.dumps(results, indent=1) + "\n")
rows = [("benchmark", "value", "target", "ok"), *((name, *map(str, row.values())) for name, row in results.items())]
sys.stdout.writelines("{:<32}{:>8}{:>8}{:>8}\n".format(*row) for row in rows)
sys.exit(not all(result["ok"] for result in results.values()))
