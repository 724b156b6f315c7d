"""From a repository's URL to an env. The tests share one GPU host, and go on from each other's results.

torch and nvcc are the sandbox's stand-ins, so the "extension" here only writes down what its build was given.
`test_real_extension.py` compiles a real one.
"""

import json
import re

import pytest
import yaml

from tests.e2e.conftest import Box
from tests.project import Project
from tests.repositories import git_server
from tests.wheels import wheel

ENV = "miniforge3/envs/paper"
SITE = f"{ENV}/lib/python3.11/site-packages"
ROLES_FOR_BUILDS = ["cuda", "shell", "conda", "frameworks"]
RELEASES = {
    "plots": {"1.0": "2023-05-01", "2.0": "2024-02-01", "3.0": "2025-01-01"},
    "trainer": {"1.0": "2023-05-01"},
    "padded": {"2017.04.05": "2017-04-05"},  # a file's name need not spell its version in the normal way
}
EXTENSION = """
    import json, os
    from setuptools import setup

    torch = __import__("torch")  # which only a failed build shows
    # A real one would name a CUDAExtension here.
    given = {name: os.environ.get(name) for name in ("CUDA_HOME", "TORCH_CUDA_ARCH_LIST", "MAX_JOBS", "FLAVOUR")}
    given["torch"] = torch.__version__
    open("fastops.py", "w").write("GIVEN = " + json.dumps(given).replace("null", "None"))
    setup(name="fastops", version="0.1", py_modules=["fastops"])
"""
FILES = {
    "requirements.txt": "-r requirements/base.txt\n-e .\n",
    "requirements/base.txt": "plots\ntrainer\n",
    "setup.py": "from setuptools import setup\nsetup(name='paper', version='1.0', packages=['paper'])\n",
    "paper/__init__.py": "import plots, trainer\nRESULT = 1\n",
    "ops/setup.py": EXTENSION,
    "ops/kernel.cu": "",
    ".gitignore": "*.egg-info\nfastops.py\n__pycache__\n",
}


def publish_releases(sandbox):
    for name, days in RELEASES.items():
        page = ""
        for version, day in days.items():
            url = f"https://files.test/paper/{name}-{version}-py3-none-any.whl"
            sandbox.publish(url, wheel(name, version, ["torch"] if name == "trainer" else []))
            page += f'<a href="{url}" data-upload-time="{day}T00:00:00Z">{name}</a>\n'
        sandbox.publish(f"https://pypi.org/simple/{name}/", page.encode())


@pytest.fixture(scope="module")
def new_repository(tmp_path_factory):
    with git_server(tmp_path_factory.mktemp("repositories")) as make:
        yield make


@pytest.fixture(scope="module")
def paper(new_repository):
    repository = new_repository("paper")
    repository.commit(FILES)
    return repository


@pytest.fixture(scope="module")
def host(sandbox):
    publish_releases(sandbox)
    sandbox.add("paper", like="ws-1")
    yield Box(sandbox, "paper")
    sandbox.remove("paper")


@pytest.fixture(scope="module")
def lab(host, sandbox, paper, tmp_path_factory):
    """A project that has been applied once."""
    project = Project(tmp_path_factory.mktemp("paper"), sandbox.ssh_config)
    declare(project, paper.url)
    project.first_plan = project.run("plan", "--json")
    project.first_apply = project.apply()
    return project


def declare(project, repo, **keys):
    env = {"repo": repo, "python": "3.11", "pip": ["plots<3"], "build": {"fastops": {"jobs": 3}}, **keys}
    project.inventory("paper", cuda="12.6", envs={"paper": env})


def given(host):
    return json.loads(host.in_env("paper", "import fastops, json; print(json.dumps(fastops.GIVEN))"))


def locked_env(project):
    return yaml.safe_load((project.folder / "inventory.lock").read_text())["stacks"][0]["envs"][0]


