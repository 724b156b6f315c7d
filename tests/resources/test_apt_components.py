"""The `apt_components` task."""

import pytest

ONE_LINE = """\
deb http://deb.debian.org/debian bookworm main contrib # ours
deb http://deb.debian.org/debian trixie main
deb https://other.test/apt bookworm main
"""
STANZAS = """\
Types: deb
URIs: http://security.debian.org/debian-security
Suites: bookworm-security
Components: main

Types: deb
URIs: https://other.test/apt
Suites: bookworm
Components: main
"""


@pytest.mark.parametrize(
    ("name", "text"), [("debian.list", ONE_LINE), ("debian.sources", STANZAS)], ids=["list", "822"]
)
def test_only_debians_entries_for_the_release_get_the_components(lab, apt, snapshot, name, text):
    path = f"/etc/apt/sources.list.d/{name}"
    lab.box.write(path, text)
    lab.role([{"apt_components": {"path": path, "suite": "bookworm", "components": ["contrib", "non-free"]}}])
    assert lab.plan() == snapshot
    assert lab.converge().summaries() == [path]
