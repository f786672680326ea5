"""A pool's settings are all that its nodes know of it. They are kept in the form that Resource Manager was given."""

from typing import Any

from batchyard.sandbox.batch.wire.defaults import FREE_FORM_KEY, with_defaults
from batchyard.sandbox.world import Json

# These are the names that the data plane spells otherwise, by Resource Manager's spelling.
_DATA_PLANE_NAMES = {
    "nodeAgentSkuId": "nodeAgentSKUId",
    "inboundNatPools": "inboundNATPools",
    "dynamicVnetAssignmentScope": "dynamicVNetAssignmentScope",
    "userName": "username",
}
# The data plane shows the values of these settings in lower case.
_LOWER_CASE_VALUES = ("scope", "elevationLevel", "provision", "protocol", "access", "caching", "storageAccountType")
_SECRETS = ("accountKey", "sasKey", "password", "sshPrivateKey", "protectedSettings")
_SHOWN_IF_SET = (
    "displayName",
    "networkConfiguration",
    "startTask",
    "mountConfiguration",
    "userAccounts",
    "metadata",
    "upgradePolicy",
)


class PoolSettings:
    """What a pool's nodes know of it.

    A pool and its nodes share one of these, so the nodes see every change to `config`.
    """

    def __init__(self, account_id: str, account_url: str, config: Json) -> None:
        self.id: str = config["poolName"]
        self.url = f"{account_url}/pools/{self.id}"
        self.account_id = account_id
        self.config = config

    @property
    def vm_size(self) -> str:
        return str(self.config["vmSize"])

    @property
    def slots_per_node(self) -> int:
        return int(self.config.get("taskSlotsPerNode", 1))

    @property
    def machine_config(self) -> Json:
        config: Json = self.config["deploymentConfiguration"]["virtualMachineConfiguration"]
        return config

    @property
    def network_config(self) -> Json:
        config: Json = self.config.get("networkConfiguration", {})
        return config

    @property
    def identity_ids(self) -> list[str]:
        return list(self.config.get("identity", {}).get("userAssignedIdentities") or [])

    @property
    def image(self) -> Json:
        reference: Json = self.machine_config["imageReference"]
        is_from_marketplace = "publisher" in reference
        if is_from_marketplace:
            return {"version": "latest", **reference}
        return reference

    @property
    def is_windows(self) -> bool:
        return "windows" in self.machine_config["nodeAgentSkuId"]

    @property
    def is_inter_node(self) -> bool:
        return self.config.get("interNodeCommunication") == "Enabled"

    @property
    def scheduling_policy(self) -> Json:
        policy: Json = self.config.get("taskSchedulingPolicy", {"nodeFillType": "Spread"})
        return policy

    def start_task_view(self) -> Json:
        return dict(with_defaults(_as_data_plane(self.config["startTask"]), "startTask"))

    def view(self) -> Json:
        """Returns the settings as the data plane shows them, apart from the pool's targets and autoscale settings."""
        optional = {key: self.config[key] for key in _SHOWN_IF_SET if self.config.get(key)}
        if self.is_windows and "userAccounts" in optional:
            default_login = {"windowsUserConfiguration": {"loginMode": "batch"}}
            optional["userAccounts"] = [default_login | user for user in optional["userAccounts"]]
        machine_config = {**self.machine_config, "imageReference": self.image}
        return {
            "id": self.id,
            "url": self.url,
            "vmSize": self.vm_size.lower(),
            "enableInterNodeCommunication": self.is_inter_node,
            "taskSlotsPerNode": self.slots_per_node,
            "taskSchedulingPolicy": self.scheduling_policy,
            "identity": self._identity_view(),
            "virtualMachineConfiguration": with_defaults(_as_data_plane(machine_config)),
            **with_defaults(_as_data_plane(optional)),
        }

    def _identity_view(self) -> Json | None:
        if not self.identity_ids:
            return None
        identities = [{"resourceId": identity_id} for identity_id in self.identity_ids]
        return {"type": "UserAssigned", "userAssignedIdentities": identities}


def _as_data_plane(value: Any, key: str = "") -> Any:
    """Converts a pool's setting to the form in which the data plane shows it.

    The data plane spells some names and values differently from Resource Manager, and never returns a secret.

    :param key: The name of the setting whose value this is.
    """
    if key == FREE_FORM_KEY:
        return value
    if isinstance(value, dict):
        converted = {}
        for name, item in value.items():
            if name not in _SECRETS:
                converted[_DATA_PLANE_NAMES.get(name, name)] = _as_data_plane(item, name)
        return converted
    if isinstance(value, list):
        return [_as_data_plane(item) for item in value]
    if key in _LOWER_CASE_VALUES:
        return value.lower()
    return value