def test_the_plan_lists_every_package_and_what_is_built(lab):
    details = lab.first_plan.details()
    assert {"+ plots==2.0", "+ trainer==1.0"} <= set(details)
    assert any(line.startswith("+ torch==") for line in details)
    assert any(line.startswith("> fastops is compiled from ~/src/paper/ops") and "8.9" in line for line in details)


def test_the_repository_runs_from_its_checkout_with_a_torch_that_nobody_named(lab, host):
    assert host.in_env("paper", "import paper; print(paper.__file__)") == "/home/lab/src/paper/paper/__init__.py"
    assert lab.first_apply.passed("on cuda:1: matrix product")
    assert lab.first_apply.passed("these import: fastops, paper, plots, trainer")


def test_the_lock_has_the_commit_and_how_the_extension_was_built(lab, host, paper):
    locked = locked_env(lab)
    built = given(host)
    assert (locked["commit"], locked["implied"]) == (paper.git("rev-parse", "HEAD"), ["torch"])
    assert (built["TORCH_CUDA_ARCH_LIST"], built["MAX_JOBS"]) == ("8.9", "3")
    assert locked["pip"]["fastops"]["against"] == f"torch {locked['pip']['torch']['version']}"
    assert locked["pip"]["fastops"]["cards"] == "8.9"


@pytest.mark.parametrize("has_lock", [True, False])
def test_a_converged_plan_touches_no_network_even_from_a_new_controller(lab, sandbox, paper, tmp_path, has_lock):
    other = Project(tmp_path, sandbox.ssh_config)
    declare(other, paper.url)
    if has_lock:
        other.write("inventory.lock", (lab.folder / "inventory.lock").read_bytes())
    requests = len(sandbox.requests())
    away = paper.folder.rename(paper.folder.with_name("away"))
    try:
        assert other.run("plan", "--json").summaries() == []
    finally:
        away.rename(paper.folder)
    assert sandbox.requests()[requests:] == []


def test_the_extension_is_built_again_for_another_torch_with_the_matching_toolkit(lab, host, paper):
    declare(lab, paper.url, torch="2.7.1")
    assert any(line.endswith("since torch changes") for line in lab.apply().details())
    built = given(host)
    assert (built["torch"], built["CUDA_HOME"]) == ("2.7.1+cu126", "/usr/local/cuda-12.6")
    lab.assert_converged()


def test_an_extension_that_no_longer_loads_fails_and_is_built_again(lab, host):
    host.sh(f"""echo 'raise ImportError("undefined symbol: _ZN3c104cuda")' > {SITE}/fastops.py""")
    assert "fastops does not import: ImportError: undefined symbol" in lab.run("verify", expect=1).err
    assert any(line.endswith("since it no longer loads") for line in lab.apply().details())


def test_a_removed_env_comes_back_from_the_lock_with_the_wheel_that_the_controller_kept(lab, host):
    before = host.sh(f"{ENV}/bin/pip freeze")
    host.sh(f"rm -rf {ENV} src .cache/provision-wheels/*/*.whl")
    logged = lab.logs()
    lab.apply("--locked")
    assert host.sh(f"{ENV}/bin/pip freeze") == before
    assert "building fastops" not in lab.logs().removeprefix(logged)


def test_prune_leaves_the_wheel(lab, host):
    wheels = host.sh("ls .cache/provision-wheels/*/*.whl")
    lab.run("prune", "--yes")
    assert host.sh("ls .cache/provision-wheels/*/*.whl") == wheels


def test_the_extension_is_built_again_if_it_was_built_for_another_card(lab, host):
    host.sh(f"""sed -i 's/"cards": "8.9"/"cards": "7.0"/' {ENV}/.provision-builds""")
    assert any(line.endswith("since the cards have changed") for line in lab.apply().details())
    lab.assert_converged()


