import threading
from concurrent.futures import ThreadPoolExecutor

from batchyard.dynamic.internals import widen_host


def test_a_worker_widens_its_own_pool():
    with ThreadPoolExecutor(4) as executor:
        executor.submit(widen_host).result()
        together = threading.Barrier(12, timeout=30)
        assert sorted(executor.map(lambda _: together.wait(), range(12))) == list(range(12))


def test_it_does_no_harm_on_another_kind_of_thread():
    called = []
    thread = threading.Thread(target=lambda first: called.append(widen_host()), args=[lambda: called.append("misused")])
    thread.start()
    thread.join()
    assert called == [None]
