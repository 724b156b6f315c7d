"""`provision resolve --solve`, with the real uv, against an index on the loopback."""

import re
import shlex

import pytest

from tests.index import Index
from tests.repositories import Repository

TORCHES = {
    "1.11.0": ("2022-03-10", "0.12.0"),
    "2.0.1": ("2023-05-08", "0.15.2"),
    "2.4.0": ("2024-07-24", "0.19.0"),
    "2.5.1": ("2024-10-29", "0.20.1"),
    "2.8.0": ("2025-08-06", "0.23.0"),
    "2.16.0": ("2026-12-01", "0.29.2"),
}
CUDA_EXTENSION = {
    "setup.py": "import torch\nfrom setuptools import setup\nsetup(install_requires=['torch'], ext_modules=[])\n",
    "csrc/kernel.cu": "",
}


def linux(python, glibc="2_17"):
    return f"cp{python}-cp{python}-manylinux_{glibc}_x86_64"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = Index(tmp_path_factory.mktemp("index"))
    for version, (day, vision) in TORCHES.items():
        index.wheel("torch", version, ["sympy>=1.13"] if version == "2.8.0" else ["sympy"], day=day)
        index.wheel("torchvision", vision, [f"torch=={version}"], day=day)
    for version, day in {"1.9": "2021-10-08", "1.12": "2023-05-10", "1.13": "2024-07-08", "1.15": "2026-01-01"}.items():
        index.wheel("sympy", version, day=day)
    index.wheel("setuptools", "69.0")
    index.wheel("accelerate", "0.9", ["torch"], day="2022-05-20")
    index.wheel("accelerate", "1.0", ["torch>=2"], day="2024-10-07")
    for version, torch in {
        "0.1": ">=2",
        "0.6": "==2.4.0",
        "0.7": "==2.5.1",
        "0.10": "==2.8.0",
        "0.11": "==2.8.0",
    }.items():
        index.wheel("vllm", version, [f"torch{torch}"], day="2025-09-01")
    index.wheel("numpy", "1.24.4", tags=linux("311"))
    index.wheel("numpy", "1.24.4", tags=linux("310"))
    index.source("numpy", "1.24.4")
    index.wheel("numpy", "2.2.0", tags=linux("312"), day="2024-12-08")
    index.wheel("numpy", "2.3.0", tags=linux("312", "2_28"), day="2025-06-07")
    index.source("numpy", "2.3.0", day="2025-06-07")
    index.wheel("tensorflow-cpu", "2.16.1")
    index.source("flash-attn", "2.8.3", CUDA_EXTENSION)
    yield index
    index.close()


@pytest.fixture
def project(project):
    project.env |= {"https_proxy": "http://127.0.0.1:9", "no_proxy": "127.0.0.1"}  # nothing may leave this machine
    return project


@pytest.fixture
def solve(project, index):
    def run(lines, flags="", expect=0):
        project.write("requirements.txt", f"-i {index.url}\n" + "\n".join(lines.split()))
        defaults = [] if "--gpu" in flags else ["--gpu", "3090"]
        defaults += [] if "--os" in flags else ["--os", "22.04"]
        arguments = ["--solve", "--file", "requirements.txt", *defaults, *shlex.split(flags)]
        result = project.resolve(*arguments, *["--json"] * (expect == 0), expect=expect)
        return result.json if expect == 0 else " ".join(result.err.split())

    return run


def first_hint(error):
    return re.search(r"hint: use `(.+?)`", error)[1]


@pytest.mark.parametrize(("gpu", "torch"), [("3090", "2.16.0+cu132"), ("v100", "2.8.0+cu128")])
def test_a_framework_that_another_package_brings_is_fitted_to_the_card(solve, gpu, torch):
    answer = solve("accelerate", f"--gpu {gpu}")
    assert answer["packages"] == {"accelerate": "1.0", "sympy": "1.15", "torch": torch}
    assert any("accelerate needs it" in reason for reason in answer["reasons"])


