"""What the resolver chooses for a host, and what it refuses."""

import pytest

from provision.inventory.ansible.load import load_inventory
from provision.inventory.settings.read import read_settings
from provision.model.errors import InputError
from provision.model.facts import Account, Conda, Facts, Gpu, InstalledDriver, InstalledEnv, InstalledToolkit, Kernel
from provision.model.settings import CondaSettings
from provision.stack import sources
from provision.stack.envs.conda_homes import conda_of
from provision.stack.impact import installed_frameworks
from provision.stack.nvidia import packaging
from provision.stack.resolve import resolve
from provision.stack.tables import BUILT_IN

CARDS = {"k80": "102d", "1080ti": "1b06", "v100": "1db6", "t4": "1eb8", "a100": "20b5", "4090": "2684", "5090": "2b85"}
GLIBC = {"16.04": "2.23", "18.04": "2.27", "20.04": "2.31", "22.04": "2.35", "24.04": "2.39", "26.04": "2.43"}


def facts(release, *cards, pip=None, **more):
    """Return a host with these cards. With `pip`, it has an env named x with those packages."""
    gpus = tuple(Gpu(f"0000:0{slot}:00.0", CARDS.get(card, card)) for slot, card in enumerate(cards))
    envs = {"x": InstalledEnv("3.11.9", {}, pip, ours=True)} if pip else {}
    account = Account("me", "/home/me", condas=(Conda("/home/me/miniforge3", "/home/me/miniforge3/envs", envs),))
    kernel = Kernel("6.8.0-87-generic", "6.8.0-87-generic", ("generic",))
    return Facts(
        release=release, glibc=GLIBC[release], login="me", kernel=kernel, gpus=gpus, accounts={"me": account}, **more
    )


@pytest.fixture
def solve(project):
    def run(variables, host):
        path = project.write("i.yaml", "all: {hosts: {h: {" + variables + "}}}")
        return resolve(read_settings(load_inventory(path), "h"), host)

    return run


def brief(stack):
    """Return the driver, each toolkit with its cuDNN, and each framework with its Python, on one line."""
    parts = []
    if stack.driver:
        parts.append(f"{stack.driver.version} {stack.driver.modules} {stack.driver.source}")
    for toolkit in stack.toolkits:
        parts.append(f"{toolkit.version}/{toolkit.cudnn.version}")
    for env in stack.envs:
        parts += [f"py{env.python} {framework.pip[0]}" for framework in env.frameworks]
    return "; ".join(parts)


DRIVER_550 = {"driver": InstalledDriver("550.163.01", "proprietary", "nvidia"), "driver_works": True}


@pytest.mark.parametrize(
    ("variables", "host", "expected"),
    [
        (
            "cuda: 12.8, envs: {x: {python: 3.10, torch: 2.7}}",
            facts("22.04", "4090"),
            "580 open nvidia; 12.8/9; py3.10 torch===2.7.1+cu128",
        ),
        ("envs: {x: {torch: latest}}", facts("24.04", "5090"), "620 open nvidia; 13.2/9; py3.12 torch===2.16.0"),
        (
            "envs: {x: {torch: latest}}",
            facts("22.04", "1080ti"),
            "580 proprietary nvidia; 12.6/9.10.2.21; py3.12 torch===2.14.1+cu126",
        ),
        (
            "envs: {x: {torch: latest}}",
            facts("20.04", "k80"),
            "470 proprietary nvidia; 11.8/8.7.0.84; py3.12 torch===2.3.1+cu118",
        ),
        ("envs: {x: {torch: latest}}", facts("24.04"), "py3.12 torch===2.16.0+cpu"),
        ("gpu: none, envs: {x: {tensorflow: 2.19}}", facts("24.04", "4090"), "py3.12 tensorflow-cpu==2.19.1"),
        (
            "envs: {x: {tensorflow: 1.8.0}}",
            facts("16.04", "1080ti"),
            "450 proprietary nvidia; 9.0/7.6.5.32; py3.6 tensorflow-gpu==1.8.0",
        ),
        (
            "driver: 510, cuda: 11.6, cudnn: 8.3.1, envs: {x: {torch: 1.10.2}}",
            facts("20.04", "a100"),
            "510 proprietary nvidia; 11.6/8.3.1.22; py3.9 torch===1.10.2+cu113",
        ),
        (
            "cuda: [9.1, 9.0], envs: {x: {tensorflow: 1.8}}",
            facts("16.04", "v100"),
            "450 proprietary nvidia; 9.1/7.1.3; 9.0/7.6.5.32; py3.6 tensorflow-gpu==1.8.0",
        ),
        ("cuda: 12.8", facts("22.04", "4090", "v100"), "580 proprietary nvidia; 12.8/9.10.2.21"),
        ("cuda: 12.8", facts("24.04", "4090", secure_boot=True), "580 open distro; 12.8/9"),
        # What is installed and works stays.
        ("cuda: 12.8", facts("22.04", "4090", **DRIVER_550), "550 proprietary nvidia; 12.8/9"),
        ("cuda: 13.0", facts("22.04", "4090", **DRIVER_550), "580 open nvidia; 13.0/9"),
        (
            "envs: {x: {torch: latest}}",
            facts("22.04", "4090", pip={"torch": "2.5.1+cu121"}, **DRIVER_550),
            "550 proprietary nvidia; 12.1/9; py3.11 torch===2.5.1+cu121",
        ),
        (
            "cuda: 12.8, envs: {x: {torch: 2.7}}",
            facts("22.04", "4090", pip={"torch": "2.7.0+cu118"}),
            "580 open nvidia; 12.8/9; py3.11 torch===2.7.0+cu118",
        ),
        (
            "cuda: 12.8, envs: {x: {torch: 2.7}}",
            facts("22.04", "4090", pip={"torch": "2.7.1+cpu"}),
            "580 open nvidia; 12.8/9; py3.11 torch===2.7.1+cu128",
        ),
        (
            "",
            facts("22.04", "4090", toolkits=(InstalledToolkit("11.8", False, "8.9.7"),), **DRIVER_550),
            "550 proprietary nvidia; 11.8/8.9.7",
        ),
        ("driver: 620, cuda: 13.2", facts("24.04", "ffff"), "620 open nvidia; 13.2/9"),
    ],
)
def test_choices(solve, variables, host, expected):
    assert brief(solve(variables, host)) == expected


