"""What `capture --update` adds reaches one host, and leaves the rest of the user's files as they were."""

import codecs

import pytest

from provision.inventory.additions import Addition, with_additions
from provision.inventory.ansible.load import load_inventory
from provision.inventory.edited_files import InventoryEdits
from provision.model.errors import InputError

SIX = Addition(("envs", "work", "pip"), "six", is_item=True)
NEW_ENV = Addition(("envs", "new"), {"python": "3.10"})


@pytest.mark.parametrize(
    ("before", "addition", "after"),
    [
        ("envs: {work: {pip: [a]}}  # mine\n", SIX, "envs: {work: {pip: [a, six]}}  # mine\n"),
        ("envs: {work: {pip: [a,]}}\n", SIX, "envs: {work: {pip: [a, six,]}}\n"),
        ("envs: {work: {pip: []}}", SIX, "envs: {work: {pip: [six]}}\n"),
        ("envs: {work: {python: 3.10}}\n", SIX, "envs: {work: {python: 3.10, pip: [six]}}\n"),
        ("envs:\n  work:\n    pip: a  # one\n", SIX, "envs:\n  work:\n    pip: [a, six]  # one\n"),
        ("envs:\n  work:  # empty\nb: 1\n", SIX, "envs:\n  work: {pip: [six]}  # empty\nb: 1\n"),
        (
            "envs:\n  work:\n    pip:\n    - a  # é\n\n# next\nb: 1\n",
            SIX,
            "envs:\n  work:\n    pip:\n    - a  # é\n    - six\n\n# next\nb: 1\n",
        ),
        (
            "envs:\n    work:\n        note: |\n            text\nb: 1\n",
            NEW_ENV,
            "envs:\n    work:\n        note: |\n            text\n    new: {python: 3.10}\nb: 1\n",
        ),
        ("# nothing yet\n", NEW_ENV, "# nothing yet\nenvs:\n  new: {python: 3.10}\n"),
        ("a: 1\n", Addition(("b",), "{{ x }}"), "a: 1\nb: !unsafe '{{ x }}'\n"),
        ("base: &base {pip: [a]}\nenvs: {work: *base}\n", SIX, None),
        ("envs: '{{ common }}'\n", SIX, None),
    ],
)
def test_an_addition_changes_nothing_else(before, addition, after):
    assert with_additions(before, [addition]) == after


def add_six(folder, name="lab.yaml"):
    edits = InventoryEdits(load_inventory(folder / name))
    edits.add("a", "envs", [SIX])
    edits.add("a", "packages_apt", [Addition(("packages_apt",), "tree", is_item=True)])
    edits.save()
    inventory = load_inventory(folder / name)
    return {host: dict(inventory.variables(host)) for host in inventory.hosts}


ENVS = "envs: {work: {pip: [x]}}"
AS_BEFORE = {"envs": {"work": {"pip": ["x"]}}}
ADDED = {"envs": {"work": {"pip": ["x", "six"]}}, "packages_apt": ["tree"]}


@pytest.mark.parametrize(
    ("name", "files", "is_in_place"),
    [
        ("lab.yaml", {"lab.yaml": f"one:\n  hosts: {{a: }}\n  vars:\n    {ENVS}\n"}, True),
        ("lab.yaml", {"lab.yaml": f"all:\n  hosts: {{a: , b: }}\n  vars:\n    {ENVS}\n"}, False),
        ("lab.yaml", {"lab.yaml": f"all:\n  hosts:\n    '[a:b]':\n      {ENVS}\n"}, False),
        ("lab.ini", {"lab.ini": "a\nb\n", "group_vars/all.yml": ENVS}, False),
        ("lab.ini", {"lab.ini": "a\n", "host_vars/a.yml": ENVS}, False),
        ("lab.ini", {"lab.ini": "a\n", "host_vars/a/envs.yml": ENVS}, False),
        ("lab.json", {"lab.json": '{"all": {"hosts": {"a": {"envs": {"work": {"pip": ["x"]}}}}}}'}, False),
    ],
)
def test_only_the_one_host_gets_it(tmp_path, monkeypatch, name, files, is_in_place):
    monkeypatch.chdir(tmp_path)
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / path).write_text(text)
    variables = add_six(tmp_path, name)
    assert variables.pop("a") == ADDED and all(other == AS_BEFORE for other in variables.values())
    assert ((tmp_path / name).read_text() != files[name]) == is_in_place


def test_a_file_keeps_its_byte_order_mark_and_line_ends(tmp_path):
    path = tmp_path / "lab.yaml"
    path.write_bytes(codecs.BOM_UTF8 + f"all:\r\n  hosts: {{a: }}\r\n  vars:\r\n    {ENVS}\r\n".encode())
    assert add_six(tmp_path) == {"a": ADDED}
    saved = path.read_bytes()
    assert saved.startswith(codecs.BOM_UTF8) and saved.count(b"\n") == saved.count(b"\r\n") == 5


def test_an_edit_that_is_made_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "lab.yaml"
    path.write_text(f"all:\n  hosts: {{a: }}\n  vars:\n    {ENVS}\n")
    edits = InventoryEdits(load_inventory(path))
    edits.add("a", "envs", [SIX])
    path.write_text("# mine\n")
    with pytest.raises(InputError, match="has changed since it was read"):
        edits.save()
    assert path.read_text() == "# mine\n"


def test_a_value_from_a_private_file_stays_private(tmp_path):
    path = tmp_path / "lab.yaml"
    path.write_text(f"all:\n  hosts: {{a: , b: }}\n  vars:\n    {ENVS}\n")
    path.chmod(0o600)
    add_six(tmp_path)
    assert (tmp_path / "host_vars/a.yaml").stat().st_mode & 0o777 == 0o600
