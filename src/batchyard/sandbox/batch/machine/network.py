"""The nodes of an account share a private network if they talk to each other, or can be reached from outside.

Another process, `switch`, builds that network. This module starts it and asks it for a place for each node.
"""

import asyncio
import sys
from subprocess import PIPE

_ANSWER_SECONDS = 60


class Network:
    """The private network of one Batch account's nodes."""

    def __init__(self) -> None:
        self._switch: asyncio.subprocess.Process | None = None
        self._entrances: dict[str, asyncio.Task[list[str]]] = {}
        self._lock = asyncio.Lock()
        self._unread_answers = 0

    async def entrance(self, address: str) -> list[str]:
        """Returns the words to put before a command so that it runs at an address of this network.

        The list is empty if the switch gives no answer, as on a host that does not allow network namespaces. The
        command then runs outside this network.
        """
        if address not in self._entrances:
            self._entrances[address] = asyncio.create_task(self._attach(address))
        # The switch can attach an address only once. The shield keeps its answer for the node's next boot, even if
        # this boot is cancelled.
        return await asyncio.shield(self._entrances[address])

    async def _attach(self, address: str) -> list[str]:
        async with self._lock:
            try:
                if self._switch is None:
                    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", f"{__package__}.switch"]
                    self._switch = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
                assert self._switch.stdin and self._switch.stdout
                self._switch.stdin.write(f"{address}\n".encode())
                self._unread_answers += 1
                # The switch answers with the id of a process that holds the address's network namespace open.
                holder_pid = int(await self._last_answer(self._switch.stdout))
            except (OSError, ValueError):
                # A timeout is an `OSError` too. A switch that has ended answers with nothing, which `int` refuses.
                return []
        return ["nsenter", f"--target={holder_pid}", "--user", "--net", "--preserve-credentials"]

    async def _last_answer(self, answers: asyncio.StreamReader) -> bytes:
        """Returns the answer to the latest request.

        The switch answers in order, so its late answers to requests that timed out come first, and are skipped.
        """
        answer = b""
        async with asyncio.timeout(_ANSWER_SECONDS):
            while self._unread_answers:
                answer = await answers.readline()
                self._unread_answers -= 1
        return answer

    def close(self) -> None:
        """Closes the switch's input, at which the switch ends and takes the network with it."""
        if self._switch and self._switch.stdin:
            self._switch.stdin.close()
