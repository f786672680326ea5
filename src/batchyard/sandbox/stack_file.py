"""This module turns a user's stack file into the sandbox's own, without its credentials and with throwaway secrets."""

import contextlib
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from batchyard.checks.config_size import config_too_large
from batchyard.errors import BatchyardError
from batchyard.sandbox.throwaways import throwaway_pem, throwaway_pfx, throwaway_text
from batchyard.sandbox.yaml_nodes import Entry, NodePath, child_of, entries_of, map_node, maps_in, text_node, text_of
from batchyard.stackfile.job_file import read_job_document
from batchyard.stackfile.pulumi_yaml import YamlProblem, read_document
from batchyard.stackfile.stack_file import StackFile

_SECRETS = "batchyard:secrets"
_DEFAULTS = "batchyard:defaults"
_JOBS = "batchyard:jobs"
_ACCOUNT = "batchyard:account"
_ENCRYPTION_KEYS = ("secretsprovider", "encryptedkey", "encryptionsalt")
_KEYS_THAT_NEED_SSH = ("mpi", "inboundNat")
_NULL_TAG = "tag:yaml.org,2002:null"

_MapAtPath = tuple[NodePath, yaml.MappingNode]


@dataclass(frozen=True)
class SandboxConfig:
    """The text of the sandbox's stack file, and what the sandbox must provide for it."""

    text: str
    throwaways: dict[str, str]
    """These values have yet to be encrypted into the file. Each key is one for `pulumi config set --path`."""
    deployer: str | None
    """If the config lists deployers, the sandbox signs in as this one."""
    subscription: str | None
    """If the config uses an existing account, this is its subscription. Pools can be made in no other."""
    batch_principal: str | None
    """If the config gives the object id of the Batch service, that is its id in the sandbox too."""
    needs_ssh: bool
    """The nodes need OpenSSH, for MPI or for logins."""
    needs_apptainer: bool


@dataclass(frozen=True)
class _Settings:
    """A stack's config as the program gets it."""

    given: yaml.Node
    """These are the stack's own keys, and those of Pulumi.yaml that the stack does not have."""
    defaults: yaml.Node
    """These are the sections of `batchyard:defaults`, under the keys that a stack would use."""

    def get(self, *keys: str) -> yaml.Node | None:
        return child_of(_merged(self.defaults, self.given), *keys)


def _merged(defaults: yaml.Node | None, given: yaml.Node) -> yaml.Node:
    """Merges maps over their defaults, as the program does. A key that is left empty removes its default."""
    if not isinstance(defaults, yaml.MappingNode) or not isinstance(given, yaml.MappingNode):
        return given
    entries = [(key, value) for key, value in entries_of(defaults) if not child_of(given, key.value)]
    for key, value in entries_of(given):
        if value.tag != _NULL_TAG:
            entries.append((key, _merged(child_of(defaults, key.value), value)))
    return map_node(entries)


def for_sandbox(source: Path, previous: Path | None, project: Path | None = None) -> SandboxConfig:
    """Copies a stack's config, leaving behind its credentials, its secrets provider and its encrypted secrets.

    Each secret that the config uses gets a throwaway value. The ones that the sandbox's `previous` file has are kept,
    so that they do not change from one run to the next.

    :param project: The project's folder. Without it, Pulumi.yaml and job files are not searched for secrets.
    """
    config = child_of(_read_stack_file(source), "config")
    assert config is not None
    _require_startable(source, project or source.parent)
    previous_root = _read_stack_file(previous) if previous else None

    kept_secrets = _kept_secrets(config, previous_root)
    config.value = [(key, value) for key, value in config.value if _is_copied(key.value)]
    settings = _settings_of(config, project)
    maps = _all_maps(settings, project)
    throwaways = _throwaways_for_secrets(maps, settings, {name.value for name, _ in kept_secrets})
    throwaways |= _throwaways_for_ciphertexts(config)
    if kept_secrets:
        config.value.append((text_node(_SECRETS), map_node(kept_secrets)))

    # The kept secrets can be decrypted only with the key of the file that they come from.
    encryption = [(key, value) for key, value in entries_of(previous_root) if key.value in _ENCRYPTION_KEYS]
    return SandboxConfig(
        text=text_of(map_node([*encryption, (text_node("config"), config)])),
        throwaways=throwaways,
        deployer=_first_deployer(settings),
        subscription=_subscription_of_existing_account(settings),
        batch_principal=_batch_principal(settings),
        needs_ssh=any(path and path[-1] in _KEYS_THAT_NEED_SSH for path, _ in maps),
        needs_apptainer=any(child_of(node, "apptainer") for _, node in maps),
    )


