"""Shows that the search can fail: plays the soak's scripts on copies of the product that each lack one fix."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.harness import ROOT
from tests.sequences.scripts import SOAK_SEEDS, SOAK_STEPS, script

FEWEST_FOUND = 8
_SCRIPTS_TRIED = 5
_LONGEST_SCRIPT_SECONDS = 1200
_COPIED = ("src", "components", "dynamic", "tests")
_DEPLOY = r"(up|up_while_tasks_finish) \d+,"
_NO_DEPLOY = r"((?!up)\w+ \d+, )*"


class Patch(NamedTuple):
    file: str
    old: str
    new: str


class Mutant(NamedTuple):
    name: str
    needs: str
    """A pattern for the steps that could show it. It only saves playing the scripts that cannot."""
    patches: tuple[Patch, ...]


MUTANTS = (
    Mutant(
        "a role is removed under a running task",
        rf"change_logs \d+, {_NO_DEPLOY}up \d+,.*?(finish_tasks|up_while_tasks_finish) \d+,",
        (Patch("src/batchyard/dataplane/departures.py", "self._await_supplies(pool)", "pass"),),
    ),
    Mutant(
        "a killed edit is reverted",
        rf"change_sweep_command \d+, {_NO_DEPLOY}up_killed \d+, revert \d+, {_DEPLOY}",
        (
            Patch("src/batchyard/dataplane/jobs/managed_job.py", "stamp_of(job) != known_stamp,", "False,"),
            Patch(
                "src/batchyard/dataplane/jobs/task_comparison.py", "is_emptied = key in emptied", "is_emptied = False"
            ),
        ),
    ),
    Mutant(
        "a job is renamed by case",
        rf"rename_job_by_case \d+, {_NO_DEPLOY}{_DEPLOY}",
        (Patch("dynamic/foresight.py", "return _identity(kind, work_id, props) in _declared", "return False"),),
    ),
    Mutant(
        "a secret is masked only as it was typed",
        rf"leak_secret \d+, {_NO_DEPLOY}{_DEPLOY}",
        (
            Patch(
                "src/batchyard/dataplane/masking/secret_search.py",
                "_merged(_spans(text, secrets))",
                "sorted(m.span() for each in secrets if each for m in re.finditer(re.escape(each), text))",
            ),
        ),
    ),
    Mutant(
        "a disabled outside job does not hold a roll",
        rf"submit_disabled_job \d+,.*?roll_pool \d+, {_NO_DEPLOY}{_DEPLOY}",
        (Patch("src/batchyard/dataplane/pools/drain.py", '"enabling", "disabling", "disabled")', '"enabling")'),),
    ),
    Mutant(
        "a revert probes a pool that has proved itself",
        rf"roll_pool \d+, {_NO_DEPLOY}up(_killed)? \d+, revert \d+, {_DEPLOY}",
        (Patch("dynamic/pool_ready.py", 'news["token"] in proven_tokens(olds)', "False"),),
    ),
    Mutant(
        "a killed roll leaves its new pool",
        rf"(roll_pool|add_pool|break_pool) \d+, {_NO_DEPLOY}up_killed \d*[0-3], revert \d+, {_DEPLOY}",
        (
            Patch("src/batchyard/recovery/plan.py", "self._settle_azure_create(entry)", "pass"),
            Patch("dynamic/pool_guard.py", 'not props.get("owner") or is_made_again(props)', "True"),
        ),
    ),
    Mutant(
        "deleted tasks run again",
        rf"delete_finished_tasks \d+,.*?(roll_pool|add_held_task|change_logs) \d+, {_NO_DEPLOY}{_DEPLOY}",
        (Patch("src/batchyard/dataplane/jobs/task_comparison.py", "deleted[task_id.lower()] = key", "pass"),),
    ),
    Mutant(
        "a refused destroy ends the stack's jobs",
        r"destroy_refused \d+, up \d+,",
        (
            Patch("dynamic/clearance.py", "if everything and", "if False and"),
            Patch("dynamic/work.py", 'await_outside_jobs(drain, props["owner"])', "pass"),
        ),
    ),
    Mutant(
        "a subnet in use passes the preview",
        rf"change_network \d+, {_NO_DEPLOY}{_DEPLOY}",
        (Patch("dynamic/network_guard.py", 'raise BatchyardError("\\n".join(reasons))', "pass"),),
    ),
    Mutant(
        "a rename that keeps a poolId passes the preview",
        rf"rename_pool \d*[13579], {_NO_DEPLOY}{_DEPLOY}",
        (Patch("dynamic/name_guard.py", 'raise BatchyardError("\\n".join(refusals))', "pass"),),
    ),
    Mutant(
        "the report says that a replaced pool keeps its nodes",
        rf"toggle_pool_id \d+, {_NO_DEPLOY}{_DEPLOY}",
        (
            Patch(
                "src/batchyard/report/pool_changes.py",
                'self.old.fields.get("poolId") != self.new.fields.get("poolId")',
                "False",
            ),
        ),
    ),
)


def scripts_for(mutant):
    """The seed and the start of each soak script that has the needed steps, shortest first."""
    starts = []
    for seed in SOAK_SEEDS:
        text = "".join(f"{step}, " for step in script(seed, SOAK_STEPS))
        if match := re.search(mutant.needs, text):
            starts.append((seed, text[: match.end()]))
    return sorted(starts, key=lambda each: each[1].count(","))[:_SCRIPTS_TRIED]


def _copy_with(mutant, folder):
    for name in _COPIED:
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    for name in ("Pulumi.yaml", "__main__.py", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    for patch in mutant.patches:
        file = folder / patch.file
        file.write_text(file.read_text().replace(patch.old, patch.new))


def _first_violation(mutant):
    """Only a broken invariant counts, and not a test that fails in any other way."""
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        _copy_with(mutant, folder)
        for seed, steps in scripts_for(mutant):
            result = subprocess.run(
                [sys.executable, "-m", "pytest", "-m", "replay", "tests/sequences", f"--basetemp={folder / 'tmp'}"],
                cwd=folder,
                env={**os.environ, "PYTHONPATH": str(folder / "src"), "BATCHYARD_SCRIPT": steps},
                capture_output=True,
                text=True,
                timeout=_LONGEST_SCRIPT_SECONDS,
            )
            if violation := re.search(r"(?m)^Invariant \d: .*", result.stdout):
                return f"seed {seed}. {violation[0]}"
    return None


def main(words):
    chosen = [mutant for mutant in MUTANTS if not words or any(word in mutant.name for word in words)]
    found = 0
    with ThreadPoolExecutor(3) as workers:
        for mutant, violation in zip(chosen, workers.map(_first_violation, chosen), strict=True):
            if violation:
                found += 1
            sys.stdout.write(f"{mutant.name}: {violation or 'NOT FOUND'}\n")
            sys.stdout.flush()
    sys.stdout.write(f"The search found {found} of {len(chosen)}.\n")
    if found < min(FEWEST_FOUND, len(chosen)):
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
