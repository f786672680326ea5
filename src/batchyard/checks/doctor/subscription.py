"""Judges whether a subscription lets this caller deploy: its state, the roles and the providers."""

from collections.abc import Iterator

from batchyard.checks.doctor.diagnosis import Diagnosis, unchecked
from batchyard.plan.access.role_rights import entries_allowing
from batchyard.plan.locks import MAKE_LOCK
from batchyard.plan.needs import ASSIGN_ROLES, MAKE_GROUP
from batchyard.plan.survey import Survey, Target, Unread
from batchyard.plan.wire import Body

_MOST_ACTIONS_SHOWN = 3


def judge_sign_in(target: Target, survey: Survey, method: str) -> Diagnosis:
    """Judges the sign-in by Azure's reply about the subscription. `method` says in words how the caller signed in."""
    subscription = survey.subscription
    if not isinstance(subscription, Unread):
        state = subscription.get("state", "Enabled")
        name = f"{subscription.get('displayName')} ({target.subscription_id})"
        # A subscription with an overdue bill is PastDue, and still works.
        if state in ("Enabled", "PastDue"):
            return Diagnosis("sign-in", "ok", f"Signed in with {method}, to the subscription {name}.")
        fix = "Reactivate it under Subscriptions in the Azure portal, or set azure-native:subscriptionId to another."
        return Diagnosis("sign-in", "error", f"The subscription {name} is in the state {state}.", fix)
    if subscription.status == 403:
        # The sign-in worked. Someone whose roles are all on a resource group may not read the subscription itself.
        return Diagnosis("sign-in", "ok", f"Signed in with {method}, for the subscription {target.subscription_id}.")
    if subscription.status in (400, 401, 404):
        fix = "Check azure-native:subscriptionId and tenantId, or the ARM_* variables, or run `az account set`."
    else:
        fix = "Check this machine's network and proxy settings, and try again."
    message = f"The subscription {target.subscription_id} cannot be read. {subscription.reason}"
    return Diagnosis("sign-in", "error", message, fix)


def _scope_in_words(target: Target, scope: str) -> str:
    if scope == target.subscription:
        return "the subscription"
    if scope == target.group_id:
        return f"the resource group {scope.rpartition('/')[2]}"
    if any(stand_in in scope for stand_in in target.unresolved):
        return "a resource of another stack"
    return scope


def judge_roles(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    for scope, actions in target.actions.items():
        place = _scope_in_words(target, scope)
        permissions = survey.permissions[scope]
        if isinstance(permissions, Unread) and permissions.status == 404:
            fix = "Correct it in the config. If the stack made it, run `pulumi refresh`."
            yield Diagnosis("roles", "error", f"Azure cannot find {place}. {permissions.reason}", fix)
        elif isinstance(permissions, Unread) and permissions.code != "AuthorizationFailed":
            yield unchecked("roles", f"Your permissions on {place}", permissions)
        elif isinstance(permissions, Unread):
            # Azure refuses the question only from a caller who has no role there.
            yield _judge_scope(scope, place, actions, permissions=[])
        else:
            yield _judge_scope(scope, place, actions, permissions)


def _judge_scope(scope: str, place: str, actions: set[str], permissions: list[Body]) -> Diagnosis:
    missing = sorted(action for action in actions if not entries_allowing(permissions, action))
    if missing:
        shown = ", ".join(missing[:_MOST_ACTIONS_SHOWN])
        if len(missing) > _MOST_ACTIONS_SHOWN:
            shown += f" and {len(missing) - _MOST_ACTIONS_SHOWN} more"
        return Diagnosis("roles", "error", f"On {place}, you may not do {shown}.", _ask_for_roles(scope, missing))
    # One role without a condition is enough to assign any role.
    if ASSIGN_ROLES in actions and all(role.get("condition") for role in entries_allowing(permissions, ASSIGN_ROLES)):
        message = f"On {place}, a condition limits which roles you may assign."
        return Diagnosis("roles", "warning", message, "Check that it allows each role that `batchyard report` lists.")
    return Diagnosis("roles", "ok", f"Your roles on {place} allow what this config needs.")


def _ask_for_roles(scope: str, missing_actions: list[str]) -> str:
    """Returns the advice that names the roles to ask for.

    Contributor allows everything that a deploy does, except assigning roles and making locks. User Access
    Administrator allows both of those, so the narrower role that only assigns roles is never asked for beside it.
    """
    roles = []
    if set(missing_actions) - {ASSIGN_ROLES, MAKE_LOCK}:
        roles.append("Contributor")
    if MAKE_LOCK in missing_actions:
        roles.append("User Access Administrator")
    elif ASSIGN_ROLES in missing_actions:
        roles.append("Role Based Access Control Administrator")
    fix = f"Ask an owner to give you {' and '.join(roles)} on {scope}, or activate that if you are eligible."
    if MAKE_GROUP in missing_actions:
        fix += " If you have them on one resource group, name it in resourceGroup.existing."
    return fix


def judge_providers(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    """Judges whether the resource providers that the stack needs are registered.

    A subscription can use a service, such as Microsoft.Batch, only once it has registered that resource provider.
    """
    registered = []
    unread: dict[str, Unread] = {}
    permissions = survey.permissions[target.subscription]
    for namespace, provider in survey.providers.items():
        if isinstance(provider, Unread):
            unread[namespace] = provider
        elif provider.get("registrationState") in ("Registered", "Registering"):
            registered.append(namespace)
        else:
            yield _judge_unregistered(namespace, permissions)
    if registered:
        yield Diagnosis("providers", "ok", f"Registered: {', '.join(registered)}.")
    if unread:
        first_refusal = next(iter(unread.values()))
        yield unchecked("providers", f"The state of {', '.join(unread)}", first_refusal)


def _judge_unregistered(namespace: str, permissions: list[Body] | Unread) -> Diagnosis:
    """Returns an error if the caller is known to lack the right to register the provider, and otherwise a warning.

    `AuthorizationFailed` shows that the caller has no role on the subscription. Any other failure to read the
    permissions leaves them unknown.
    """
    command = f"az provider register --namespace {namespace}"
    if isinstance(permissions, Unread) and permissions.code != "AuthorizationFailed":
        return Diagnosis("providers", "warning", f"{namespace} is not registered.", f"Run: {command}")
    if not isinstance(permissions, Unread) and entries_allowing(permissions, f"{namespace}/register/action"):
        message = f"{namespace} is not registered. The deploy will try to register it, which does not always work."
        return Diagnosis("providers", "warning", message, f"To be sure, run: {command}")
    message = f"{namespace} is not registered, and you may not register it."
    return Diagnosis("providers", "error", message, f"Ask a contributor of the subscription to run: {command}")
