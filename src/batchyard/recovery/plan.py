"""Plans a recovery: from the pending operations and what Azure has, to a state from which any config can be deployed.

The next deploy may have the new config or the old one, or be a destroy. So no step is taken as done or as undone.
Whatever exists goes into the state, and whatever may be half changed is marked for an update.

An `Entry` is one resource in the state. Its type is in `token` if it is azure-native's, such as `batch:Pool`, and in
`kind` if it is one of batchyard's dynamic resources, such as `Job`. "The refresh" is the one that follows the import of
the planned state.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from batchyard.plan.access.needed_role import NeededRole
from batchyard.plan.names import digest
from batchyard.plan.wire import Body
from batchyard.recovery.note import Reminder, with_note
from batchyard.recovery.ownership import Ownership
from batchyard.recovery.state import Entry, Operation, State, is_secret

UPDATE_FAILED = "an update failed"
"""With this in its output `drift`, a dynamic resource's provider takes it for half changed. A refresh keeps that."""
_ID_INPUT_BY_KIND = {"Job": "jobId", "SlurmJob": "jobId", "Schedule": "scheduleId", "NodeUser": "userName"}
"""The id of each of these dynamic resources is one of its inputs."""
_UPLOAD_KINDS = ("UploadedFile", "ApplicationPackage")
"""These kinds of resource upload content. They have no update that could repair a half-finished step.

Nothing uses one that is being made or deleted, so it can be deleted and made again.
"""
_KINDS_REPAIRED_BY_UPDATE = (*_ID_INPUT_BY_KIND, "Secret", "RoleAssignment")
"""An update of one of these repairs what half a delete has done."""
_DRAIN_TOKEN_LENGTH = 32


@dataclass(frozen=True)
class Sighting:
    """What Azure has under the id that a pending create would have returned."""

    id: str | None
    """The resource's id, or None if it cannot be worked out."""
    found: Body | None = None
    """The resource as Azure shows it, or None if Azure has no such resource."""


@dataclass(frozen=True)
class Step:
    """What the recovery does about one resource, in words for the person who has to agree to it."""

    entry: Entry
    text: str
    needs_a_person: bool = False


@dataclass(frozen=True)
class Plan:
    """What a recovery will do, and the state that it ends in."""

    steps: list[Step]
    removals: list[Entry]
    """These must be deleted in Azure before `state` is imported."""
    state: State


def is_in_resource_manager(entry: Entry) -> bool:
    """Tells whether batchyard makes a resource in Resource Manager, so that its pending create needs a `Sighting`.

    A vault is the one dynamic resource that is looked for there, as azure-native's resources are.
    """
    return entry.is_batchyards and (entry.token is not None or entry.kind == "Vault")


def provisioning_state(resource: Body) -> str:
    """Returns how far Resource Manager has got with a resource, such as `Creating`, or else an empty string."""
    properties = resource.get("properties") or {}
    return str(properties.get("provisioningState") or "")


def plan_recovery(state: State, sightings_by_urn: Mapping[str, Sighting], ownership: Ownership) -> Plan:
    draft = _Draft(state.entries, sightings_by_urn, ownership)
    for entry in state.lost_entries:
        draft.settle_lost(entry)
    for operation in state.operations:
        draft.settle(operation)
    draft.settle_replacements(salt=state.written_at.isoformat())
    return Plan(draft.steps, draft.removals, state.with_entries(with_note(draft.entries, draft.reminders)))


