"""What a budget watches, and when Azure needs a new one."""

from batchyard.plan.names import digest
from batchyard.spec import AccountSpec, BudgetSpec, NotifySpec, ResourceGroupSpec
from batchyard.spec.resource_ids import group_of


def other_group(group: ResourceGroupSpec, account: AccountSpec) -> str | None:
    """Returns the resource group of an existing Batch account, or None if the account is in the stack's own group.

    Nodes are billed in their account's group, so the budget must cover that one too. To cover two groups, it has to be
    made on the subscription.
    """
    if account.existing is None:
        return None
    name = group_of(account.existing).lower()
    return None if name == (group.existing or group.name or "").lower() else name


def budget_hash(
    budget: BudgetSpec,
    tag_value: str | None,
    notify: NotifySpec,
    group: ResourceGroupSpec,
    account: AccountSpec,
    location: str,
) -> str:
    """Returns a hash of all that decides a budget's inputs. It is in the budget's name, so a change makes a new one.

    A budget is replaced because an update may fail. Azure never changes a budget's start date, yet users report that it
    has refused an update that repeats the old date, and one that lacks the latest ETag. A new budget has neither
    problem. It starts on the first of the present month, and so still counts that whole month's spending.

    :param tag_value: This is the stack's value of the tag `budget.tag`, or None if the budget does not count by a tag.
    """
    amounts = [budget.monthly, budget.percents, budget.forecast]
    scope = [group.name, group.existing, other_group(group, account), location, budget.tag, tag_value]
    # A budget names only action groups. So it matters whether the stack makes one of its own, but not who is in it.
    return digest([amounts, scope, notify.needs_own_group, notify.action_group], 8)
