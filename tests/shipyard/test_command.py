import json
import subprocess

import pytest
import yaml

from batchyard.errors import BatchyardError
from batchyard.importers.shipyard import import_folder, keys
from batchyard.spec.secret_text import without_credentials
from tests.harness import BATCHYARD
from tests.shipyard.conftest import POOL, TODAY, docker, import_and_check, write_folder


def run(folder, *arguments):
    command = [BATCHYARD, "import", "shipyard", str(folder), *arguments]
    return subprocess.run(command, cwd=folder.parent, capture_output=True, text=True)


def test_the_report_and_an_existing_output(tmp_path):
    folder = write_folder(tmp_path / "in", pool={"vm_sise": "x"}, tasks=[docker()], monitor={"monitoring": {}})
    report = json.loads(run(folder, "--format", "json").stdout)
    assert {tuple(each) for each in report["keys"]} == {("file", "path", "status", "note")}
    (unknown,) = (each for each in report["keys"] if each["path"] == "pool_specification.vm_sise")
    assert unknown["status"] == "unsupported" and "Did you mean vm_size?" in unknown["note"]
    assert report["unreadFiles"] == ["monitor.yaml"]
    (output := tmp_path / "Pulumi.shipyard.yaml").write_text("mine")
    assert "--force" in run(folder).stderr and output.read_text() == "mine"
    assert "files to import" in run(folder, "-o", "in/pool.yaml", "--force").stderr
    assert run(folder, "--force").returncode == 0 and "tools:1" in output.read_text()


def secret_paths(kind):
    return [path for path, key in keys.files()[kind].leaves() if key.kind == "secret"]


def test_no_credential_reaches_the_output_or_the_report(tmp_path):
    credentials = {
        "storage": {"x": {"account": "lab"}},
        "docker_registry": {"x": {"username": "u"}},
        "singularity_registry": {"x": {"username": "u"}},
    }
    for number, path in enumerate(secret_paths("credentials")):
        *steps, last = path.replace("*", "x").split(".")[1:]
        inner = credentials
        for step in steps:
            inner = inner.setdefault(step, {})
        inner[last] = f"planted<{number}>value"
    token = "ghp_" + "planted" * 5
    task = docker(
        f"tool --key planted<3>value --token={token} -pplanted1 'https://me:planted@host/x'",
        environment_variables={
            "DB_PASSWORD": "planted1",
            "COPY": "planted<5>value",
            "PLAIN": "kept",
            "CS": "Uid=sa;Pwd=planted99;",
        },
        resource_files=[
            {"blob_source": "https://lab.blob.core.windows.net/c01/a%20b?sv=1&sig=planted", "file_path": "a"},
            {"blob_source": "https://me:planted@example.org/b", "file_path": "b"},
        ],
    )
    mount = {"fs_spec": "//h/s", "fs_vfstype": "cifs", "fs_mntops": "username=u,password=planted"}
    volumes = {
        "shared_data_volumes": {
            "v": {"volume_driver": "custom_linux_mount", "container_path": "/v", "fstab_entry": mount}
        }
    }
    folder = write_folder(tmp_path / "in", credentials=credentials, tasks=[task], resources={"volumes": volumes})
    text, as_json = run(folder).stdout, run(folder, "--force", "--format", "json").stdout
    result = import_and_check(folder, tmp_path / "out.yaml")
    assert "planted" not in text + as_json + result.text
    assert "pulumi config set --secret --path batchyard:secrets.db_password" in text
    (task,) = result.spec.jobs["j"].tasks.values()
    assert (task.env["PLAIN"], task.inputs[0].blob) == ("kept", "a b")
    assert any(gap.path.endswith("command") and "credential" in gap.note for gap in result.report.gaps)


