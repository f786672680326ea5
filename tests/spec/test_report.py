import copy
import random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.checks import check_config
from batchyard.findings import ConfigError
from tests.harness import ROOT, SIZE


def findings_of(**sections):
    return {finding.path: finding for finding in check_config(sections, ["set"], ROOT)[1]}


def test_every_problem_comes_in_one_report():
    findings = findings_of(
        pool={},
        pools={
            "cpu": {"vmsize": SIZE, "nodes": {"dedicated": -1}, "mounts": {"in": {"container": "dta"}}},
            "gpu": {"vmSize": SIZE, "startTask": {"commands": ["id"], "env": {"A": {"secret": "key"}, "V": 22.1}}},
        },
        storage={"containers": {"data": {}}},
        jobs={
            "a": {"pool": "cpuu"},
            "b": {"pool": "cpu", "tasks": {"x": {"command": "id", "dependsOn": "x"}}},
        },
    )
    assert {path: (finding.rule, finding.value, finding.fix) for path, finding in findings.items()} == {
        "pool": ("unknown-key", "{}", "Did you mean pools?"),
        "pools.cpu.vmSize": ("missing-key", None, "Add `vmSize`."),
        "pools.cpu.vmsize": ("unknown-key", f'"{SIZE}"', "Did you mean vmSize?"),
        "pools.cpu.nodes.dedicated": ("out-of-range", "-1", "Change it to fit."),
        "pools.cpu.mounts.in.container": (
            "unknown-reference",
            '"dta"',
            "Did you mean data? Or declare it under storage.containers.",
        ),
        "pools.gpu.startTask.env.A.secret": (
            "secret-not-set",
            '"key"',
            "Run: pulumi config set --secret --path batchyard:secrets.key",
        ),
        "pools.gpu.startTask.env.V": ("quote-it", "22.1", "Quote it."),
        "jobs.a.pool": ("unknown-reference", '"cpuu"', "Did you mean cpu? Or declare it under pools."),
        "jobs.b.tasks.x.dependsOn": ("dependency-cycle", '"x"', "Remove one dependency."),
    }
    report = str(ConfigError(findings.values()))
    assert "9 problems" in report
    assert "pools.cpu.nodes.dedicated = -1\n    This must be greater than or equal to 0. [out-of-range]\n" in report


@pytest.mark.parametrize(
    ("pool", "path", "rule"),
    [
        ({"taskSlots": True}, "taskSlots", "invalid-value"),
        ({"task_slots": 2}, "task_slots", "unknown-key"),
        ({"nodes": 3}, "nodes", "wrong-type"),
        ({"nodes": {"spot": 1.5}}, "nodes.spot", "wrong-type"),
        ({"startTask": {"commands": ["id", {"echo a": "b"}]}}, "startTask.commands[1]", "wrong-type"),
        ({"startTask": {"commands": ["id", True]}}, "startTask.commands[1]", "quote-it"),
        ({"startTask": {"env": {"A-B": "c"}}}, "startTask.env.A-B", "invalid-value"),
    ],
)
def test_one_mistake_gives_one_finding(pool, path, rule):
    findings = findings_of(pools={"cpu": {"vmSize": SIZE, **pool}})
    assert {key: finding.rule for key, finding in findings.items()} == {f"pools.cpu.{path}": rule}


def test_a_broken_section_gives_no_false_finding_elsewhere():
    network = {"subnets": {"a": {"cidr": "10.40.0.1/24"}}}
    findings = findings_of(network=network, pools={"cpu": {"vmSize": SIZE, "subnet": "a"}})
    assert [finding.fix for finding in findings.values()] == ["Did you mean 10.40.0.0/24?"]


def test_a_withheld_section_is_never_shown():
    _, findings = check_config(
        {"pools": {"cpu": {"vmSize": "hunter2"}}, "jobs": {"a": {"pool": "cpu"}}}, [], ROOT, ["pools"]
    )
    assert findings == []


def _places(value):
    """Yields the path to everything inside a map or list, as a tuple of keys and indexes."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return
    for key, item in value.items():
        yield (key,)
        for rest in _places(item):
            yield (key, *rest)


def _sections_of(file):
    config = yaml.safe_load(file.read_text())["config"]
    return {key.removeprefix("batchyard:"): value for key, value in config.items() if key.startswith("batchyard:")}


EXAMPLES = [(file.parent, _sections_of(file)) for file in sorted(ROOT.glob("examples/*/Pulumi.dev.yaml"))]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.data())
def test_no_value_anywhere_gives_a_traceback(data):
    root, config = copy.deepcopy(data.draw(st.sampled_from(EXAMPLES)))
    *parents, last = data.draw(st.sampled_from(list(_places(config))))
    holder = config
    for key in parents:
        holder = holder[key]
    holder[last] = data.draw(JUNK)
    for finding in check_config(config, [], root)[1]:
        assert finding.path and finding.message and finding.fix


def test_one_bad_setting_of_a_job_hides_no_other_finding():
    job = {"pool": "cpu", "priority": "high", "tasks": {"a": {"command": "id", "dependsOn": "b"}}}
    assert set(findings_of(pools={"cpu": {"vmSize": SIZE, "nodes": {"spot": 1}}}, jobs={"j": job})) == {
        "jobs.j.priority",
        "jobs.j.tasks.a.dependsOn",
    }


def test_a_key_set_without_path_says_so():
    assert "--path batchyard:storage.protect" in findings_of(**{"storage.protect": False})["storage.protect"].fix


def test_a_bad_setting_of_a_job_does_not_hide_a_fault_of_the_whole_job():
    job = {"pool": "cpu", "priority": 5000, "autoComplete": True}
    findings = findings_of(pools={"cpu": {"vmSize": SIZE, "nodes": {"spot": 1}}}, jobs={"j": job})
    assert set(findings) == {"jobs.j.priority", "jobs.j.autoComplete"}


JOB_MISTAKES = [
    {"priority": 5000},
    {"retries": "many"},
    {"timeout": "soon"},
    {"retention": []},
    {"metadata": 1},
    {"labels": 1},
    {"wait": "perhaps"},
    {"waitTimeout": "long"},
    {"onDelete": "keep"},
    {"autoComplete": True},
    {"python": {"requirements": "requirements-dev.txt"}},
    {"release": {"command": "id", "timeout": "1h"}},
    {"tasks": {"a": {"command": "id", "sweep": {"product": {"s": ["a b"]}, "nameBy": "s"}}}},
    {"pool": "absent"},
    {"file": "absent.yaml"},
    {"unknown": 1},
]


def test_no_combination_of_mistakes_gives_a_traceback():
    dice = random.Random(1)
    for _ in range(400):
        jobs = {}
        for job_id in dice.sample(["a", "b", "c", "d", "no id", 1, 1.5, None], dice.randint(1, 2)):
            jobs[job_id] = {"pool": "cpu"}
            for mistake in dice.sample(JOB_MISTAKES, dice.randint(1, 3)):
                jobs[job_id].update(mistake)
        pool = {"vmSize": SIZE, "nodes": {"spot": dice.choice([1, -1])}}
        findings = findings_of(pools={"cpu": pool}, jobs=jobs)
        assert any(path.startswith("jobs") for path in findings), jobs


@pytest.mark.parametrize(("value", "rule"), [("lots", "wrong-type"), ([1], "wrong-type"), (-1, "out-of-range")])
def test_only_a_number_can_be_out_of_range(value, rule):
    assert findings_of(cost={"maxMonthly": value})["cost.maxMonthly"].rule == rule
