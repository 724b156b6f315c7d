"""`apt_key`, `apt_repository` and Debian's versions, where no sandbox host can show them."""

import itertools
import json
import subprocess
from types import SimpleNamespace

import pytest

from provision.resources.apt.keys import armoured_key, keys_in
from provision.resources.apt.versions import is_at_least
from tests.simulated.apt import SimulatedApt
from tests.simulated.web import Web

KEYRING = "/etc/apt/trusted.gpg.d/apt-key.gpg"  # the simulated host has no apt-key


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Real keys from gpg: one that has `expired`, the same once it is `renewed`, and an `other`."""
    home = tmp_path_factory.mktemp("gpg")

    def gpg(*arguments, **options):
        command = ["gpg", "--homedir", home, "--batch", "--passphrase=", *arguments]
        return subprocess.run(command, check=True, capture_output=True, **options).stdout

    def fingerprint_of(name):
        return gpg("--with-colons", "--list-keys", name).decode().split("fpr:::::::::")[1][:40]

    try:
        gpg("--faked-system-time=20200101T000000", "--quick-generate-key", "first", "ed25519", "sign", "1y")
        gpg("--quick-generate-key", "other", "ed25519", "sign", "0")
        expired = gpg("--export", "first")
        gpg("--quick-set-expire", fingerprint_of("first"), "10y")
        yield SimpleNamespace(
            id=fingerprint_of("first"),
            expired=expired,
            renewed=gpg("--export", "first"),
            other=gpg("--export", "other"),
            dearmour=lambda text: gpg("--dearmor", input=text.encode()),
        )
    finally:
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def web(lab):
    SimulatedApt(lab.box)
    return Web(lab.box)


def on_keyserver(key_id):
    return f"https://keyserver.ubuntu.com/pks/lookup?op=get&options=mr&search=0x{key_id}"


def test_gpg_reads_our_armour_and_we_read_its_keys(keys):
    assert keys.dearmour(armoured_key(keys.renewed)) == keys.renewed
    first, _ = keys_in((armoured_key(keys.expired) + armoured_key(keys.other)).encode())
    assert (first.fingerprint, first.has_expired) == (keys.id, True)
    assert keys_in(b"<html>") is None and keys_in(keys.other[:-5]) is None


def test_only_the_key_that_was_asked_for_is_taken_from_a_keyserver_and_only_once(lab, web, keys):
    web.publish(on_keyserver(keys.id), armoured_key(keys.other + keys.renewed))
    lab.role([{"apt_key": {"keyserver": "hkp://keyserver.ubuntu.com:80", "id": keys.id.lower()}}])
    lab.apply()
    assert lab.box.disk.path(KEYRING).read_bytes() == keys.renewed
    web.downloaded.clear()
    lab.assert_converged()
    assert web.downloaded == []


def test_an_expired_key_is_renewed(lab, web, keys):
    lab.box.write(KEYRING, keys.expired + keys.other)
    lab.box.write("/tmp/key.gpg", keys.renewed)
    lab.role([{"apt_key": {"file": "/tmp/key.gpg", "id": keys.id}}])
    lab.converge()
    assert lab.box.disk.path(KEYRING).read_bytes() == keys.renewed + keys.other


@pytest.mark.parametrize(
    ("url", "has_id", "message"),
    [
        ("http://files.test/key", False, "anyone on the way could replace the key"),
        ("http://files.test/key", True, "does not have exactly one key"),
        ("https://files.test/key", True, "the key is not"),
    ],
)
def test_a_key_that_nothing_vouches_for_is_refused(lab, web, keys, url, has_id, message):
    web.publish(url, keys.other)
    lab.role([{"apt_key": {"url": url, "id": keys.id if has_id else None}}])
    assert message in lab.error()


def test_a_ppa_comes_with_its_key_and_goes_again(lab, web, keys):
    page = "https://api.launchpad.net/1.0/~graphics-drivers/+archive/ubuntu/ppa"
    web.publish(page, json.dumps({"signing_key_fingerprint": keys.id}))
    web.publish(on_keyserver(keys.id), armoured_key(keys.renewed))
    lab.role([{"apt_repository": {"repo": "ppa:graphics-drivers"}}])
    lab.converge()
    path = "/etc/apt/sources.list.d/ppa_graphics_drivers_noble.list"
    assert lab.box.read(path) == "deb https://ppa.launchpadcontent.net/graphics-drivers/ppa/ubuntu noble main\n"
    assert lab.box.disk.path(KEYRING).read_bytes() == keys.renewed
    lab.role([{"apt_repository": {"repo": "ppa:graphics-drivers/ppa", "state": "absent"}}])
    lab.converge("--yes")
    assert not lab.box.has(path)


def test_a_ppa_from_add_apt_repository_is_not_listed_twice(lab, web):
    stanza = "Types: deb\nURIs: https://ppa.launchpadcontent.net/a/b/ubuntu/\nSuites: noble\nComponents: main\n"
    lab.box.write("/etc/apt/sources.list.d/a-ubuntu-b-noble.sources", stanza)
    lab.role([{"apt_repository": {"repo": "ppa:a/b"}}])
    lab.assert_converged()


def test_a_line_with_a_password_goes_in_a_private_file(lab, web):
    lab.role([{"apt_repository": {"repo": "deb https://me:sesame-1234@files.test/apt ./", "update_cache": False}}])
    assert "sesame" not in lab.plan()
    lab.converge()
    assert lab.box.mode("/etc/apt/sources.list.d/files_test_apt.list") == 0o600


def test_versions_compare_as_dpkg_compares_them():
    versions = ["1", "1.0", "1.0-1", "1.0~rc1", "1.0a", "1.0+b1", "1.9", "1.10", "1:0.1", "1.0-1ubuntu2", "1.00-0"]
    for version, minimum in itertools.permutations(versions, 2):
        expected = subprocess.run(["dpkg", "--compare-versions", version, "ge", minimum]).returncode == 0
        assert is_at_least(version, minimum) == expected, (version, minimum)
