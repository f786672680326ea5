"""Pulls an image from its registry into the cache, with skopeo."""

import base64
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from batchyard.sandbox.images.cache import ImageCache, Pulled
from batchyard.sandbox.images.image import Image, ImageError
from batchyard.sandbox.images.names import full_name, registry_of

_PULL_SECONDS = 3600
_SHOWN_ERROR_CHARACTERS = 500
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost")


@dataclass(frozen=True)
class Login:
    """A user name and a password for a registry."""

    username: str
    password: str = field(repr=False)


def pull(skopeo: str, cache: ImageCache, name: str, login: Login | None, announce: Callable[[str], None]) -> Image:
    """Downloads the image, unless the cache has its latest content.

    Without `login`, skopeo uses whatever login it has stored for the registry.

    :param skopeo: The path of the program.
    """
    source = f"docker://{full_name(name)}"
    with cache.scratch_folder() as scratch:
        options = _access_options(registry_of(name), login, Path(scratch))
        description = json.loads(_run(skopeo, "inspect", "--no-tags", *(f"--{option}" for option in options), source))
        earlier = cache.pulled(name)
        if earlier and earlier.digest == description["Digest"]:
            return earlier.image

        megabytes = sum(layer["Size"] for layer in description.get("LayersData") or ()) / 1e6
        announce(f"Pulling {full_name(name)} ({megabytes:,.1f} MB)")
        # In this format skopeo writes every layer decompressed, whichever compression the registry has.
        archive = Path(scratch, "image.tar")
        _run(skopeo, "copy", *(f"--src-{option}" for option in options), source, f"docker-archive:{archive}")
        image = cache.add(archive, name)
    cache.note_pull(name, Pulled(description["Digest"], image))
    return image


def _access_options(server: str, login: Login | None, scratch: Path) -> list[str]:
    """Returns skopeo's options for the registry, without the prefix that differs between `inspect` and `copy`."""
    options = []
    # Docker too lets a registry on the same machine do without a certificate.
    if server.partition(":")[0] in _LOOPBACK_HOSTS:
        options.append("tls-verify=false")
    if login:
        # The password goes through a file in a private folder, so that it is on no command line.
        secret = base64.b64encode(f"{login.username}:{login.password}".encode()).decode()
        file = scratch / "auth.json"
        file.write_text(json.dumps({"auths": {server: {"auth": secret}}}), encoding="utf-8")
        options.append(f"authfile={file}")
    return options


def _run(skopeo: str, *arguments: str) -> str:
    """Runs skopeo, and returns its output.

    Batch's Docker checks no signatures, so skopeo is told to check none either.
    """
    command = [skopeo, "--insecure-policy", *arguments]
    try:
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=_PULL_SECONDS).stdout
    except subprocess.CalledProcessError as error:
        raise ImageError(error.stderr.strip()[-_SHOWN_ERROR_CHARACTERS:]) from None
    except subprocess.TimeoutExpired:
        raise ImageError("The pull did not finish within an hour.") from None
