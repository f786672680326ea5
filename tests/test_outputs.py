import pytest

from batchyard.errors import BatchyardError
from batchyard.outputs import StackOutputs

OUTPUTS = {
    "schemaVersion": 1,
    "resourceGroup": "group",
    "account": {"id": "id", "name": "name", "url": "https://name.example"},
    "network": {"id": "id", "subnetIds": {"nodes": "subnet"}},
}


def test_keys_that_a_later_release_adds_are_passed_over():
    assert StackOutputs.read({**OUTPUTS, "later": 1}).network.subnet_ids == {"nodes": "subnet"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"schemaVersion": 2}, "schemaVersion 2, and this batchyard reads 1"),
        ({"schemaVersion": None}, "no batchyard outputs"),
        ({"account": {"id": "id", "name": "name"}}, "incomplete at account.url"),
    ],
)
def test_outputs_that_cannot_be_read_are_refused_by_their_cause(changes, cause):
    with pytest.raises(BatchyardError, match=cause):
        StackOutputs.read({**OUTPUTS, **changes})
