"""Rules for the people who log in to nodes."""

from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule, case_clashes
from batchyard.spec import StackSpec

_SYSTEM_USERS = {"root", "_azbatch", "daemon", "bin", "sys", "nobody", "sshd", "administrator", "guest"}
"""These are the best known of the users that Linux or Windows comes with, and `_azbatch`, which Batch adds."""


def _missing_credentials(spec: StackSpec) -> Iterator[Problem]:
    for name, user in spec.users.items():
        for pool_name, pool in spec.pools.items():
            if pool_name not in user.pools:
                continue
            if pool.is_windows and not user.password:
                message = f"The pool {pool_name} runs Windows, where Batch takes no SSH key."
                yield Problem(f"users.{name}.password", None, message, "Add it, as `{secret: NAME}`.")
            if not pool.is_windows and not user.ssh_public_key:
                message = f"The pool {pool_name} runs Linux, where users log in by key."
                yield Problem(f"users.{name}.sshPublicKey", None, message, "Add it.")


def _clashes(spec: StackSpec) -> Iterator[Problem]:
    yield from case_clashes("users", spec.users)
    for name, user in spec.users.items():
        if name.lower() in _SYSTEM_USERS:
            yield Problem(f"users.{name}", None, "Nodes have a user of this name already.", "Rename it.")
        for pool_name, pool in spec.pools.items():
            if pool_name in user.pools and name.lower() in map(str.lower, pool.user_accounts):
                message = f"pools.{pool_name}.userAccounts has this name too."
                yield Problem(f"users.{name}", None, message, "Rename one.")


RULES = (Rule("user-credential", _missing_credentials), Rule("name-clash", _clashes))
