"""What the `git` task refuses to destroy. The real git runs, in the test's own folder."""

import os
import subprocess

import pytest

from provision.remote.checkouts import survey
from tests.repositories import AUTHOR, Repository
from tests.simulated.host import Output


class Checkout:
    """A checkout that provision has made, of a repository that has since got a second commit."""

    def __init__(self, lab, folder):
        self.lab = lab
        self.folder = folder / "work"
        self.upstream = Repository(folder / "upstream")
        self.upstream.commit({"version": "one"})
        self.apply()
        self.newest = self.upstream.commit({"version": "two", "added": ""})

    def apply(self, expect=0, **arguments):
        self.lab.role([{"git": {"repo": self.upstream.url, "dest": str(self.folder), **arguments}}])
        result = self.lab.run("apply", "--yes", expect=expect)
        return " ".join((result.out + result.err).split())

    def git(self, *arguments):
        return subprocess.check_output(["git", *AUTHOR, *arguments], cwd=self.folder, text=True).strip()

    def edit(self, commit):
        (self.folder / "version").write_text("mine")
        if commit:
            self.git("commit", "-qam", "Mine")

    @property
    def version(self):
        return (self.folder / "version").read_text()


@pytest.fixture
def checkout(lab, tmp_path):
    def git(command):
        done = subprocess.run(command.argv, env=os.environ | command.env, cwd=tmp_path, capture_output=True, text=True)
        return Output(done.stdout, done.stderr, done.returncode)

    lab.box.programs["git"] = git
    lab.box.operations["survey"] = survey
    return Checkout(lab, tmp_path)


def test_a_branch_is_followed(checkout, lab):
    checkout.apply(update=False)
    assert checkout.version == "one"
    checkout.apply()
    assert (checkout.version, checkout.git("branch", "--show-current")) == ("two", "main")
    lab.assert_converged()
    assert "no branch or tag `mian`" in checkout.apply(expect=1, version="mian")


def test_a_file_that_git_does_not_track_is_not_overwritten(checkout):
    (checkout.folder / "added").write_text("mine")
    assert "would be overwritten" in checkout.apply(expect=1)
    assert (checkout.folder / "added").read_text() == "mine"


@pytest.mark.parametrize("is_detached", [False, True])
@pytest.mark.parametrize(("commit", "words"), [(False, "not committed"), (True, "has commits that origin lacks")])
def test_local_work_is_lost_only_to_force(checkout, commit, words, is_detached):
    if is_detached:
        checkout.git("checkout", "-q", "--detach")
    checkout.edit(commit)
    assert words in checkout.apply(expect=1)
    assert checkout.version == "mine"
    assert "no rollback" in checkout.apply(force=True)
    assert checkout.version == "two"


def test_a_branch_keeps_its_commits_when_the_checkout_leaves_it_and_comes_back(checkout):
    checkout.edit(commit=True)
    checkout.apply(version=checkout.newest[:10])
    assert checkout.version == "two"
    assert "has commits that origin lacks" in checkout.apply(expect=1)
    assert checkout.git("show", "main:version") == "mine"


def test_ansibles_module_is_not_let_near_unpushed_commits(checkout):
    checkout.edit(commit=True)
    assert "has commits that origin lacks" in checkout.apply(expect=1, track_submodules=True)
