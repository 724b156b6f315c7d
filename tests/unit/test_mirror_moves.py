"""What the `conda` role's tasks make of .condarc and pip.conf as the mirror changes."""

from pathlib import Path

import pytest
import yaml

from provision.model.errors import Place
from provision.model.settings import MirrorSpec
from provision.resources.arguments import Origin
from provision.resources.files.config_merge_task import ConfigMerge
from provision.stack.sources import mirror_for

ORIGIN = Origin(Place("main.yaml"), "lab", (Path("roles/conda"),), None, None, None)
LAB = MirrorSpec(urls={"conda": "https://me:pw@files.test/anaconda", "pypi": "https://me:pw@files.test/simple"})
OWN_CONDARC = """\
# mine
default_channels:
- https://own.test/main
custom_channels:
  lab: https://own.test
  pytorch: https://own.test
always_copy: true
"""
OWN_PIP_CONF = "[global]\nindex-url = https://own.test/simple\ntimeout = 5\n"


def edited(text, **arguments):
    """Return the text after the task's edit, and check that a second edit changes nothing."""
    resource, *_ = ConfigMerge(origin=ORIGIN, **arguments).expand()
    result = resource.edit(text)
    assert resource.edit(result) == result
    return result


def condarc(text, mirror):
    values = mirror_for(mirror).condarc()
    whole = ("default_channels", "mirrored_channels")
    return edited(text, path="/home/lab/.condarc", format="yaml", values=values, replace=whole)


def pip_conf(text, mirror):
    values = {"global": {"index-url": mirror_for(mirror).pypi or ""}}
    return edited(text, path="/home/lab/.config/pip/pip.conf", format="ini", values=values)


@pytest.mark.parametrize(("edit", "own"), [(condarc, OWN_CONDARC), (condarc, ""), (pip_conf, OWN_PIP_CONF)])
def test_each_mirror_leaves_nothing_behind_and_the_accounts_own_settings_come_back(edit, own):
    text = own
    for mirror in (MirrorSpec("tuna"), MirrorSpec("ustc"), LAB, MirrorSpec("nju")):
        text = edit(text, mirror)
        assert sorted(text.splitlines()) == sorted(edit(own, mirror).splitlines())
    text = edit(text, MirrorSpec())
    assert "provision" not in text
    if edit is pip_conf:
        assert text == own
    else:
        assert yaml.safe_load(text) == yaml.safe_load(own)


def test_unmarked_mirrors_and_their_pile_of_comments_go_when_another_is_named():
    text = """\
# replaced by provision: default_channels:
# replaced by provision: - https://mirrors.tuna.tsinghua.edu.cn/anaconda/pkgs/main
default_channels:
- https://files.test/anaconda/pkgs/main
custom_channels:
  conda-forge: https://files.test/anaconda/cloud
  bioconda: https://mirrors.ustc.edu.cn/anaconda/cloud
mirrored_channels:
  conda-forge:
  - https://files.test/anaconda/cloud/conda-forge
"""
    moved = condarc(text, MirrorSpec("nju"))
    assert not any(word in moved for word in ("tuna", "files.test", "ustc", "replaced"))


def test_a_mirror_that_the_account_chose_stays_while_the_inventory_names_none():
    own = "default_channels:\n- https://mirrors.tuna.tsinghua.edu.cn/anaconda/pkgs/main\n"
    assert condarc(own, MirrorSpec()) == own
    own = "[global]\nindex-url=https://mirrors.ustc.edu.cn/pypi/simple\n"
    assert pip_conf(own, MirrorSpec()) == pip_conf(own, MirrorSpec("ustc")) == own


def test_a_password_that_only_the_account_has_is_not_lost():
    own = "[global]\nindex-url = https://me:mine@mirrors.ustc.edu.cn/pypi/simple\n"
    assert pip_conf(pip_conf(own, MirrorSpec("tuna")), MirrorSpec()) == own
