"""`batchyard check`, on files as people save them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from batchyard.checks.offline import check_file
from batchyard.checks.raw_config import RawConfig
from batchyard.cli import app
from tests.harness import ROOT, SIZE

HEAD = "config:\n  azure-native:location: westeurope\n"
POOLS = f"  batchyard:pools:\n    cpu:\n      vmSize: {SIZE}\n      nodes: {{dedicated: 1}}\n"
CLEAN = HEAD + POOLS
JOB = CLEAN + "  batchyard:jobs:\n    j:\n      pool: cpu\n"
ENCRYPTED = "{secure: v1:AAAA}"
REFERENCE = "{stack: a/b/c, output: id}"

FILE_CASES = [
    ("unreadable-file", 4, HEAD + "  batchyard:tags:\n\ta: b\n", HEAD + "  batchyard:tags:\n    a: b\n"),
    ("unreadable-file", 7, CLEAN + "      nodes: {spot: 1}\n", CLEAN),
    ("unreadable-file", 3, HEAD + "batchyard:pools: {}\n", HEAD + "  batchyard:pools:\n"),
    ("wrong-namespace", 3, CLEAN.replace("batchyard:", "batchyrd:"), CLEAN + "  other:pools: 1\n"),
    ("not-checked", 1, "environment: [shared]\n" + CLEAN, "environment: []\n" + CLEAN),
    (
        "not-checked",
        6,
        CLEAN.replace("1}", f"{REFERENCE}}}"),
        CLEAN + f"  batchyard:account: {{existing: {REFERENCE}}}",
    ),
    ("plain-secret", 7, CLEAN + "  batchyard:secrets: {a: b}\n", CLEAN + f"  batchyard:secrets: {{a: {ENCRYPTED}}}\n"),
    ("misplaced-secret", 7, CLEAN + f"  batchyard:tags: {{a: {ENCRYPTED}}}\n", CLEAN + "  batchyard:tags: {a: b}\n"),
    ("quote-it", 10, JOB + "      env: {MODE: 0750}\n", JOB + "      env: {MODE: '0750', N: 10, A: no, T: 12:00:00}\n"),
    ("quote-it", 10, JOB + "      env: {V: 22.10}\n", JOB + "      env: {V: '22.10'}\n"),
    ("quote-it", 10, JOB + "      env: {DAY: 2030-06-30}\n", JOB + "      env: {DAY: '2030-06-30'}\n"),
    ("quote-it", 10, JOB + "      priority: 010\n", JOB + "      priority: 10\n"),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.yaml").write_text("name: mine\nruntime: python\n")
    return tmp_path


def check(content, *options, status=None):
    Path("Pulumi.dev.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = CliRunner().invoke(app, ["check", "--format", "json", *options], catch_exceptions=False)
    findings = json.loads(result.stdout)["findings"]
    has_error = any(finding["severity"] == "error" for finding in findings)
    assert result.exit_code == (1 if has_error else 0)
    assert status in (None, result.exit_code)
    return findings


@pytest.mark.parametrize(("rule", "line", "failing", "passing"), FILE_CASES, ids=[case[0] for case in FILE_CASES])
def test_rule(folder, rule, line, failing, passing):
    assert [(finding["rule"], finding["line"]) for finding in check(failing)] == [(rule, line)]
    assert check(passing) == []


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\ufeff{text}",
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  \n").rstrip(),
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_same_findings(folder, saved):
    text = JOB + "      tasks:\n        a: {command: id, slots: 2}\n"
    (finding,) = check(text, status=1)
    assert (finding["path"], finding["line"], finding["file"]) == ("jobs.j.tasks.a.slots", 11, "Pulumi.dev.yaml")
    assert check(saved(text)) == [finding]


def test_files_that_are_no_config_are_refused_by_their_cause(folder):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    causes = {
        bomb: "aliases expanded",
        "#" * 6 * 2**20: "over 5 MB",
        "a: " + "[" * 10_000: "nest",
        "a: &a [*a]": "names no anchor",
        f"{CLEAN}# café".encode("latin-1"): "not UTF-8",
        "- a": "not a stack config",
    }
    for content, cause in causes.items():
        (finding,) = check(content, status=1)
        assert cause in finding["message"]


def test_a_finding_in_a_job_file_has_that_files_line(folder):
    (folder / "j.yaml").write_text("pool: cpu\ntasks:\n  a:\n    command: id\n    dependsOn: b\n")
    (finding,) = check(CLEAN + "  batchyard:jobs: {j: {file: j.yaml}}\n")
    assert (finding["file"], finding["line"]) == ("j.yaml", 5)


def test_a_rule_is_ignored_by_id_unless_the_program_could_not_run(folder):
    crowded = CLEAN + "      taskSlots: 9\n"
    assert [finding["rule"] for finding in check(crowded)] == ["too-many-slots"]
    assert check(crowded, "--ignore", "too-many-slots") == []
    assert check(crowded + "  batchyard:checks: {ignore: [too-many-slots]}\n") == []
    assert len(check(CLEAN + "      x: 1\n  batchyard:checks: {ignore: [unknown-key]}\n", status=1)) == 2
    assert "Did you mean quota?" in check(CLEAN + "  batchyard:checks: {ignore: quotas}\n")[0]["fix"]
    assert CliRunner().invoke(app, ["check", "--ignore", "nothing"]).exit_code == 2


def test_an_image_ages_with_the_date_and_names_its_successor(folder):
    text = CLEAN + "      image: {publisher: canonical, offer: 0001-com-ubuntu-server-jammy, sku: 22_04-lts-gen2}\n"
    assert check(text, "--today", "2026-12-31") == []
    assert [finding["severity"] for finding in check(text, "--today", "2027-06-29")] == ["warning"]
    assert "ubuntu-24.04" in check(text, "--today", "2027-06-30", status=1)[0]["fix"]


@pytest.mark.parametrize(
    ("size", "image", "sku"),
    [
        ("Standard_DC2ads_v5", "canonical, offer: 0001-com-ubuntu-confidential-vm-jammy, sku: 22_04-lts-cvm", "cvm"),
        ("Standard_ND96isr_MI300X_v5", "microsoft-dsvm, offer: ubuntu-hpc, sku: 2204-rocm", "2404-rocm"),
        ("Standard_ND40rs_v2", "microsoft-dsvm, offer: ubuntu-hpc, sku: 2204-v100", "2404-v100"),
    ],
)
def test_an_image_for_special_hardware_is_followed_by_one_of_its_kind(folder, size, image, sku):
    text = CLEAN.replace(SIZE, size) + f"      image: {{publisher: {image}}}\n"
    fixes = [finding["fix"] for finding in check(text, "--today", "2027-06-30", status=1)]
    assert any(f"sku: {sku}}}, which rolls the pool" in fix for fix in fixes)


def test_a_job_on_no_nodes_is_an_error_only_if_it_is_waited_for(folder):
    text = JOB.replace("dedicated: 1", "dedicated: 0") + "      tasks: {a: {command: id}}\n"
    assert [finding["severity"] for finding in check(text) + check(text + "      wait: true\n")] == ["warning", "error"]


def test_stacks_share_the_defaults_of_their_project(folder):
    defaults = f"{{pools: {{cpu: {{vmSize: {SIZE}, nodes: {{dedicated: 1}}, taskSlots: 9}}}}}}"
    (folder / "Pulumi.yaml").write_text(f"name: mine\nconfig:\n  batchyard:defaults:\n    value: {defaults}\n")
    assert [(finding["file"], finding["line"]) for finding in check(HEAD)] == [("Pulumi.yaml", 4)]
    assert check(HEAD + "  batchyard:pools: {cpu: {taskSlots: 2, nodes: , autoscale: {maxNodes: 3}}}\n") == []
    pool = check_file(folder / "Pulumi.dev.yaml", folder).spec.pools["cpu"]
    assert (pool.vm_size, pool.slots, pool.max_nodes) == (SIZE, 2, 3)


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_a_credential_is_reported_and_not_shown(folder, form):
    (folder / "Pulumi.dev.yaml").write_text(JOB + "      env: {PASSWORD: Tr0ub4dor3x}\n    k: {pasword: Tr0ub4dor3x}\n")
    result = CliRunner().invoke(app, ["check", "--format", form])
    assert result.exit_code == 1 and "looks-like-a-secret" in result.stdout and "Tr0ub4dor" not in result.stdout


def test_the_examples_pass_without_pulumi_or_an_azure_sdk():
    program = (
        "import sys; sys.modules.update(pulumi=None, azure=None, requests=None); from batchyard.cli import main; main()"
    )
    files = sorted(ROOT.glob("examples/*/Pulumi.dev.yaml"))
    result = subprocess.run([sys.executable, "-c", program, "check", *files], capture_output=True, text=True)
    assert result.returncode == 0 and f"in {len(files)} stack file(s)" in result.stdout, result


@pytest.mark.parametrize("shared", ["config: [\n", "config:\n  batchyard:defaults: {pools: {}}\n"])
def test_a_project_file_that_pulumi_would_refuse_is_named(folder, shared):
    (folder / "Pulumi.yaml").write_text(f"name: mine\n{shared}")
    assert [(finding["rule"], finding["file"]) for finding in check(CLEAN)] == [("unreadable-file", "Pulumi.yaml")]


def test_another_stacks_output_neither_causes_a_finding_nor_hides_one(folder):
    assert {finding["rule"] for finding in check(CLEAN.replace(SIZE, REFERENCE) + "      taskSlots: cores\n")} == {
        "not-checked"
    }
    (finding,) = check(JOB + f"      tasks: {{a: {{command: id, image: {REFERENCE}}}}}\n")
    assert finding["rule"] == "container-mismatch"


@pytest.mark.parametrize(("typed", "cause"), [("vmSize:\u00a0", "no-break space"), ("\tvmSize: ", "not tabs")])
def test_a_character_that_cannot_be_seen_is_named(folder, typed, cause):
    (finding,) = check(CLEAN.replace("vmSize: ", typed))
    assert cause in finding["fix"]


def test_a_markdown_fence_is_named(folder):
    (finding,) = check(f"```yaml\n{CLEAN}\n```\n")
    assert "backticks" in finding["fix"]


def merged_pool(default, own):
    values = {"batchyard:defaults": {"pools": {"cpu": default}}, "batchyard:pools": {"cpu": own}}
    return RawConfig(values, encrypted=(), project="", source=None).sections["pools"]["cpu"]


@pytest.mark.parametrize("value", [1, 0, False, ""])
def test_an_empty_key_removes_a_default_of_any_value(value):
    assert merged_pool({"metadata": {"a": value}}, {"metadata": {"a": None}}) == {"metadata": {}}


def test_an_empty_key_that_has_a_meaning_of_its_own_keeps_it():
    assert merged_pool({"containers": {}}, {"containers": None}) == {"containers": None}
    own = {"overrides": {"networkConfiguration": {"enableAcceleratedNetworking": None}}}
    assert merged_pool({"overrides": {"networkConfiguration": {"enableAcceleratedNetworking": False}}}, own) == own
