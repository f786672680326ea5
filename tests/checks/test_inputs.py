"""Limits on the files that a stack reads, and what is made of a sweep's CSV file."""

import csv
import io
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from batchyard.checks import check_config
from batchyard.checks.config_size import MAX_CONFIG_BYTES
from batchyard.checks.offline import check_file
from batchyard.client.jobs.job_file import read_job_file
from batchyard.errors import BatchyardError
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.tasks import plan_tasks
from batchyard.sandbox.stack_file import for_sandbox
from batchyard.spec.table import numbered_rows
from tests.checks.test_files import CLEAN, JOB
from tests.harness import SIZE

STACK = Path("Pulumi.dev.yaml")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("Pulumi.yaml").write_text("name: mine\nruntime: python\n")


def checked(text):
    STACK.write_text(text)
    return check_file(STACK, Path.cwd())


def rules(text):
    return [finding.rule for finding in checked(text).findings]


@pytest.mark.slow
def test_the_size_limit_is_where_pulumi_stops_starting_python():
    """The program is a script that only notes its start, so that no SDK has to load."""
    Path("python").write_text('#!/bin/sh\ncase "$*" in *-exec*) printf %s "$PULUMI_CONFIG" >got;; *) echo "[]";; esac')
    Path("python").chmod(0o755)
    Path("Pulumi.yaml").write_text("name: mine\nruntime: python\nconfig: {shared: {value: {a: b}}}\n")
    env = {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "HOME": str(Path.cwd()),
        "PULUMI_BACKEND_URL": Path.cwd().as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "x",
        "PULUMI_SKIP_UPDATE_CHECK": "1",
        "PULUMI_PYTHON_CMD": str(Path("python").absolute()),
    }

    def pulumi(*arguments):
        return subprocess.run(["pulumi", *arguments], env=env, capture_output=True, text=True, timeout=120).stdout

    pulumi("stack", "init", "dev")
    pulumi("config", "set", "--secret", "--path", "batchyard:secrets.pw", "s" * 1000)
    values = '{t: "a<b>&\\"\\\\\\n\\t\\e é😀\\u2028/", n: 1.50, b: true, z: , l: [1, ~, 1e3, ""], d: 2030-01-01}'
    base = f'{STACK.read_text()}  a: &a {values}\n  b: [*a, *a]\n  c: "<é"\n  d: false\n  e:\n  pad: x'
    STACK.write_text(base)
    pulumi("preview")
    base += "x" * (MAX_CONFIG_BYTES - Path("got").stat().st_size)
    assert "config-too-large" not in rules(base) and "too long" not in pulumi("preview")
    assert "config-too-large" in rules(base + "x") and "argument list too long" in pulumi("preview")


def test_a_config_that_is_too_large_is_refused_at_its_largest_key():
    text = JOB + f"      tasks:\n        a: &a {{command: '{'>' * 10_000}'}}\n        b: *a\n"
    (finding,) = checked(text).findings
    assert (finding.rule, finding.path, finding.line) == ("config-too-large", "jobs", 7)
    with pytest.raises(BatchyardError, match=r"(?s)config-too-large.*jobs\.NAME\.file"):
        for_sandbox(STACK, None, Path.cwd())
    assert rules(text.replace(">", "x")) == []


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(5000))
MERGES = "a0: &a0 {k: x}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
BAD_JOBS = {
    "deep": ("tasks: " + "[" * 101 + "]" * 101, "nested more than 100 deep"),
    "endless": ("tasks: " + "[" * 1_000_000, "nest"),
    "bomb": (BOMB, "aliases expanded"),
    "chain": (CHAIN, "aliases expanded"),
    "merges": (MERGES, "aliases expanded"),
    "cycle": ("tasks: &a {t: *a}", "names no anchor"),
    "large": ("#" * (5 * 2**20 + 1), "over 5 MB"),
    "two": ("pool: cpu\n---\npool: gpu\n", "Line 3: A second document"),
    "repeated": ("pool: cpu\npool: gpu\n", "Line 2: The key pool is also on line 1"),
}


@pytest.mark.parametrize("kind", BAD_JOBS)
def test_a_job_file_has_the_limits_of_a_stack_file(kind):
    text, cause = BAD_JOBS[kind]
    Path("job.yaml").write_text(text)
    (finding,) = checked(JOB + "      file: job.yaml\n").findings
    assert finding.path == "jobs.j.file" and cause in finding.message
    with pytest.raises(BatchyardError, match=cause):
        read_job_file(Path("job.yaml"), None, [])
    # The sandbox leaves it to the program to report.
    assert "job.yaml" in for_sandbox(STACK, None, Path.cwd()).text


def make_socket(name):
    with socket.socket(socket.AF_UNIX) as unused:
        unused.bind(name)


@pytest.mark.parametrize("make", [os.mkfifo, make_socket, lambda name: Path(name).symlink_to("/dev/zero")])
def test_an_input_that_is_no_regular_file_is_refused(make):
    Path("folder").mkdir()
    make("folder/odd")
    task = JOB + "      tasks: {t: {command: id, %s}}\n"
    for text in (
        task % "sweep: {csv: folder/odd}",
        task % "inputs: [{file: folder/odd}]",
        task % "inputs: [{file: folder}]",
        JOB + "      file: folder/odd\n",
        CLEAN + "      startTask: {script: folder/odd}\n",
        CLEAN + "  batchyard:applications: {a: {version: '1', source: folder}}\n",
    ):
        assert any("not a regular file" in finding.message for finding in checked(text).findings), text
        for_sandbox(STACK, None, Path.cwd())
    assert "not a regular file" in check_file(Path("folder/odd"), Path.cwd()).findings[0].message
    with pytest.raises(BatchyardError, match="not a regular file"):
        read_job_file(Path("folder/odd"), None, [])
    with pytest.raises(BatchyardError, match="not a regular file"):
        for_sandbox(Path("folder/odd"), None, Path.cwd())


