"""What a rollback does with the checkout of a `git` task."""

import pytest

UPSTREAM = r"""
git config --global user.name Test && git config --global user.email test@files.test
git init -qb main ~/upstream && cd ~/upstream && echo one > version && git add . && git commit -qm one
"""


@pytest.mark.real
def test_a_rollback_leaves_a_checkout_that_has_work_in_it(project, box):
    box.apt("install git")
    box.sh(UPSTREAM)
    project.inventory("box", roles=["mine"])
    project.role([{"git": {"repo": "~/upstream", "dest": "work"}}])

    project.apply()
    project.run("rollback", "--yes")
    assert not box.has("/home/lab/work")

    project.apply()
    box.sh("touch work/notes")
    project.run("rollback", "--yes", expect=None)
    assert box.has("/home/lab/work/notes")

    box.sh("cd upstream && echo two > version && git commit -qam two")
    project.apply()
    project.run("rollback", "--yes")
    assert box.sh("cat work/version && git -C work branch --show-current").split() == ["one", "main"]

    project.apply()
    box.sh("cd work && echo mine > version && git commit -qam mine")
    project.run("rollback", "--yes", expect=None)
    assert box.sh("cat work/version") == "mine"