@pytest.mark.parametrize(
    ("variables", "host", "words"),
    [
        ("envs: {x: {torch: 2.5}}", facts("24.04", "5090"), ["cannot run on RTX 5090", "`torch: 2.7.1` in the env x"]),
        ("envs: {x: {torch: 2.7}}", facts("18.04", "t4"), ["glibc 2.28", "`torch: 2.6.0`", "fits Ubuntu 20.04"]),
        ("cuda: 13.0", facts("22.04", "1080ti"), ["cannot build for GTX 1080 Ti", "8.0 to 12.9"]),
        ("cuda: 12.4", facts("24.04", "4090"), ["does not publish CUDA 12.4"]),
        ("driver: 550, cuda: 13.0", facts("22.04", "4090"), ["needs driver 580.65.06"]),
        (
            "driver: {version: 550, source: distro}, cuda: 13.0",
            facts("22.04", "4090"),
            ["`driver: {version: 580, source: distro}`"],
        ),
        (
            "driver: {version: 550, replace_runfile: true}, cuda: 13.0",
            facts("22.04", "4090", driver=InstalledDriver("550.54", "open", "runfile")),
            ["`driver: {version: 580, replace_runfile: true}`"],
        ),
        ("driver: {version: 580, modules: open}", facts("22.04", "1080ti"), ["` with no `modules`"]),
        ("cuda: 12.8, cudnn: {version: 9.12, method: apt}", facts("22.04", "v100"), ["` with no `method`"]),
        ("driver: 595", facts("22.04", "1080ti"), ["up to 580"]),
        ("driver: {modules: open}", facts("22.04", "1080ti"), ["proprietary modules"]),
        ("driver: {modules: proprietary}", facts("24.04", "5090"), ["open modules"]),
        ("", facts("24.04", "5090", "v100"), ["one driver serves all cards"]),
        ("cuda: 12.8, cudnn: 9.12", facts("22.04", "v100"), ["9.10.2.21 is the last"]),
        ("envs: {x: {tensorflow: 1.8}}", facts("22.04", "4090"), ["cannot run on RTX 4090"]),
        ("cuda: 9.0, cudnn: 7.0.5, envs: {x: {tensorflow: 1.13}}", facts("16.04", "v100"), ["cuda: [9.0, 10.0]"]),
        ("driver: 580", facts("22.04"), ["no NVIDIA GPU", "gpu: none"]),
        ("driver: {source: nvidia}", facts("24.04", "4090", secure_boot=True), ["Secure Boot"]),
        (
            "driver: 580",
            facts("22.04", "4090", driver=InstalledDriver("550.54", "open", "runfile")),
            ["replace_runfile"],
        ),
        ("", facts("24.04", "ffff"), ["not in the tables"]),
    ],
)
def test_conflicts(solve, variables, host, words):
    with pytest.raises(InputError) as raised:
        solve(variables, host)
    assert [word for word in [*words, "hint: "] if word not in str(raised.value)] == []


