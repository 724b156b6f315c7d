"""People's files and packages in envs, through interruptions, rebuilds, removals and rollbacks. One host serves all."""

import io
import zipfile

import pytest

from tests.e2e.conftest import Box
from tests.e2e.test_bad_network import wait_for
from tests.project import Project, exit_status

ENVS = "/home/lab/miniforge3/envs"
SITE = "lib/python3.11/site-packages"
ROLES = ["shell", "conda", "frameworks", "verify"]


@pytest.fixture(scope="module")
def host(sandbox, tmp_path_factory):
    sandbox.add("box", like="cpu-1")
    project = Project(tmp_path_factory.mktemp("kept"), sandbox.ssh_config)
    project.inventory("box", roles=ROLES)
    project.apply()
    yield Box(sandbox, "box")
    sandbox.remove("box")


@pytest.fixture
def declare(project, host):
    def write(**envs):
        project.inventory("box", roles=ROLES, envs=envs)

    return write


def copies_of(host, name):
    """Return the contents of each file of that name, other than in the copies for a rollback, which expire."""
    return host.sh(f"find /home/lab /srv -name .provision-kept -prune -o -name {name} -exec cat {{}} +").split()


def test_an_env_that_was_finished_after_the_controller_died_is_kept(project, host, declare):
    declare(late={"python": 3.11})
    running = project.start("apply")
    wait_for(lambda: host.has(f"{ENVS}/late/bin"))
    running.kill()
    running.wait()
    wait_for(lambda: "+" in host.sh(f"cat {ENVS}/late/conda-meta/history; true"))
    assert host.has(f"{ENVS}/.late.provision-building")
    host.sh(f"echo weights > {ENVS}/late/p.ckpt")
    assert [change["kind"] for change in project.apply().host()["changes"] if change["role"] == "conda"] == ["~"]
    assert host.sh(f"cat {ENVS}/late/p.ckpt") == "weights" and host.has(f"{ENVS}/late/.provision")
    project.assert_converged()


@pytest.mark.real
def test_what_people_made_under_the_mark_of_an_interrupted_run_is_kept(project, host, declare):
    mark = """echo '{"format": 1, "made_by": "provision"}'"""
    host.sh(f"{mark} > {ENVS}/.hand.provision-building; {mark} > {ENVS}/.half.provision-building")
    host.sh(f"conda create -qy -n hand python=3.11 && echo mine > {ENVS}/hand/hand.ckpt")
    host.sh(f"mkdir -p {ENVS}/half/bin && echo mine > {ENVS}/half/half.ckpt")
    declare(hand={"python": 3.11}, half={"python": 3.11})
    assert "> what is in the half-built env is moved to" in project.run("plan").out
    project.apply()
    assert host.sh(f"cat {ENVS}/hand/hand.ckpt") == "mine" and copies_of(host, "half.ckpt") == ["mine"]
    declare(hand={"python": 3.12})
    assert "was not made by provision" in project.run("apply", "--yes", expect=2).err


def test_a_file_that_is_saved_in_an_env_while_conda_fails_to_make_it_is_kept(project, host, declare):
    declare(failed={"python": 3.11})
    running = project.start("apply")
    wait_for(lambda: host.has(f"{ENVS}/.failed.provision-building"))
    # conda cannot write to this `lib`.
    host.sh(f"until cd {ENVS}/failed; do sleep .05; done; mkdir -m 500 lib && echo weights > failed.ckpt")
    assert running.wait() == 1 and "Rolling back transaction" in project.logs()
    assert copies_of(host, "failed.ckpt") == ["weights"]


