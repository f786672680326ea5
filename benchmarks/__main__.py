"""Prints a table of the benchmarks, and writes build/bench.json."""

import json
import sys

from benchmarks import readiness, submission

AT_MOST = {"twelvePoolsOverOne": 1.3, "timeForTenTimesTheTasks": 11, "peakMegabytesAt100000Tasks": 200}
AT_LEAST = {"submissionOverBulkHelper": 2, "submissionOverLoop": 300}

values = {"twelvePoolsOverOne": readiness.twelve_pools_over_one(), **submission.measure()}
results = {
    name: {
        "value": round(value, 2),
        "target": (AT_MOST | AT_LEAST)[name],
        "ok": value <= AT_MOST[name] if name in AT_MOST else value >= AT_LEAST[name],
    }
    for name, value in values.items()
}
(readiness.ROOT / "build").mkdir(exist_ok=True)
(readiness.ROOT / "build/bench.json").write_text(json.dumps(results, indent=1) + "\n")
rows = [("benchmark", "value", "target", "ok"), *((name, *map(str, row.values())) for name, row in results.items())]
sys.stdout.writelines("{:<30}{:>8}{:>8}{:>8}\n".format(*row) for row in rows)
sys.exit(not all(result["ok"] for result in results.values()))