def _read_stack_file(file: Path) -> yaml.MappingNode:
    try:
        # This holds the file to the limits on size and nesting, which PyYAML does not have.
        read_document(file)
        with file.open("rb") as stream:
            root = yaml.compose(stream, yaml.SafeLoader)
    except YamlProblem as problem:
        raise BatchyardError(f"Cannot read {file}: {problem}") from None
    except yaml.YAMLError as error:
        raise BatchyardError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(root, yaml.MappingNode) or not isinstance(child_of(root, "config"), yaml.MappingNode):
        raise BatchyardError(f"{file} is not a stack config. Put the settings under a top-level `config:` key.")
    return root


def _require_startable(source: Path, project: Path) -> None:
    """Raises if the config is so large that Linux would not start the Pulumi program, which could then say nothing.

    Whatever else is wrong with the files is left for the program to report.
    """
    with contextlib.suppress(YamlProblem):
        finding = next(config_too_large(StackFile.read(source, project)), None)
        if finding and sys.platform == "linux":
            raise BatchyardError(f"{source}: {finding.path}: {finding.message} [{finding.rule}]\n{finding.fix}")


def _is_copied(key: str) -> bool:
    """Tells whether a config key is copied to the sandbox's stack.

    The provider's settings hold credentials and a real subscription, so only its location is copied. The secrets are
    left out, since the sandbox's stack gets its own.
    """
    if key.startswith("azure-native:"):
        return key == "azure-native:location"
    return key != _SECRETS


def _is_encrypted(value: yaml.Node) -> bool:
    return child_of(value, "secure") is not None


def _kept_secrets(config: yaml.Node, previous_root: yaml.Node | None) -> list[Entry]:
    """Returns the secrets that need no new value: those that the sandbox's previous file has encrypted.

    Any that the config has in plain text are kept too, so that the program refuses them as it would on Azure.
    """
    kept = [(name, value) for name, value in entries_of(child_of(config, _SECRETS)) if not _is_encrypted(value)]
    plain_names = {name.value for name, _ in kept}
    for name, value in entries_of(child_of(previous_root, "config", _SECRETS)):
        if name.value not in plain_names and _is_encrypted(value):
            kept.append((name, value))
    return kept


def _settings_of(config: yaml.Node, project: Path | None) -> _Settings:
    project_entries = _config_of_project(project) if project else []
    # In Pulumi, a key of the stack replaces the whole value that Pulumi.yaml has for it.
    inherited = [(key, value) for key, value in project_entries if not child_of(config, key.value)]
    given = map_node(entries_of(config) + inherited)
    sections = entries_of(child_of(given, _DEFAULTS))
    defaults = map_node([(text_node(f"batchyard:{name.value}"), section) for name, section in sections])
    return _Settings(given, defaults)


def _config_of_project(project: Path) -> list[Entry]:
    """Returns the settings in Pulumi.yaml. If that cannot be read there are none, and Pulumi is left to report it."""
    try:
        root = yaml.compose((project / "Pulumi.yaml").read_bytes())
    except (OSError, yaml.YAMLError):
        return []
    # In Pulumi.yaml a setting may be written directly, or under a key `value` or `default`.
    entries = entries_of(child_of(root, "config"))
    return [(key, child_of(setting, "value") or child_of(setting, "default") or setting) for key, setting in entries]


