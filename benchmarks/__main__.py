"""Prints a table of the benchmarks, and writes build/bench.json."""

import json
import sys
from pathlib import Path

from benchmarks import growth, readiness, submission
from benchmarks.deploying import ROOT, seconds_for

AT_MOST = {
    "twelvePoolsOverOne": 1.3,
    "timeForTenTimesTheTasks": 11,
    "peakMegabytesAt100000Tasks": 200,
    "previewForTenTimesTheTasks": 1.1,
    "stateForTenTimesTheTasks": 1.01,
    "helpSeconds": 0.3,
    "checkSeconds": 1,
}
AT_LEAST = {"submissionOverBulkHelper": 2, "submissionOverLoop": 300}

values = {"twelvePoolsOverOne": readiness.twelve_pools_over_one(), **submission.measure(), **growth.measure()}
for name, arguments in {"helpSeconds": ["--help"], "checkSeconds": ["check", "examples/mpi/Pulumi.dev.yaml"]}.items():
    values[name] = min(seconds_for(str(Path(sys.executable).with_name("batchyard")), *arguments) for _ in range(5))
results = {
    name: {
        "value": round(value, 2),
        "target": (AT_MOST | AT_LEAST)[name],
        "ok": value <= AT_MOST[name] if name in AT_MOST else value >= AT_LEAST[name],
    }
    for name, value in values.items()
}
(ROOT / "build").mkdir(exist_ok=True)
(ROOT / "build/bench.json").write_text(json.dumps(results, indent=1) + "\n")
rows = [("benchmark", "value", "target", "ok"), *((name, *map(str, row.values())) for name, row in results.items())]
sys.stdout.writelines("{:<30}{:>8}{:>8}{:>8}\n".format(*row) for row in rows)
sys.exit(not all(result["ok"] for result in results.values()))