@dataclass
class _Draft:
    """A plan while it is being made. Each `settle` method changes the entries, and records the step that says so."""

    entries: list[Entry]
    sightings_by_urn: Mapping[str, Sighting]
    ownership: Ownership
    steps: list[Step] = field(default_factory=list)
    removals: list[Entry] = field(default_factory=list)
    reminders: list[Reminder] = field(default_factory=list)

    def settle(self, operation: Operation) -> None:
        """Deals with one pending operation. batchyard's own reads and imports need no step, as they change nothing."""
        entry = operation.entry
        if not entry.is_in_a_cloud:
            return
        if not entry.is_batchyards:
            text = f"left alone, since it is not batchyard's. Pulumi was {operation.verb} it, so look at it yourself."
            self._record(entry, text, needs_a_person=True)
        elif operation.verb == "creating" and is_in_resource_manager(entry):
            self._settle_azure_create(entry)
        elif operation.verb == "creating":
            self._settle_dynamic_create(entry)
        elif operation.verb == "updating":
            self._settle_update(entry)
        elif operation.verb == "deleting":
            self._settle_delete(entry)

    def settle_lost(self, entry: Entry) -> None:
        """Drops the dependencies on a resource that others depend on, and that the state lacks."""
        self._forget(entry)
        self._record(entry, "the state lacks it. The next deploy makes it if the config has it.")

    def settle_replacements(self, salt: str) -> None:
        """Deals with the resources that were deleted to make room for a successor that never came.

        :param salt: This makes a new id differ from the old one, and yet be the same if the recovery is run again.
        """
        urns = [entry.urn for entry in self.entries if entry.awaits_replacement and entry.is_batchyards]
        for urn in urns:
            # Each entry is looked up only now, because forgetting one changes the entries that depend on it.
            entry = next(other for other in self.entries if other.urn == urn and other.awaits_replacement)
            if entry.kind == "PoolDrain" and self._entry_with_id(entry.inputs["poolResourceId"], "batch:Pool"):
                # A pool must never be without its drain. A drain's id is a token, and a new token makes the next deploy
                # wait for the pool's nodes again.
                new_token = digest([entry.id, salt], _DRAIN_TOKEN_LENGTH)
                self._swap(entry, entry.changed(pendingReplacement=None, id=new_token))
                self._record(entry, "kept, so that its pool is drained before it is deleted.")
            else:
                self._forget(entry)
                self._record(entry, "it was deleted to be replaced. The next deploy makes it if the config has it.")

    def _settle_azure_create(self, entry: Entry) -> None:
        sighting = self.sightings_by_urn[entry.urn]
        if sighting.id is None:
            text = "left alone, since its id cannot be worked out. See in Azure whether it was made."
            self._record(entry, text, needs_a_person=True)
            return
        if sighting.found is None:
            self._record(entry, "it was never made.")
            return
        known_entry = self._entry_with_id(sighting.id, entry.token or entry.kind)
        if known_entry:
            self._record(entry, f"the state has it already, as {known_entry.name}.")
            return
        doubt = self.ownership.doubt(entry, sighting.id, sighting.found)
        if doubt:
            text = f"left alone, since {doubt}: {sighting.id}. If it is not yours, choose another name."
            self._record(entry, text, needs_a_person=True)
            return

        # If the state has a resource of the same URN, the create was the first half of its replacement.
        predecessor = self._current_entry(entry.urn)
        if predecessor and entry.token == "authorization:RoleAssignment":
            # Azure refuses the same assignment twice, so with both in the state one of the two configs would fail.
            self.removals.append(entry.changed(id=sighting.id))
            self._record(entry, "the new assignment is removed, and the one that it was to replace stays.")
            return
        if predecessor:
            self._swap(predecessor, predecessor.changed(delete=True))
        self._adopt_azure_resource(entry, sighting.found.get("id") or sighting.id, sighting.found)

    def _adopt_azure_resource(self, entry: Entry, resource_id: str, resource: Body) -> None:
        adopted = self._adopt(entry, resource_id)
        has_failed = provisioning_state(resource).lower() in ("failed", "canceled")
        # Whether a run command's script succeeded was told only in the reply, which is lost.
        is_script = entry.token == "compute:VirtualMachineRunCommandByVirtualMachine"
        # A vault's provider sets the tags in a last step of the create, which may not have run. An update repeats it.
        needs_update = has_failed or is_script or entry.kind == "Vault"
        is_unfinished = needs_update and _may_update(entry)
        # The refresh would copy Azure's defaults into the inputs, so the reminder has the true ones to put back.
        self.reminders.append(Reminder(adopted.urn, adopted.id, is_unfinished, entry.inputs))
        self._record(entry, "it was made, and is taken into the state.")

    def _settle_dynamic_create(self, entry: Entry) -> None:
        resource_id = _dynamic_id(entry)
        if resource_id is None or self._is_in_state_already(entry, resource_id):
            self._record(entry, "the next deploy starts this step again.")
        elif entry.kind in _UPLOAD_KINDS:
            self.removals.append(entry.changed(id=resource_id))
            self._record(entry, "what was uploaded is removed. The next deploy uploads it if the config has it.")
        else:
            # The refresh drops the entry again if the resource does not exist, or belongs to someone else.
            self._mark_unfinished(self._adopt(entry, resource_id))
            self._record(entry, "what there is of it is taken into the state. The next deploy finishes or removes it.")

    def _is_in_state_already(self, entry: Entry, resource_id: str) -> bool:
        if self._current_entry(entry.urn):
            return True
        # A user's id is the user's name, which is the same on every pool. So it does not identify the resource.
        return entry.kind != "NodeUser" and self._entry_with_id(resource_id, entry.kind) is not None

    def _settle_update(self, entry: Entry) -> None:
        current = self._entry_before_update(entry)
        if current is None:
            return
        outputs = dict(current.outputs)
        if entry.kind == "PoolLabels":
            # If the config is reverted, the provider must remove the tags that this update may have added.
            outputs["tags"] = _merged_tags(entry.inputs["tags"], outputs["tags"])
        if entry.kind == "NodeUser" and entry.inputs["admin"] != outputs["admin"]:
            # The user may now be an admin on some nodes and not on others.
            outputs["adminUnsettled"] = True
        self._mark_unfinished(self._swap(current, current.changed(outputs=outputs)))
        self._record(entry, "it may be half changed. The next deploy updates it, even if the config was reverted.")

    def _entry_before_update(self, updated: Entry) -> Entry | None:
        """Finds the state's entry for a resource that was being updated.

        A resource that is being renamed is still in the state under its former URN, which is one of its aliases.
        """
        aliases = updated.fields.get("aliases") or []
        for urn in (updated.urn, *aliases):
            current = self._current_entry(urn)
            if current:
                return current
        return None

    def _settle_delete(self, entry: Entry) -> None:
        current = self._entry_being_deleted(entry)
        if current is None:
            return
        if entry.kind in _UPLOAD_KINDS:
            self.removals.append(current)
            self._forget(current)
            self._record(entry, "its delete is finished. The next deploy uploads it if the config has it.")
            return
        # Pulumi may set `pendingReplacement`, which says "deleted to make room", before the delete has ended.
        current = self._swap(current, current.changed(pendingReplacement=None))
        if entry.kind in _KINDS_REPAIRED_BY_UPDATE and not current.is_replaced:
            self._mark_unfinished(current)
        if entry.kind == "PoolDrain":
            # The drain may have taken its pool's nodes away. An update of PoolReady brings them back.
            for other in self.entries:
                if other.kind == "PoolReady" and other.outputs.get("token") == entry.id:
                    self._mark_unfinished(other)
        self._record(entry, "it stays in the state if it still exists. The next deploy removes or repairs it.")

    def _entry_being_deleted(self, deleted: Entry) -> Entry | None:
        """Finds the state's entry for a resource that was being deleted.

        A replaced resource shares its URN with its successor, and may share its id too.
        """
        for entry in self.entries:
            if entry.urn == deleted.urn and entry.id == deleted.id and entry.is_replaced == deleted.is_replaced:
                return entry
        return None

    def _adopt(self, entry: Entry, resource_id: str) -> Entry:
        """Adds the resource of a pending create to the state. Its inputs stand in for its outputs until the refresh."""
        outputs = dict(entry.inputs)
        if entry.token:
            # These keys are azure-native's own records, and no properties of the resource.
            outputs = {key: value for key, value in outputs.items() if not key.startswith("__")}
        adopted = entry.changed(id=resource_id, outputs=outputs)
        # An entry must come after all that it depends on, and before all that depend on its URN. Just before its
        # predecessor it does both, since what the interrupted deploy registered comes before all older entries.
        urns = [other.urn for other in self.entries]
        position = urns.index(entry.urn) if entry.urn in urns else len(urns)
        self.entries.insert(position, adopted)
        # A predecessor that was deleted to make room has now got its successor, and leaves the state.
        self.entries = [other for other in self.entries if not (other.urn == entry.urn and other.awaits_replacement)]
        return adopted

    def _mark_unfinished(self, entry: Entry) -> None:
        """Leaves the entry as its provider would after a failed update, so that the next deploy updates it."""
        if entry.kind:
            outputs = {**entry.outputs, "drift": UPDATE_FAILED}
            if entry.kind == "Secret":
                # Azure does not show a secret's value. Without one in the state, the next update sends it.
                outputs.pop("value", None)
            self._swap(entry, entry.changed(outputs=outputs))
        if _may_update(entry):
            self.reminders.append(Reminder(entry.urn, entry.id, is_unfinished=True))

    def _forget(self, entry: Entry) -> None:
        """Removes an entry from the state, and the dependencies on it.

        Pulumi refuses a state in which a resource depends on a URN that the state lacks.
        """
        self.entries = [other for other in self.entries if other != entry]
        if not any(other.urn == entry.urn for other in self.entries):
            self.entries = [_without_dependency(other, entry.urn) for other in self.entries]

    def _swap(self, old: Entry, new: Entry) -> Entry:
        self.entries = [new if entry == old else entry for entry in self.entries]
        return new

    def _current_entry(self, urn: str) -> Entry | None:
        """Returns the entry of this URN that is in use, as opposed to one that is replaced or already deleted."""
        for entry in self.entries:
            if entry.urn == urn and not entry.is_replaced and not entry.awaits_replacement:
                return entry
        return None

    def _entry_with_id(self, resource_id: str, token_or_kind: str | None) -> Entry | None:
        """Returns the entry that stands for this resource, under whatever logical name."""
        for entry in self.entries:
            is_same = token_or_kind in (entry.token, entry.kind) and entry.id.lower() == resource_id.lower()
            if is_same and not entry.awaits_replacement:
                return entry
        return None

    def _record(self, entry: Entry, text: str, *, needs_a_person: bool = False) -> None:
        self.steps.append(Step(entry, text, needs_a_person))


