"""An application, and the package that holds its present content."""

import pulumi
from pulumi_azure_native import batch

from batchyard.components.account import Account
from batchyard.components.resource_group import ResourceGroup
from batchyard.dynamic import ApplicationPackage
from batchyard.plan.stack_context import StackContext
from batchyard.spec import ApplicationSpec, StackSpec


class Application(pulumi.ComponentResource):
    """An application of a Batch account, with one package that holds its present content."""

    id: pulumi.Output[str]
    version: str
    """The version in Batch, which is the spec's version and a hash of the content."""
    package: ApplicationPackage
    """The uploaded package. A pool that depends on it keeps it until the pool is gone."""

    def __init__(
        self,
        name: str,
        spec: ApplicationSpec,
        *,
        group: ResourceGroup,
        account: Account,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Application", name, None, opts)
        if not account.takes_packages:
            raise pulumi.RunError(
                f"The application {name} needs auto-storage that every address can reach. Give its Account neither "
                "`auto_storage=False` nor `uploads_from`."
            )
        # The name and the version are planned from a whole config, so this makes one of just the parts that they need.
        stack = StackSpec.model_construct(account=account.spec, applications={name: spec})
        stack_context = StackContext(stack, group.names.owner)
        self.spec = spec
        self.version = stack_context.application_version(name)
        child = pulumi.ResourceOptions(parent=self)
        self.id = batch.Application(
            name,
            resource_group_name=account.resource_group_name,
            account_name=account.name,
            application_name=stack_context.application_name(name),
            # This lets an upload that was interrupted be repeated.
            allow_updates=True,
            tags=group.tags or None,
            opts=child,
        ).id
        self.package = ApplicationPackage(
            f"{name}-{self.version}",
            spec.source,
            account=account.access,
            application_id=self.id,
            version=self.version,
            opts=child,
        )
        self.register_outputs({})
