"""Finds certificates, SAS tokens and images that are near their end."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from batchyard.client.health.problem import Problem
from batchyard.client.health.settings import config_sections
from batchyard.client.health.survey import Survey
from batchyard.client.workspace import Workspace
from batchyard.plan.sas import sas_expiry
from batchyard.plan.wire import Body
from batchyard.spec import catalogue

_CERTIFICATE_NOTICE = timedelta(days=21)
_SAS_NOTICE = timedelta(days=7)
_IMAGE_NOTICE = timedelta(days=30)


def ending_certificates(survey: Survey) -> Iterator[Problem]:
    outputs = survey.workspace.outputs
    if not outputs:
        return
    for name, certificate in sorted(outputs.certificates.items()):
        notice = survey.settings.threshold("certificate-ending", name, _CERTIFICATE_NOTICE)
        if certificate.expires - survey.now <= notice:
            message = f"It {_end_in_words(certificate.expires, survey.now)}."
            advice = "Set its secret to a renewed one, and run `pulumi up`."
            yield Problem("certificate-ending", "certificate", name, message, advice)


def ending_sas_tokens(survey: Survey) -> Iterator[Problem]:
    for (pool, mount), end in sorted(_sas_ends(survey.workspace).items()):
        notice = survey.settings.threshold("sas-ending", pool, _SAS_NOTICE)
        if end and end - survey.now <= notice:
            message = f"The SAS of its mount {mount} {_end_in_words(end, survey.now)}, and the mount with it."
            advice = f"Set the secret to a new SAS, raise pools.{pool}.rollout.revision, and run `pulumi up`."
            yield Problem("sas-ending", "pool", pool, message, advice, pool=pool)


def ending_images(survey: Survey) -> Iterator[Problem]:
    if not survey.pools:
        return
    offered = list(survey.workspace.batch.list("/supportedimages"))
    for pool in survey.pools:
        # During a roll a pool has an old and a new version. The roll may be the fix, so only the newest counts.
        if pool is not survey.versions_of(pool)[-1]:
            continue
        end = _end_of_support(pool.body.get("virtualMachineConfiguration") or {}, offered)
        notice = survey.settings.threshold("image-ending", pool.name, _IMAGE_NOTICE)
        if end and end - survey.now <= notice:
            yield pool.problem("image-ending", f"Batch's support for its image {_end_in_words(end, survey.now)}.")


def unknown_endings(workspace: Workspace) -> Iterator[str]:
    """Yields a note for each certificate or SAS token whose expiry the check cannot see."""
    if workspace.outputs is None:
        yield "The ends of certificates and SAS tokens are not checked, since only a stack's outputs have them."
        return
    for name in _entries(config_sections(workspace.config), "certificates"):
        if name not in workspace.outputs.certificates:
            yield f"The end of the certificate {name} is not known: it is in your own vault, or is not deployed yet."
    for (pool, mount), end in sorted(_sas_ends(workspace).items()):
        if end is None:
            yield f"The end of the SAS of pools.{pool}.mounts.{mount} is not known, since the token names none."


def _end_in_words(end: datetime, now: datetime) -> str:
    if end <= now:
        return f"ended on {end:%Y-%m-%d}"
    return f"ends on {end:%Y-%m-%d}"


def _sas_ends(workspace: Workspace) -> dict[tuple[str, str], datetime | None]:
    """Returns the end of each SAS, by pool and mount. It is None for a token that names no end.

    The stack's outputs describe the tokens that the nodes were given, so they win over the config's secrets. Those
    are read for a mount that the outputs lack, as after a first deploy that failed.
    """
    ends: dict[tuple[str, str], datetime | None] = {}
    for pool, settings in _entries(config_sections(workspace.config), "pools").items():
        for mount, source in _entries(settings, "mounts").items():
            secret = _entries(source, "sas").get("secret")
            if isinstance(secret, str) and secret in workspace.secrets:
                ends[pool, mount] = sas_expiry(str(workspace.secrets[secret]))
    if workspace.outputs:
        for pool, output in workspace.outputs.pools.items():
            ends.update({(pool, mount): end for mount, end in output.sas_expires.items()})
    return ends


def _entries(section: object, key: str) -> Mapping[str, Any]:
    """Returns the map under a key of a config that has not been checked, and so may have any shape."""
    entries = section.get(key) if isinstance(section, dict) else None
    return entries if isinstance(entries, dict) else {}


def _end_of_support(machine: Body, offered: Sequence[Body]) -> datetime | None:
    """Returns when Batch stops supporting a pool's image, if that is known.

    For an image that Batch offers, this is Batch's own date. For a gallery's image, or one that Batch no longer lists,
    it is the catalogue's date for that image, or else for the operating system that the pool's node agent names.
    """
    names = _marketplace_names(machine.get("imageReference") or {})
    for image in offered:
        if _marketplace_names(image["imageReference"]) == names:
            end = image.get("batchSupportEndOfLife")
            return _midnight(date.fromisoformat(end.partition("T")[0])) if end else None
    known = catalogue.images().get(names)
    system = machine.get("nodeAgentSKUId", "").lower().removeprefix("batch.node.")
    day = (known.end_of_life if known else None) or catalogue.AGENT_ENDS.get(system)
    return _midnight(day) if day else None


def _marketplace_names(reference: Body) -> tuple[str, str, str]:
    publisher, offer, sku = (str(reference.get(key) or "").lower() for key in ("publisher", "offer", "sku"))
    return publisher, offer, sku


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