def _may_update(entry: Entry) -> bool:
    """Tells whether azure-native may be left to update a resource.

    azure-native updates a pool by sending all of it again, which Azure may refuse and which would reset its size.
    """
    return entry.token != "batch:Pool"


def _merged_tags(new_tags: Body, old_tags: Body) -> Body:
    """Returns the old tags, together with the new ones whose names they lack.

    Tags that are encrypted as a whole cannot be merged, and the old ones then stay.
    """
    if is_secret(new_tags) or is_secret(old_tags):
        return old_tags
    return {**new_tags, **old_tags}


def _dynamic_id(entry: Entry) -> str | None:
    """Returns the id that the create of a dynamic resource would have returned.

    It is None for a kind that makes nothing of its own in Azure, and so can simply be created again.
    """
    inputs = entry.inputs
    if entry.kind in _ID_INPUT_BY_KIND:
        return str(inputs[_ID_INPUT_BY_KIND[entry.kind]])
    if entry.kind == "UploadedFile":
        return str(inputs["name"])
    if entry.kind == "ApplicationPackage":
        return f"{inputs['parentId']}/versions/{inputs['name']}"
    # With any other duty, the resource only checks or records a role that someone else assigns.
    if entry.kind == "RoleAssignment" and inputs["duty"] == "assign":
        return NeededRole.read(inputs).assignment_id(inputs["owner"])
    if entry.kind == "Secret":
        return f"{inputs['vaultId']}/secrets/{inputs['secretName']}"
    return None


def _without_dependency(entry: Entry, urn: str) -> Entry:
    """Returns an entry that no longer depends on a URN.

    Pulumi lists a resource's dependencies twice: all together, and by the property that has them.
    """

    def without_urn(urns: list[str] | None) -> list[str]:
        return [other for other in urns or [] if other != urn]

    dependencies = entry.fields.get("dependencies") or []
    by_property = entry.fields.get("propertyDependencies") or {}
    depends_on_urn = urn in dependencies or any(urn in (urns or []) for urns in by_property.values())
    if not depends_on_urn:
        return entry
    return entry.changed(
        dependencies=without_urn(dependencies),
        propertyDependencies={name: without_urn(urns) for name, urns in by_property.items()},
    )
