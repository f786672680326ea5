"""The hosts outside a stack from which nodes fetch software. Their owners may change them at any time."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from batchyard.plan.clouds import Cloud
from batchyard.plan.job.python import INTEL_WHEEL
from batchyard.spec import NextflowSpec, PoolSpec
from batchyard.spec.python import PythonSpec

HTTPS = "443/tcp"
HTTP = "80/tcp"
_MICROSOFT_PACKAGES = "packages.microsoft.com"
_EPEL_MIRRORS = "(the mirrors of EPEL)"
_GITHUB_RELEASES = ("github.com", "*.githubusercontent.com")
_DOCKER_HUB_BUCKET = "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com"
"""Docker Hub has served the layers of anonymous pulls from here, and not from its own domain."""
_REGISTRY_HOSTS = {
    "docker.io": ("*.docker.io", "*.docker.com", _DOCKER_HUB_BUCKET),
    "mcr.microsoft.com": ("mcr.microsoft.com", "*.data.mcr.microsoft.com"),
    "ghcr.io": ("ghcr.io", "pkg-containers.githubusercontent.com"),
    "quay.io": ("quay.io", "*.quay.io"),
}


class Need(NamedTuple):
    """One thing that a machine connects to, and what for."""

    destination: str
    """This is a host name or a pattern of them. Hosts that batchyard cannot name are described in brackets."""
    port: str
    reason: str


def _over_https(hosts: tuple[str, ...], reason: str) -> list[Need]:
    return [Need(host, HTTPS, reason) for host in hosts]


def of_url(url: str, reason: str) -> Need:
    # The URL is split by hand, since it may hold a sweep's placeholder where a parser of URLs would refuse one.
    scheme, _, rest = url.partition("://")
    before_path = rest.partition("/")[0].partition("?")[0]
    host_and_port = before_path.rpartition("@")[2]
    host, _, port = host_and_port.partition(":")
    usual_port = HTTP if scheme == "http" else HTTPS
    return Need(host.lower(), f"{port}/tcp" if port else usual_port, reason)


def of_registry(server: str, cloud: Cloud) -> list[Need]:
    """Returns a registry's hosts. Most answer at one host, and serve the layers of images from another."""
    reason = "container images"
    if server in _REGISTRY_HOSTS:
        return _over_https(_REGISTRY_HOSTS[server], reason)
    if server.endswith(f".{cloud.registry_suffix}"):
        # Azure's registry serves its layers from dedicated data endpoints if it has them, and otherwise from Storage.
        return _over_https((server, f"*.data.{cloud.registry_suffix}", f"*.blob.{cloud.storage_suffix}"), reason)
    return [of_url(f"https://{server}", reason), Need(f"(where {server} keeps its layers)", HTTPS, reason)]


def ubuntu_mirrors(architecture: str | None, reason: str) -> list[Need]:
    if architecture == "arm64":
        return [Need("ports.ubuntu.com", HTTP, reason)]
    return [Need("azure.archive.ubuntu.com", HTTP, reason), Need("security.ubuntu.com", HTTP, reason)]


def _mirrors(pool: PoolSpec, reason: str) -> list[Need]:
    if "ubuntu" in pool.chosen_image.agent:
        return ubuntu_mirrors(pool.architecture, reason)
    return [Need("(the image's package mirrors)", f"{HTTP}, {HTTPS}", reason)]


def of_setup(pool: PoolSpec) -> Iterator[Need]:
    """Yields what a node fetches while Batch and the start task set it up."""
    if pool.gpu_driver:
        vendor = "*.nvidia.com" if pool.gpu_driver == "nvidia" else "repo.radeon.com"
        hosts = (vendor, "download.microsoft.com", "go.microsoft.com", "raw.githubusercontent.com")
        yield from _over_https(hosts, "the GPU driver")
        if not pool.is_windows and "ubuntu" not in pool.chosen_image.agent:
            yield Need("dl.fedoraproject.org", HTTPS, "the GPU driver")
            yield Need(_EPEL_MIRRORS, f"{HTTP}, {HTTPS}", "the GPU driver")
    if pool.is_windows:
        yield Need("(Azure's activation servers)", "1688/tcp", "Windows activation")
        if pool.windows.automatic_updates:
            yield Need("(Windows Update)", f"{HTTP}, {HTTPS}", "Windows updates")
        return
    if pool.start_task.packages or pool.apptainer or pool.gpu_driver or pool.mounts:
        yield from _mirrors(pool, "system packages")
    if pool.mounts:
        yield Need(_MICROSOFT_PACKAGES, HTTPS, "the drivers of mounts")
    if pool.apptainer and "ubuntu" in pool.chosen_image.agent:
        hosts = ("api.launchpad.net", "keyserver.ubuntu.com", "launchpad.net", "ppa.launchpadcontent.net")
        yield from _over_https(hosts, "Apptainer")
    elif pool.apptainer:
        yield Need(_EPEL_MIRRORS, f"{HTTP}, {HTTPS}", "Apptainer")


def of_python(python: PythonSpec) -> Iterator[Need]:
    # The wheel is uv's, which installs the requirements. Its host serves PyPI's files for every kind of processor.
    yield from _over_https(("pypi.org", urlsplit(INTEL_WHEEL.url).netloc), "Python requirements")
    if python.version:
        yield from _over_https(("releases.astral.sh", *_GITHUB_RELEASES), "Python interpreters")


def of_nextflow(nextflow: NextflowSpec) -> Iterator[Need]:
    yield Need("(the registries of the pipeline's images)", HTTPS, "container images")
    if nextflow.fusion:
        yield Need("*.seqera.io", HTTPS, "Nextflow's Wave and Fusion")
    elif nextflow.azcopy == "task":
        yield from _over_https(_GITHUB_RELEASES, "Nextflow's azcopy")
