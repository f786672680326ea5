"""The built-in Azure roles that a stack needs."""

from enum import Enum


class Role(Enum):
    """A built-in Azure role.

    A member's value is the id that the role has in every tenant. Its name goes, as `slug`, into the logical names of
    role assignments in users' state, so a member must never be renamed.
    """

    BATCH_DATA_CONTRIBUTOR = "6aaa78f1-f7de-44ca-8722-c64a23943cae"
    BATCH_ACCOUNT_READER = "11076f67-66f6-4be0-8f6b-f0609fd05cc9"
    BATCH_JOB_SUBMITTER = "48e5e92e-a480-4e71-aa9c-2778f4c13781"
    BATCH_ORCHESTRATION = "a35466a1-cfd6-450a-b35e-683fcdf30363"
    ACR_PULL = "7f951dda-4ed3-4680-a7ca-43fe172d538d"
    REPOSITORY_READER = "b93aa761-3e63-49ed-ac28-beffa264f7ac"
    SECRETS_OFFICER = "b86a8fe4-44ce-4948-aee5-eccb2c155cd7"
    SECRETS_USER = "4633458b-17de-408a-b874-0445c86b69e6"
    KEY_USER = "e147488a-f6f5-4113-8e2d-b22465e65bf6"
    BLOB_CONTRIBUTOR = "ba92f5b4-2d11-453d-a403-e96b0029c9fe"
    BLOB_READER = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1"

    @property
    def slug(self) -> str:
        return self.name.lower().replace("_", "-")

    def definition_id(self, scope: str) -> str:
        """Returns the id of the role's definition, for an assignment at this scope, which starts `/subscriptions/ID`.

        Azure returns a role's id under the scope's own subscription, so any other form would show as a change.
        """
        subscription = scope.split("/")[2]
        return f"/subscriptions/{subscription}/providers/Microsoft.Authorization/roleDefinitions/{self.value}"
