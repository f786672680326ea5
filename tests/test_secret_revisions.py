from batchyard.dynamic.secret_revisions import _UNKNOWN_VALUE, secret_revisions


def test_each_value_keeps_its_number_through_failed_updates():
    olds = {"secrets": {"key": "first"}, "secretRevisions": {"key": 4}}
    numbers = []
    for value in ("second", "third", "second", "first"):
        revisions, tried = secret_revisions(olds, {"secrets": {"key": value}})
        numbers.append(revisions["key"])
        olds = {**olds, "secrets": tried}
    assert numbers == [5, 6, 5, 4]


def test_the_number_of_every_lost_value_stays_taken():
    olds = {"secrets": {"a": "x", "a@10": _UNKNOWN_VALUE, "a@9": _UNKNOWN_VALUE}}
    revisions, _ = secret_revisions(olds, {"secrets": {"a": "z"}})
    assert revisions == {"a": 11}
