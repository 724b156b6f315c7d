"""What `provision inventory` lists."""

import pytest

from tests.inventory.samples import INI


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_files_read_alike_however_they_were_saved(lab, encoding, newline):
    files = {
        "hosts.ini": "# 实验室的机器\n[lab]\nws-1 room=三楼\n",
        "group_vars/lab.yaml": "# 版本\nowner: 王 # 负责人\n",
    }
    for name, text in files.items():
        lab.write(name, text.replace("\n", newline).encode(encoding))
    listing = lab.run("inventory", "--json", inventory="hosts.ini").json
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
        ("db[-1]", "www01.example.test"),
        ("db[1:]", "db-b www01.example.test"),
        ("db-[a:b]", "db-a db-b"),
        ("!site", "loose"),
    ],
)
def test_limit(lab, pattern, expected):
    lab.write("hosts.ini", INI)
    listing = lab.run("inventory", "--json", "--limit", pattern, inventory="hosts.ini").json
    assert sorted(listing["_meta"]["hostvars"]) == expected.split()


def test_a_version_is_listed_as_typed_and_passwords_are_not(lab):
    lab.write("inventory.yaml", "all:\n  hosts:\n    a: {envs: {x: {python: 3.10}}, ansible_password: hunter2}\n")
    listing = lab.run("inventory").out
    assert '"python": 3.10' in listing
    assert "hunter2" not in listing


def test_markup_and_escapes_stay_text(lab):
    lab.write("inventory.yaml", 'all:\n  hosts:\n    a: {note: "[bold]x[/oops] :smile:", "k\\e[31m": 1}\n')
    listing = lab.run("inventory").out
    assert "[bold]x[/oops] :smile:" in listing
    assert "\x1b" not in listing