def test_packages_in_the_users_own_folder_are_ignored(lab, host):
    host.sh("mkdir -p .local/lib/python3.11/site-packages && echo 1/0 > .local/lib/python3.11/site-packages/plots.py")
    assert host.sh(f"{ENV}/bin/python -c 'import plots; print(plots.VERSION)'") == "2.0"
    host.sh(f"mv {SITE}/provision-no-user-site.pth .")
    try:
        assert "comes before the env's own packages" in lab.run("verify", expect=1).err
    finally:
        host.sh(f"mv provision-no-user-site.pth {SITE} && rm -r .local/lib")


def test_a_checkout_with_local_work_stays_and_a_clean_one_moves(lab, host, paper):
    paper.commit({"paper/__init__.py": "RESULT = 2\n"})
    paper.git("tag", "v2")
    assert lab.run("plan", "--json").summaries() == []  # the lock has the commit

    host.sh("echo 'MINE = 1' >> src/paper/paper/__init__.py")
    declare(lab, {"url": paper.url, "ref": "v2"}, torch="2.7.1")
    assert "has local work" in lab.apply(expect=3).host()["pending"][0]
    assert host.in_env("paper", "import paper; print(paper.RESULT, paper.MINE)") == "1 1"

    host.sh("git -C src/paper checkout -q . && echo 1 > src/paper/results")
    lab.apply()
    assert host.in_env("paper", "import paper; print(paper.RESULT)") == "2"
    assert locked_env(lab)["commit"] == paper.git("rev-parse", "v2")
    assert host.has("/home/lab/src/paper/results")


def test_lock_update_moves_to_the_newest_commit_and_a_saved_plan_keeps_to_it(lab, host, paper):
    declare(lab, paper.url, torch="2.7.1")
    paper.commit({"paper/__init__.py": "RESULT = 3\n"})
    lab.run("lock", "--update", "--only", "paper")
    assert locked_env(lab)["commit"] == paper.git("rev-parse", "HEAD")

    lab.run("plan", "--out", "saved.plan")
    paper.commit({"paper/__init__.py": "RESULT = 4\n"})
    lab.apply(inventory="saved.plan")
    assert host.in_env("paper", "import paper; print(paper.RESULT)") == "3"


def test_a_jupyter_kernel_starts_with_the_envs_variables_and_goes_with_the_setting(lab, host, paper):
    kernel = "/home/lab/.local/share/jupyter/kernels/paper/kernel.json"
    declare(lab, paper.url, torch="2.7.1", jupyter=True)
    assert lab.apply().passed("its Jupyter kernel starts, with the env's variables")

    declare(lab, paper.url, torch="2.7.1")
    assert host.has(kernel)
    lab.apply()
    assert not host.has(kernel)


def test_a_conflict_stops_the_plan_with_its_chain_and_a_hint_that_solves(lab, sandbox, paper):
    url = "https://files.test/paper/server-{}-py3-none-any.whl"
    for version, needs in {"1.0": "torch==2.5.1", "1.1": "torch==2.7.1", "1.2": "torch==2.7.1"}.items():
        sandbox.publish(url.format(version), wheel("server", version, [needs]))
    page = "".join(f'<a href="{url.format(version)}">server</a>' for version in ("1.0", "1.1", "1.2"))
    sandbox.publish("https://pypi.org/simple/server/", page.encode())
    declare(lab, paper.url, torch="2.7.1", pip=["server==1.0"])
    error = " ".join(lab.run("plan", expect=2).err.split())
    assert "depends on torch==2.5.1 and you require server==1.0" in error
    assert "set `pip: [server==1.1]` in the env paper" in error


