"""Every framework release in the tables that PyPI serves is installed from there, imported, and made to compute.

This takes hours and over 100 GB of downloads, so it can be stopped and started again: pytest's cache remembers each
release that has passed, together with what was asked of pip for it. `--cache-clear` starts from the beginning.

The host has no GPU. So each release is the CUDA build where that imports without a driver, and computes on the CPU.
"""

import hashlib
import shlex

import pytest

from provision.model.facts import Facts
from provision.model.settings import CPU, PIP, EnvSpec, FrameworkSpec, Settings
from provision.model.versions import Version
from provision.stack.envs.contents import library_folders
from provision.stack.frameworks.registry import builds_of, check_source
from provision.stack.resolve import resolve
from provision.stack.tables import BUILT_IN
from tests.e2e.conftest import Box
from tests.project import CHECKOUT, Project
from tests.sandbox import Sandbox, relay

pytestmark = pytest.mark.real

# Before this, TensorFlow's CUDA build does not import without a driver, so its CPU build is tried.
FIRST_TENSORFLOW_THAT_NEEDS_NO_DRIVER = "1.14"
LARGE_FILE_BYTES = 100 << 20
UV_CACHE_LIMIT_KB = 6 << 20
NEVER_SHARED = ("torch", "jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin", "tensorflow", "tensorflow-gpu")
UV = "SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt UV_HTTP_TIMEOUT=900 miniforge3/bin/uv -q"


def releases():
    """Yield the spec of the build that a plain `pip install` gives, for each release."""
    for name in ("torch", "jax", "tensorflow"):
        seen = set()
        for build in builds_of(BUILT_IN, name, PIP, on_gpu=True):
            if not build.default or build.version in seen:
                continue
            seen.add(build.version)
            needs_driver = Version(build.version) < Version(FIRST_TENSORFLOW_THAT_NEEDS_NO_DRIVER)
            kind = CPU if name == "tensorflow" and needs_driver else build.framework.build
            yield pytest.param(FrameworkSpec(name, build.version, build=kind), id=f"{name}-{build.version}")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("releases"), real_wheels=True) as sandbox:
        sandbox.up("cpu-1")
        project = Project(tmp_path_factory.mktemp("project"), sandbox.ssh_config)
        project.inventory("cpu-1")
        project.apply()
        box = Box(sandbox, "cpu-1")
        box.sh("miniforge3/bin/python -m pip install -q uv")
        script = (CHECKOUT / "roles/verify/files/framework_check.py").read_text()
        box.sh(f"printf %s {shlex.quote(script)} > framework_check.py")
        yield box


@pytest.fixture
def room(host):
    """Frees the disks after each release. What is left in uv's cache often serves the next one."""
    earlier_files = set(relay.FOLDER.iterdir())
    yield
    host.sh(f"rm -rf trial; {UV} cache clean {' '.join(NEVER_SHARED)}")
    if int(host.sh("mkdir -p .cache/uv && du -sk .cache/uv").split()[0]) > UV_CACHE_LIMIT_KB:
        host.sh("rm -rf .cache/uv")
    for path in set(relay.FOLDER.iterdir()) - earlier_files:
        is_whole = not path.name.startswith("tmp")
        if is_whole and path.is_file() and path.stat().st_size > LARGE_FILE_BYTES:
            path.unlink()


@pytest.fixture
def env(request):
    """The env that provision chooses for the release. It is skipped if that very env has passed before."""
    settings = Settings(envs=(EnvSpec("trial", frameworks=(request.param,)),), gpu="none")
    (chosen,) = resolve(settings, Facts(release="24.04", glibc="2.36")).envs
    if request.config.cache.get(cache_key(chosen), False):
        pytest.skip("it passed in an earlier run")
    return chosen


def cache_key(env):
    asked = repr((env.python, env.frameworks[0].pip, library_folders(env)))
    return f"every_release/{hashlib.sha256(asked.encode()).hexdigest()[:16]}"


@pytest.mark.parametrize("env", list(releases()), indirect=True)
def test_the_release_imports_and_computes(env, host, room, request):
    (framework,) = env.frameworks
    python = f"miniforge3/envs/python{env.python}"
    host.sh(f"test -e {python} || miniforge3/bin/conda create -qy -p {python} python={env.python}")
    # uv stands in for pip, which would take days. Like provision, it is kept to wheels where a package has any.
    host.sh(f"{UV} venv --python {python}/bin/python trial")
    wheels_only = "--only-binary numpy,scipy,h5py,grpcio,pillow"
    host.sh(f"{UV} pip install --python trial {wheels_only} setuptools {shlex.join(framework.pip)}")

    companions = [name for name, _ in framework.companions]
    arguments = [framework.name, framework.version, "0", "/home/lab/trial", "", check_source(framework.name)]
    library_path = ":".join(f"/home/lab/trial/{folder}" for folder in library_folders(env))
    # Some releases of JAX do not fall back to the CPU by themselves.
    variables = f"LD_LIBRARY_PATH={library_path} JAX_PLATFORMS=cpu"
    output = host.sh(f"{variables} trial/bin/python framework_check.py {shlex.join(arguments + companions)}")
    assert "failed: " not in output, output
    assert "matrix product and convolution are right" in output
    request.config.cache.set(cache_key(env), True)
