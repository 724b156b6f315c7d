"""`doctor` on faults inside an env, which no change of the user's surroundings cures."""

import shlex

from provision.doctor.judging import advice
from tests.e2e.by_hand import doctor
from tests.e2e.conftest import HEALTHY_SETTINGS
from tests.e2e.remedies import SITE, WORK, Case, check_case, each, install
from tests.sandbox.content.archives import Link
from tests.sandbox.content.debs import Package
from tests.sandbox.content.libraries import stub

PIP = f"{WORK}/bin/pip -q"
INDEX = "https://download.pytorch.org/whl"
TORCH_AGAIN = f"{PIP} install --force-reinstall torch==2.7.1 torchvision==0.22.1 torchaudio==2.7.1 -i {INDEX}/cu128"
NO_MINE = "rm -rf miniforge3/envs/mine"


def mine(conda, *pip):
    """Return the commands with which a person makes the env `mine`."""
    commands = [f"conda create -qy -n mine {conda} pip"]
    commands += [f"miniforge3/envs/mine/bin/pip install -q {arguments}" for arguments in pip]
    return " && ".join(commands)


def declare_mine(framework, **others):
    def step(host, project):
        envs = {**HEALTHY_SETTINGS["envs"], "mine": {framework: "latest", "adopt": True, **others}}
        project.inventory("box", **{**HEALTHY_SETTINGS, "envs": envs})
        project.apply("--yes")

    return step


def in_mine(name, build, words, remedy, **options):
    return Case(name, build, "env mine", words, remedy, undo=NO_MINE, fails_verify=False, **options)


def in_plugin(name, code, words, remedy, then="", undo="", **options):
    """Return a case in which a package that is built on torch has this code."""
    build = install("plugin", code=code, then=then)
    undo = f"{PIP} uninstall -y plugin; {undo}"
    return Case(name, build, "env work", words, remedy, undo=undo, fails_verify=False, **options)


def opencvs_library_is_missing(host, project):
    files = {
        "usr/lib/x86_64-linux-gnu/libGL.so.1.7": stub("libGL.so.1"),
        "usr/lib/libGL.so.1": Link("x86_64-linux-gnu/libGL.so.1.7"),
    }
    host.sandbox.publish_update("22.04", packages=[Package("libgl1", "1.4.0-1", files=files)])
    host.root("apt-get -qq update")
    install("plugin", code="import ctypes; ctypes.CDLL('libGL.so.1')")(host, project)


def forget_opencvs_library(host, project):
    host.sh(f"{PIP} uninstall -y plugin; sudo apt-get -qq purge libgl1")
    host.sandbox.clear_updates()


def two_cudnn_wheels(host, project):
    """Do what pip does with nvidia-cudnn-cu11 beside nvidia-cudnn-cu12, which has the same files."""
    other = f"{SITE}/nvidia_cudnn_cu11-9.1.0.70.dist-info"
    metadata = "Metadata-Version: 2.1\nName: nvidia-cudnn-cu11\nVersion: 9.1.0.70\n"
    host.sh(f"mkdir {other} && printf {shlex.quote(metadata)} > {other}/METADATA")
    record = f"nvidia/cudnn/lib/libcudnn.so.9,sha256=other,9\n{other}/METADATA,,\n{other}/RECORD,,\n"
    host.sh(f"printf {shlex.quote(record)} > {other}/RECORD")


UNDEFINED = f"raise ImportError('{SITE}/plugin.py: undefined symbol: _ZN3c104cuda9SetDeviceEi')"