def test_a_waiver_lets_one_conflict_pass_and_no_other(solve):
    host = facts("24.04", "4090")
    waiver = "compatibility: {waive: [NVIDIA does not publish CUDA 12.4 for Ubuntu 24.04]}"
    assert "does not publish" in solve(f"{waiver}, cuda: 12.4", host).warnings[0]
    with pytest.raises(InputError, match="is a CPU build"):
        solve(f"{waiver}, cuda: 12.4, envs: {{x: {{torch: 2.7.1+cpu}}}}", host)


def test_a_pin_that_a_framework_cannot_work_with_is_a_conflict(solve):
    with pytest.raises(InputError, match=r"torch 2\.1\.2 does not work with numpy==2\.1\.0"):
        solve("envs: {x: {torch: 2.1.2, pip: [numpy==2.1.0]}}", facts("22.04", "4090"))
    assert solve("envs: {x: {tensorflow: 2.8.0, pip: [protobuf==3.20.3]}}", facts("20.04", "t4"))


@pytest.mark.parametrize("card", ["1080ti", "4090", "5090"])
@pytest.mark.parametrize("release", ["22.04", "24.04"])
@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax"])
def test_a_healthy_host_gets_no_warning(solve, card, release, framework):
    assert solve("envs: {x: {" + framework + ": latest}}", facts(release, card)).warnings == ()


def test_doubts_about_the_tables_are_notes_and_not_warnings(solve):
    stack = solve("driver: 640, envs: {x: {python: 3.13, torch: 2.17.0+cu134}}", facts("24.04", "4090"))
    assert stack.warnings == ()
    assert "NVIDIA's repository is not known to have driver 640 for Ubuntu 24.04" in stack.notes


def test_a_release_that_the_tables_lack_gets_the_build_that_is_named(solve):
    stack = solve("envs: {x: {python: 3.13, jax: 0.13.0+cu12}}", facts("24.04", "4090"))
    assert stack.envs[0].frameworks[0].pip == ("jax[cuda12]==0.13.0", "jax-cuda12-plugin==0.13.0")


def test_a_file_that_lists_jaxlib_alone_gets_jax(solve, project):
    project.write("requirements.txt", "jaxlib==0.6.2\n")
    stack = solve("envs: {x: {file: requirements.txt}}", facts("24.04", "4090"))
    assert stack.envs[0].frameworks[0].pip[0] == "jax[cuda12]==0.6.2"


def test_tensorflow_cpu_does_not_make_the_torch_beside_it_a_cpu_build():
    env = InstalledEnv("3.11.9", {}, {"torch": "2.5.1", "tensorflow-cpu": "2.19.0"})
    builds = {framework.name: framework.build for framework in installed_frameworks(BUILT_IN, env)}
    assert builds == {"torch": "cu124", "tensorflow": "cpu"}


def test_compatibility_warn_goes_on(solve):
    stack = solve("compatibility: warn, cuda: 12.4", facts("24.04", "4090"))
    assert stack.toolkits[0].version == "12.4"
    assert "does not publish" in stack.warnings[0]


@pytest.mark.parametrize(
    ("variables", "host", "expected"),
    [
        ("driver: 450", facts("16.04", "1080ti"), ["cuda-drivers=450[.-]*"]),
        ("driver: 535", facts("22.04", "4090"), ["cuda-drivers-535=535[.-]*"]),
        (
            "driver: {version: 550, modules: open}",
            facts("22.04", "4090"),
            ["nvidia-kernel-open-550=550[.-]*", "cuda-drivers-550=550[.-]*"],
        ),
        ("driver: 580.95.05", facts("22.04", "4090"), ["nvidia-open-580=580.95.05-*"]),
        ("driver: {version: 595, modules: proprietary}", facts("22.04", "4090"), ["cuda-drivers=595[.-]*"]),
        ("driver: 615", facts("22.04", "4090"), ["nvidia-open=615[.-]*"]),
        ("driver: {source: distro}", facts("22.04", "v100"), ["nvidia-driver-580=580[.-]*"]),
    ],
)
def test_driver_packages(solve, variables, host, expected):
    assert packaging.driver_packages(solve(variables, host).driver, host) == expected


@pytest.mark.parametrize(("release", "name"), [("18.04", "py311_23.10.0-1"), ("20.04", "latest")])
def test_the_installer_suits_the_glibc(release, name):
    installer = sources.conda_installer("miniconda", sources.Mirror("", ""), facts(release))
    assert installer.urls[0].endswith(f"-{name}-Linux-x86_64.sh")


@pytest.mark.parametrize(
    ("remote", "prefix"), [(False, "/home/me/miniforge3"), (True, "/opt/conda-users/me/miniforge3")]
)
def test_conda_stays_off_a_network_home(remote, prefix):
    in_home = Conda("/home/me/miniforge3", "/home/me/miniforge3/envs")
    account = Account("me", "/home/me", home_is_remote=remote, condas=(in_home,))
    assert conda_of(CondaSettings(), account).prefix == prefix
