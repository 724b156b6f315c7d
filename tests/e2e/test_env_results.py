"""An env holds what the inventory and the lock say, or the run says that it does not. The tests share one host."""

import hashlib
import re

import pytest

from tests.e2e.conftest import Box
from tests.project import Project
from tests.wheels import wheel

LINKS = "https://files.test/results"
WHEELS = {
    "page": wheel("page", "1.0", ["escape", 'babble; extra == "i18n"'], ["i18n"]),
    "escape": wheel("escape", "1.0"),
    "babble": wheel("babble", "1.0"),
    "sealed": wheel("sealed", "1.0", ["inner"]),
    "inner": wheel("inner", "1.0"),
    "direct": wheel("direct", "1.0"),
    "greedy": wheel("greedy", "1.0", ["six>=1.17"]),
}
PIP = "miniforge3/envs/work/bin/pip -q"
WRONG = "sha256:" + "0" * 64


def digest(name):
    return "sha256:" + hashlib.sha256(WHEELS[name]).hexdigest()


def declare(project, requirements="", **env):
    if requirements:
        project.write("requirements.txt", f"-f {LINKS}/\n{requirements}")
        env["file"] = "requirements.txt"
    project.inventory("results", envs={"work": {"python": "3.12", "conda": ["tzdata=2025"], **env}})


@pytest.fixture(scope="module")
def host(sandbox, tmp_path_factory):
    for name, content in WHEELS.items():
        sandbox.publish(f"{LINKS}/{name}-1.0-py3-none-any.whl", content)
        link = f'<a href="{LINKS}/{name}-1.0-py3-none-any.whl#{digest(name).replace(":", "=")}">{name}</a>'
        sandbox.publish(f"https://pypi.org/simple/{name}/", link.encode())
    sandbox.publish(f"{LINKS}/", b"<!DOCTYPE html>")
    sandbox.add("results", like="cpu-1")
    box = Box(sandbox, "results")
    project = Project(tmp_path_factory.mktemp("results"), sandbox.ssh_config)
    project.inventory("results")
    project.apply()
    yield box
    sandbox.remove("results")


@pytest.fixture
def env(project, host):
    """The env `work`, with none of the wheels above."""
    if host.has("/home/lab/miniforge3/envs/work"):
        host.sh(f"{PIP} uninstall -y {' '.join(WHEELS)}")
    else:
        declare(project)
        project.apply()
        (project.folder / "inventory.lock").unlink()
    return host


def test_the_accounts_settings_do_not_change_what_an_env_holds(project, host):
    host.sh("""cp .condarc saved && cp miniforge3/.condarc saved-root && mkdir -p .config/pip
        printf 'create_default_packages: [six]\\npinned_packages: [python=3.11]\\n' >> .condarc
        printf '\\npinned_packages: [pip<1]\\n' >> miniforge3/.condarc
        printf '[install]\\nno-deps = true\\n' > .config/pip/pip.conf""")
    try:
        declare(project, pip=["page"])
        project.apply()
        host.sh("rm -r miniforge3/envs/work")
        project.apply("--locked")
    finally:
        host.sh("mv saved .condarc && mv saved-root miniforge3/.condarc && rm .config/pip/pip.conf")
    assert host.sh("miniforge3/envs/work/bin/pip freeze | grep -E '^(six|escape)'") == "escape==1.0"


def test_a_conda_version_that_ends_in_a_letter_converges(project, env):
    declare(project)
    project.assert_converged()
    assert re.search(r"tzdata-2025[a-z]-", env.sh("ls miniforge3/envs/work/conda-meta"))


def test_an_extra_that_is_added_later_is_installed_locked_and_verified(project, env):
    declare(project, pip=["page"])
    project.apply()
    declare(project, pip=["page[i18n]"])
    assert "page[i18n] needs babble" in project.run("verify", expect=1).err
    assert project.apply().summaries() == ["env work: pip page[i18n]"]
    lock = (project.folder / "inventory.lock").read_text()
    assert "babble:" in lock
    project.assert_converged()

    # As an earlier release left it: the lock names the extra and has none of its packages.
    project.write("inventory.lock", re.sub(r"(?m)^.*babble.*\n", "", lock))
    env.sh(f"{PIP} uninstall -y babble")
    project.apply()
    assert env.in_env("work", "import babble; print(babble.VERSION)") == "1.0"


def test_a_task_with_its_own_pip_installs_an_extra_once(project, env):
    env.sh(f"{PIP} install page")
    project.inventory("results", roles=["mine"])
    project.role([{"pip": {"name": "page[i18n]", "executable": "/home/lab/miniforge3/envs/work/bin/pip"}}])
    assert project.apply().summaries() == ["pip page[i18n]"]
    project.assert_converged()


def test_a_lost_dependency_is_installed_again_unless_the_lock_records_that_it_is_absent(project, env):
    env.sh(f"{PIP} install --no-deps page")
    declare(project, pip=["page"])
    assert project.apply().summaries() == ["env work: pip page"]

    env.sh(f"{PIP} uninstall -y escape")
    project.write("inventory.lock", re.sub(r"(?m)^.*escape.*\n", "", (project.folder / "inventory.lock").read_text()))
    assert "lock is incomplete" in project.apply("--locked", expect=1).host()["error"]
    project.run("lock")  # which records that the env does without it
    project.assert_converged("--locked")


