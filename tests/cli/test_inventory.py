"""`provision inventory` against the real `ansible-inventory`."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from provision.inventory.ansible.limit import hosts_matching
from provision.inventory.ansible.load import load_inventory
from provision.model.errors import Place
from tests.inventory.samples import INI, YAML
from tests.project import BIN, CHECKOUT


def real_inventories():
    """Return the shipped inventories, and those in the folder that MORE_INVENTORIES names, such as a lab's own."""
    paths = sorted(CHECKOUT.glob("inventories/*.yaml"))
    if folder := os.environ.get("MORE_INVENTORIES"):
        paths += sorted(Path(folder).resolve().iterdir())
    return paths


def listed_by_ansible(lab, path, *arguments):
    environment = lab.env | {"ANSIBLE_HOME": str(lab.folder / "ansible"), "LC_ALL": "C.UTF-8"}
    command = [BIN / "ansible-inventory", "-i", path, *arguments, "--list"]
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


SCRIPT = """#!/bin/sh
[ "$1" = --host ] && exec echo '{"rack": "r-1"}'
echo '{"dynamic": {"hosts": ["d1", "n2"], "vars": {"a": "script"}, "children": ["spare"]}, "spare": ["d2"]}'
"""
CONSTRUCTED = """
plugin: ansible.builtin.constructed
compose: {double: cards * 2, broken: nope.x}
groups: {big-ones: cards > 2, late: "'gpus' in group_names and double == 2"}
keyed_groups:
  - {key: rack, prefix: rack, parent_group: racks}
  - {key: labels, separator: "", default_value: none}
  - {key: kinds}
"""


def test_several_sources_and_the_playbooks_folder_agree_with_ansible(lab):
    lab.write(
        "site/10-hosts", "[gpus]\nn1 cards=1 kinds=\"['x', 'y']\"\nn2 cards=8 labels=\"{'os': 'noble', 'k': ''}\"\n"
    )
    lab.write("site/20-more/groups.yml", {"lab": {"children": {"gpus": None}, "vars": {"a": "file", "b": "file"}}})
    lab.write("site/30-script", SCRIPT).chmod(0o755)
    lab.write("site/40-constructed.yml", CONSTRUCTED)
    lab.write("site/README.md", "not an inventory")
    lab.write("extra/hosts.ini", "[outer:children]\nlab\n")
    chance = random.Random(1)
    for folder in ("site", "extra", "plays"):
        for name in ("group_vars/all", "group_vars/lab", "group_vars/gpus", "group_vars/outer", "host_vars/n1"):
            lab.write(f"{folder}/{name}.yml", dict.fromkeys(chance.sample("abcdefghij", 3), f"{folder}/{name}"))

    arguments = ["-i", "extra/hosts.ini", "-i", "solo,other:2222", "--playbook-dir", "plays"]
    ours = lab.run("inventory", "--json", "-i", "site", *arguments, inventory=None).json
    assert ours == listed_by_ansible(lab, "site", *arguments)


PATTERNS = [
    *(
        "all",
        "*",
        "lab",
        "cpus:gpus",
        "lab,!n2",
        "!gpus",
        "lab:&odd",
        "n*",
        "~(n|c)[13]",
        "*pus",
        "gpus[0]",
        "lab[1:2]",
    ),
    *(
        "gpus[-1]",
        "gpus[1:]",
        "n*[0]",
        "nope",
        "gpus:!nope",
        "gpus:&nope",
        "localhost",
        "ungrouped",
        "n3 n1",
        "n2,gpus",
    ),
]
HOSTS_OF_PATTERNS = """
import json, sys
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader()
inventory = InventoryManager(DataLoader(), ["hosts"])
print(json.dumps({pattern: [host.name for host in inventory.get_hosts(pattern)] for pattern in sys.argv[1:]}))
"""


def test_a_plays_hosts_are_ansibles_in_its_order(lab):
    path = lab.write("hosts", "[odd]\nn3\nc1\nn1\n[gpus]\nn[1:3]\n[cpus]\nc1\n[lab:children]\ncpus\ngpus\n[all]\nz\n")
    environment = lab.env | {"ANSIBLE_HOME": str(lab.folder / "ansible"), "LC_ALL": "C.UTF-8"}
    command = [BIN / "python", "-c", HOSTS_OF_PATTERNS, *PATTERNS]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True, env=environment)
    inventory = load_inventory(path)
    ours = {pattern: hosts_matching(inventory, pattern, Place("site.yml")) for pattern in PATTERNS}
    assert ours == json.loads(done.stdout)
