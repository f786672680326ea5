"""The catalogues of sizes and images, held to Azure's own replies and to what version 1 rendered."""

import csv
import json
import re
from pathlib import Path

import pytest

from batchyard.spec import PoolSpec, catalogue, gpus
from batchyard.spec.image import ImageSpec
from tests.harness import shared
from tests.spec.released import facts_digest, pool_hash, pools_digest

ARM_UBUNTU = {"publisher": "canonical", "offer": "ubuntu-24_04-lts", "sku": "server-arm64"}


def size(name):
    return catalogue.vm_sizes()[f"standard_{name}".lower()]


def test_every_size_that_batch_ran_has_its_recorded_facts():
    lines = shared("azure/prices/batch-supported-sizes-2025.jsonl").read_text().splitlines()
    assert len(lines) == 338
    for recorded in map(json.loads, lines):
        known = catalogue.vm_sizes()[recorded["VmSize"].lower()]
        assert known.cores == recorded["VCpusAvailable"], known.name
        assert known.generations == {int(generation[1]) for generation in recorded["HyperVGenerations"]}, known.name
        assert known.max_data_disks == recorded["MaxDataDiskCount"], known.name
        assert known.quota_family.lower() == recorded["VmFamily"].lower(), known.name
        # Slurm drains a node that has less memory than it was told.
        assert 0.98 * recorded["MemoryInGiB"] <= known.memory_gib <= recorded["MemoryInGiB"], known.name


def test_every_priced_size_of_the_general_v6_and_v7_series_is_known():
    with shared("azure/prices/vm-hourly-usd-5-regions-2026-08.csv").open() as file:
        priced = {row["size"] for row in csv.DictReader(file)}
    current = {name for name in priced if re.fullmatch(r"Standard_[DEF]\d+[a-hj-z]*_v[67]", name)}
    assert len(current) > 300
    unknown = {name for name in current if name.lower() not in catalogue.vm_sizes()}
    # These have a price, but no region's list of sizes had them, so their facts are not known.
    unreleased = r"Standard_([DE](248|372)\w+_v7|E\d+bd?s_v6|F(1|72)a[lm]?s_v6)"
    assert {name for name in unknown if not re.fullmatch(unreleased, name)} == set()


def test_every_size_of_a_recorded_pool_is_known():
    texts = [file.read_text() for file in shared("azure/pools").rglob("*.json")]
    used = {name.lower() for text in texts for name in re.findall(r'(?i)"vmSize": "(standard_\w+)"', text)}
    assert len(used) > 5
    assert used - catalogue.vm_sizes().keys() == set()


def test_a_family_is_spelt_as_a_batch_account_spells_it():
    account = shared("azure/pools/accounts/cli-general-arm.json").read_text()
    spellings = {name.lower(): name for name in re.findall(r'"name": "([^"]+Family)"', account)}
    families = {known.quota_family for known in catalogue.vm_sizes().values()}
    on_the_account = {family for family in families if family.lower() in spellings}
    assert len(on_the_account) > 50 and "" not in families
    assert on_the_account <= set(spellings.values())


@pytest.mark.parametrize(
    ("name", "cores", "generations", "premium", "architecture", "disks", "gpu"),
    [
        ("F4s", 4, {1, 2}, True, "x64", 16, ""),
        ("D2d_v5", 2, {1, 2}, False, "x64", 4, ""),
        ("M64", 64, {1, 2}, True, "x64", 64, ""),
        ("D4pds_v6", 4, {2}, True, "arm64", 12, ""),
        ("D8ads_v7", 8, {2}, True, "x64", 26, ""),
        ("E20ds_v7", 20, {2}, True, "x64", 48, ""),
        ("F1amds_v7", 1, {2}, True, "x64", 10, ""),
        ("HB368-48rs_v5", 48, {2}, True, "x64", 32, ""),
        ("NV4ads_V710_v5", 4, {2}, True, "x64", 2, "V710"),
        ("ND128isr_GB300_v6", 128, {2}, True, "arm64", 16, "GB300"),
    ],
)
def test_a_size_has_its_published_facts(name, cores, generations, premium, architecture, disks, gpu):
    known = size(name)
    assert (known.cores, known.generations, known.premium_storage) == (cores, generations, premium)
    assert (known.architecture, known.max_data_disks, known.gpu_model) == (architecture, disks, gpu)


