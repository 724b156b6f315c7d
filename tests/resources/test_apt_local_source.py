"""The `apt_local_source` task."""

from tests.simulated.apt import deb_file

PACKAGE = "cuda-repo-12.8-local"
KEYRING = "/usr/share/keyrings/cuda-ab12-keyring.gpg"


def add_installer(lab, package, keys):
    lab.box.make_folder("/usr/share/keyrings")
    lab.box.make_folder("/etc/apt/trusted.gpg.d")
    files = {f"/var/{package}/{name}": text for name, text in keys.items()}
    lab.write("roles/mine/files/cuda.deb", deb_file(package, "1", files))
    lab.role([{"apt_local_source": {"src": "cuda.deb", "name": "cuda-repo-*-local"}}])


def test_the_installers_keyring_is_trusted_and_restored(lab, apt, snapshot):
    add_installer(lab, PACKAGE, {"cuda-ab12-keyring.gpg": "key", "ab12.pub": "a2V5\n"})
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.read(KEYRING) == "key"
    lab.box.write(KEYRING, "damaged")
    assert lab.converge().summaries() == ["trust the local repository's key"]


def test_an_old_installers_armoured_key_is_converted(lab, apt):
    add_installer(lab, PACKAGE, {"ab12.pub": "-----BEGIN PGP PUBLIC KEY BLOCK-----\r\n\r\na2V5\r\n"})
    lab.converge()
    assert lab.box.read("/etc/apt/trusted.gpg.d/cuda-repo-12-8-local.gpg") == "key"


def test_another_package_is_not_installed(lab, apt, snapshot):
    add_installer(lab, "something-else", {})
    assert lab.apply(expect=1).host()["error"] == snapshot
    assert "something-else" not in lab.box.packages


def test_an_installer_from_plain_http_needs_a_digest(lab, apt):
    lab.role([{"apt_local_source": {"src": "http://files.test/plain.deb", "name": "plain"}}])
    assert "plain.deb: DIGEST" in lab.apply(expect=1).host()["error"]
    assert lab.box.jobs == []