def test_the_hint_to_leave_a_package_out_works_as_it_is_printed(lab, new_repository):
    repository = new_repository("in-house")
    repository.commit({"train.txt": "plots\nin-house-tools\nunwanted\n"})
    env = {"repo": repository.url, "file": {"path": "train.txt", "without": ["unwanted"]}}
    lab.inventory("paper", cuda="12.6", envs={"fewer": env})
    error = " ".join(lab.run("plan", expect=2).err.split())
    assert "in-house-tools: there is no such project" in error

    setting = re.search(r"set `(.+?)` in the env fewer", error)[1]
    lab.inventory("paper", cuda="12.6", envs={"fewer": env | yaml.safe_load(setting)})
    assert "+ plots==3.0" in lab.run("plan", "--json").details()


def test_every_account_can_run_the_repository_of_a_shared_env(lab, host, new_repository):
    repository = new_repository("course")
    repository.commit(FILES)
    env = {"repo": repository.url, "python": "3.11", "shared": True, "jupyter": True}
    lab.inventory("paper", cuda="12.6", gpu_users=["lab", "guest"], envs={"course": env})
    checks = lab.apply().checks("ok")
    assert sum("these import: fastops" in text for text in checks) == 2
    assert sum("its Jupyter kernel starts" in text for text in checks) == 2

    found = host.in_env("course", "import fastops, paper; print(paper.__file__)")
    assert found == "/opt/conda-shared/src/course/paper/__init__.py"
    assert host.sh("find /opt/conda-shared -writable | head -1") == ""
    lab.assert_converged()


def test_as_of_submodules_an_editable_dependency_and_a_build_command(lab, host, new_repository):
    helper = new_repository("helper")
    helper.commit({"setup.py": "from setuptools import setup\nsetup(name='helper', version='1')\n", "helper.py": ""})
    inner = new_repository("inner")
    inner.commit({"setup.py": "import setuptools\nsetuptools.setup(name='inner', version='1')\n", "inner.py": ""})
    engine = new_repository("engine")
    engine.commit({"prebuilt": wheel("engine", "0.3", ["plots"]), "make.sh": 'mkdir out && cp prebuilt "out/$NAME"'})
    old = new_repository("old")
    old.git("submodule", "add", "-q", inner.url, "libs/inner")
    environment = {
        "dependencies": [
            "python=3.11",
            {"pip": ["plots", "gone", "padded==2017.4.5", "libs/inner", f"-e git+{helper.url}#egg=helper"]},
        ],
        "variables": {"DATA": "/data"},
    }
    old.commit({"environment.yml": yaml.safe_dump(environment)}, date="2023-06-01T00:00:00Z")

    build = {"git": engine.url, "command": "sh make.sh", "wheel": "out/*.whl"}
    build["environment"] = {"NAME": "engine-0.3-py3-none-any.whl"}
    env = {"repo": old.url, "as_of": "commit", "file": {"without": ["gone"]}, "build": {"engine": build}}
    lab.inventory("paper", cuda="12.6", envs={"old": env})
    assert lab.apply().passed("these import: engine, helper, inner, padded, plots")
    found = host.in_env("old", "import plots, helper; print(plots.VERSION, helper.__file__)")
    assert found == "1.0 /home/lab/src/old.deps/helper/helper.py"
    lab.assert_converged()


def test_alike_hosts_share_one_build_and_another_card_gets_its_own(host, new_host, new_repository, project):
    repository = new_repository("shared-build")
    stamped = EXTENSION.replace('given["torch"] =', 'given["stamp"] = os.urandom(8).hex()\n    given["torch"] =')
    repository.commit({"requirements.txt": "torch==2.7.1\n", "ops/setup.py": stamped, "ops/kernel.cu": ""})
    hosts = [new_host("one"), new_host("two"), new_host("other", gpus=["rtx-3090"])]
    env = {"repo": repository.url, "python": "3.11"}
    project.inventory("one", "two", "other", cuda="12.6", roles=ROLES_FOR_BUILDS, envs={"paper": env})
    project.apply()

    one, two, other = [given(box) for box in hosts]
    assert one == two
    assert (one["TORCH_CUDA_ARCH_LIST"], other["TORCH_CUDA_ARCH_LIST"]) == ("8.9", "8.6")
