import pytest

from batchyard.errors import BatchyardError
from batchyard.sandbox.stack_file import for_sandbox

SOURCE = """\ufeffsecretsprovider: azurekeyvault://vault/keys/key
encryptedkey: abc
environment: [azure/prod]
config:
  azure-native:location: westeurope
  azure-native:clientSecret: {secure: AAA}
  batchyard:secrets:
    key: {secure: BBB}
  batchyard:pools:
    a: &pool {version: 22.10, mode: 0750, flag: no, timeout: 1:30:00, env: {A: {secret: key}, B: {secret: new}}}
    b: *pool
""".replace("\n", "\r\n")


def test_values_stay_as_typed_and_credentials_stay_behind(tmp_path):
    (tmp_path / "a.yaml").write_bytes(SOURCE.encode())
    config = for_sandbox(tmp_path / "a.yaml", None)
    assert "{version: 22.10, mode: 0750, flag: no, timeout: 1:30:00, " in config.text
    assert not any(word in config.text for word in ("vault", "encryptedkey", "azure/prod", "AAA", "BBB"))
    assert sorted(config.throwaways) == ['batchyard:secrets["key"]', 'batchyard:secrets["new"]']


def test_the_sandboxs_own_secrets_are_kept(tmp_path):
    (tmp_path / "a.yaml").write_bytes(SOURCE.encode())
    (tmp_path / "old.yaml").write_text("encryptionsalt: SALT\nconfig:\n  batchyard:secrets: {key: {secure: CCC}}\n")
    config = for_sandbox(tmp_path / "a.yaml", tmp_path / "old.yaml")
    assert "SALT" in config.text and "CCC" in config.text
    assert list(config.throwaways) == ['batchyard:secrets["new"]']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"config: [", r"Line \d: This is not valid YAML"),
        (b"pools: {}", "top-level `config:`"),
        (b"\xff\x00", "not UTF-8"),
    ],
)
def test_an_unusable_file_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(BatchyardError, match=message):
        for_sandbox(tmp_path / "a.yaml", None)


@pytest.mark.parametrize("key", ["value", "default"])
def test_a_setting_of_the_project_is_read_under_either_key(tmp_path, key):
    (tmp_path / "a.yaml").write_text("config: {}\n")
    account = "{deployers: {me: {principalId: abc}}}"
    (tmp_path / "Pulumi.yaml").write_text(f"name: p\nconfig:\n  batchyard:account:\n    {key}: {account}\n")
    assert for_sandbox(tmp_path / "a.yaml", None, tmp_path).deployer == "abc"


def copied(folder, stack, project="{}"):
    (folder / "a.yaml").write_text(f"config: {stack}\n")
    (folder / "Pulumi.yaml").write_text(f"name: p\nconfig: {project}\n")
    return for_sandbox(folder / "a.yaml", None, folder)


ACCOUNT = "{existing: /subscriptions/s/batchAccounts/abc, deployers: {a: {principalId: first}}}"


def test_a_key_of_the_stack_replaces_the_projects_whole_value(tmp_path):
    project = f"{{batchyard:account: {{value: {ACCOUNT}}}, batchyard:pools: {{value: {{a: {{apptainer: true}}}}}}}}"
    config = copied(tmp_path, "{batchyard:account: {autoStorage: true}, batchyard:pools: {}}", project)
    assert (config.deployer, config.subscription, config.needs_apptainer) == (None, None, False)


@pytest.mark.parametrize(
    ("account", "deployer"),
    [
        ("{autoStorage: true}", "first"),
        ("{deployers: {b: {principalId: second}}}", "first"),
        ("{deployers: {a: null, b: {principalId: second}}}", "second"),
        ("{deployers: null}", None),
    ],
)
def test_a_section_is_merged_over_its_defaults(tmp_path, account, deployer):
    defaults = f"batchyard:defaults: {{value: {{account: {ACCOUNT}}}}}"
    in_stack = copied(tmp_path, f"{{batchyard:account: {account}}}", f"{{{defaults}}}")
    in_project = copied(tmp_path, "{}", f"{{{defaults}, batchyard:account: {{value: {account}}}}}")
    assert (in_stack.deployer, in_stack.subscription) == (deployer, "s")
    assert (in_project.deployer, in_project.subscription) == (deployer, "s")


def test_an_encrypted_default_is_replaced_where_it_is_written(tmp_path):
    config = copied(tmp_path, "{batchyard:defaults: {tags: {a: {secure: AAA}}, pools: {a: {env: {A: {secret: b}}}}}}")
    assert sorted(config.throwaways) == ['batchyard:defaults["tags"]["a"]', 'batchyard:secrets["b"]']
