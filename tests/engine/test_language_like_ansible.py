"""Playbooks that only steer and print give the same messages here as under the real ansible-playbook.

Their tasks all run on the controller, so Ansible connects to nothing.
"""

import os
import random
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.project import BIN

HOSTS = ("box", "two", "three")
CASES = Path(__file__).parent / "playbooks"


def under_ansible(lab, *arguments):
    """Return each host's messages, and the hosts that failed."""
    environment = os.environ | {"ANSIBLE_HOME": str(lab.folder / "ansible"), "LC_ALL": "C.UTF-8"}
    environment |= {"ANSIBLE_CALLBACK_PLUGINS": str(CASES / "callback"), "ANSIBLE_STDOUT_CALLBACK": "messages"}
    command = [BIN / "ansible-playbook", "-i", "inventory.yaml", "site.yml", *arguments]
    done = subprocess.run(command, cwd=lab.folder, env=environment, input="", capture_output=True, text=True)
    assert done.returncode in (0, 2), done.stdout + done.stderr
    messages = {host: [] for host in HOSTS}
    for host, message in re.findall(r"(?m)^SAID (\S+) (.*)$", done.stdout):
        messages[host].append(message)
    return messages, set(re.findall(r"(?m)^FAILED (\S+)$", done.stdout))


def under_provision(lab, *arguments):
    result = lab.run("plan", "-i", "inventory.yaml", "--json", "-f", "2", *arguments, inventory="site.yml", expect=None)
    assert "hosts" in result.json, result.err
    messages = {host: [] for host in HOSTS}
    for host, report in result.json["hosts"].items():
        messages[host] = [message.partition("say ")[2] for message in report["messages"] if "say " in message]
    return messages, {host for host, report in result.json["hosts"].items() if report["status"] == "failed"}


@pytest.fixture
def fleet(lab):
    for name in HOSTS[1:]:
        lab.add_host(name)
    groups = {"head": {"hosts": {"box": None}}, "nodes": {"hosts": {"two": None, "three": None}}}
    lab.write("inventory.yaml", {"all": {"children": groups}})
    return lab


def unpack(lab, case):
    """Write the files of a case, each of which starts with a line `#> PATH`. Return the flags on its first line."""
    first, *parts = re.split(r"(?m)^#> (\S+)\n", case.read_text())
    for name, content in zip(parts[::2], parts[1::2], strict=True):
        lab.write(name, textwrap.dedent(content))
    return re.findall(r"(?m)^# flags: (.*)$", first) or [""]


@pytest.mark.parametrize("case", sorted(CASES.glob("*.txt")), ids=lambda path: path.stem)
def test_the_language(fleet, case):
    for flags in unpack(fleet, case):
        theirs = under_ansible(fleet, *flags.split())
        assert any(theirs[0].values()), flags
        assert under_provision(fleet, *flags.split()) == theirs, flags


PLACES = [
    "defaults",
    "needed_defaults",
    "other_defaults",
    "included_defaults",
    "imported_defaults",
    "inventory_all",
    "inventory_group",
    "inventory_host",
    "inventory_folder_all",
    "inventory_folder_group",
    "inventory_folder_host",
    "playbook_all",
    "playbook_group",
    "playbook_host",
    "play",
    "vars_file",
    "role_vars",
    "needed_vars",
    "other_vars",
    "included_vars",
    "imported_vars",
    "use_vars",
    "use_parameters",
    "need_vars",
    "need_parameters",
    "block",
    "task",
    "include_vars",
    "set_fact",
    "include_tasks",
    "import_tasks",
    "include_role",
    "import_role",
    "import_playbook",
    "apply",
    "extra",
]