def test_an_open_framework_gives_way_to_the_newest_of_a_package(solve):
    packages = solve("torch vllm<=0.7")["packages"]
    assert (packages["vllm"], packages["torch"]) == ("0.7", "2.5.1+cu124")


@pytest.mark.parametrize("lines", ["vllm==0.6", "torch==2.5.1 vllm==0.7"])
def test_a_package_whose_torch_cannot_run_is_refused_with_the_nearest_change_that_solves(solve, lines):
    error = solve(lines, "--gpu 5090", expect=2)
    assert "cannot run on RTX 5090" in error
    assert ("vllm 0.6 needs torch==2.4.0" in error) == (lines == "vllm==0.6")
    packages = solve(lines, f"--gpu 5090 {first_hint(error)}")["packages"]
    assert (packages["vllm"], packages["torch"]) == ("0.10", "2.8.0+cu128")


def test_python_is_one_for_which_the_pinned_packages_have_wheels(solve):
    assert solve("torch==2.5.1 numpy==1.24.4")["python"] == "3.11"
    error = solve("torch==2.5.1 numpy==1.24.4", "--python 3.12", expect=2)
    assert "no wheel for Python 3.12" in error and first_hint(error) == "--python 3.11"


@pytest.mark.parametrize(("system", "numpy"), [("18.04", "2.2.0"), ("22.04", "2.3.0")])
def test_an_unpinned_package_is_the_newest_with_a_wheel_for_the_glibc(solve, system, numpy):
    assert solve("numpy", f"--os {system}")["packages"] == {"numpy": numpy}


def test_tensorflow_cpu_beside_torch_stays_as_written(solve):
    packages = solve("torch==2.5.1 tensorflow-cpu==2.16.1")["packages"]
    assert packages["tensorflow-cpu"] == "2.16.1" and "tensorflow" not in packages


def test_tensorflow_cpu_beside_torch_keeps_the_numpy_that_it_imports_with(solve, index):
    index.wheel("tensorflow-cpu", "2.10.0", ["numpy>=1.20"], tags=linux("310"))
    index.wheel("numpy", "2.0.2", tags=linux("310"), day="2024-08-26")
    assert solve("torch==2.5.1 numpy", "--python 3.10")["packages"]["numpy"] == "2.0.2"
    assert solve("torch==2.5.1 tensorflow-cpu==2.10.0")["packages"]["numpy"] == "1.24.4"


def test_tensorflow_cpu_beside_torch_on_the_command_line_is_not_judged_by_the_card(project):
    answer = project.resolve("--gpu", "5090", "torch==2.8.0", "tensorflow-cpu==2.13.0")
    assert "tensorflow-cpu==2.13.0" in answer.out


def test_python_is_one_that_suits_the_pins_for_conda(project, index):
    def resolve(python_line, *flags, expect=0):
        lines = f"{python_line} numpy=1.24, pip: [-i {index.url}, torch==2.0.1]"
        project.write("environment.yml", f"dependencies: [{lines}]")
        return project.resolve("--solve", "--file", "environment.yml", "--os", "22.04", *flags, expect=expect)

    answer = resolve("", "--gpu", "3090", "torch==2.5.1").out
    assert "python=3.11" in answer and "conda's packages were not checked" in answer
    error = resolve("python=3.8,", "--gpu", "5090", expect=2).err
    assert first_hint(" ".join(error.split())) == "--python 3.11 torch==2.8.0"


def test_a_second_fault_is_named_if_it_keeps_every_hint_from_solving(solve):
    error = solve("torch==2.0.1 in-house-tools", "--gpu 5090", expect=2)
    assert "cannot run on RTX 5090" in error and "in-house-tools: there is no such project" in error


