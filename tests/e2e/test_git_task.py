"""The `git` task with the real git: what it refuses to destroy, and what a rollback leaves."""

UPSTREAM = r"""
git config --global user.name Test && git config --global user.email test@files.test
git init -qb main ~/upstream && cd ~/upstream && echo one > version && git add . && git commit -qm one
"""
PUBLISH = "cd ~/upstream && echo {0} > version && touch {0} && git add . && git commit -qm {0}"


def test_local_work_is_lost_only_to_force(project, box):
    box.apt("install git")
    box.sh(UPSTREAM)
    project.inventory("box", roles=["mine"])

    def apply(expect=0, **arguments):
        project.role([{"git": {"repo": "~/upstream", "dest": "work", **arguments}}])
        return project.run("apply", "--yes", expect=expect)

    def version():
        return box.sh("cat work/version")

    apply()
    project.run("rollback", "--yes")
    assert not box.has("/home/lab/work")

    apply()
    box.sh("touch work/notes")
    project.run("rollback", "--yes", expect=None)
    assert box.has("/home/lab/work/notes")

    box.sh(PUBLISH.format("two") + " && echo mine > ~/work/two")
    assert "would be overwritten" in apply(expect=1).err
    box.sh("rm work/two")
    apply()
    assert version() == "two"
    project.assert_converged()
    project.run("rollback", "--yes")
    assert (version(), box.sh("git -C work branch --show-current")) == ("one", "main")

    box.sh("echo edited > work/version")
    assert "edits that are not committed" in apply(expect=1).err
    box.sh("git -C work commit -qam mine")
    assert "has commits that origin lacks" in apply(expect=1).err
    assert "no branch or tag `mian`" in apply(expect=1, version="mian").err
    apply(update=False)
    assert version() == "edited"

    # The branch keeps its commit when the checkout only moves away from it.
    apply(version=box.sh("git -C upstream rev-parse --short HEAD"))
    assert (version(), box.sh("git -C work show main:version")) == ("two", "edited")
    assert "has commits that origin lacks" in apply(expect=1).err

    forced = apply(force=True)
    assert "unpushed commits: 1" in forced.out + forced.err
    assert (version(), box.sh("git -C work branch --show-current")) == ("two", "main")
    assert box.has("/home/lab/work/notes")
