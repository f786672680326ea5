"""Shows the result of `batchyard status --check`, with the command that fixes each problem."""

import json
import sys

from rich.console import Console
from rich.text import Text

from batchyard.cli.output import terminal
from batchyard.cli.output.jobs import advice_for_stranded
from batchyard.cli.output.tables import View
from batchyard.cli.output.text import one_line
from batchyard.client.health.problem import Health, Problem, Remedy

# The fix for each rule that needs more than `_DEFAULT_FIX`. `{name}`, `{pool}` and `{advice}` are the problem's fields,
# and `{repair}` is the entry of `_REPAIRS` for its remedy.
_FIXES = {
    "failed-nodes": "{repair} {advice} `batchyard node logs {name}` may say more.",
    "failed-formula": "Correct the pool's `autoscale.formula`. `batchyard check` says when it fails, and why.",
    "idle-pool": "{advice} If you keep them on purpose, add idle-pool/{pool} to checks.ignore.",
    "stuck-nodes": "`batchyard pool nodes {name}` shows which, and `batchyard node logs {name} NODE` may say why. "
    "Remove them with `batchyard node remove`, and run `pulumi up --refresh` to get new ones.",
    "task-too-wide": "{advice} Or end the task with `batchyard task terminate`.",
    "unfinished-deploy": "{advice} Run `pulumi up`, after `batchyard recover` if the last deploy was killed.",
    "image-ending": "Give the pool a newer `image`, which rolls it. `batchyard images` lists them.",
}
_DEFAULT_FIX = "{advice} {repair}"
_REPAIRS: dict[Remedy, str] = {
    "repair": "Run `batchyard pool repair {name}`.",
    "repair-again": "Repairs have not helped. Remove the cause, and run `batchyard pool repair {name} --again`.",
    "resize": "`batchyard pool repair {name}` asks for the nodes again.",
    "other-size": "If work is queued, `batchyard pool repair {name}` moves it to another of its sizes.",
}


def show_health(health: Health, *, as_json: bool) -> None:
    """Prints one JSON document, or else one line for each problem, with the notes and the verdict on stderr."""
    if as_json:
        document = {
            "account": health.account_url,
            "ok": not health.problems,
            "problems": [_row(problem) for problem in health.problems],
            "ignored": [_row(problem) for problem in health.ignored],
            "notes": health.notes,
        }
        sys.stdout.write(f"{json.dumps(document)}\n")
        return
    console = Console(soft_wrap=True)
    for row in map(_row, health.problems):
        subject = one_line(f"{row['kind']} {row['name']}:")
        console.print(Text.assemble((subject, "bold red"), f" {row['message']} {row['fix']} [{row['rule']}]"))
    for note in health.notes:
        terminal.say(f"note: {note}")
    verdict = f"{len(health.problems):,} problem(s)" if health.problems else "No problems"
    ignored = f", and {len(health.ignored):,} ignored" if health.ignored else ""
    terminal.say(f"{verdict} in {health.pools_checked:,} pool(s){ignored}.")


def _row(problem: Problem) -> View:
    if problem.stranded:
        fix = advice_for_stranded(problem.stranded)
    else:
        repair = _REPAIRS[problem.remedy].format(name=problem.name) if problem.remedy else ""
        template = _FIXES.get(problem.rule, _DEFAULT_FIX)
        fix = template.format(name=problem.name, pool=problem.pool, advice=problem.advice, repair=repair)
    return {
        "rule": problem.rule,
        "kind": problem.kind,
        "name": problem.name,
        "pool": problem.pool,
        "message": one_line(problem.message),
        # An empty `advice` or `repair` leaves spare spaces in its template.
        "fix": " ".join(one_line(fix).split()),
    }
