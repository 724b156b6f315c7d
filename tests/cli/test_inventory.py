"""`provision inventory` against the real `ansible-inventory`."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.inventory.samples import INI, YAML
from tests.project import BIN, CHECKOUT


def real_inventories():
    """Return the shipped inventories, and those in the folder that MORE_INVENTORIES names, such as a lab's own."""
    paths = sorted(CHECKOUT.glob("inventories/*.yaml"))
    if folder := os.environ.get("MORE_INVENTORIES"):
        paths += sorted(Path(folder).resolve().iterdir())
    return paths


def listed_by_ansible(lab, path):
    environment = lab.env | {"ANSIBLE_HOME": str(lab.folder / "ansible"), "LC_ALL": "C.UTF-8"}
    command = [BIN / "ansible-inventory", "-i", path, "--list"]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True, env=environment)
    listing = json.loads(done.stdout)
    listing["_meta"].pop("profile", None)
    return listing


def assert_agrees(lab, path):
    assert lab.run("inventory", "--json", inventory=path).json == listed_by_ansible(lab, path)


@pytest.mark.parametrize(
    ("name", "text"),
    [("hosts.yaml", YAML), ("hosts.ini", INI), ("hosts", INI), ("hosts", YAML)],
    ids=["yaml", "ini", "ini with no suffix", "yaml with no suffix"],
)
def test_formats_agree_with_ansible(lab, name, text):
    assert_agrees(lab, lab.write(name, text))


@pytest.mark.parametrize("path", real_inventories(), ids=lambda path: path.name)
def test_real_inventories_agree_with_ansible(lab, path):
    assert_agrees(lab, path)


def some_variables(chance, source):
    """Return two of six variables. Their value says where they were set, so that the listing shows which place won."""
    return dict.fromkeys(chance.sample("abcdef", 2), source)


def some_group(chance, name, hosts, possible_children):
    members = {}
    for host in chance.sample(hosts, 2):
        has_variables = chance.random() < 0.2
        members[host] = some_variables(chance, host) if has_variables else None
    child_count = min(len(possible_children), chance.randrange(3))
    return {
        "hosts": members,
        "children": dict.fromkeys(chance.sample(possible_children, child_count)),
        "vars": some_variables(chance, name) | {"ansible_group_priority": chance.randrange(3)},
    }


@pytest.mark.parametrize("seed", range(6))
def test_precedence_agrees_with_ansible(lab, seed):
    chance = random.Random(seed)
    hosts = [f"h{number}" for number in range(8)]
    groups = [f"g{number}" for number in range(7)]
    chance.shuffle(groups)

    document = {"all": {"vars": some_variables(chance, "all")}}
    for index, group in enumerate(groups):
        document[group] = some_group(chance, group, hosts, possible_children=groups[:index])
    for group in chance.sample(["all", *groups], 3):
        path = chance.choice([f"group_vars/{group}.yml", f"group_vars/{group}/x.yaml"])
        lab.write(path, some_variables(chance, f"{group} file"))
    lab.write(f"host_vars/{chance.choice(hosts)}", some_variables(chance, "host file"))
    assert_agrees(lab, lab.write("hosts.yaml", document))
