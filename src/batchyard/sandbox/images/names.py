"""Brings the names of images into one form.

Docker knows one image by several names: `python` is also `docker.io/library/python:latest`.
"""

DOCKER_HUB = "docker.io"
_OTHER_NAMES_OF_DOCKER_HUB = ("index.docker.io", "registry-1.docker.io", "registry.hub.docker.com")


def server_name(server: str) -> str:
    """Returns the one spelling of a registry's host."""
    host = server.lower()
    if host in _OTHER_NAMES_OF_DOCKER_HUB:
        return DOCKER_HUB
    return host


def registry_of(image: str) -> str:
    return full_name(image).partition("/")[0]


def full_name(image: str) -> str:
    """Returns the name with its registry, and with either a tag or a digest. Apptainer's `docker://` is dropped."""
    name = image.removeprefix("docker://")
    server, _, repository = name.partition("/")
    # This is Docker's rule for telling a registry, as in `example.com/app`, from a user of Docker Hub, as in `me/app`.
    is_host = "." in server or ":" in server or server == "localhost"
    if not repository or not is_host:
        server = DOCKER_HUB
        repository = name
    server = server_name(server)
    if server == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"

    repository, _, digest = repository.partition("@")
    repository, _, tag = repository.partition(":")
    if digest:
        return f"{server}/{repository}@{digest}"
    return f"{server}/{repository}:{tag or 'latest'}"
