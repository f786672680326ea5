import pytest
from pulumi.runtime.rpc import UNKNOWN

from batchyard.dynamic.work import diff_work

OLD = {"containerUrl:data": "https://old.blob.core.windows.net/data"}
NEW = {"containerUrl:data": "https://new.blob.core.windows.net/data"}


@pytest.mark.parametrize(
    ("before", "after", "is_change"),
    [(OLD, NEW, True), (OLD, OLD, False), ({}, NEW, False), (OLD, {"containerUrl:data": UNKNOWN}, False)],
)
def test_work_is_updated_when_its_container_is_known_to_have_moved(before, after, is_change):
    props = {"account": {"id": "account", "url": "https://account.invalid"}}
    assert diff_work({**props, "places": before}, {**props, "places": after}).changes == is_change
