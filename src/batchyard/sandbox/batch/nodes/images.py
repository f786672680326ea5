"""These functions get the container images of a sandbox node, and refuse a pull that a registry would refuse.

A node pulls an image as the pool's identity, with a registry's password, or without signing in.
"""

import hashlib
import re
from collections.abc import Mapping

from batchyard.sandbox.batch.machine.layout import IMAGES_FOLDER
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.nodes.unusable import Unusable, identity_refused
from batchyard.sandbox.images.image import FILES_FOLDER, Image, ImageError
from batchyard.sandbox.images.names import DOCKER_HUB, full_name, registry_of, server_name
from batchyard.sandbox.images.registry import Login
from batchyard.sandbox.roles import identity_may
from batchyard.sandbox.throwaways import is_throwaway
from batchyard.sandbox.world import Json, World

INVALID_IMAGE = "ContainerInvalidImage"
INVALID_IMAGE_MESSAGE = "One or more container images specified are invalid"
_APPTAINER_URI = re.compile(r"docker://[\w.:/@-]+")
_OTHER_APPTAINER_PULL = re.compile(r"apptainer pull .*?\b(?!docker:)(?P<scheme>[a-z]+://)")


class PullRefused(ImageError):
    """A registry does not let the node pull an image."""

    def __init__(self) -> None:
        super().__init__("unauthorized: authentication required")


async def prefetch_images(world: World, pool: PoolSettings) -> None:
    for name in _prefetched_names(pool):
        try:
            await _pull(world, pool, name, _pool_registry(pool, name))
        except PullRefused as error:
            raise identity_refused(
                world, INVALID_IMAGE, INVALID_IMAGE_MESSAGE, str(error), ContainerImage=name
            ) from None
        except ImageError as error:
            raise Unusable(INVALID_IMAGE, INVALID_IMAGE_MESSAGE, ContainerImage=name, Message=str(error)) from None


async def image_of_task(world: World, pool: PoolSettings, settings: Json) -> Image | None:
    """Returns a task's image, or None if the sandbox does not have it.

    Raises ImageError where the node's pull would fail.
    """
    name = settings["imageName"]
    registry = settings.get("registry") or _pool_registry(pool, name)
    # The node pulled the pool's own images when it booted, so its right to pull those is not checked again.
    is_on_node = full_name(name) in map(full_name, _prefetched_names(pool))
    if is_on_node and pool.is_windows:
        # The sandbox runs no Windows containers, and so never fetches their images.
        return None
    if is_on_node:
        return await world.images.find(name, _login(_pool_registry(pool, name)))
    return await _pull(world, pool, name, registry)


def unfetchable_scheme(command_line: str) -> str | None:
    """Returns the start of an address, such as `oras://`, from which Apptainer would pull and the sandbox cannot."""
    pull = _OTHER_APPTAINER_PULL.search(command_line)
    return pull["scheme"] if pull else None


async def link_apptainer_images(world: World, command_line: str, variables: Mapping[str, str]) -> list[str]:
    """Puts each image that a command names where the node's `apptainer pull` looks. Returns the URIs of the missing."""
    credentials = {
        "username": variables.get("APPTAINER_DOCKER_USERNAME"),
        "password": variables.get("APPTAINER_DOCKER_PASSWORD"),
    }
    missing = []
    for uri in _APPTAINER_URI.findall(command_line):
        if not credentials["password"] and _is_private(registry_of(uri)):
            raise PullRefused
        image = await world.images.find(uri, _login(credentials))
        if image is None:
            missing.append(uri)
            continue
        # `link_for` in apptainer.sh finds the link by the same hash. Its target is a path as the node sees it.
        link = world.image_links / hashlib.sha256(uri.encode()).hexdigest()
        link.unlink(missing_ok=True)
        link.symlink_to(f"/{IMAGES_FOLDER}/{image.folder.name}/{FILES_FOLDER}")
    return missing


def _container_config(pool: PoolSettings) -> Json:
    config: Json = pool.machine_config.get("containerConfiguration", {})
    return config


def _prefetched_names(pool: PoolSettings) -> list[str]:
    return list(_container_config(pool).get("containerImageNames", []))


def _pool_registry(pool: PoolSettings, name: str) -> Json:
    """Returns the pool's sign-in for the registry of the image with this name. It is empty if the pool has none."""
    for registry in _container_config(pool).get("containerRegistries", []):
        if server_name(registry.get("registryServer", DOCKER_HUB)) == registry_of(name):
            return dict(registry)
    return {}


async def _pull(world: World, pool: PoolSettings, name: str, registry: Json) -> Image | None:
    """Raises if the node may not pull the image. Returns None if the sandbox lacks it, or could not run it anyway."""
    if not _may_pull(world, registry_of(name), registry):
        raise PullRefused
    if pool.is_windows or not world.bubblewrap or not world.faults.execute:
        return None
    return await world.images.find(name, _login(registry))


def _may_pull(world: World, server: str, registry: Json) -> bool:
    """Tells whether a node's sign-in lets it try a pull. Only a real pull can tell whether a password is right."""
    if "identityReference" in registry:
        registry_id = world.id_of("registries", server.partition(".")[0])
        return identity_may(world, registry["identityReference"], "images/pull", registry_id)
    return "password" in registry or not _is_private(server)


def _is_private(server: str) -> bool:
    """Tells whether a registry needs a sign-in. Every registry but Azure's is taken to be public."""
    return server.endswith(".azurecr.io")


def _login(registry: Json) -> Login | None:
    """Returns the user name and password for a real pull, if there are any.

    The sandbox gives each secret of a config a throwaway value, and such a password is not sent to a real registry.
    A pool's registry has Resource Manager's key `userName`, and a task's has the data plane's `username`.
    """
    password = registry.get("password")
    if not password or is_throwaway(password):
        return None
    return Login(registry.get("userName") or registry.get("username") or "", password)