@pytest.mark.parametrize("lines", ["torch\ntorchvision==0.15.2", "torch<2.1"])
def test_a_framework_with_no_version_of_its_own_moves_only_as_far_as_the_card_needs(project, lines):
    project.write("requirements.txt", lines)
    error = " ".join(project.resolve("--gpu", "5090", "--file", "requirements.txt", expect=2).err.split())
    assert first_hint(error) == "torch==2.7.1"
    assert ("torchvision 0.15.2 needs torch 2.0.1" in error) == ("torchvision" in lines)


def test_as_of_gives_the_versions_of_that_day(solve):
    answer = solve("accelerate", "--as-of 2023-06-01")
    assert answer["packages"] == {"accelerate": "0.9", "numpy": "1.24.4", "sympy": "1.12", "torch": "2.0.1+cu117"}
    assert (answer["python"], [text for text in answer["warnings"] if "newer" in text]) == ("3.10", [])


def test_what_the_card_needs_overrides_as_of_and_nothing_else_moves(solve):
    answer = solve("accelerate", "--as-of 2023-06-01 --gpu 5090")
    assert answer["packages"] == {"accelerate": "0.9", "sympy": "1.13", "torch": "2.8.0+cu128"}
    assert any(text.endswith("these are newer: torch 2.8.0, sympy 1.13") for text in answer["warnings"])


def test_every_missing_package_is_named_at_once(solve):
    error = solve("no-such-thing sympy==7", expect=2)
    assert "no-such-thing: there is no such project" in error and "sympy==7: there is no such version" in error


def test_an_extension_that_cannot_run_on_the_card_is_refused(solve):
    assert "flash-attn" in solve("flash-attn")["packages"]
    assert "needs compute capability 8.0" in solve("flash-attn", "--gpu v100", expect=2)


def test_a_source_package_is_read_and_never_run(solve, index, tmp_path):
    script = (
        f"open({str(tmp_path / 'ran')!r}, 'w')\nfrom setuptools import setup\nsetup(install_requires=['sympy<1.13'])"
    )
    index.source("curious", "1.0", {"setup.py": script})
    assert solve("curious")["packages"] == {"curious": "1.0", "sympy": "1.12"}
    assert not (tmp_path / "ran").exists()


def test_old_metadata_and_yanked_releases(solve, index):
    index.wheel("dated", "1.0", ["sympy (>=1.12.*)", "absent ; python_version < '3'"])
    index.wheel("dated", "1.1", attributes='data-yanked=""')
    assert solve("dated")["packages"] == {"dated": "1.0", "sympy": "1.15"}
    assert solve("dated==1.1")["packages"] == {"dated": "1.1"}


def test_a_release_newer_than_the_tables_is_fitted_from_its_metadata(project, tmp_path):
    index = Index(tmp_path / "index")
    index.wheel("cuda-toolkit", "13.4.1")
    index.wheel("torch", "2.17.0", ["cuda-toolkit[cudart]==13.4.1"], tags=linux("313", "2_28"))
    project.write("requirements.txt", f"-i {index.url}\ntorch==2.17.*")
    try:
        answer = project.resolve("--solve", "--json", "--gpu", "3090", "--file", "requirements.txt").json
        refusal = project.resolve("--solve", "--gpu", "v100", "--file", "requirements.txt", expect=2).err
    finally:
        index.close()
    assert (answer["packages"]["torch"], answer["python"]) == ("2.17.0+cu134", "3.13")
    assert "cannot run on Tesla V100" in refusal


def test_a_second_run_asks_the_index_nothing_and_knows_the_sizes(solve, index):
    first = solve("accelerate")
    asked = len(index.server.paths)
    assert solve("accelerate") == first and len(index.server.paths) == asked
    files = ["accelerate/accelerate-1.0", "sympy/sympy-1.15", "torch/torch-2.16.0"]
    assert first["fetch_bytes"] == sum((index.folder / f"{file}-py3-none-any.whl").stat().st_size for file in files)


def repository_with(project, index, files):
    repository = Repository(project.folder / "paper")
    repository.commit({name: text.replace("INDEX", index.url) for name, text in files.items()})
    return repository