def test_a_rollback_looks_again_after_its_question_and_never_goes_by_a_files_age(project, host, declare):
    declare(fresh={"python": 3.11, "pip": ["six"]})
    project.apply()
    terminal = project.on_terminal("rollback")
    terminal.expect(r"Roll back\?")
    host.sh(f"echo weights > {ENVS}/fresh/fresh.ckpt")
    terminal.sendline("y")
    assert exit_status(terminal) == 3 and host.has(f"{ENVS}/fresh/fresh.ckpt")

    host.sh(f"touch -d -1day {ENVS}/fresh/fresh.ckpt; sleep 6; {ENVS}/fresh/bin/pip install -q --force-reinstall six")
    assert "fresh.ckpt" in project.run("rollback", "--yes", "--json", expect=3).host()["pending"][0]
    assert "> fresh.ckpt is moved to" in project.run("rollback", "--yes", "--edits", "discard").out
    assert not host.has(f"{ENVS}/fresh") and copies_of(host, "fresh.ckpt") == ["weights"]


@pytest.mark.real
def test_a_file_that_is_older_than_the_packages_survives_a_rollback(project, host, declare):
    declare(aged={"python": 3.11, "pip": ["six"]})
    project.apply()
    host.sh(f"echo weights > {ENVS}/aged/aged.ckpt; sleep 1; {ENVS}/aged/bin/pip install -q --force-reinstall six")
    project.run("rollback", "--yes", expect=None)
    assert copies_of(host, "aged.ckpt") == ["weights"]


def test_a_rollback_keeps_an_envs_settings_and_is_truthful_about_an_edit_in_place(project, host, declare):
    declare(tuned={"python": 3.11, "pip": ["six"]})
    project.apply()
    declare(tuned={"python": 3.11, "pip": ["six", "docopt"]})
    project.apply()
    host.sh(f"conda env config vars set -n tuned RUN=7; echo 'zlib 1.*' > {ENVS}/tuned/conda-meta/pinned")
    host.sh(f"echo '# patched' >> {ENVS}/tuned/{SITE}/six.py; touch -d +1hour {ENVS}/tuned/{SITE}/six.py")
    said = project.run("rollback", "--yes", "--edits", "discard").out
    assert not host.has(f"{ENVS}/tuned/{SITE}/docopt.py")
    assert host.sh(f"tail -1 {ENVS}/tuned/{SITE}/six.py") == "# patched"
    assert "six.py keeps its edit" in said and "loses those changes" not in said
    assert host.in_env("tuned", "import os; print(os.environ['RUN'])") == "7"
    assert host.sh(f"cat {ENVS}/tuned/conda-meta/pinned") == "zlib 1.*"


@pytest.mark.real
def test_the_old_env_is_put_back_when_an_interrupted_rebuild_is_called_off(project, host, declare, sandbox):
    declare(undone={"python": 3.11})
    project.apply()
    host.sh(f"echo weights > {ENVS}/undone/undone.ckpt && {ENVS}/undone/bin/pip install -q six")
    declare(undone={"python": 3.12})
    running = project.start("apply", "--yes")
    wait_for(lambda: host.has(f"{ENVS}/.undone.provision-building"))
    sandbox.power_cut("box")
    running.wait()
    sandbox.up("box")
    declare(undone={"python": 3.11})
    assert "put back" in project.apply().summaries()[0]
    assert host.sh(f"cat {ENVS}/undone/undone.ckpt") == "weights" and host.has(f"{ENVS}/undone/{SITE}/six.py")
    project.assert_converged()


