"""What is read from a repository's own files. None of them is run."""

import random

import pytest
from packaging.specifiers import SpecifierSet

from provision.inventory.envfiles import poetry
from provision.inventory.fields import Field
from provision.inventory.settings.envs import read_env
from provision.model.builds import Recipe
from provision.model.errors import InputError, Place
from provision.model.facts import InstalledEnv
from provision.model.settings import MirrorSpec
from provision.resources.files.checkout_task import is_same_repository
from provision.resources.pip.source_builds import build_needs, job_count
from provision.solver.git import ControllerGit
from provision.solver.repositories import Repositories, read_repo
from provision.stack.envs.recipes import architectures
from provision.stack.nvidia.cards import Card
from provision.stack.tables import BUILT_IN
from tests.repositories import Repository

SETUP = "from setuptools import setup\n"
EXTENSION = f"{SETUP}from torch.utils.cpp_extension import CUDAExtension\nsetup(name='ops')\n"
PYPROJECT = """
    [build-system]
    requires = ["hatchling"]

    [project]
    name = "paper"
    requires-python = ">=3.10,<3.12"
    dependencies = ["six", "tool", "near"]

    [project.optional-dependencies]
    gui = ["qt"]
    all = ["paper[gui]", "rich"]

    [dependency-groups]
    lint = ["ruff"]
    dev = [{include-group = "lint"}, "pytest"]

    [tool.uv.sources]
    tool = {git = "https://git.test/tool", tag = "v1"}
    near = {path = "libs/near", editable = true}
"""
NEAR = {"libs/near/setup.py": f"{SETUP}setup(name='near')"}
PYLOCK = """
    lock-version = "1.0"

    [[packages]]
    name = "six"
    version = "1.16.0"
    wheels = [{url = "https://files.test/six.whl", hashes = {sha256 = "ab"}}]

    [[packages]]
    name = "qt"
    version = "6"
    marker = "'gui' in extras"

    [[packages]]
    name = "tool"
    vcs = {type = "git", url = "https://git.test/tool", commit-id = "abc"}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(files, **keys):
        repository = Repository(tmp_path / "paper")
        repository.commit(files)
        spec = read_env(Field("work", {"repo": repository.url, **keys}, Place("inventory.yaml", 1)), tmp_path, False)
        return read_repo(Repositories([ControllerGit(MirrorSpec())]), spec)

    return run


def summary(spec):
    projects = [f"{'-e ' * project.is_editable}{project.folder}" for project in spec.projects]
    frameworks = [f"{framework.name}:{framework.version}" for framework in spec.frameworks]
    return " | ".join([", ".join([*frameworks, *spec.pip]), ", ".join(projects)])


@pytest.mark.parametrize(
    ("files", "keys", "expected"),
    [
        ({"pyproject.toml": PYPROJECT, **NEAR}, {}, "six, tool @ git+https://git.test/tool@v1 | -e libs/near, -e ."),
        (
            {"pyproject.toml": PYPROJECT, **NEAR},
            {"file": {"extras": ["all"], "groups": ["dev"]}, "build": {"paper": False}},
            "six, tool @ git+https://git.test/tool@v1, rich, qt, pytest, ruff | -e libs/near",
        ),
        ({"pyproject.toml": "[project]\nname = 'app'\ndependencies = ['torch==2.5.1']"}, {}, "torch:2.5.1 | "),
        ({"pyproject.toml": "[tool.black]\n", "requirements.txt": "six"}, {}, "six | "),
        ({"setup.py": f"{SETUP}BASE = ['a']\nsetup(install_requires=BASE + ['b>1'])"}, {}, "a, b>1 | -e ."),
        ({"setup.py": f"{SETUP}setup()", "setup.cfg": "[options]\ninstall_requires =\n  a\n  b"}, {}, "a, b | -e ."),
        (
            {"setup.py": f"{SETUP}setup(install_requires=open('requirements/base.txt'))", "requirements/base.txt": "a"},
            {},
            "a | -e .",
        ),
        ({"setup.py": "import urllib  # fetches the data", "requirements.txt": "six"}, {}, "six | "),
        ({"requirements/base.txt": "six", "docs/requirements.txt": "sphinx"}, {}, "six | "),
        ({"requirements.txt": "six", "gpu/deps.list": "idna"}, {"file": "gpu/deps.list"}, "idna | "),
        ({"requirements.txt": "six\r\n".encode("utf-16")}, {}, "six | "),
        ({"README.md": "", "train.py": "import jax.numpy as jnp\n"}, {}, "jax:latest | "),
        (
            {"requirements.txt": "torch", "ops/setup.py": EXTENSION, "examples/x/setup.py": EXTENSION},
            {},
            "torch:latest | ops",
        ),
        (
            {"environment.yml": "dependencies:\n- pip:\n  - -e .[gui]\n", "setup.py": f"{SETUP}setup()"},
            {},
            " | -e .",
        ),
        (
            {"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.9'\nsix = '^1.16'\nidna = '*'"},
            {},
            "six>=1.16,<2, idna | ",
        ),
    ],
)
def test_what_a_repository_asks_for(read, files, keys, expected):
    assert summary(read(files, **keys)) == expected


def test_requires_python_limits_the_choice(read):
    assert read({"pyproject.toml": PYPROJECT, **NEAR}).python_choices == ("3.10", "3.11")


def test_pylock_gives_its_pins_hashes_and_commits(read):
    spec = read({"pylock.toml": PYLOCK})
    assert spec.pip == ("six==1.16.0", "qt==6 ; os_name != 'posix'", "tool @ git+https://git.test/tool@abc")
    assert spec.locked_digests == {"six==1.16.0": ("ab",)}


@pytest.mark.parametrize(
    ("files", "keys", "words"),
    [
        ({"pyproject.toml": "[project\n"}, {}, "not valid TOML"),
        ({"pyproject.toml": "[project]\nname = 'a'\ndependencies = 'six'"}, {}, "must be a list of texts"),
        ({"pyproject.toml": PYPROJECT, **NEAR}, {"file": {"extras": ["giu"]}}, "use one of: all, gui"),
        ({"requirements.txt": "six"}, {"file": {"extras": ["gui"]}}, "has no extras"),
        ({"requirements.txt": "six"}, {"file": "requirement.txt"}, "did you mean `requirements.txt`"),
        ({"requirements-cpu.txt": "a", "requirements-gpu.txt": "b"}, {}, "several environment files"),
        ({"requirements.txt": "-r ../../../outside.txt"}, {}, "outside the repository"),
        ({"uv.lock": "version = 2", "pyproject.toml": ""}, {}, "newer format"),
        ({"requirements.txt": "six"}, {"build": {"ops": False}}, "no project `ops`"),
        ({}, {"as_of": "yesterday"}, "is not a date"),
        ({}, {"repo": "https://github.com/org/paper/tree/dev"}, "with `ref: dev`"),
        ({}, {"repo": "--upload-pack=x"}, "is not a git URL"),
        ({}, {"build": {"a": {"command": "make"}}}, "`command` needs `git`"),
        ({}, {"build": {"a": {"environment": {"HF_TOKEN": "hf_abcdefgh"}}}}, "holds a secret"),
    ],
)
def test_what_is_refused(read, files, keys, words):
    with pytest.raises(InputError, match=words):
        read(files, **keys)


def test_poetrys_caret_and_tilde_admit_what_poetry_does():
    generator = random.Random(14)
    for _ in range(500):
        bound, version = ([generator.randrange(3) for _ in range(3)] for _ in range(2))
        fixed = next((position for position, number in enumerate(bound) if number), 2) + 1
        for operator, length in (("^", fixed), ("~", 2)):
            admitted = SpecifierSet(poetry.specifier(operator + ".".join(map(str, bound))))
            assert (".".join(map(str, version)) in admitted) == (
                version >= bound and version[:length] == bound[:length]
            )


@pytest.mark.parametrize(
    ("cards", "cuda", "expected"),
    [
        (["8.9"], "12.4", "8.9"),
        (["8.9"], "11.7", "8.6"),
        (["12.0", "8.6", "8.6"], "12.8", "8.6;12.0"),
        ([], "12.8", ""),
    ],
)
def test_extensions_are_compiled_for_what_the_toolkit_knows_of_the_cards(cards, cuda, expected):
    assert architectures(BUILT_IN, [Card("card", capability) for capability in cards], cuda) == expected


@pytest.mark.parametrize(("cpus", "gigabytes", "jobs"), [(64, 30, 5), (4, 500, 4), (8, 3, 1)])
def test_no_more_jobs_run_than_memory_allows(cpus, gigabytes, jobs):
    assert job_count(Recipe(gigabytes=6), {"cpus": cpus, "memory": gigabytes << 30}) == jobs


def test_a_build_gets_its_tools_and_never_another_torch_or_numpy():
    env = InstalledEnv("3.11", {}, {"torch": "2.1.2", "numpy": "1.26.4", "setuptools": "82.0", "wheel": "0.45"})
    recipe = Recipe(compiles=True, needs=["torch==2.8", "numpy>=2", "psutil"])
    assert build_needs(recipe, env) == ["packaging", "ninja", "psutil", "setuptools<70"]


@pytest.mark.parametrize(
    ("url", "is_same"),
    [
        ("git@github.com:Org/paper.git", True),
        ("https://me:token@github.com/org/paper/", True),
        ("https://github.com/org/paper2", False),
    ],
)
def test_one_repository_has_several_addresses(url, is_same):
    assert is_same_repository(url, "https://github.com/org/paper") == is_same
