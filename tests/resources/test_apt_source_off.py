"""The `apt_source_off` task."""

import pytest

ONE_LINE = """\
deb https://nvidia.test/repos/x86_64/ /
deb [signed-by=/right.gpg] https://nvidia.test/repos/x86_64/ /
deb https://other.test/apt noble main
"""
STANZAS = """\
Types: deb
Enabled: yes
URIs: https://nvidia.test/repos/x86_64/
Suites: /
Signed-By: /wrong.gpg

Types: deb
URIs: https://nvidia.test/repos/x86_64/
Suites: /
Signed-By: /right.gpg
"""


def disable_in(lab, path):
    lab.role([{"apt_source_off": {"path": path, "url_end": "repos/x86_64", "keyring": "/right.gpg"}}])


@pytest.mark.parametrize(("name", "text"), [("cuda.list", ONE_LINE), ("cuda.sources", STANZAS)], ids=["list", "822"])
def test_only_entries_with_another_key_are_disabled(lab, snapshot, name, text):
    path = f"/etc/apt/sources.list.d/{name}"
    lab.box.write(path, text)
    disable_in(lab, path)
    assert lab.plan() == snapshot
    assert lab.converge().summaries() == [path]


def test_a_missing_file_is_not_made(lab):
    disable_in(lab, "/etc/apt/sources.list")
    assert lab.apply().summaries() == []