def solve_repository(project, index, files, *flags, expect=0):
    repository = repository_with(project, index, files)
    return project.resolve("--repo", repository.url, "--os", "22.04", *flags, expect=expect)


PYPROJECT = """
    [project]
    name = "paper"
    dependencies = ["torch", "sympy"]

    [[tool.uv.index]]
    url = "INDEX"
    default = true
"""
UV_LOCK = """
    version = 1
    package = [
      { name = "torch", version = "2.5.1", source = { registry = "INDEX" } },
      { name = "sympy", version = "1.12", source = { registry = "INDEX" } },
    ]
"""


@pytest.mark.parametrize(("gpu", "torch", "sympy"), [("3090", "2.5.1+cu124", "1.12"), ("5090", "2.16.0+cu132", "1.12")])
def test_uvs_lock_holds_as_far_as_the_card_allows(project, index, gpu, torch, sympy):
    files = {"pyproject.toml": PYPROJECT, "uv.lock": UV_LOCK}
    answer = solve_repository(project, index, files, "--gpu", gpu, "--json").json
    assert answer["packages"] == {"torch": torch, "sympy": sympy}
    assert any("these differ: torch" in warning for warning in answer["warnings"]) == (gpu == "5090")


def test_a_file_that_has_another_hash_than_in_uvs_lock_is_refused(project, index):
    lock = UV_LOCK.replace('version = "1.12",', f'version = "1.12", wheels = [{{ hash = "sha256:{"0" * 64}" }}],')
    result = solve_repository(project, index, {"pyproject.toml": PYPROJECT, "uv.lock": lock}, "--gpu", "3090", expect=2)
    assert "none of the files that the lock has hashes for" in " ".join(result.err.split())


def test_a_repository_gets_the_framework_that_its_code_imports_as_of_its_commit(project, index):
    files = {"requirements.txt": "-i INDEX\nsympy\n", "train.py": "import torch.nn\n"}
    packages = solve_repository(project, index, files, "--gpu", "3090", "--as-of", "commit", "--json").json["packages"]
    assert (packages["torch"], packages["sympy"]) == ("2.0.1+cu117", "1.12")


TABLE_OF_PINS = """
    from setuptools import setup
    pins = ["torch==2.4.0", "sympy<1.13", "vllm==0.6"]
    deps = {pin.split("=")[0].split("<")[0]: pin for pin in pins}
    extras = {}
    extras["serve"] = pick("vllm")
    setup(name="paper", install_requires=[deps["torch"], deps["sympy"]], extras_require=extras)
"""
OWN_INDEX = '[[tool.uv.index]]\nurl = "INDEX"\ndefault = true\n'
CONDA_TORCH = "channels: [pytorch]\ndependencies: [python=3.11, pytorch=2.0.1, pip: [-i INDEX, %s]]"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": TABLE_OF_PINS, "pyproject.toml": OWN_INDEX}, {"torch": "2.4.0+cu121", "sympy": "1.12"}),
        ({"pyproject.toml": "[tool.black]\n", "requirements/base.txt": "-i INDEX\nsympy==1.9"}, {"sympy": "1.9"}),
        (
            {"environment.yml": "dependencies: [python=3.11, pip]", "requirements.txt": "-i INDEX\nsympy==1.9"},
            {"sympy": "1.9"},
        ),
        ({"requirements.txt": "-i INDEX\npytorch==2.4.0\npkg-resources==0.0.0\npython>=3"}, {"torch": "2.4.0+cu121"}),
        ({"environment.yml": CONDA_TORCH % "plots"}, {"numpy": "1.24.4"}),
    ],
    ids=["pins in a table", "a linter's pyproject", "conda only prepares", "slips", "conda's torch limits pip's numpy"],
)
def test_repositories_as_people_write_them(project, index, files, expected):
    index.wheel("plots", "1.0", ["numpy"])
    index.wheel("numpy", "2.1.0", tags=linux("311"), day="2024-08-18")
    packages = solve_repository(project, index, files, "--gpu", "3090", "--json").json["packages"]
    assert packages.items() >= expected.items()