CASES = [
    in_mine(
        "a CPU build",
        mine("python=3.11", f"torch==2.7.1 -i {INDEX}/cpu"),
        "torch 2.7.1 is a build for the CPU alone",
        advice.DECLARE,
        by_hand=declare_mine("torch"),
    ),
    in_mine(
        "a build that is too new for the driver",
        mine("python=3.11", "torch==2.14.1"),
        "driver 570.195.03 runs CUDA up to 12.8, which is too old for torch 2.14.1",
        advice.DECLARE,
        by_hand=declare_mine("torch"),
    ),
    in_mine(
        "a build without code for the card",
        mine("python=3.9", "torch==1.10.2"),
        "torch 1.10.2 was built without code for RTX 3090",
        advice.DECLARE,
        by_hand=declare_mine("torch", python=3.11),  # the sandbox lacks the last release for Python 3.9
    ),
    in_mine(
        "two frameworks",
        mine("python=3.11", "'jax[cuda12]==0.6.2'", "torch==2.5.1"),
        "cuDNN",
        advice.SEPARATE_FRAMEWORKS,
        by_hand=f"{NO_MINE} && " + mine("python=3.11", "'jax[cuda12]==0.6.2'"),
    ),
    in_mine(
        "a TensorFlow that does not find its own libraries",
        mine("python=3.11", "'tensorflow[and-cuda]==2.16.1'"),
        "is installed, but the loader does not find it",
        advice.SET_IN_CONDA,
    ),
    in_mine(
        "an MKL that has moved on",
        "conda config --prepend channels pytorch && " + mine("python=3.9 pytorch=1.11.0 cudatoolkit=11.3"),
        "needs an MKL before 2024.1",
        advice.CONDA_INSTALL,
    ),
    in_mine(
        "a numpy that has moved on",
        mine("python=3.9", f"torch==1.11.0 -i {INDEX}/cu113", "numpy"),
        "was compiled for another numpy than the env's 2.",
        advice.PIP_INSTALL,
    ),
    Case(
        "a library that is cut short",
        f"truncate -s 500 {SITE}/nvidia/cudnn/lib/libcudnn.so.9",
        "env work",
        "nvidia-cudnn-cu12 9.7.1.26 is damaged",
        advice.PIP_REINSTALL,
        is_slow=False,
    ),
    Case(
        "a file of conda's that is gone",
        f"rm {WORK}/lib/python3.11/lib-dynload/_ctypes.cpython*",
        "env work",
        ["python 3.11", "is damaged", "_ctypes.cpython"],
        advice.CONDA_REINSTALL,
    ),
    Case(
        "a package that root has installed for itself",
        f"sudo chown -R root {SITE}/torchvision && sudo chmod -R go-rx {SITE}/torchvision/*",
        "env work",
        ["torchvision 0.22.1+cu128 is damaged", "unreadable"],
        advice.MAKE_READABLE,
        undo=f"sudo chown -R lab {SITE}/torchvision",
    ),
    Case(
        "an env on a noexec file system",
        f"sudo mount --bind {WORK} {WORK} && sudo mount -o remount,bind,noexec {WORK}",
        "env work",
        "mounted noexec",
        advice.ALLOW_PROGRAMS,
        by_hand=f"sudo mount -o remount,bind,exec {WORK}",
        undo=f"sudo umount {WORK}",
    ),
    Case("two wheels with one library", two_cudnn_wheels, "env work", "are both installed", advice.KEEP_ONE, "note"),
    Case(
        "a torchvision for the CPU",
        f"{PIP} install --no-deps torchvision==0.22.1+cpu -i {INDEX}/cpu",
        "env work",
        "torchvision is a build for the CPU alone",
        advice.REBUILD,
        "note",
        by_hand=f"{PIP} install --no-deps torchvision==0.22.1+cu128 -i {INDEX}/cu128",
        undo=TORCH_AGAIN,
    ),
    Case(
        "a pip that belongs to another Python",
        f"sed -i '1s|.*|#!/usr/bin/python3|' {WORK}/bin/pip",
        "env work",
        "which installs into /usr/bin/python3",
        advice.RESTORE_PIP,
        "note",
    ),
    Case(
        "a requirement that is not met",
        install(
            "plugin",
            requires=["torch", "six>=1.16"],
            code="from six import ensure_str",
            then=f"{PIP} install six==1.11",
        ),
        "env work",
        "plugin 1.0 requires six>=1.16, and the env has 1.11.0",
        advice.PIP_INSTALL,
        undo=f"{PIP} uninstall -y plugin six",
        fails_verify=False,
        is_slow=False,
    ),
    in_plugin(
        "releases that do not go together",
        "import jinja2",
        "jinja2 2.11.3 and markupsafe 2.1.5 are releases that do not go together",
        advice.MATCH_RELEASES,
        then=f"{PIP} install jinja2==2.11.3 markupsafe==2.1.5",
        by_hand=f"{PIP} install markupsafe==1.1.1",
        undo=f"{PIP} uninstall -y jinja2 markupsafe",
    ),
    in_plugin(
        "a module that is not declared",
        "import six",
        "plugin 1.0 imports six, which the env lacks",
        advice.ADD_MODULE,
        by_hand=f"{PIP} install six",
        undo=f"{PIP} uninstall -y six",
    ),
    in_plugin(
        "an extension for another torch",
        UNDEFINED,
        "plugin 1.0 was built against another release of torch than torch 2.7.1",
        advice.REBUILD,
        by_hand=install("plugin", "1.1"),
    ),
    Case(
        "a library of the system's that is missing",
        opencvs_library_is_missing,
        "env work",
        "plugin 1.0 needs libGL.so.1",
        advice.APT_INSTALL,
        undo=forget_opencvs_library,
        fails_verify=False,
    ),
    in_plugin(
        "an instruction that the processor lacks",
        "import os, signal; os.kill(os.getpid(), signal.SIGILL)",
        "plugin 1.0 was built with instructions that this processor lacks",
        None,
    ),
    in_plugin(
        "a library that ends the process when it misses a part",
        "import os; print('Could not load libcudnn_ops.so.8: cannot open shared object file', flush=True); os.abort()",
        "plugin 1.0 needs libcudnn_ops.so.8",
        advice.REBUILD,
        by_hand=install("plugin", "1.1"),
    ),
    in_plugin(
        "a package that only warns",
        "import warnings; warnings.warn('plugin was compiled without GPU support')",
        'a package warns: "plugin was compiled without GPU support',
        None,
        status="note",
    ),
    in_plugin(
        "a fault that comes and goes",
        "import os; open('/tmp/tries', 'a').write('.'); assert os.path.getsize('/tmp/tries') > 2",
        "It passed when it was tried again",
        None,
        undo="rm /tmp/tries",
    ),
    in_plugin(
        "an error that nothing explains",
        "raise RuntimeError('the moon is in the wrong phase')",
        ["RuntimeError: the moon is in the wrong phase. It happened in plugin 1.0", "The cause is not known"],
        None,
        is_slow=False,
    ),
]


@each(CASES)
def test_the_cause_is_named_and_its_remedy_works(case, healthy, project):
    check_case(case, healthy, project)


def test_a_full_gpu_is_skipped_with_jax_and_tensorflow(project, healthy, sandbox):
    envs = {"j": {"python": 3.11, "jax": "0.6.2"}, "t": {"python": 3.11, "tensorflow": "2.19.1"}}
    project.inventory("box", **{**HEALTHY_SETTINGS, "envs": envs})
    try:
        project.apply()
        sandbox.fault("box", "busy")
        sandbox.fault("box", "full")
        skipped = " ".join(project.run("verify", "--json", expect=3).checks("skipped"))
        found = doctor(project, expect=3)
    finally:
        healthy.sh("rm -rf miniforge3/envs/[jt]")
    assert "in use (RESOURCE_EXHAUSTED: Out of memory" in skipped and "in use (OOM when allocating" in skipped
    assert found["verdict"] == "unproven"
    assert all("GPU 0 is full" in link["evidence"] for link in found["links"] if link["name"] == "libraries")
