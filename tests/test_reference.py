import json
import re

import jsonschema
import pytest
import yaml

from batchyard import reference
from batchyard.components.overrides import shapes_file
from batchyard.sandbox.readings.table import with_table
from batchyard.spec.json_schema import json_schema
from tests.harness import ROOT


@pytest.mark.parametrize("name", ["checks.md", "configuration.md", "config.schema.json"])
def test_the_generated_docs_are_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == reference.files()[name], "run `make docs`"


def test_the_table_of_questions_is_current():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    assert page == with_table(page), "run `make docs`"


def test_the_schema_takes_the_examples_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json_schema())
    for file in ROOT.glob("examples/*/Pulumi.dev.yaml"):
        validator.validate(yaml.safe_load(file.read_text()))
    validator.validate({"config": {"batchyard:account": {"existing": {"stack": "a/b/c", "output": "id"}}}})
    assert not validator.is_valid({"config": {"batchyard:pools": {"cpu": {"vmSize": "x", "node": {}}}}})
    assert not validator.is_valid({"config": {"batchyard:pool": {}}})


def test_the_input_shapes_that_check_uses_are_those_of_the_installed_sdk():
    assert (ROOT / "src/batchyard/spec/data/inputs.json").read_text() == shapes_file(), "run `make docs`"


def test_the_schema_has_the_bounds_of_numbers():
    schema = json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    assert not re.search(r'"(ge|le|gt|lt)":', json.dumps(schema))
    validator = jsonschema.Draft202012Validator(schema)

    def is_valid(percent):
        pool = {"vmSize": "x", "autoscale": {"maxNodes": 1, "spotPercent": percent}}
        return validator.is_valid({"config": {"batchyard:pools": {"cpu": pool}}})

    assert [is_valid(percent) for percent in (-1, 0, 100, 101)] == [False, True, True, False]