def test_a_hint_frees_the_companion_that_pip_lists_beside_condas_torch(project, index):
    script = "import setuptools\nsetuptools.setup(install_requires=['torch==2.0.1', 'torchvision==0.15.2', 'sympy'])"
    files = {"environment.yml": CONDA_TORCH % "sympy", "setup.py": script}
    error = solve_repository(project, index, files, "--gpu", "5090", expect=2).err
    assert "torch==2.8.0" in first_hint(" ".join(error.split()))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("torch==2.0.1 torchvision==0.15.0", "torch==2.0.1 torchvision==0.15.2"),
        ("torchvision==0.15.0", "torch==2.0.1"),
        ("torchvision==0.15.0 sympy", "torch==2.0.1"),
    ],
)
@pytest.mark.parametrize("source", ["--file", "--repo"])
def test_a_companion_that_cannot_be_had_moves_to_its_next_release(project, index, lines, expected, source):
    # PyPI's torchvision 0.15.0 was yanked for asking for a build that only PyTorch's own site has.
    index.wheel("torchvision", "0.15.0", ["torch==2.0.0+cu117"], attributes="data-yanked")
    repository = repository_with(project, index, {"requirements.txt": "-i INDEX\n" + lines.replace(" ", "\n")})
    where = repository.url if source == "--repo" else "paper/requirements.txt"
    arguments = [source, where, "--solve", "--gpu", "3090", "--os", "22.04"]

    hint = first_hint(" ".join(project.resolve(*arguments, expect=2).err.split()))
    assert hint == expected
    packages = project.resolve(*arguments, *hint.split(), "--json").json["packages"]
    assert (packages["torch"], packages["torchvision"]) == ("2.0.1+cu117", "0.15.2")


@pytest.mark.parametrize(
    ("lines", "gpu", "expected"),
    [
        ("torch==2.5.1 flash-attn", "v100", "--without flash-attn"),
        ("sympy==1.9 in-house-tools==1.0 more-tools", "3090", "--without in-house-tools --without more-tools"),
    ],
)
def test_if_no_version_helps_the_hint_names_what_to_leave_out(project, index, lines, gpu, expected):
    repository = repository_with(project, index, {"requirements.txt": "-i INDEX\n" + lines.replace(" ", "\n")})
    arguments = ["--repo", repository.url, "--gpu", gpu, "--os", "22.04"]

    error = " ".join(project.resolve(*arguments, expect=2).err.split())
    assert f"use `{expected}`" in error
    packages = project.resolve(*arguments, *expected.split(), "--json").json["packages"]
    assert "sympy" in packages and not packages.keys() & set(expected.split())


def test_no_hint_leaves_out_a_package_that_the_user_named(project, index):
    files = {"requirements.txt": "-i INDEX\nsympy"}
    error = solve_repository(project, index, files, "in-house-tools", expect=2).err
    assert "no such project" in " ".join(error.split()) and "without" not in error


WITH_EXTRA_AND_GROUP = f"""
[project]
name = "paper"
dependencies = ["sympy==1.9", "numpy"]
optional-dependencies = {{ build = ["setuptools"] }}

[dependency-groups]
testing = ["checks"]

{OWN_INDEX}"""


@pytest.mark.parametrize("source", ["--file", "--repo"])
def test_flags_choose_among_what_a_project_lists(project, index, source):
    index.wheel("checks", "1.0")
    repository = repository_with(project, index, {"pyproject.toml": WITH_EXTRA_AND_GROUP})
    where = repository.url if source == "--repo" else "paper/pyproject.toml"

    def packages(*flags):
        return set(project.resolve(source, where, "--solve", "--gpu", "none", "--json", *flags).json["packages"])

    assert packages() == {"sympy", "numpy"}
    chosen = packages("--extra", "build", "--group", "testing", "--without", "numpy,sympy")
    assert chosen == {"setuptools", "checks"}


