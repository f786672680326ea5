"""What watches a Batch account between deploys, and whom it tells."""

import json
import uuid
from collections.abc import Mapping

import pulumi

# azure-native loads each of these only when it is first used, which a stack without monitoring never does.
from pulumi_azure_native import applicationinsights, batch, monitor, operationalinsights

from batchyard.checks.rules.monitoring import EMAIL_NOTE
from batchyard.components.account import Account
from batchyard.components.alerts import AlertRules
from batchyard.components.diagnostics import send_batch_events
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.dynamic import Nonce
from batchyard.plan.monitoring import workbook
from batchyard.plan.monitoring.alerts import LogRule, MetricRule, alert_rules
from batchyard.plan.monitoring.workspace import makes_workspace, needs_setting
from batchyard.plan.names import digest
from batchyard.spec import MonitoringSpec, QuotasSpec
from batchyard.spec.resource_ids import group_of, name_of

_RETENTION_DAYS = 30
"""The price of taking data in includes keeping it for this long."""


class Monitoring(pulumi.ComponentResource):
    """The alerts and the workbook of a Batch account, with the action group and the workspace that they need.

    Nothing in it names a pool, so a roll leaves it alone.
    """

    action_group_ids: list[pulumi.Input[str]]
    """The action groups that an alert notifies: the one that this component makes, and one that the config names."""
    resources: list[pulumi.Resource]
    """The rules, the workbook and the diagnostic setting, which between them depend on all the rest."""

    def __init__(
        self,
        name: str,
        spec: MonitoringSpec,
        *,
        group: ResourceGroup,
        account: Account,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Monitoring", name, None, opts)
        self.spec = spec
        self._label = name
        self._group = group
        self._account = account

        self.resources = []
        self.action_group_ids = []
        if spec.notify.needs_own_group:
            self.action_group_ids.append(self._declare_action_group(secrets or {}))
        if spec.notify.action_group:
            self.action_group_ids.append(spec.notify.action_group)

        workspace_id: pulumi.Input[str] | None = spec.workspace_id
        if makes_workspace(spec, account.spec):
            workspace_id = self._declare_workspace()
        if workspace_id is not None and needs_setting(spec, account.spec):
            # Other stacks may watch an existing account too, so there the setting's name is this stack's own.
            setting_name = group.names.local("batchyard") if account.spec.existing else "batchyard"
            # The setting is declared as the account's, so a move to or from `account.diagnostics` is only an update.
            setting = send_batch_events(account.label, setting_name, workspace_id, source=account.id, parent=account)
            self.resources.append(setting)
        self._declare_rules(workspace_id)
        if spec.workbook:
            self.resources.append(self._declare_workbook())
        self.register_outputs({})

    def _declare_action_group(self, secrets: Mapping[str, pulumi.Input[str]]) -> pulumi.Output[str]:
        notify = self.spec.notify
        # Azure refuses an address that is listed twice.
        addresses = {address.lower(): address for address in notify.emails}
        emails = [
            monitor.MicrosoftCommonEmailReceiverArgs(
                name=f"email-{digest(key, 8)}", email_address=address, use_common_alert_schema=True
            )
            for key, address in sorted(addresses.items())
        ]
        if emails and not pulumi.runtime.is_dry_run():
            pulumi.log.info(EMAIL_NOTE, self)
        webhooks = []
        if notify.webhook:
            if notify.webhook.secret not in secrets:
                raise pulumi.RunError(f"The webhook is the secret {notify.webhook.secret}. Pass it in `secrets`.")
            url = pulumi.Output.secret(secrets[notify.webhook.secret]).apply(str.strip)
            webhooks.append(monitor.WebhookReceiverArgs(name="webhook", service_uri=url, use_common_alert_schema=True))
        return monitor.ActionGroup(
            self._label,
            action_group_name=self._group.names.local(f"batchyard-{self._label}"),
            resource_group_name=self._group.name,
            location="global",
            tags=self._group.tags or None,
            enabled=True,
            group_short_name="batchyard",
            email_receivers=emails,
            webhook_receivers=webhooks,
            # Azure returns a webhook's URL as plain text.
            opts=keeping_name(self, "actionGroupName", additional_secret_outputs=["webhookReceivers"]),
        ).id

    def _declare_workspace(self) -> pulumi.Output[str]:
        child = pulumi.ResourceOptions(parent=self)
        # Azure keeps a deleted workspace and its name for 14 days, so each new one gets a new name.
        suffix = Nonce(self._label, child).id
        return operationalinsights.Workspace(
            self._label,
            workspace_name=pulumi.Output.concat("batchyard-logs-", suffix),
            **self._group.placement,
            sku=operationalinsights.WorkspaceSkuArgs(name="PerGB2018"),
            retention_in_days=_RETENTION_DAYS,
            workspace_capping=operationalinsights.WorkspaceCappingArgs(daily_quota_gb=self.spec.daily_cap_gib),
            opts=keeping_name(self, "workspaceName"),
        ).id

    def _declare_rules(self, workspace_id: pulumi.Input[str] | None) -> None:
        account = self._account
        # Which rules there are does not depend on the quotas, so `rules` is planned without any, and can be declared
        # before the account exists. `known_rules` has the same rules in the same order, planned with the real quotas.
        rules = alert_rules(self.spec, account.spec, QuotasSpec())
        if not rules:
            return
        known_rules = account.id.apply(lambda id_: alert_rules(self.spec, account.spec, self._quotas_of(id_)))
        declare = AlertRules(self._label, self._group, self.action_group_ids, self)
        for index, rule in enumerate(rules):
            if isinstance(rule, MetricRule):
                self.resources.append(declare.on_metric(rule, known_rules[index], account.id))
            elif isinstance(rule, LogRule):
                scope = workspace_id if rule.scope == "workspace" else account.id
                assert scope is not None
                self.resources.append(declare.on_logs(rule, known_rules[index], scope))

    def _quotas_of(self, account_id: str) -> QuotasSpec:
        """Fetches the account's quotas. The state has only those of the last refresh."""
        account = batch.get_batch_account(name_of(account_id), group_of(account_id), pulumi.InvokeOptions(parent=self))
        return QuotasSpec(
            dedicated_cores=account.dedicated_core_quota,
            spot_cores=account.low_priority_core_quota,
            jobs=account.active_job_and_job_schedule_quota,
        )

    def _declare_workbook(self) -> pulumi.Resource:
        account_id = self._account.id
        # A workbook's name must be a UUID, and its title is in `display_name`.
        unique_name = self._group.names.local(self._label)
        return applicationinsights.Workbook(
            self._label,
            resource_name_=str(uuid.uuid5(uuid.NAMESPACE_URL, unique_name)),
            **self._group.placement,
            kind="shared",
            category="workbook",
            display_name=f"batchyard {pulumi.get_project()} {pulumi.get_stack()}",
            source_id=account_id.apply(str.lower),
            version=workbook.VERSION,
            serialized_data=account_id.apply(lambda id_: json.dumps(workbook.workbook_content(id_))),
            opts=keeping_name(self, "resourceName"),
        )
