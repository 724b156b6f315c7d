"""The `apt_source` task."""

import pytest

from tests.simulated.apt import deb_file, serve_files

LIST = "/etc/apt/sources.list.d/lab.list"
KEYRING = "/usr/share/keyrings/lab.gpg"
ENTRY = f"deb [signed-by={KEYRING}] https://lab.test/apt /\n"
ARMOURED_KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\na2V5\n=sum1\n-----END PGP PUBLIC KEY BLOCK-----\n"


def add_source(lab, **arguments):
    lab.box.make_folder("/etc/apt/sources.list.d")
    lab.box.make_folder("/usr/share/keyrings")
    lab.role([{"apt_source": {"filename": "lab", "url": "https://lab.test/apt", "keyring": KEYRING, **arguments}}])


def test_the_key_is_written_in_binary_form(lab, apt, snapshot):
    serve_files(lab.box, {"https://lab.test/key": ARMOURED_KEY})
    add_source(lab, key_url="https://lab.test/key")
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.read(KEYRING) == "key" and lab.box.read(LIST) == ENTRY


def test_a_login_page_is_not_taken_for_a_key(lab, apt, snapshot):
    serve_files(lab.box, {"https://lab.test/key": "<html>Please log in</html>"})
    add_source(lab, key_url="https://lab.test/key")
    assert lab.error() == snapshot


def test_the_plan_knows_the_list_that_a_keyring_package_brings(lab, apt, snapshot):
    package = deb_file("lab-keyring", "1.1", {KEYRING: "key", LIST: ENTRY})
    serve_files(lab.box, {"https://lab.test/keyring.deb": package})
    add_source(lab, keyring_package="https://lab.test/keyring.deb")
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert lab.box.packages["lab-keyring"] == "1.1"


@pytest.mark.parametrize(
    ("name", "text", "is_added"),
    [
        ("own.list", "deb http://me:pw@lab.test/apt/ /\n", False),
        ("own.list", "# deb https://lab.test/apt /\n", True),
        ("own.list", "deb https://lab.test/apt-old /\n", True),
        ("own.sources", "Types: deb\nURIs:\n https://lab.test/apt\nSuites: /\n", False),
        ("own.sources", "Types: deb\nURIs: https://lab.test/apt\nSuites: /\nEnabled: no\n", True),
        ("own.sources", "Types: deb\nURIs: https://lab.test/apt\nSuites: /\nEnabled: false\n", True),
    ],
)
def test_a_repository_that_another_file_enables_is_not_listed_twice(lab, apt, name, text, is_added):
    lab.box.write(f"/etc/apt/sources.list.d/{name}", text)
    add_source(lab)
    assert lab.run("plan", "--json").summaries() == ([LIST] if is_added else [])


def test_arguments_that_would_break_the_line_are_refused(lab, snapshot):
    add_source(lab, filename="../lab")
    assert lab.error(expect=2) == snapshot
