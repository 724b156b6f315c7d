"""`provision inventory` against the real `ansible-inventory`."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.project import BIN, CHECKOUT

# A folder of further inventories to compare, such as a lab's own.
MORE = sorted(Path(os.environ["MORE_INVENTORIES"]).resolve().iterdir()) if os.environ.get("MORE_INVENTORIES") else []

YAML = """
all:
  vars: {level: all, ratio: 1.50, mode: 0644, answer: yes, nothing: ~, text: "{{ level }}-x"}
  hosts:
    lonely:
    "db.example.test:2222":
    10.0.0.[1:3]:
  children:
    gpus:
      vars: &shared {level: gpus, tools: [a, b]}
      children:
        new:
          hosts:
            node[08:11]: {rack: 2}
            row-[a:c]:
          vars: {<<: *shared, level: new}
        empty:
    zeta:
      hosts: {node08: {own: 1}, "step[0:9:3]": }
      vars: {level: zeta, ansible_group_priority: 0}
    alpha:
      hosts: {step3: }
      vars: {level: alpha}
"""
INI = """
; a comment
loose ansible_host=10.0.0.9 note="two words" number=7 real=1.5 flag=True word=yes  # trailing
[web]
www[01:03].example.test:8022 list="[1, 'b']" padded=007
[db]
db-[a:b]
www01.example.test role=both
[site:children]
web
db
[site:vars]
level = site
quoted = "in quotes"
count=3
mapping={'a': 1}
[web:vars]
level=web
[all:vars]
everyone=1
"""


def assert_agrees(project, path):
    environment = project.env | {"ANSIBLE_HOME": str(project.folder / "ansible"), "LC_ALL": "C.UTF-8"}
    command = [BIN / "ansible-inventory", "-i", path, "--list"]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True, env=environment)
    theirs = json.loads(done.stdout)
    theirs["_meta"].pop("profile", None)
    assert project.run("inventory", "--json", inventory=path).json == theirs


@pytest.mark.parametrize(("name", "text"), [("hosts.yaml", YAML), ("hosts.ini", INI), ("hosts", INI), ("hosts", YAML)])
def test_formats_agree_with_ansible(project, name, text):
    assert_agrees(project, project.write(name, text))


@pytest.mark.parametrize("path", [*sorted(CHECKOUT.glob("inventories/*.yaml")), *MORE], ids=lambda path: path.name)
def test_real_inventories_agree_with_ansible(project, path):
    assert_agrees(project, path)


@pytest.mark.parametrize("seed", range(6))
def test_precedence_agrees_with_ansible(project, seed):
    chance = random.Random(seed)
    groups, hosts = [f"g{number}" for number in range(7)], [f"h{number}" for number in range(8)]
    chance.shuffle(groups)

    def variables(source):
        return dict.fromkeys(chance.sample("abcdef", 2), source)

    document = {"all": {"vars": variables("all")}}
    for index, group in enumerate(groups):
        document[group] = {
            "hosts": {host: variables(host) if chance.random() < 0.2 else None for host in chance.sample(hosts, 2)},
            "children": dict.fromkeys(chance.sample(groups[:index], min(index, chance.randrange(3)))),
            "vars": variables(group) | {"ansible_group_priority": chance.randrange(3)},
        }
    for group in chance.sample(["all", *groups], 3):
        project.write(
            chance.choice([f"group_vars/{group}.yml", f"group_vars/{group}/x.yaml"]), variables(f"{group} file")
        )
    project.write(f"host_vars/{chance.choice(hosts)}", variables("host file"))
    assert_agrees(project, project.write("hosts.yaml", document))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_read_alike_however_they_were_saved(project, encoding, newline):
    files = {
        "hosts.ini": "# 实验室的机器\n[lab]\nws-1 room=三楼\n",
        "group_vars/lab.yaml": "# 版本\nowner: 王 # 负责人\n",
    }
    for name, text in files.items():
        project.write(name, text.replace("\n", newline).encode(encoding))
    listing = project.run("inventory", "--json", inventory="hosts.ini").json
    assert listing["_meta"]["hostvars"] == {"ws-1": {"room": "三楼", "owner": "王"}}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("db", "db-a db-b www01.example.test"),
        ("site:!db", "www02.example.test www03.example.test"),
        ("web,&db", "www01.example.test"),
        ("db-*,loose", "db-a db-b loose"),
        ("~db-[b-z]", "db-b"),
        ("db[0]", "db-a"),
        ("db-[a:b]", "db-a db-b"),
        ("!site", "loose"),
    ],
)
def test_limit(project, pattern, expected):
    listing = project.run("inventory", "--json", "--limit", pattern, inventory=project.write("hosts.ini", INI)).json
    assert sorted(listing["_meta"]["hostvars"]) == expected.split()


def test_a_version_is_listed_as_typed_and_passwords_are_not(project):
    project.write("inventory.yaml", "all:\n  hosts:\n    a: {envs: {x: {python: 3.10}}, ansible_password: hunter2}\n")
    listed = project.run("inventory").out
    assert '"python": 3.10' in listed
    assert "hunter2" not in listed


def test_markup_and_escapes_stay_text(project):
    project.write("inventory.yaml", 'all:\n  hosts:\n    a: {note: "[bold]x[/oops] :smile:", "k\\e[31m": 1}\n')
    listed = project.run("inventory").out
    assert "[bold]x[/oops] :smile:" in listed
    assert "\x1b" not in listed
