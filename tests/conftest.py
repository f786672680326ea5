import os

import pytest
from hypothesis import settings

from tests.harness import Cloud, Project

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_real_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ARM_", "AZURE_", "PULUMI_", "IDENTITY_", "MSI_", "ACTIONS_ID_TOKEN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A Pulumi project with a running sandbox."""
    with Project(tmp_path / "project") as made:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", made.sandbox.environment()["REQUESTS_CA_BUNDLE"])
        yield made


@pytest.fixture(scope="session")
def _shared_project(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("cloud") / "project") as made:
        yield made


@pytest.fixture
def cloud(_shared_project, monkeypatch):
    """A fresh Batch account in the sandbox, without Pulumi."""
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", _shared_project.sandbox.environment()["REQUESTS_CA_BUNDLE"])
    with Cloud(_shared_project) as made:
        yield made