def test_a_linked_env_is_rebuilt_and_removed_on_its_own_disk_with_peoples_files_listed_and_kept(project, host, declare):
    declare(far={"python": 3.11, "pip": ["six"]})
    project.apply()
    host.root("mkdir -p /srv/disk && mount -t tmpfs none /srv/disk && chown lab /srv/disk")
    env = f"{ENVS}/far"
    host.sh(f"mv {env} /srv/disk/far && ln -s /srv/disk/far {env} && cd {env} && mkdir -p src/op etc/conda/activate.d")
    host.sh(f"cd {env} && echo code > src/op/op.cu && echo 'export HOOK=1' > etc/conda/activate.d/mine.sh")
    host.sh(f"cd {env} && echo local > {SITE}/helper.py && echo '# patched' >> {SITE}/six.py")

    declare(far={"python": 3.12, "pip": ["six"]})
    plan = project.run("plan").out
    for line in (
        "src/ is carried over",
        "activate.d/mine.sh is carried over",
        "helper.py is moved to",
        "six.py differs",
    ):
        assert line in plan
    project.apply("--yes")
    assert host.sh(f"readlink {env}; cat {env}/src/op/op.cu").split() == ["/srv/disk/far", "code"]
    assert host.in_env("far", "import os, sys; print(os.environ['HOOK'], sys.version_info[1])") == "1 12"
    assert copies_of(host, "helper.py") == ["local"] and "patched" in copies_of(host, "six.py")
    project.assert_converged()

    declare(far={"state": "absent"})
    assert "> src/ is moved to /srv/disk/.provision-saved/" in project.run("apply", "--yes").out
    assert host.sh(f"readlink {env}") == "/srv/disk/far" and not host.has("/srv/disk/far")
    project.run("rollback", "--yes")
    assert host.sh(f"cat {env}/src/op/op.cu") == "code"


@pytest.mark.real
def test_a_conda_package_that_only_the_lock_brought_is_listed_and_carried_over(project, host, declare):
    declare(relocked={"python": 3.11})
    project.apply()
    host.sh("conda install -qy -n relocked tomli")
    project.run("lock")
    host.sh(f"rm -r {ENVS}/relocked")
    project.apply()
    declare(relocked={"python": 3.12})
    assert any(line.startswith("> tomli ") for line in project.apply("--yes").details())
    assert host.in_env("relocked", "import sys, tomli; print(sys.version_info[1])") == "12"


@pytest.mark.real
def test_read_only_folders_and_other_accounts_files_do_not_stop_a_rebuild(project, host, declare):
    env = f"{ENVS}/closed"
    declare(closed={"python": 3.11})
    project.apply()
    host.sh(f"cd {env} && mkdir -p frozen && echo a > frozen/frozen.ckpt && chmod 555 frozen")
    host.root(f"cd {env} && mkdir out && mkdir -m 700 lib/hidden && echo b | tee out/b.ckpt lib/hidden/c.ckpt > d.ckpt")
    declare(closed={"python": 3.12})
    details = project.apply("--yes").details()
    assert "> frozen/ is carried over" in details and any(line.startswith("> out/ is another") for line in details)
    project.run("rollback", "--yes")
    project.run("prune", "--yes")
    assert host.sh(f"cd {env} && stat -c %a frozen && cat frozen/frozen.ckpt d.ckpt").split() == ["555", "a", "b"]
    assert host.root(f"cd {ENVS}/.provision-saved && cat closed-*/out/b.ckpt closed-*/lib/hidden/c.ckpt") == "b\nb"
    assert not host.has(f"{ENVS}/.provision-kept")

    assert "is another account's; remove it with sudo" in project.run("prune", "--yes", "--saved", expect=1).err
    host.root(f"rm -r {ENVS}/.provision-saved/closed-*")


@pytest.mark.real
def test_a_folder_that_is_mounted_in_an_env_is_never_copied_moved_or_emptied(project, host, declare):
    env = f"{ENVS}/mounted"
    declare(mounted={"python": 3.11})
    project.apply()
    host.sh(f"mkdir -p '{env}/my data' corpus && echo words > corpus/text.ckpt && chmod 750 {env}")
    host.root(f"mount --bind /home/lab/corpus '{env}/my data'")
    declare(mounted={"python": 3.11, "pip": ["six"]})
    project.apply()
    assert host.sh(f"find {ENVS}/.provision-kept -name text.ckpt") == ""

    refusal = f"{env}/my data is a mount point"
    assert refusal in project.run("rollback", "--yes", expect=1).err
    declare(mounted={"state": "absent"})
    assert refusal in project.run("apply", "--yes", expect=1).err
    declare(mounted={"python": 3.12})
    assert refusal in project.run("apply", "--yes", expect=1).err

    host.root(f"umount '{env}/my data'")
    project.apply("--yes")
    assert host.sh(f"cat corpus/text.ckpt; stat -c %a {env}").split() == ["words", "750"]


