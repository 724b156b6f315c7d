"""The example framework in docs/contributing.md, added to a copy of the package as that page says."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.project import CHECKOUT

EXAMPLE_FILE = re.compile(r"`(provision/stack/\S+)`:\n\n```\w+\n(.*?)```", re.DOTALL)
PROVISION = "import sys; from provision.cli.main import main; sys.exit(main(sys.argv[1:]))"

STAND_IN_FOR_CUPY = """
from contextlib import nullcontext
from types import SimpleNamespace

__version__ = "13.6.0"
cuda = SimpleNamespace(Device=nullcontext, runtime=SimpleNamespace(getDeviceCount=lambda: 1))

class array(list):
    def __matmul__(self, other):
        return array([sum(x * y for x, y in zip(row, column)) for column in zip(*other)] for row in self)
    def tolist(self):
        return list(self)
"""
STAND_IN_FOR_SIGNAL = """
from itertools import product
from cupy import array

def correlate2d(image, kernel, mode):
    def at(top, left):
        return sum(image[top + y][left + x] * kernel[y][x] for y, x in product(range(3), repeat=2))
    return array(at(top, left) for top, left in product(range(14), repeat=2))
"""
INSTALLED_FRAMEWORKS = """
from provision.model.facts import InstalledEnv
from provision.stack.impact import installed_frameworks
from provision.stack.tables import BUILT_IN

for framework in installed_frameworks(BUILT_IN, InstalledEnv("3.12.1", {}, {"cupy-cuda12x": "13.6.0"})):
    print(framework.name, framework.build, framework.system_cuda[0])
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("provision", "roles", "tools"):
        shutil.copytree(CHECKOUT / name, folder / name)
    files = dict(EXAMPLE_FILE.findall((CHECKOUT / "docs/contributing.md").read_text()))
    assert list(files) == ["provision/stack/data/cupy.yaml", "provision/stack/frameworks/cupy_framework.py"]
    for path, text in files.items():
        (folder / path).write_text(text)
    return folder


def python(folder, code, *arguments):
    """Run code with the folder first on Python's path, and return what it printed."""
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


def install_command(checkout, *arguments):
    output = python(checkout, PROVISION, "resolve", "--os", "noble", "--json", *arguments)
    return json.loads(output)["commands"][-1]


@pytest.mark.parametrize(
    ("gpu", "spec", "requirement"),
    [
        ("4090", "cupy", "cupy-cuda13x==13.6.0"),
        ("v100", "cupy", "cupy-cuda12x==13.6.0"),
        ("4090", "cupy-cuda12x==13.6", "cupy-cuda12x==13.6.0"),
    ],
)
def test_it_resolves(checkout, gpu, spec, requirement):
    assert install_command(checkout, "--gpu", gpu, spec) == f"python -m pip install {requirement}"


def test_a_conflict_gets_a_hint(checkout):
    error = python(checkout, PROVISION, "resolve", "--gpu", "5090", "cupy==13.5")
    assert "cannot run on RTX 5090" in error
    assert "use `cupy==13.6.0`" in error


def test_it_is_recognised_in_an_environment_file(checkout):
    (checkout / "requirements.txt").write_text("cupy-cuda13x>=13\n")
    command = install_command(checkout, "--gpu", "v100", "--file", "requirements.txt")
    assert command == "python -m pip install cupy-cuda12x==13.6.0"


def test_it_is_recognised_in_an_installed_env(checkout):
    assert python(checkout, INSTALLED_FRAMEWORKS) == "cupy cu12 12.0\n"


def test_the_schema_and_the_compatibility_page_have_it(checkout):
    assert '"cupy"' in python(checkout, PROVISION, "schema")
    assert "## CuPy" in python(checkout, "from tools.compatibility_page import page; print(page())")


def test_verify_makes_it_compute(checkout, project):
    project.write("cupy.py", STAND_IN_FOR_CUPY)
    project.write("cupyx/scipy/signal.py", STAND_IN_FOR_SIGNAL)
    check = python(checkout, "from provision.stack.frameworks.registry import *; print(check_source('cupy'))")
    script = (checkout / "roles/verify/files/framework_check.py").read_text()
    output = python(project.folder, script, "cupy", "13.6.0", "1", sys.prefix, "", check)
    assert output == "ok: cupy 13.6.0 on cuda:0: matrix product and convolution are right\n"