def test_verify_notices_a_package_that_has_lost_its_files_and_names_an_extra_that_does_not_exist(project, env):
    declare(project, pip=["page[i81n]"])
    assert project.apply().checks("skipped") == ["page 1.0 has no extra `i81n`, so nothing was installed for that"]
    env.sh("rm miniforge3/envs/work/lib/python3.12/site-packages/escape.py")
    (fault,) = project.run("verify", "--json", expect=1).checks("failed")
    assert "escape has lost its files" in fault
    env.sh("miniforge3/envs/work/bin/" + re.search("`(pip install .*?)`", fault)[1])
    project.run("verify")


@pytest.mark.real
def test_pip_keeps_to_the_versions_in_the_conda_list(project, host):
    envs = {"pinned": {"python": "3.12", "conda": ["six=1.16"], "pip": ["greedy"]}}
    project.inventory("results", envs=envs)
    assert "six==1.16.*" in project.run("apply", expect=1).err
    assert host.in_env("pinned", "import six; print(six.__version__)") == "1.16.0"

    del envs["pinned"]["pip"]
    project.inventory("results", envs=envs)
    host.sh("miniforge3/envs/pinned/bin/pip -q install greedy")
    (fault,) = project.run("verify", "--json", expect=1).checks("failed")
    assert "pip has replaced six with 1.17" in fault
    host.sh("miniforge3/envs/pinned/bin/" + re.search("`(pip install .*?)`", fault)[1])
    project.run("verify")


@pytest.mark.real
@pytest.mark.parametrize("has_lock", [True, False])
def test_a_package_is_taken_again_from_the_channel_that_is_named_for_it(project, host, has_lock):
    name = f"channel-{has_lock}"
    project.inventory("results", envs={name: {"python": "3.12", "conda": ["conda-forge::six"]}})
    project.apply()
    project.assert_converged()
    if not has_lock:
        (project.folder / "inventory.lock").unlink()
    project.inventory(
        "results", conda={"accept_tos": True}, envs={name: {"python": "3.12", "conda": ["defaults::six"]}}
    )
    assert "six is from conda-forge" in project.run("verify", expect=1).err
    project.apply()
    assert "/pkgs/main/" in host.sh(f"grep '\"url\"' miniforge3/envs/{name}/conda-meta/six-*.json")
    project.assert_converged()


def test_hashes_in_a_requirements_file_are_enforced(project, env):
    declare(project, f"sealed==1.0 --hash={digest('sealed')}\ninner==1.0 --hash={WRONG}")
    assert "does not have the hash" in project.apply(expect=1).host()["error"]
    declare(project, f"sealed==1.0 --hash={digest('sealed')}")
    assert "lacks a dependency's hash" in project.apply(expect=1).host()["error"]
    declare(project, f"{LINKS}/direct-1.0-py3-none-any.whl --hash={WRONG}")
    assert "does not have the hash" in project.apply(expect=1).host()["error"]
    assert not re.search("sealed|inner|direct", env.sh("ls miniforge3/envs/work/lib/python3.12/site-packages"))

    right = f"sealed==1.0 --hash={WRONG} --hash={digest('sealed')}\ninner==1.0 --hash={digest('inner')}"
    declare(project, f"{right}\n{LINKS}/direct-1.0-py3-none-any.whl --hash={digest('direct')}")
    project.apply()
    env.sh(f"{PIP} uninstall -y sealed inner direct")
    project.apply("--locked")
    assert env.in_env("work", "import sealed, inner, direct; print(inner.VERSION)") == "1.0"
    project.write("requirements.txt", (project.folder / "requirements.txt").read_text().replace(digest("inner"), WRONG))
    assert "none of the hashes" in project.apply("--locked", expect=1).host()["error"]


@pytest.mark.real
def test_a_lock_that_has_lost_a_line_is_refused_as_incomplete(project, env):
    declare(project)
    project.apply()
    whole = (project.folder / "inventory.lock").read_text()
    project.write("inventory.lock", re.sub(r"(?m)^ +openssl: .*\n", "", whole))
    assert "incomplete" in project.run("apply", "--locked", expect=2).err
    project.run("lock")
    assert (project.folder / "inventory.lock").read_text() == whole

    # An earlier release's lock has no list of what was recorded.
    project.write("inventory.lock", re.sub(r"(?m)^.*openssl.*\n", "", whole))
    env.sh("rm -r miniforge3/envs/work")
    error = project.apply("--locked", expect=1).host()["error"]
    assert "lock is incomplete" in error and "python needs openssl" in error
    env.sh("rm -rf miniforge3/envs/work")

    project.write("inventory.lock", re.sub(r"(openssl: .*sha256: )\w+", r"\g<1>" + "a" * 64, whole))
    assert "openssl" in project.apply("--locked", expect=1).host()["error"]


@pytest.mark.real
def test_apply_verify_and_rollback_agree_on_a_torch_without_torchvision(project, env):
    env.sh(f"{PIP} install torch==2.7.1+cpu --index-url https://download.pytorch.org/whl/cpu")
    (project.folder / "inventory.yaml").unlink(missing_ok=True)
    project.run("capture", "-o", "inventory.yaml", inventory="results")
    assert project.apply().passed("torch 2.7.1+cpu on cpu")
    assert project.run("verify", "--json").passed("torch 2.7.1+cpu on cpu")
    env.sh("rm .condarc")
    assert project.apply().summaries()
    assert project.run("rollback", "--yes", "--json").passed("torch 2.7.1+cpu on cpu")

    # Where provision did install the companions, it misses them.
    (project.folder / "inventory.lock").unlink()
    project.apply()
    env.sh(f"{PIP} uninstall -y torchvision")
    assert "torchvision is not installed" in project.run("verify", expect=1).err
