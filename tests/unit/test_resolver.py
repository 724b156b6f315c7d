import pytest

from provision.inventory.load import load_inventory
from provision.inventory.settings import read_settings
from provision.model.errors import InputError
from provision.model.facts import Account, Conda, Facts, Gpu, InstalledDriver, InstalledEnv, InstalledToolkit, Kernel
from provision.model.settings import CondaWish
from provision.stack import packaging, sources
from provision.stack.conda_homes import conda_of
from provision.stack.resolve import resolve

CARDS = {"k80": "102d", "1080ti": "1b06", "v100": "1db6", "t4": "1eb8", "a100": "20b5", "4090": "2684", "5090": "2b85"}
GLIBC = {"16.04": "2.23", "18.04": "2.27", "20.04": "2.31", "22.04": "2.35", "24.04": "2.39", "26.04": "2.43"}


def facts(release, *cards, pip=None, **more):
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
        path = project.write("i.yaml", f"all: {{hosts: {{h: {{{variables}}}}}}}")
        return resolve(read_settings(load_inventory(path), "h"), host)

    return run


def brief(stack):
    parts = [f"{stack.driver.version} {stack.driver.modules} {stack.driver.source}"] if stack.driver else []
    parts += [f"{t.version}/{t.cudnn.version if t.cudnn else None}" for t in stack.toolkits]
    parts += [f"py{env.python} {' '.join(f.pip[:1])}" for env in stack.envs for f in env.frameworks]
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
    host, waiver = (
        facts("24.04", "4090"),
        "compatibility: {waive: [NVIDIA does not publish CUDA 12.4 for Ubuntu 24.04]}",
    )
    assert "does not publish" in solve(f"{waiver}, cuda: 12.4", host).warnings[0]
    with pytest.raises(InputError, match="is a CPU build"):
        solve(f"{waiver}, cuda: 12.4, envs: {{x: {{torch: 2.7.1+cpu}}}}", host)


def test_a_pin_that_a_framework_cannot_work_with_is_a_conflict(solve):
    with pytest.raises(InputError, match=r"torch 2\.1\.2 does not work with numpy==2\.1\.0"):
        solve("envs: {x: {torch: 2.1.2, pip: [numpy==2.1.0]}}", facts("22.04", "4090"))
    assert solve("envs: {x: {tensorflow: 2.8.0, pip: [protobuf==3.20.3]}}", facts("20.04", "t4"))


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
    assert (
        sources.conda_installer("miniconda", sources.Mirror("", ""), facts(release))
        .urls[0]
        .endswith(f"-{name}-Linux-x86_64.sh")
    )


@pytest.mark.parametrize(
    ("remote", "prefix"), [(False, "/home/me/miniforge3"), (True, "/opt/conda-users/me/miniforge3")]
)
def test_conda_stays_off_a_network_home(remote, prefix):
    in_home = Conda("/home/me/miniforge3", "/home/me/miniforge3/envs")
    assert conda_of(CondaWish(), Account("me", "/home/me", home_is_remote=remote, condas=(in_home,))).prefix == prefix