def test_the_catalogue_agrees_with_what_a_pool_reads_from_a_sizes_name():
    for known in catalogue.vm_sizes().values():
        pool = PoolSpec.model_validate({"vmSize": known.name})
        assert pool.size is known
        assert pool.has_gpus == bool(known.gpus) == bool(known.gpu_model), known.name
        assert pool.has_amd_gpus == (known.gpu_model in gpus.AMD_MODELS), known.name


def test_every_image_that_batch_listed_has_its_recorded_facts():
    with shared("azure/supported-images-2025-10-29.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["publisher"] != "xilinx"]
    for row in rows:
        known = catalogue.images()[row["publisher"], row["offer"], row["sku"]]
        assert known.is_listed and known.node_agent == row["nodeAgent"]
        assert known.containers == ("DockerCompatible" in row["capabilities"])
        assert (known.generation == 2) == ("Generation2VMImage" in row["capabilities"])


@pytest.mark.parametrize(
    ("offer", "sku", "agent"),
    [
        ("ubuntu-24_04-lts", "server-arm64", "batch.node.ubuntu 24.04-arm64"),
        ("ubuntu-24_04-lts", "minimal-arm64", "batch.node.ubuntu 24.04-arm64"),
        ("ubuntu-24_04-lts", "minimal", "batch.node.ubuntu 24.04"),
    ],
)
def test_an_arm_image_gets_the_arm_agent(offer, sku, agent):
    assert ImageSpec(publisher="canonical", offer=offer, sku=sku).agent == agent


def released():
    with Path(__file__).with_name("released_sizes.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_pool_of_any_size_keeps_the_hash_that_version_1_gave_it():
    assert len(released()) == 1291
    assert [row["size"] for row in released() if pools_digest(row["size"]) != row["pools"]] == []


def test_slots_and_slurms_hardware_stay_as_in_version_1_unless_they_were_wrong():
    changed = [row["size"] for row in released() if row["facts"] and facts_digest(row["size"]) != row["facts"]]
    # Version 1 told Slurm of more memory than this size has, so that Slurm would have drained its nodes.
    assert changed == ["Standard_ND96amsr_A100_v4"]


def test_an_arm_pool_rolls_only_if_it_left_its_agent_to_batchyard():
    in_version_1 = "98b7b9c2"
    assert pool_hash(vmSize="Standard_D4pds_v6", image=ARM_UBUNTU) != in_version_1
    with_old_agent = {**ARM_UBUNTU, "nodeAgent": "batch.node.ubuntu 24.04"}
    assert pool_hash(vmSize="Standard_D4pds_v6", image=with_old_agent) == in_version_1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("D2_v2", "D2ds_v4"),
        ("E8_v3", "E8ds_v4"),
        ("NC6", "NC8as_T4_v3"),
        ("NC24r", "ND96asr_v4"),
        ("H16r", "HB120rs_v3"),
    ],
)
def test_a_successor_is_of_a_family_with_quota_or_has_a_gpu_that_the_default_image_runs(old, new):
    assert catalogue.successor(size(old)) is size(new)


def test_a_size_with_an_fpga_has_no_successor():
    assert catalogue.successor(size("NP10s")) is None


def test_an_image_whose_support_ends_has_a_successor_of_the_same_system():
    # Without one, the checks would advise Ubuntu even to a Windows pool.
    for names, image in catalogue.images().items():
        if image.end_of_life or image.node_agent.removeprefix("batch.node.") in catalogue.AGENT_ENDS:
            assert image.successor, names
            assert ("windows" in ImageSpec.named(image.successor).agent) == ("windows" in image.node_agent), names