def write_with_variables_everywhere(lab, at, names):
    """Write a project in which each place sets some of the variables, and tasks all over it print them."""
    shown = " ".join(f"{name}={{{{ {name} | default('-') }}}}" for name in names)

    def show(where, **keywords):
        return {"debug": {"msg": f"say {where} {shown}"}, **keywords}

    def inside(where):
        return [
            show(where),
            {"block": [show(f"{where}/block"), show(f"{where}/task", vars=at["task"])], "vars": at["block"]},
        ]

    for role in ("needed", "other", "included", "imported"):
        lab.role(inside(role), role, defaults=at[f"{role}_defaults"], vars=at[f"{role}_vars"])
    includes = [
        {"include_tasks": {"file": "more.yml", "apply": {"vars": at["apply"]}}, "vars": at["include_tasks"]},
        {"import_tasks": "more.yml", "vars": at["import_tasks"]},
        {"include_role": {"name": "included"}, "vars": at["include_role"]},
        {"import_role": {"name": "imported"}, "vars": at["import_role"]},
    ]
    setters = [{"include_vars": "later.yml"}, {"set_fact": at["set_fact"] | {"anything": 1}}]
    needs = {"dependencies": [{"role": "needed", "vars": at["need_vars"], **at["need_parameters"]}]}
    tasks = [*inside("main"), *includes, *setters, *inside("main/after"), *includes]
    lab.role(tasks, "main", defaults=at["defaults"], vars=at["role_vars"], meta=needs)
    for folder in ("roles/main/tasks", "."):
        lab.write(f"{folder}/more.yml", inside("more"))
    lab.write("roles/main/vars/later.yml", at["include_vars"] | {"anything": 1})
    lab.write("file.yml", at["vars_file"] | {"anything": 1})

    play = {"hosts": "box", "gather_facts": False, "vars": at["play"], "vars_files": ["file.yml"]}
    play["pre_tasks"] = [*inside("pre"), *includes]
    play["roles"] = [{"role": "main", "vars": at["use_vars"], **at["use_parameters"]}, "other"]
    play["post_tasks"] = inside("post")
    lab.write("inner.yml", [play, {"hosts": "box", "gather_facts": False, "tasks": inside("next play")}])
    lab.write("site.yml", [{"import_playbook": "inner.yml", "vars": at["import_playbook"]}])

    head = {"hosts": {"box": at["inventory_host"]}, "vars": at["inventory_group"]}
    lab.write("lab/hosts.yaml", {"all": {"vars": at["inventory_all"], "children": {"head": head}}})
    lab.write("inventory.yaml", {"all": {"hosts": {"box": None}}})
    for folder, prefix in (("lab", "inventory_folder"), (".", "playbook")):
        lab.write(f"{folder}/group_vars/all.yml", at[f"{prefix}_all"])
        lab.write(f"{folder}/group_vars/head.yml", at[f"{prefix}_group"])
        lab.write(f"{folder}/host_vars/box.yml", at[f"{prefix}_host"])
    lab.write("extra.yml", at["extra"])


def values_in(messages):
    """Return each variable's value at each point, by the point's number and name."""
    values = {}
    for number, message in enumerate(messages["box"]):
        where = message.partition(" v0=")[0]
        for name, value in re.findall(r"(v\d+)=(\S+)", message):
            values[number, where, name] = value
    return values


def test_variable_precedence(lab):
    """Every pair of places is tried, and some larger sets. Each variable's value is the name of the place."""
    generator = random.Random(7)
    sets = [(first, second) for index, first in enumerate(PLACES) for second in PLACES[index:]]
    sets += [generator.sample(PLACES, generator.randint(3, 8)) for _ in range(100)]
    places_of = {f"v{number}": places for number, places in enumerate(sets)}
    at = {place: {name: place for name, places in places_of.items() if place in places} for place in PLACES}
    write_with_variables_everywhere(lab, at, list(places_of))

    flags = ["-i", "lab/hosts.yaml", "-e", "@extra.yml"]
    theirs = values_in(under_ansible(lab, *flags)[0])
    ours = values_in(under_provision(lab, *flags)[0])
    assert len(theirs) > 30_000 and ours.keys() == theirs.keys()
    wrong = {(key[1], theirs[key], ours[key]) for key in theirs if ours[key] != theirs[key]}
    assert not wrong, "where, Ansible's, ours:\n" + "\n".join(map(str, sorted(wrong)[:60]))
