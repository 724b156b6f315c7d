"""The checks that `doctor` runs. They are the `verify` role's own, so that the two cannot disagree.

With an inventory they are the very checks that `verify` would run. For whatever no inventory names, they are made here
from what is installed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from provision.model import pip_spec
from provision.model.facts import Facts, InstalledEnv
from provision.model.settings import EnvSpec
from provision.resources.arguments import Origin
from provision.resources.system.check_task import Check
from provision.stack.envs.implied import is_only_for_the_cpu, unnamed_frameworks
from provision.stack.frameworks.registry import check_source, framework_of, framework_packages
from provision.stack.nvidia.cudnn import installed_cudnn
from provision.tasks.steps import Step
from provision.tasks.tree import BUNDLED

DRIVER_SCRIPT = "driver_check.py"
GPU_SCRIPT = "gpu_check.py"
FRAMEWORK_SCRIPT = "framework_check.py"
IMPORT_SCRIPT = "import_check.py"

_TIMEOUT = 1800  # a build without machine code for the card compiles its PTX at first use
_PREFIX_ARGUMENT = 3  # of the two scripts that run in an env
OTHER_FRAMEWORKS_ARGUMENT = 4
# Packages that are built on no framework, and that deep-learning programs seldom do without.
_USUAL_PACKAGES = re.compile(
    r"opencv-.*python.*|transformers|keras|cupy.*|numba|onnxruntime-gpu|pycuda|tensorrt|triton|faiss-gpu.*|mmcv.*"
    r"|(torch|pyg)-(scatter|sparse|cluster|lib)|apex|detectron2|pytorch3d|paddlepaddle-gpu|mxnet.*"
)


@cache
def _source(script: str) -> str:
    return (BUNDLED / "verify/files" / script).read_text("utf-8")


def _check(script: str, account: str, argv: Sequence[str], **options: Any) -> Check:
    options = {"timeout": _TIMEOUT, **options}
    return Check(origin=Origin.built_in(account), script=script, source=_source(script), argv=tuple(argv), **options)


def driver_check(facts: Facts) -> Check:
    """Return the driver's check. Only a driver that was installed here must also be there for the next boot."""
    is_installed_here = facts.driver is not None and facts.driver.source != "foreign" and not facts.is_given_its_driver
    argv = [facts.driver.version, facts.kernel.next] if facts.driver and is_installed_here else []
    return _check(DRIVER_SCRIPT, facts.login, argv, timeout=120)


def gpu_check(facts: Facts) -> Check:
    return _check(GPU_SCRIPT, facts.login, [gpu.address for gpu in facts.gpus], timeout=300)


def cuda_opens_check(account: str) -> Check:
    return _check(GPU_SCRIPT, account, ["--open"], timeout=120)


def toolkit_checks(facts: Facts) -> list[tuple[str, Check]]:
    """Return the checks of each toolkit in /usr/local and of its cuDNN, each with the name of its link."""
    checks = []
    for toolkit in facts.toolkits:
        home = f"/usr/local/cuda-{toolkit.version}"
        checks.append(("toolkit", _check("toolkit_check.py", facts.login, [home, "cudart"])))
        for method, version in installed_cudnn(facts, toolkit.version).items():
            folders = [f"{home}/lib64", f"{home}/include"]
            if method != "archive":
                folders = ["", "/usr/include", f"/usr/include/{facts.arch}-linux-gnu"]  # the loader finds the library
            checks.append(("cuDNN", _check("cudnn_check.py", facts.login, [version, *folders])))
    return checks


def frameworks_in(env: InstalledEnv) -> list[str]:
    return unnamed_frameworks(EnvSpec(""), env)


def framework_check(account: str, prefix: str, env: InstalledEnv, name: str, others: list[str], gpus: int) -> Check:
    if is_only_for_the_cpu(name, env, has_another_framework=bool(others)):
        gpus = 0
    return _check(FRAMEWORK_SCRIPT, account, [name, "latest", str(gpus), prefix, ",".join(others), check_source(name)])


def packages_to_import(env: InstalledEnv) -> list[str]:
    """Return the packages that are built on a framework, and some that often go with one."""
    names = []
    for name in env.pip:
        if name in framework_packages():
            continue  # the framework's own check imports these
        requirements = [line for line in (env.requires or {}).get(name, ()) if not pip_spec.is_for_an_extra(line)]
        is_built_on_one = any(framework_of(pip_spec.name_of(line) or "") for line in requirements)
        if is_built_on_one or _USUAL_PACKAGES.fullmatch(name):
            names.append(name)
    return names


def import_check(account: str, prefix: str, capabilities: Sequence[str], packages: Sequence[str]) -> Check:
    return _check(IMPORT_SCRIPT, account, [",".join(capabilities), "", "", prefix, *packages])


@dataclass
class DeclaredChecks:
    """An inventory's checks, sorted by what `doctor` does with them."""

    driver: Step | None = None
    cards: Step | None = None
    in_envs: dict[tuple[str, str], list[Check]] = field(default_factory=dict)  # by the account and the env's folder
    others: list[Step] = field(default_factory=list)

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "DeclaredChecks":
        declared = cls()
        for step in steps:
            check = step.resource
            assert isinstance(check, Check)
            is_activated = bool(check.conda_env or check.venv) and len(check.argv) > _PREFIX_ARGUMENT
            if step.secret or step.environment:
                declared.others.append(step)
            elif check.script == DRIVER_SCRIPT:
                declared.driver = step
            elif check.script == GPU_SCRIPT and not check.shell:
                declared.cards = step
            elif check.script in (FRAMEWORK_SCRIPT, IMPORT_SCRIPT) and is_activated:
                declared.in_envs.setdefault((check.account, check.argv[_PREFIX_ARGUMENT]), []).append(check)
            elif check.script != GPU_SCRIPT:  # every account's shell is tried anyway
                declared.others.append(step)
        return declared

    def step_that_covers(self, check: Check) -> Step | None:
        """Return the inventory's check of the same toolkit or cuDNN, which may name more libraries to load."""
        for step in self.others:
            declared = step.resource
            assert isinstance(declared, Check)
            if declared.source == check.source and tuple(declared.argv[: len(check.argv)]) == check.argv:
                return step
        return None