def test_a_job_file_is_checked_as_one():
    def findings(text):
        return [(finding.rule, finding.path, finding.line) for finding in checked(text).findings]

    assert findings("pool: any\ntaskz: {a: {comand: 3}}\n") == [("unknown-key", "taskz", 2)]
    assert findings("tasks:\n  a:\n    command: echo {{x}}\n") == [("unknown-parameter", "tasks.a.command", 3)]
    assert findings("tasks:\n  a: {command: id, env: {V: 3.10, P: {secret: p}}, logs: {container: out}}\n") == []


def swept(rows, command="echo {{name}}", more="", task=""):
    Path("rows.csv").write_text(rows)
    return checked(JOB + f"      tasks: {{t: {{command: '{command}', sweep: {{csv: rows.csv{more}}}{task}}}}}\n")


def tasks_of(result):
    assert result.findings == []
    return list(plan_tasks(result.spec.jobs["j"], JobContext("j")))


@pytest.mark.parametrize("separator", ",;\t|")
def test_quoted_cells_are_read_exactly_and_others_without_their_spaces(separator):
    generator = random.Random(1)
    rows = [["x", *("".join(generator.choices('a ,;|\t"\n', k=4)) for _ in range(2))] for _ in range(300)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL).writerows([["id", "a", " b "], *rows])
    Path("rows.csv").write_text(f"sep={separator}\n" + text.getvalue().replace('"x"', ' x"y '))
    assert [row for _, row in numbered_rows(Path("rows.csv"))] == [{"id": 'x"y', "a": a, "b": b} for _, a, b in rows]


def test_a_column_matches_in_any_case_and_the_task_is_the_same():
    inputs = ", inputs: [{url: 'https://a.test/{{NAME}}', path: a}]"
    (task,) = tasks_of(swept("Name\nada\n", task=inputs))
    assert (task["commandLine"], task["resourceFiles"][0]["httpUrl"]) == (
        "/bin/bash -c 'echo ada'",
        "https://a.test/ada",
    )


def test_of_two_columns_that_differ_in_case_only_an_exact_name_is_taken():
    assert tasks_of(swept("Name,name\na,b\n"))[0]["commandLine"].endswith("echo b'")
    (finding,) = swept("Name,NAME\na,b\n").findings
    assert finding.message == "{{name}} could be the column Name or NAME." and finding.severity == "error"


@pytest.mark.parametrize("cell", ["", '" "', "#N/A", "#DIV/0!", "#NAME?", "#WERT!", "Err:502"])
def test_a_row_without_a_value_is_warned_of(cell):
    (finding,) = swept(f"sep=,\nName,size\n\na,1\n{cell},2\n{cell},3\n").findings
    assert (finding.rule, finding.severity) == ("csv-row-incomplete", "warning")
    assert finding.message.startswith("On line 5, Name is") and "1 more" in finding.message
    assert swept(f"name,size\n#ff0000,{cell}\n#1,2\n").findings == []


def test_a_row_of_totals_is_warned_of_even_if_its_used_cell_has_text():
    (finding,) = swept("name,day,size\na,1,2\nTotal,,2\n").findings
    assert finding.message.startswith("Line 3 looks like a row of totals.")
    assert swept("name,day,size\ntotal,1,2\n").findings == []


def test_tasks_are_named_by_a_column():
    rows = "Name,url\nada,https://a.test/1\nbob,https://a.test/2\n"
    assert [task["id"] for task in tasks_of(swept(rows, more=", idFrom: name"))] == ["t-ada", "t-bob"]
    for more, cause in {
        "idFrom: nam": "not the name of one column",
        "idFrom: name": "Two rows have 'ada'",
        "idFrom: name, firstId: t1": "without `firstId`",
    }.items():
        (finding,) = swept(rows.replace("bob", "ada"), more=f", {more}").findings
        assert finding.path.endswith("sweep.idFrom") and cause in finding.message


@pytest.mark.parametrize(
    ("start", "runs_on"),
    [
        ("#!/bin/bash -", True),
        ("#!/bin/bash --login", True),
        ("#!/usr/bin/env -S bash -x", True),
        ("#!/bin/dash", True),
        ("#!/bin/dash\n# set -e\nset -x", True),
        ("#!/bin/dash -e", False),
        ("#!/bin/bash --login\nset -euo pipefail", False),
        ("#!/bin/bash --login\nset -x -o errexit", False),
        ("#!/usr/bin/env bash", False),
        ("#!/bin/sh -x", False),
        ("#!/usr/bin/env python3", False),
        ("# This is for /bin/dash", False),
    ],
)
def test_a_start_script_that_would_run_on_after_a_failure_is_warned_of(start, runs_on):
    Path("setup").write_text(f"{start}\nfalse\necho ran on\n")
    pool = {"vmSize": SIZE, "nodes": {"dedicated": 1}, "startTask": {"script": "setup"}}
    findings = check_config({"pools": {"cpu": pool}}, [], Path.cwd())[1]
    expected = [("script-runs-on", "pools.cpu.startTask.script", "warning")] if runs_on else []
    assert [(finding.rule, finding.path, finding.severity) for finding in findings] == expected