def _all_maps(settings: _Settings, project: Path | None) -> list[_MapAtPath]:
    """Returns every map of the config, of its defaults and of the job files that they name."""
    # The defaults are added separately, so that their paths start with their sections' keys.
    maps = [(path, node) for path, node in maps_in(settings.given) if path[:1] != (_DEFAULTS,)]
    maps.extend(maps_in(settings.defaults))
    if project is None:
        return maps
    for _, job in entries_of(child_of(settings.given, _JOBS)) + entries_of(child_of(settings.defaults, _JOBS)):
        file = child_of(job, "file")
        if file:
            maps += _maps_in_job_file(project / str(file.value))
    return maps


def _maps_in_job_file(file: Path) -> list[_MapAtPath]:
    try:
        # This holds the file to the limits on size and nesting, which PyYAML does not have.
        read_job_document(file)
        # The loader in C is faster, but not every build of PyYAML has it.
        root = yaml.compose(file.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (OSError, ValueError, yaml.YAMLError):
        # The program reports a job file that cannot be read.
        return []
    if root is None:
        return []
    return list(maps_in(root, (_JOBS,)))


def _throwaways_for_secrets(maps: list[_MapAtPath], settings: _Settings, kept_names: set[str]) -> dict[str, str]:
    """Makes a value for each `{secret: NAME}` that has none yet."""
    throwaways = {}
    for path, node in maps:
        # A map with further keys is no reference to a secret.
        if len(node.value) != 1:
            continue
        name = child_of(node, "secret")
        if isinstance(name, yaml.ScalarNode) and name.value not in kept_names:
            throwaways[_config_key((_SECRETS, name.value))] = _throwaway_for(settings, path, name.value)
    return throwaways


def _throwaways_for_ciphertexts(config: yaml.Node) -> dict[str, str]:
    """Makes a value to overwrite each `{secure: ...}` in the copied config, which the sandbox's key cannot decrypt."""
    paths = [path for path, node in maps_in(config) if len(node.value) == 1 and _is_encrypted(node)]
    return {_config_key(path): throwaway_text("value") for path in paths}


def _throwaway_for(settings: _Settings, path: NodePath, secret_name: str) -> str:
    """Makes up a value for a secret.

    A certificate's secret must be a real certificate, encrypted with the throwaway of its password if it has one.
    """
    section = str(path[0])
    key = path[-1]
    if section != "batchyard:certificates" or key not in ("pem", "pfx"):
        return throwaway_text(secret_name)
    certificate_keys = [str(step) for step in path[:-1]]
    password_name = settings.get(*certificate_keys, "password", "secret")
    password = throwaway_text(password_name.value) if password_name else None
    if key == "pem":
        return throwaway_pem(password)
    return throwaway_pfx(password)


def _config_key(path: NodePath) -> str:
    """Writes a path as `pulumi config set --path` takes it, such as `batchyard:secrets["key"]`."""
    subscripts = [f"[{json.dumps(step, ensure_ascii=False)}]" for step in path[1:]]
    return str(path[0]) + "".join(subscripts)


def _first_deployer(settings: _Settings) -> str | None:
    """Returns the principal of the deployer whose name sorts first."""
    deployers = entries_of(settings.get(_ACCOUNT, "deployers"))
    if not deployers:
        return None
    _, deployer = min(deployers, key=lambda entry: entry[0].value)
    principal = child_of(deployer, "principalId")
    if not isinstance(principal, yaml.ScalarNode):
        return None
    return str(principal.value).lower()


def _batch_principal(settings: _Settings) -> str | None:
    principal = settings.get(_ACCOUNT, "batchServiceObjectId")
    return str(principal.value).lower() if isinstance(principal, yaml.ScalarNode) else None


def _subscription_of_existing_account(settings: _Settings) -> str | None:
    account_id = settings.get(_ACCOUNT, "existing")
    if not isinstance(account_id, yaml.ScalarNode):
        return None
    match = re.match("/subscriptions/([^/]+)/", account_id.value)
    return match[1] if match else None