def test_json_and_files_as_editors_save_them_give_the_same(tmp_path):
    folder = write_folder(tmp_path / "in", tasks=[docker(environment_variables={"N": 1.5, "ON": True})])
    clean = import_folder(folder, tmp_path, TODAY)[0]
    for file in folder.glob("*.yaml"):
        file.with_suffix(".json").write_bytes(
            json.dumps(yaml.safe_load(file.read_text()), indent="\t").replace("\n", "\r\n").encode("utf-8-sig")
        )
        file.unlink()
    assert import_folder(folder, tmp_path, TODAY)[0] == clean


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"jobs": "job_specifications:\n- id: a\n  tasks: [\n"}, r"jobs.yaml:4: This is not valid YAML"),
        (
            {"jobs": "job_specifications:\n- id: a\n  priority: high\n"},
            r"jobs.yaml:3: job_specifications\[0\].priority: This must be a whole",
        ),
        (
            {"jobs": "job_specifications:\n  id: a\n"},
            r"jobs.yaml:1: job_specifications: This must be a list, and is a map",
        ),
        ({"jobs": "job_specifications:\n- priority: 1\n"}, r"jobs.yaml:2: .* id is required"),
        ({"config": "a: *hunter42\n"}, r"config.yaml:1: This alias names no anchor"),
        ({"config": "- a\n"}, r"config.yaml:1: This must be a map"),
        ({"pool": {"node_fill_type": "packed"}}, r"pool.yaml:3: .*Did you mean pack\?"),
        ({"pool": {"resize_timeout": 20}}, r"pool.yaml:3: .*not a duration"),
        ({"pool": {"vm_size": "big"}}, r"pool.yaml:\d+: pool_specification.vm_size: This is not the name"),
    ],
)
def test_bad_input_names_the_file_and_line(tmp_path, files, message):
    with pytest.raises(BatchyardError, match=message):
        import_folder(write_folder(tmp_path / "in", **files), tmp_path, TODAY)


def test_a_missing_or_doubled_pool_file(tmp_path):
    folder = write_folder(tmp_path / "in")
    (folder / "pool.json").write_text(json.dumps({"pool_specification": POOL}))
    assert "both pool" in run(folder).stderr
    for file in folder.glob("pool.*"):
        file.unlink()
    result = run(folder)
    assert result.returncode == 1 and "pool.yaml is missing" in result.stderr and not list(tmp_path.glob("Pulumi*"))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("t --pad_token=PAD --secret=false --use_auth_token=True --password=$P", None),
        ("curl https://u:passw0rd@host/x|tar xz", "curl X|tar xz"),
        ("username=u,password=S3cretPassw0rd,dir_mode=0777", "username=u,password=X,dir_mode=0777"),
        ("t --password 'hunter42' --api-key=aB3dE5fG7hJ9;next", "t --password X --api-key=X;next"),
        ("t --env=API_TOKEN=a8f3k29dk3ls02 --env=A=b", "t --env=API_TOKEN=X --env=A=b"),
        ("t --env=DB_PASSWORD=correcthorse", "t --env=DB_PASSWORD=X"),
        ("t --env=DB_PASSWORD='correcthorse' next", "t --env=DB_PASSWORD=X next"),
        ('CONN="Server=x;Password=correcthorse" t', 'CONN="Server=x;Password=X" t'),
        ("ARGS='-v --password correcthorse' t", "ARGS='-v --password X' t"),
        ("PASSWORD=correct=horse t", "PASSWORD=X t"),
        ('t --env=DB_PASSWORD=$SECRET CONN="Server=x;Password=${P}"', None),
    ],
)
def test_only_the_credential_is_taken_out_of_a_command(text, left):
    assert without_credentials(text, "X") == (left or text)


def test_a_file_that_cannot_be_read_gets_advice_that_fits_a_folder(tmp_path):
    folder = write_folder(tmp_path / "in")
    (folder / "jobs.yaml").mkdir()
    with pytest.raises(BatchyardError, match=r"jobs\.yaml:1: Cannot read this file: .* move it out of the folder\.$"):
        import_folder(folder, tmp_path, TODAY)


@pytest.mark.parametrize("name", ["credentials.yaml", "pool.yaml"])
def test_the_case_of_a_files_name_makes_no_difference(tmp_path, name):
    url = "https://lab.westus2.batch.azure.com/"
    batch = {"account_service_url": url, "resource_group": "contosolab-rg", "account_key": "contosolab"}
    folder = write_folder(tmp_path / "in", credentials={"batch": batch})
    (folder / "config").mkdir()
    (folder / name).rename(folder / name.capitalize())
    assert "/resourceGroups/contosolab-rg/" in import_and_check(folder, tmp_path / "out.yaml").spec.account.existing
