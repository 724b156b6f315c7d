"""The `conda_install` task."""

import pytest

from tests.simulated.host import Output
from tests.simulated.web import Web

PREFIX = "/opt/conda"
PINNED = "https://publisher.test/25.1/Miniforge3-25.1-Linux-x86_64.sh"
MIRROR = "https://mirror.test/latest"


class Installers(Web):
    """An installer writes its own text to bin/conda, or fails if that text is `broken`."""

    def __init__(self, host):
        super().__init__(host)
        host.programs |= {"bash": self._run, "conda": lambda command: "conda 25\n"}
        self.release("25.1", "pinned")

    def release(self, version, text, folder=None):
        name = f"Miniforge3-{version}-Linux-x86_64.sh"
        official = f"https://publisher.test/{version}/{name}"
        digest = self.publish(f"{folder}/{name}" if folder else official, text)
        self.publish(f"{official}.sha256", f"{digest}  {name}\n")
        if folder:
            self.publish(f"{folder}/", f'<a href="{name}">{name}</a>')

    def _run(self, command):
        text = self.host.read(command.argv[1])
        if text == "broken":
            return Output(stderr="Installer requires GLIBC >=2.99\n", status=1)
        self.host.write(f"{command.argv[-1]}/bin/conda", text)
        return "To activate this environment, use:\n    micromamba activate /opt/conda\ninstallation finished.\n"


@pytest.fixture
def installers(lab):
    return Installers(lab.box)


def declare(lab, **arguments):
    lab.role([{"conda_install": {"prefix": PREFIX, "urls": [PINNED], "checksums": f"{PINNED}.sha256", **arguments}}])


def test_conda_is_installed_once_and_its_tips_are_not_shown(lab, installers, snapshot):
    declare(lab)
    assert lab.plan() == snapshot
    shown = lab.run("apply", "-v").err
    assert "installation finished" in shown and "activate" not in shown
    assert lab.box.read(f"{PREFIX}/bin/conda") == "pinned"
    lab.assert_converged()


def test_an_interrupted_installation_is_done_again(lab, installers):
    lab.box.write(f"{PREFIX}/bin/conda", "half")
    lab.box.write(f"{PREFIX}/.provision-installing", "")
    declare(lab)
    lab.converge()
    assert lab.box.read(f"{PREFIX}/bin/conda") == "pinned"


@pytest.mark.parametrize(("on_mirror", "expected"), [("newest", "newest"), ("broken", "pinned"), (None, "pinned")])
def test_the_mirrors_release_is_tried_before_the_pinned_one(lab, installers, on_mirror, expected):
    if on_mirror:
        installers.release("26.0", on_mirror, MIRROR)
    declare(lab, newest_in=MIRROR)
    lab.converge()
    assert lab.box.read(f"{PREFIX}/bin/conda") == expected


def test_an_installer_with_a_wrong_digest_is_never_run(lab, installers):
    installers.publish(PINNED, "tampered")
    declare(lab)
    assert "sha256 digest" in lab.error("apply")
    assert lab.box.jobs == []


def test_a_digest_is_not_taken_from_a_page_without_https(lab, installers, snapshot):
    declare(lab, checksums="http://publisher.test/sums")
    assert lab.error() == snapshot


def test_a_folder_with_other_files_is_refused(lab, installers, snapshot):
    lab.box.write(f"{PREFIX}/thesis.tex", "")
    declare(lab)
    assert lab.error() == snapshot
