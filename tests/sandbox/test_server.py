"""When the sandbox's server stops by itself."""

from unittest import mock

import pytest

from batchyard.sandbox import server


@pytest.mark.parametrize(("error", "has_ended"), [(None, False), (PermissionError, False), (ProcessLookupError, True)])
def test_an_owner_has_ended_only_if_its_process_is_gone(error, has_ended):
    with mock.patch.object(server.os, "kill", side_effect=error):
        assert server._has_owner_ended() == has_ended
