"""The Batch calls of Resource Manager that azure-native does not make."""

from datetime import timedelta

from azure.core.credentials import TokenCredential

from batchyard.api_versions import BATCH_MANAGEMENT
from batchyard.dataplane.transport.service import Service, ServiceError
from batchyard.dataplane.transport.sign_in import SignIn, signed_pipeline
from batchyard.dataplane.transport.waiting import Progress
from batchyard.plan.clouds import Cloud


def resource_manager(
    sign_in: SignIn, cloud: Cloud, credential: TokenCredential, access_timeout: timedelta, progress: Progress
) -> Service:
    url = sign_in.resource_manager(cloud)
    return _BatchManagement(url, signed_pipeline(url, credential, cloud.resource_manager), access_timeout, progress)


class _BatchManagement(Service):
    api_version = BATCH_MANAGEMENT

    def awaits_role(self, error: ServiceError) -> bool:
        """Tells whether an error may mean that a new role does not work yet.

        Batch signs a package's upload URL as the account's own identity, whose role may be as new as the account.
        """
        # `AccountNotEnabledForAutoStorage` means that the account has no auto-storage, which no role will mend.
        may_lack_role_on_storage = "AutoStorage" in error.code and "NotEnabled" not in error.code
        return super().awaits_role(error) or may_lack_role_on_storage

    def missing_role(self, error: ServiceError, method: str) -> str:
        """Says which roles to assign, for when the wait has run out. The text follows the error's own."""
        # This code is Resource Manager's refusal of the caller. Any other may be due to the account's identity too.
        if error.code == "AuthorizationFailed":
            return "This principal needs the role Azure Batch Data Contributor (or Account Reader, to read) on it."
        return (
            "This principal needs the role Azure Batch Data Contributor on the account, and the account's identity "
            "needs Storage Blob Data Contributor on its auto-storage."
        )
