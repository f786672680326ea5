"""Each node gets its own place in the account's network."""

import asyncio
from unittest import mock

from batchyard.sandbox.batch.machine import network


def test_a_late_answer_of_the_switch_does_not_go_to_the_next_node(monkeypatch):
    async def entrances():
        switch = mock.Mock(stdout=asyncio.StreamReader())
        monkeypatch.setattr(asyncio, "create_subprocess_exec", mock.AsyncMock(return_value=switch))
        nodes = network.Network()
        first = await nodes.entrance("10.0.0.4")
        switch.stdout.feed_data(b"111\n222\n")
        return first, await nodes.entrance("10.0.0.5")

    monkeypatch.setattr(network, "_ANSWER_SECONDS", 0.01)
    first, second = asyncio.run(entrances())
    assert first == []
    assert "--target=222" in second