def test_ref_chooses_the_commit(project, index):
    repository = repository_with(project, index, {"requirements.txt": "-i INDEX\nsympy==1.9"})
    repository.git("tag", "v1")
    repository.commit({"requirements.txt": f"-i {index.url}\nsympy==1.12"})
    assert project.resolve("--repo", repository.url, "--json").json["packages"] == {"sympy": "1.12"}
    assert project.resolve("--repo", repository.url, "--ref", "v1", "--json").json["packages"] == {"sympy": "1.9"}


@pytest.mark.parametrize("flag", ["--ref", "--extra", "--group", "--without"])
def test_a_flag_that_would_do_nothing_is_refused(project, flag):
    error = project.resolve("torch", flag, "main", expect=2).err
    assert flag in error and "--repo URL" in error


def test_the_nearest_release_is_sought_for_the_python_that_suits_the_pins(solve, index):
    index.wheel("meshes", "1.0", ["sympy==1.9"], tags=linux("310"))
    index.wheel("meshes", "1.1", ["sympy"], tags=linux("310"))
    index.wheel("meshes", "5.0", ["sympy"], tags=linux("312"))
    assert "use `meshes==1.1`" in solve("meshes==1.0 sympy==1.12", expect=2)


@pytest.mark.parametrize(
    ("dependencies", "expected"),
    [
        ("python=3.8, pip: [-i INDEX, torch==2.0.1, codec==1.0]", "--python 3.12 torch==2.8.0 codec==1.1"),
        (
            "python=3.8, numpy=1.24.4, pip: [-i INDEX, torch==2.0.1, viewer==1.0]",
            "--python 3.12 torch==2.8.0 numpy==2.2.0 viewer==1.1",
        ),
        ("pip: [-i INDEX, torch==2.4.0, tensorflow-cpu==2.15.0]", "torch==2.8.0 tensorflow-cpu==2.16.1"),
    ],
    ids=["a pin with no wheel for the new Python", "a pin for conda", "a helper's CPU package"],
)
def test_a_hint_for_a_new_card_moves_all_that_stands_in_its_way(project, index, dependencies, expected):
    index.wheel("codec", "1.0", tags=linux("38"))
    index.wheel("codec", "1.1", tags=linux("312"))
    index.wheel("codec", "2.0", tags=linux("312"))
    index.wheel("viewer", "1.0", ["numpy"], tags=linux("38"))
    index.wheel("viewer", "1.1", ["numpy>=2"], tags=linux("312"))
    index.wheel("tensorflow-cpu", "2.15.0", ["torch<2.5"])
    repository = repository_with(project, index, {"environment.yml": f"dependencies: [{dependencies}]"})
    arguments = ["--repo", repository.url, "--gpu", "5090", "--os", "22.04"]

    hint = first_hint(" ".join(project.resolve(*arguments, expect=2).err.split()))
    assert hint == expected
    assert project.resolve(*arguments, *hint.split(), "--json").json["packages"]["torch"] == "2.8.0+cu128"


def test_a_repository_cannot_have_a_file_of_the_controllers_read(project, index):
    secret = project.write("secret.txt", "hunter2 is the password")
    result = solve_repository(project, index, {"requirements.txt": f"-r {secret}\n"}, expect=2)
    assert "outside the repository" in " ".join(result.err.split()) and "hunter2" not in result.err


def test_a_wrong_companion_is_what_the_hint_changes(project):
    error = project.resolve("--gpu", "v100", "torch==1.6.0", "torchvision==0.4.2", expect=2).err
    assert first_hint(" ".join(error.split())) == "torch==1.6.0 torchvision==0.7.0"


@pytest.mark.parametrize(("gpu", "spec", "status"), [("5090", "jax[cuda12]==0.4.28", 2), ("3090", "jax==0.4.26", 0)])
def test_old_releases_of_jax_are_judged_by_the_card(project, gpu, spec, status):
    assert project.resolve("--gpu", gpu, "--python", "3.11", spec, expect=None).code == status
