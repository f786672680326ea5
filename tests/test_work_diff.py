import pytest
from pulumi.runtime.rpc import UNKNOWN

from batchyard.dynamic.schedule import has_other_places
from batchyard.dynamic.work import diff_work

OLD = {"containerUrl:data": "https://old.blob.core.windows.net/data"}
NEW = {"containerUrl:data": "https://new.blob.core.windows.net/data"}


@pytest.mark.parametrize(
    ("before", "after", "is_change"),
    [(OLD, NEW, True), (OLD, OLD, False), ({}, NEW, False), (OLD, {"containerUrl:data": UNKNOWN}, False)],
)
def test_only_a_schedule_is_updated_when_its_container_is_known_to_have_moved(before, after, is_change):
    props = {"account": {"id": "account", "url": "https://account.invalid"}}
    olds, news = {**props, "places": before}, {**props, "places": after}
    assert has_other_places(olds, news) == is_change
    assert not diff_work(olds, news).changes
