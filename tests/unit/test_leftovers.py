"""Which files count as the system's own, how far the search for virtualenvs goes, and how a loss is written down."""

import pytest
import yaml

from provision.cli.render.losses import with_loss_comment
from provision.model.summary import Loss, Losses
from provision.remote.generated_files import is_generated
from provision.remote.venv_search import virtualenvs_in_home


@pytest.mark.parametrize(
    "path", ["/etc/shadow", "/boot/initrd.img-6.8.0-50-generic", "/var/lib/dpkg", "/usr/lib/x/__pycache__", "/swap.img"]
)
def test_the_system_makes_these_again(path):
    assert is_generated(path)


@pytest.mark.parametrize(
    "path",
    [
        "/var/lib/postgresql",
        "/var/lib/docker",
        "/var/backups/thesis.tar",
        "/var/backups/db.2026.sql",
        "/var/spool/cron",
        "/etc/netplan/00-installer-config.yaml",
        "/etc/ssl/private/lab.key",
        "/etc/cloud/cloud.cfg.d/99-lab.cfg",
        "/etc/apparmor.d/local/usr.bin.mine",
        "/snapshots",
        "/runs",
    ],
)
def test_these_may_be_peoples(path):
    assert not is_generated(path)


def test_virtualenvs_are_found_but_not_those_of_tools_and_a_short_search_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    peoples = ["paper/.venv", ".virtualenvs/old", "a/b/c/env"]
    for folder in (*peoples, ".local/pipx/venvs/black", "web/node_modules/x/venv", "paper/..venv.provision-old"):
        (tmp_path / folder / "bin").mkdir(parents=True)
        (tmp_path / folder / "pyvenv.cfg").touch()
        (tmp_path / folder / "bin/python").touch()
    (tmp_path / "loop").symlink_to(tmp_path)

    found = virtualenvs_in_home(seconds=30)
    assert set(found["owners"]) == {str(tmp_path / folder) for folder in peoples} and found["unfinished"] == []
    assert virtualenvs_in_home(seconds=0) == {"owners": {}, "unfinished": [str(tmp_path)]}


@pytest.mark.parametrize(
    "name", ["x\nall: {vars: {a: 1}}", "x\u2028a: 1", "x\x85a: 1", "\x1b[2Jx", "x\udcff", "\ufffe"]
)
def test_no_name_of_a_file_gets_out_of_the_comment(name):
    text = with_loss_comment("mine: 1\n", "ws", Losses([Loss("file", f"/srv/{name}", "ann", 1)]))
    assert yaml.safe_load(text.encode()) == {"mine": 1}


def test_the_comment_is_rewritten_for_a_new_loss_but_not_for_a_new_size():
    def losses(*sizes):
        return Losses([Loss("folder", f"/srv/{number}", "ann", size) for number, size in enumerate(sizes)])

    text = with_loss_comment("mine: 1\n", "ws", losses(10)) + "# my own remark\n"
    assert with_loss_comment(text, "ws", losses(10**9)) == text
    longer = with_loss_comment(text, "ws", losses(10, 10))
    assert longer.count("/srv/0") == longer.count("/srv/1") == 1 and longer.endswith("# my own remark\n")
