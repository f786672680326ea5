"""An Azure budget for what a stack spends."""

import pulumi
from pulumi_azure_native import consumption

from batchyard.checks.rules.dates import today
from batchyard.components.account import Account
from batchyard.components.monitoring import Monitoring
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.plan.monitoring.budget import budget_hash, other_group
from batchyard.spec import BudgetSpec


class Budget(pulumi.ComponentResource):
    """A monthly budget that tells those whom a `Monitoring` tells. It warns, and stops nothing."""

    resources: list[pulumi.Resource]
    """Pass these to the `Safeguard` as `kept_with_pools`, so that a refused destroy keeps the budget."""

    def __init__(
        self,
        name: str,
        spec: BudgetSpec,
        *,
        group: ResourceGroup,
        account: Account,
        monitoring: Monitoring,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Budget", name, None, opts)
        scope: pulumi.Input[str] = f"/subscriptions/{group.caller.subscription_id}"
        conditions = []
        accounts_group = other_group(group.spec, account.spec)
        if accounts_group:
            # Nodes are billed in the group of their account, which here is not the stack's. A budget can cover two
            # groups only from the subscription, with a filter.
            groups = _one_of("ResourceGroupName", group.name.apply(str.lower), accounts_group)
            conditions.append({"dimensions": groups})
        else:
            scope = pulumi.Output.concat(scope, "/resourceGroups/", group.name)
        tag_value = None
        if spec.tag:
            if spec.tag not in group.tags:
                raise pulumi.RunError(f"The budget counts by the tag {spec.tag}. Give its ResourceGroup that tag.")
            tag_value = group.tags[spec.tag]
            conditions.append({"tags": _one_of(spec.tag, tag_value)})

        # Azure may refuse to update a budget. So its name has a hash of its inputs, and a change makes a new one.
        version = budget_hash(spec, tag_value, monitoring.spec.notify, group.spec, account.spec, group.location)
        budget = consumption.Budget(
            f"{name}-{version}",
            budget_name=group.names.local(f"batchyard-{name}-{version}"),
            scope=scope,
            amount=spec.monthly,
            category="Cost",
            time_grain="Monthly",
            time_period=consumption.BudgetTimePeriodArgs(start_date=f"{today():%Y-%m}-01T00:00:00Z"),
            filter=_all_of(conditions),
            notifications=_notifications(spec, monitoring.action_group_ids),
            # The start stays that of the month in which the budget was made. Azure adds an end, and an ETag.
            opts=keeping_name(self, "budgetName", ignore_changes=["timePeriod", "eTag"]),
        )
        self.resources = [budget]
        self.register_outputs({})


def _one_of(name: str, *values: pulumi.Input[str]) -> "consumption.BudgetComparisonExpressionArgs":
    return consumption.BudgetComparisonExpressionArgs(name=name, operator="In", values=list(values))


def _all_of(
    conditions: "list[dict[str, consumption.BudgetComparisonExpressionArgs]]",
) -> "consumption.BudgetFilterArgs | None":
    """Joins the conditions of a filter. Azure refuses an `and` of fewer than two."""
    if not conditions:
        return None
    if len(conditions) == 1:
        (only,) = conditions
        return consumption.BudgetFilterArgs(dimensions=only.get("dimensions"), tags=only.get("tags"))
    return consumption.BudgetFilterArgs(and_=[consumption.BudgetFilterPropertiesArgs(**each) for each in conditions])


def _notifications(
    spec: BudgetSpec, action_group_ids: list[pulumi.Input[str]]
) -> "dict[str, consumption.NotificationArgs]":
    thresholds = [("Actual", percent) for percent in spec.percents]
    if spec.forecast:
        thresholds.append(("Forecasted", 100))
    return {
        f"{kind.lower()}{percent}": consumption.NotificationArgs(
            enabled=True,
            operator="GreaterThan",
            threshold=percent,
            threshold_type=kind,
            # The SDK requires this list, although the action groups say who is told.
            contact_emails=[],
            contact_groups=action_group_ids,
        )
        for kind, percent in thresholds
    }
