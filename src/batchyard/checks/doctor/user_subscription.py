"""Judges what a Batch account in user-subscription mode needs: a role for Batch, and accepted marketplace terms."""

from collections.abc import Iterator

from batchyard.checks.doctor.diagnosis import Diagnosis, unchecked
from batchyard.plan.access.needed_role import NeededRole
from batchyard.plan.access.role_rights import RIGHTS
from batchyard.plan.access.roles import Role
from batchyard.plan.survey import Survey, Target, Unread


def judge_batch_role(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    """Reports whether Batch's own principal has the role with which it makes nodes in the subscription."""
    principal = target.spec.account.batch_service_object_id
    # Only a config with `allocation: userSubscription` has this id. An existing account may be in that mode too, as may
    # one whose `overrides` set it, but without the id the role cannot be looked up.
    if principal is None:
        return
    title = RIGHTS[Role.BATCH_ORCHESTRATION].title
    if isinstance(survey.batch_has_role, Unread):
        yield unchecked("roles", f"Whether Batch has {title}", survey.batch_has_role)
    elif survey.batch_has_role:
        yield Diagnosis("roles", "ok", f"Batch has {title} on the subscription, or a role that allows as much.")
    else:
        command = NeededRole(principal, Role.BATCH_ORCHESTRATION, target.subscription).command
        message = f"Batch ({principal}) lacks {title} on the subscription, so it could make no node."
        fix = f"Check account.batchServiceObjectId, and ask an owner of the subscription to run: {command}"
        yield Diagnosis("roles", "error", message, fix)


def judge_terms(survey: Survey) -> Iterator[Diagnosis]:
    """Reports whether the subscription has accepted each image's marketplace terms.

    In user-subscription mode the subscription buys the nodes' images itself, so it must accept the terms of each that
    has a purchase plan.
    """
    for image, terms in sorted(survey.image_terms.items()):
        name = ":".join(image)
        if isinstance(terms, Unread):
            yield unchecked("terms", f"The marketplace terms of {name}", terms)
        elif terms.plan is None:
            yield Diagnosis("terms", "ok", f"{name} has no marketplace terms to accept.")
        elif terms.is_accepted:
            yield Diagnosis("terms", "ok", f"The subscription has accepted the marketplace terms of {name}.")
        else:
            publisher, offer, plan = terms.plan
            message = f"The subscription has not accepted the marketplace terms of {name}, so its pools get no node."
            fix = (
                f"Read and accept them: az vm image terms accept --publisher {publisher} --offer {offer} --plan {plan}"
            )
            yield Diagnosis("terms", "error", message, fix)