@pytest.mark.real
def test_an_edit_of_a_package_that_is_upgraded_in_place_is_named_and_saved(project, host, declare):
    declare(patched={"python": 3.11, "conda": ["six=1.16"], "pip": ["idna==3.6"]})
    project.apply()
    host.sh(f"cd {ENVS}/patched/{SITE} && sed -i '$a # patch' six.py idna/core.py")
    declare(patched={"python": 3.11, "conda": ["six=1.17"], "pip": ["idna==3.7"]})
    result = project.apply()
    assert [line.split()[1] for line in result.details() if "differs" in line] == [
        f"{SITE}/six.py",
        f"{SITE}/idna/core.py",
    ]
    folder = next(text.split()[-1] for text in result.host()["warnings"] if "were moved to" in text)
    assert host.sh(f"cd {folder}/{SITE} && tail -qn1 six.py idna/core.py") == "# patch\n# patch"


def heavy_wheel(version):
    content = io.BytesIO()
    info = f"heavy-{version}.dist-info"
    with zipfile.ZipFile(content, "w") as wheel:
        wheel.writestr("heavy.bin", version.encode() * 3_000_000)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: heavy\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "heavy.bin,,\n")
    return content.getvalue()


def test_history_shows_the_space_that_upgrades_hold_and_prune_frees_it_but_not_peoples_files(
    project, host, declare, sandbox
):
    for version in "123":
        url = f"https://files.test/heavy-{version}-py3-none-any.whl"
        sandbox.publish(url, heavy_wheel(version))
        declare(grown={"python": 3.11, "pip": [f"heavy @ {url}"]})
        project.apply()
    host.sh(f"mkdir -p {ENVS}/gone/conda-meta && cd {ENVS}/gone && touch conda-meta/history && echo mine > gone.ckpt")
    declare(gone={"state": "absent", "adopt": True})
    project.apply("--yes")
    versions = "find /home/lab -name heavy.bin -printf '%i\\n' | sort -u | wc -l"

    kept = project.run("history", "--json").host()["kept"]
    upgrades = [item for item in kept if item["kind"] == "record" and "heavy" in str(item["changes"])]
    assert [item["bytes"] // 1_000_000 for item in upgrades] == [3, 3, 0] and host.sh(versions) == "3"
    assert any(item["kind"] == "saved" and "/gone-" in item["name"] for item in kept)

    project.run("prune", expect=3)
    assert host.sh(versions) == "3"
    project.run("prune", "--yes", "--keep", "2")
    assert host.sh(versions) == "2"
    assert "freed" in project.run("prune", "--yes").out
    assert host.sh(versions) == "1" and host.sh("find .cache -size +2M") == ""
    assert [item["name"] for item in project.run("history", "--json").host()["kept"] if item["kind"] == "cache"] == []
    assert "there is no apply to roll back" in project.run("rollback").out
    assert copies_of(host, "gone.ckpt") == ["mine"] and host.in_env("grown", "import ssl; print('sound')") == "sound"
    project.run("prune", "--yes", "--saved")
    assert copies_of(host, "gone.ckpt") == []


def test_prune_leaves_the_packages_that_people_put_in_condas_cache(project, host, declare):
    archives = "cd miniforge3/pkgs && find . -maxdepth 1 -name '*.conda' -o -maxdepth 1 -name '*.tar.bz2' | sort"
    declare(offline={"python": 3.11, "conda": ["six"]})
    project.apply()
    downloaded = host.sh(archives).split()
    host.sh("cd miniforge3/pkgs && echo mine | tee copied-1.0-0.tar.bz2 > built-1.0-0.conda")
    host.sh("echo file:///tmp/build/noarch/built-1.0-0.conda >> miniforge3/pkgs/urls.txt")

    project.run("prune", "--yes")
    assert downloaded and host.sh(archives).split() == ["./built-1.0-0.conda", "./copied-1.0-0.tar.bz2"]
    assert [item["name"] for item in project.run("history", "--json").host()["kept"] if item["kind"] == "cache"] == []
