"""Finds a container image by its name, for a sandbox's server.

An image that the user has mapped to the name comes first. Any other is pulled from its registry or, if pulling is off,
taken from what earlier pulls have left in the cache.
"""

import asyncio
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from batchyard.sandbox.images.cache import ImageCache, cache_folder, read_image
from batchyard.sandbox.images.image import Image
from batchyard.sandbox.images.names import full_name
from batchyard.sandbox.images.registry import Login, pull


class ImageCatalogue:
    """Finds the images that a sandbox's nodes ask for."""

    def __init__(self) -> None:
        self.cache = ImageCache(cache_folder())
        self.announcements: deque[str] = deque()
        """Each pull adds a line here when it starts. `batchyard sandbox up` takes the lines, and shows them."""
        self._mapped: dict[str, Image] = {}
        self._skopeo: str | None = None
        self._pulls: dict[tuple[str, Login | None], asyncio.Task[Image]] = {}
        """A pull stays here after it has ended, even in failure, so it is not repeated until the next `configure`."""

    def configure(self, folders: Mapping[str, str], skopeo: str | None) -> None:
        """Maps names to folders of the cache, and keeps the names that earlier calls have mapped.

        `skopeo` is the path of the program that pulls images. Without it, no registry is asked.
        """
        for name, folder in folders.items():
            self._mapped[full_name(name)] = read_image(Path(folder))
        self._skopeo = skopeo
        self._pulls.clear()
        self.announcements.clear()

    async def find(self, name: str, login: Login | None = None) -> Image | None:
        """Returns the image of this name, or None if it is not at hand and may not be pulled.

        A pull that fails raises ImageError.
        """
        name = full_name(name)
        if name in self._mapped:
            return self._mapped[name]
        if self._skopeo is None:
            pulled = self.cache.pulled(name)
            return pulled.image if pulled else None
        if (name, login) not in self._pulls:
            pulling = asyncio.to_thread(pull, self._skopeo, self.cache, name, login, self.announcements.append)
            self._pulls[name, login] = asyncio.create_task(pulling)
        # Other nodes wait for the same pull, so it must go on if the task that waits here is killed.
        return await asyncio.shield(self._pulls[name, login])
