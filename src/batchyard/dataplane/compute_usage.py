"""Reads how much of a subscription's Compute quotas is in use, and by which of a Batch account's pools."""

from batchyard.api_versions import BATCH_MANAGEMENT, COMPUTE_MANAGEMENT
from batchyard.dataplane.transport.reader import all_items
from batchyard.dataplane.transport.service import Service
from batchyard.plan.wire import Body


def read_usages(arm: Service, subscription_id: str, location: str) -> list[Body]:
    collection = f"/subscriptions/{subscription_id}/providers/Microsoft.Compute/locations/{location}/usages"
    return all_items(arm, collection, {"api-version": COMPUTE_MANAGEMENT})


def read_pools(arm: Service, account_id: str) -> list[Body]:
    """Lists the pools of an account in user-subscription mode, whose nodes' cores are part of Compute's usage."""
    return all_items(arm, f"{account_id}/pools", {"api-version": BATCH_MANAGEMENT})
