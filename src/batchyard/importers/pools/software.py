"""Imports what a pool's nodes install: container images, VM extensions and application packages.

The twin is the new pool's config. Each `to_…` call reads a property of the old pool, and reports it as mapped to the
config key that it is given. `changed` reports a property with a note, and does nothing if the old pool lacks it.
"""

from typing import Any

from batchyard.importers.config import Config, present, slug, unique
from batchyard.importers.pools.draft import Twin
from batchyard.importers.pools.inventory import REGISTRIES
from batchyard.importers.pools.source import Node
from batchyard.spec.resource_ids import name_of
from batchyard.spec.values import FILL_IN


def add_containers(twin: Twin) -> None:
    source = twin.machine["containerConfiguration"]
    # Even an empty map makes this a container pool, so it is not enough to ask whether `source` holds anything.
    if source.kind != "map":
        return
    # This reports `DockerCompatible` as mapped, and leaves any other type to be reported as left out.
    source["type"].to_choice("containers", {"DockerCompatible": True})
    twin.config["containers"] = present(images=source["containerImageNames"].to_texts("containers.images"))
    for registry in source["containerRegistries"].items:
        add_registry(twin, registry)


def add_registry(twin: Twin, source: Node) -> None:
    """Has the pool sign in to a registry. Pools that do so in the same way share an entry, and its secret."""
    server = source["registryServer"].to_text("registries") or "docker.io"
    server = server.lower().removeprefix("https://").rstrip("/")
    if server != source["registryServer"].text.lower():
        source["registryServer"].changed("A registry is named by its host alone.")
    entry: Config = {"server": server}
    short_name = server.partition(".")[0]
    if source["userName"]:
        entry["username"] = source["userName"].to_text("registries")
    elif source["identityReference"]:
        twin.report_sign_in(source["identityReference"])
        entry["resourceId"] = twin.id_of(REGISTRIES, short_name, source["registryServer"])
    else:
        source["registryServer"].changed("Nodes pull from it without signing in, which needs no entry.")
        return

    registries = twin.draft.section("registries")
    # An entry that is already there may also hold a password, which this one does not have yet.
    name = next((name for name, other in registries.items() if entry.items() <= other.items()), None)
    if name is None:
        name = unique(slug(short_name), registries)
        registries[name] = entry
        if "username" in entry:
            entry["password"] = twin.secret(source["password"], f"{name}-password")
    else:
        source["password"].changed(f"It is never copied. The registry {name} has a secret for it.")
        # The existing secret stands for this password too, so the user need not be asked to fill it in.
        twin.settled.add(source["password"])
    names = twin.config.setdefault("containers", {}).setdefault("registries", [])
    if name not in names:
        names.append(name)


def add_extensions(twin: Twin) -> None:
    sources = twin.machine["extensions"].items
    # An extension may wait for one that is listed after it, so all are named first.
    names: list[str] = []
    new_names: dict[str, str] = {}
    for source in sources:
        old_name = source["name"].to_text("extensions")
        name = unique(slug(old_name), names)
        names.append(name)
        new_names[old_name.lower()] = name
    extensions: Config = {}
    for source, name in zip(sources, names, strict=True):
        if name != source["name"].text:
            source["name"].changed(f"It is called {name}, which is a valid name.")
        extensions[name] = _extension(twin, source, name, new_names)
    twin.config.update(present(extensions=extensions))


def _extension(twin: Twin, source: Node, name: str, new_names: dict[str, str]) -> Config:
    """Converts one extension. `new_names` has each extension's name in the twin, by its old name in lower case."""
    version = source["typeHandlerVersion"].to_text("extensions")
    if not version:
        twin.ask(source["typeHandlerVersion"], f"Fill in the version of the extension {name}.")
    if not source["autoUpgradeMinorVersion"].to_flag("extensions"):
        source["autoUpgradeMinorVersion"].changed("New nodes get the extension's newest minor version.")
    # Azure's replies hide an extension's protected settings, while a template shows them. Only a reply has these
    # properties.
    is_from_azure = bool(twin.pool.either("eTag", "provisioningState", "allocationState"))
    if is_from_azure and not source["protectedSettings"]:
        note = f"Azure never shows these. If the extension {name} has any, fill them in, with secrets as their values."
        twin.ask(source["protectedSettings"], note)
    after = []
    for other in source["provisionAfterExtensions"].items:
        old_name = other.to_text("extensions")
        other_name = new_names.get(old_name.lower(), slug(old_name))
        after.append(other_name)
        if other_name != other.text:
            other.changed(f"It is called {other_name}, which is a valid name.")
    return present(
        publisher=source["publisher"].to_text("extensions"),
        type=source["type"].to_text("extensions"),
        version=version or FILL_IN,
        automaticUpgrade=source["enableAutomaticUpgrade"].to_flag("extensions"),
        after=after,
        settings=_settings(twin, source["settings"], name),
        protectedSettings=_settings(twin, source["protectedSettings"], name),
    )


def _settings(twin: Twin, source: Node, extension: str) -> Config:
    """Copies a map of an extension's settings. One that a stack file cannot hold is reported, and comes out empty."""
    if not twin.can_write_map(source, [entry.name for entry in source.entries]):
        return {}
    return {entry.name: _setting(twin, entry, extension, entry.name) for entry in source.entries}


def _setting(twin: Twin, source: Node, extension: str, key: str) -> Any:
    """Copies a value of any shape, with a secret in place of each credential. `key` is the setting's name."""
    if source.kind == "map":
        return _settings(twin, source, extension)
    if source.kind == "list":
        return [_setting(twin, item, extension, key) for item in source.children]
    if source.held_credential:
        # A secret's name is cut off if it is too long, so the extension's is shortened to leave room for the key.
        return twin.secret(source, f"{extension[:10]}-{key}")
    source.mapped("extensions")
    return source.value


def add_applications(twin: Twin) -> None:
    """Has the twin use the packages that the account already has, through an override.

    They cannot go under the config's `applications`, since that needs their files.
    """
    source = twin.pool.either("applicationPackages", "applicationPackageReferences")
    if not twin.is_in_the_stacks_account:
        twin.leave_out(source, "The packages are in another account. Declare their files under `applications`.")
        return
    packages = []
    for package in source.items:
        name = name_of(package.either("id", "applicationId").to_text("overrides"))
        package_id = f"{twin.draft.account_id}/applications/{name}"
        if package["id"].text.lower() != package_id.lower():
            package["id"].changed(f"It is the account's application {name}.")
        packages.append(present(id=package_id, version=package["version"].to_text("overrides")))
    if packages:
        twin.override("applicationPackages", packages)
