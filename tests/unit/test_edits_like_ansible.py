"""Seeded edits of text files give what Ansible's own modules do."""

import json
import random
import subprocess
import sys

import pytest

from provision.resources.arguments import Origin, convert, declared
from provision.resources.registry import task_class
from tests.real_ansible import collections_folder

# Runs a module on each case, in a process of its own, and prints the files that they leave.
RUN_MODULE = """
import contextlib, importlib, io, json, os, sys
from ansible.module_utils.testing import patch_module_args
module = importlib.import_module(sys.argv[1])
cases, path, texts = json.load(sys.stdin), sys.argv[2], []
for text, arguments in cases:
    with open(path, "w") as file:
        file.write(text)
    with patch_module_args({**arguments, "_ansible_no_log": True}), contextlib.redirect_stdout(io.StringIO()):
        with contextlib.suppress(SystemExit):
            module.main()
    texts.append(open(path, newline="").read() if os.path.exists(path) else "")
print(json.dumps(texts))
"""
CASES = 400


def some_of(chance, **choices):
    return {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.4}


def flags(chance, *names):
    return some_of(chance, **dict.fromkeys(names, (True, False)))


def ini_case(chance, path):
    lines = ["[a]", "[ b ]", "k = 1", "k=2", " k  = 1", "#k = 1", "; k=3", "k", "kk = 1", "j = 1", "", "# note"]
    arguments = {"path": path, "option": "k", **chance.choice([{"value": "1"}, {"value": ""}, {"values": ["2", "1"]}])}
    arguments |= flags(chance, "exclusive", "no_extra_spaces", "ignore_spaces", "modify_inactive_option")
    arguments |= some_of(chance, section=["a", "b", "c"], state=["absent"])
    if chance.random() < 0.2:
        arguments = {"path": path, "section": "a", "option": chance.choice(["k", ""]), "allow_no_value": True}
        arguments |= some_of(chance, state=["absent"])
    elif "section" in arguments:
        arguments |= some_of(chance, section_has_values=[[{"option": "j", "value": "1"}]])
    return lines, arguments


def replace_case(chance, path):
    arguments = {"path": path, "regexp": chance.choice([r"^(a)(x)?", r"b$", r"(\s*)", r"(a)\nb", "^"])}
    new_texts = ["", r"\g<0>\n", *([r"<\1>"] if "(" in arguments["regexp"] else [])]
    return ["a", "ab", "b", "", "start", "end"], arguments | some_of(
        chance, replace=new_texts, after=["start", "b"], before=["end", "(a|b)"]
    )


def block_case(chance, path):
    lines = ["a", "", "b", "# BEGIN ANSIBLE MANAGED BLOCK\nold\n# END ANSIBLE MANAGED BLOCK"]
    arguments = {"path": path, "block": "new", **flags(chance, "prepend_newline", "append_newline")}
    return lines, arguments | chance.choice([{}, {"insertafter": "^a"}, {"insertbefore": "^b"}, {"state": "absent"}])


def cron_case(chance, path):
    lines = ["#Ansible: A\n* * * * * root old", "#Ansible: B\n1 * * * * root job", "* * * * * root job", 'A="1"', "B=2"]
    arguments = {"cron_file": path, "name": "A", "job": "job", "user": "root", **flags(chance, "disabled", "env")}
    timing = chance.choice([{}, {"minute": "1"}, {"special_time": "daily"}])
    return lines, arguments | timing | some_of(chance, state=["absent"])


def our_edit(name, arguments, text):
    task = task_class(name)
    origin = Origin.built_in("root")
    values = {}
    for argument in declared(task):
        if argument.shown_name in arguments:
            values[argument.name] = convert(name, argument, arguments[argument.shown_name], origin.place)
    [resource] = task(origin=origin, **values).expand()
    return resource.edit(text)


@pytest.mark.parametrize(
    ("name", "package", "make_case"),
    [
        ("ini_file", "ansible_collections.community.general.plugins.modules", ini_case),
        ("replace", "ansible.modules", replace_case),
        ("blockinfile", "ansible.modules", block_case),
        ("cron", "ansible.modules", cron_case),
    ],
)
def test_an_edit_leaves_the_same_text(tmp_path, name, package, make_case):
    chance = random.Random(name)
    path = str(tmp_path / "file")
    cases = []
    for _ in range(CASES):
        lines, arguments = make_case(chance, path)
        cases.append(("".join(f"{line}\n" for line in chance.choices(lines, k=chance.randrange(8))), arguments))

    (tmp_path / "crontab").symlink_to("/bin/false")  # Ansible's cron wants one to exist, even for a file
    environment = {"PYTHONPATH": str(collections_folder()), "PATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", RUN_MODULE, f"{package}.{name}", path]
    done = subprocess.run(command, input=json.dumps(cases), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    theirs = json.loads(done.stdout)

    assert sum(text != edited for (text, _), edited in zip(cases, theirs, strict=True)) > CASES / 4
    for (text, arguments), expected in zip(cases, theirs, strict=True):
        assert our_edit(name, arguments, text) == expected, (text, arguments)
