"""A model goes into Pulumi's state as JSON, and a provider reads it from there."""

import contextlib
import json
from datetime import timedelta

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import ValidationError

from batchyard import spec as models
from batchyard.checks.offline import check_file
from batchyard.spec import ScheduleSpec
from batchyard.spec.base import Model
from batchyard.spec.parse import parse_config
from tests.harness import ROOT, SIZE, code_blocks, spec_of
from tests.test_docs import FAULT_KEYS, LOCAL_FILES, PAGES_WITH_CONFIGS, whole_config

STACK_FILES = [*sorted(ROOT.glob("examples/*/Pulumi.dev.yaml")), ROOT / "tests/upgrades/v1/Pulumi.dev.yaml"]
DURATIONS = st.builds("{}{}".format, st.integers(0, 4000), st.sampled_from("smhd"))
TIMES = st.datetimes().map(lambda time: f"{time.replace(microsecond=0).isoformat()}Z")
PLAIN_VALUES = st.one_of(
    DURATIONS,
    TIMES,
    st.dates().map(str),
    st.times().map("{:%H:%M}".format),
    st.none(),
    st.booleans(),
    st.integers(-1, 5000),
    st.floats(0, 100),
    st.text("abc_ -é{}", min_size=1, max_size=8),
)
VALUES = PLAIN_VALUES | st.lists(PLAIN_VALUES, max_size=2) | st.dictionaries(st.just("a"), PLAIN_VALUES)


def stored(model):
    return json.loads(json.dumps(model.model_dump(mode="json", by_alias=True, exclude_defaults=True)))


def stored_and_read(model):
    return type(model).model_validate(stored(model))


def models_in(value):
    if isinstance(value, Model):
        yield value
        value = dict(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from models_in(item)


def specs_of_the_manual(folder):
    for name, content in LOCAL_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    stack_file = folder / "Pulumi.dev.yaml"
    for page in PAGES_WITH_CONFIGS:
        for text in code_blocks(page, "yaml"):
            fragment = yaml.safe_load(text)
            if not text.startswith("# Pulumi.yaml") and not fragment.keys() & FAULT_KEYS:
                stack_file.write_text(yaml.safe_dump({"config": whole_config(fragment)}))
                yield check_file(stack_file, folder).spec


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


@pytest.fixture(scope="module")
def samples(folder):
    """The shortest instance of each model, so that few of its keys stand in the way of another."""
    specs = [check_file(file, file.parent).spec for file in STACK_FILES]
    specs += specs_of_the_manual(folder)
    specs += [models.IdRangeSpec(start=1, to=3), models.VolumeSpec(nfs="host:/data", path="/data")]
    longest_first = sorted(models_in(specs), key=lambda model: -len(str(stored(model))))
    return {type(model).__name__: model for model in longest_first}


def test_every_model_has_a_sample(samples):
    base_classes = {"MachinesSpec", "WorkSpec"}
    assert set(models.__all__) - set(samples) == base_classes


def assert_survives_in_each_key(sample, value):
    keys = stored(sample)
    for field in type(sample).model_fields.values():
        try:
            model = type(sample).model_validate({**keys, field.alias: value})
        except ValidationError:
            continue
        assert stored_and_read(model) == model, (type(sample).__name__, field.alias)


@given(value=VALUES)
@example(value="365d")
def test_any_value_that_any_key_of_any_model_takes_survives(samples, folder, value):
    # A sample's local files are read again, from the working directory.
    with contextlib.chdir(folder):
        for sample in samples.values():
            assert_survives_in_each_key(sample, value)


@given(st.integers(60, 3650 * 86400))
@example(365 * 86400)
@example(400 * 86400 + 1)
def test_a_schedule_of_any_interval_survives(seconds):
    schedule = {"pool": "cpu", "every": f"{seconds}s", "task": {"command": "true"}}
    spec = spec_of(pools={"cpu": {"vmSize": SIZE}}, schedules={"s": schedule}).schedules["s"]
    read = stored_and_read(spec)
    assert isinstance(read, ScheduleSpec)
    assert read == spec
    assert read.every == timedelta(seconds=seconds)


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*/Pulumi.dev.yaml")), ids=lambda file: file.parent.name)
def test_every_model_of_an_example_survives(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    for model in models_in(check_file(file, file.parent).spec):
        assert stored_and_read(model) == model


@pytest.mark.parametrize(
    "keys",
    [
        {"startTask": {"script": {"name": "setup.sh", "text": "id"}}},
        {"inboundNat": {"ssh": {"backendPort": 22, "frontendPorts": [15000, 15099], "allowFrom": "203.0.113.0/24"}}},
    ],
)
def test_a_config_cannot_use_a_stored_form(keys):
    (finding,) = parse_config({"pools": {"cpu": {"vmSize": SIZE, **keys}}}, [], ROOT).findings
    assert finding.path.endswith((".script", ".frontendPorts"))
