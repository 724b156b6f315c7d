"""From a file's text to what conda and pip are asked for."""

from dataclasses import dataclass

import pytest

from provision.inventory.ansible.load import load_inventory
from provision.inventory.settings.read import read_settings
from provision.model.errors import InputError
from provision.model.facts import Facts, Gpu
from provision.stack.envs.contents import contents_of
from provision.stack.resolve import resolve
from provision.stack.sources import mirror_for

CARDS = {"3090": "2204", "1080ti": "1b06", "5090": "2b85"}
WHL = "https://download.pytorch.org/whl"


@dataclass
class Resolved:
    python: str
    contents: object
    warnings: str

    @property
    def packages(self):
        """What is asked for, on one line: conda's packages, a `|`, and pip's."""
        conda = [f"python={self.python}", *self.contents.conda]
        wheels = [wheel.file_name for wheel in self.contents.wheels]
        return " ".join([*conda, "|", *self.contents.frameworks, *self.contents.pip, *wheels])


@pytest.fixture
def resolved(project):
    """Return a function that resolves an env with this file, and these other keys, for a host with one card."""

    def run(text, card="3090", mirror="official", **keys):
        name = "environment.yml" if "dependencies" in str(text) else "requirements.txt"
        project.write(name, text)
        project.inventory("h", conda={"accept_tos": True}, mirror=mirror, envs={"x": {"file": name, **keys}})
        settings = read_settings(load_inventory(project.folder / "inventory.yaml"), "h")
        gpus = (Gpu("", CARDS[card]),) if card else ()
        stack = resolve(settings, Facts(release="22.04", glibc="2.35", gpus=gpus))
        contents = contents_of(settings, settings.envs[0], stack.envs[0], mirror_for(settings.mirror))
        return Resolved(stack.envs[0].python, contents, "\n".join(stack.warnings))

    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("torch==1.11.0\nsix", "python=3.10 | torch===1.11.0+cu113 numpy<2 six"),  # PyPI's build lacks sm_86
        ("Torch == 1.11\n", "python=3.10 | torch===1.11.0+cu113 numpy<2"),
        ("torch>=1.7,<1.13\ntorchvision", "python=3.10 | torch===1.12.1+cu116 torchvision===0.13.1+cu116 numpy<2"),
        ("torch<2.3\ntorch>=2.1", "python=3.12 | torch===2.2.2 numpy<2"),
        ("torch==2.5.1+cu121\ntorch==2.5.1", "python=3.12 | torch===2.5.1+cu121"),
        ("torch\ntorchvision<0.17", "python=3.11 | torch===2.1.2 torchvision===0.16.2 setuptools<70 numpy<2"),
        ("torch[optree]==2.5.1", "python=3.12 | torch===2.5.1 torch[optree]"),
        ("dependencies: [python>=3.8, python<3.11, six]", "python=3.10 six |"),
        ("torchvision==0.16.0", "python=3.11 | torch===2.1.0 torchvision===0.16.0 setuptools<70 numpy<2"),
        ("torch==1.10.2+cu116", "python=3.9 | torch===1.10.2+cu113 setuptools<70 numpy<2"),
        ("torch==2.5.1+cpu", "python=3.12 | torch===2.5.1"),
        (f"-i {WHL}/cu118\ntorch==2.5.*", "python=3.12 | torch===2.5.1+cu118"),
        (f"torch==2.5.1 --index-url {WHL}/cu121", "python=3.12 | torch===2.5.1+cu121"),
        ("torch==2.1.0\nnumpy==1.24.0", "python=3.11 | torch===2.1.0 setuptools<70 numpy==1.24.0"),
        ("torch==2.5.1\nnvidia-cublas-cu12==12.4.5.8", "python=3.12 | torch===2.5.1 nvidia-cublas-cu12==12.4.5.8"),
        ('torch==2.0.1; sys_platform=="darwin"\ntorch==2.5.1; sys_platform=="linux"', "python=3.12 | torch===2.5.1"),
        ('torch==2.4.1 ; python_version < "3.11"', "python=3.10 | torch===2.4.1"),
        ("torch==2.5.1 \\\n  --hash=sha256:00 \\\n  --hash=sha256:11\n  # via x", "python=3.12 | torch===2.5.1"),
        ("six @ file:///tmp/build/six_1644/work\npywin32==306", "python=3.12 | six"),
        ("-e git+https://x.test/a.git@v1#egg=a", "python=3.12 | a @ git+https://x.test/a.git@v1#egg=a"),
        ("tensorflow-gpu==2.10.0", "python=3.10 | tensorflow==2.10.0 numpy<2"),
        ("tensorflow-cpu==2.19.1", "python=3.12 | tensorflow[and-cuda]==2.19.1"),
        ("jax[cuda12]==0.6.2", "python=3.12 | jax[cuda12]==0.6.2 jax-cuda12-plugin==0.6.2"),
        (
            f"{WHL}/cu113/torch-1.11.0%2Bcu113-cp38-cp38-linux_x86_64.whl",
            "python=3.8 | numpy<2 torch-1.11.0+cu113-cp38-cp38-linux_x86_64.whl",
        ),
        ("\ufefftorch==2.5.1\r\nsix\r\n".encode("utf-16"), "python=3.12 | torch===2.5.1 six"),
        (
            "channels: [pytorch]\ndependencies: [pytorch=1.9.0, cudatoolkit=11.3]",  # conda would take the CPU build
            "python=3.9 pytorch::pytorch=1.9.0=*cuda11.1* cudatoolkit=11.1 |",
        ),
        (
            "channels: [pytorch]\ndependencies: [python>=3.7, pytorch=1.12, cpuonly, torchvision]",
            "python=3.10 pytorch::pytorch=1.12.1=*cuda11.6* cudatoolkit=11.6 pytorch::torchvision=0.13 |",
        ),
        (
            "dependencies: [python=3.11, pytorch=2.5.1, pip, {pip: [six]}]",
            "python=3.11 conda-forge::pytorch=2.5.1=*cu* pip | six",
        ),
        (
            "dependencies: [python=3.9.7=h6244533_1, six=1.16.0=pyhd3_0, vc=14.2=h21ff451_1]\nprefix: C:\\envs\\x",
            "python=3.9.7 six=1.16.0 |",
        ),
        (
            "# $ conda create --name <env> --file <this file>\npython=3.9.7=h12_1\nsix=1.16.0=py_0\ntorch=2.5.1=pypi_0",
            "python=3.9.7 six=1.16.0=py_0 | torch===2.5.1",
        ),
    ],
)
def test_contents(resolved, text, expected):
    assert resolved(text).packages == expected


def test_a_host_with_no_gpu_gets_the_cpu_build_and_none_of_the_files_cuda(resolved):
    env = resolved("torch==2.5.1+cu121\nnvidia-cublas-cu12==12.1.3.1\nsix", card=None)
    assert env.packages == "python=3.12 | torch===2.5.1+cpu six"
    assert "gets a CPU build" in env.warnings


@pytest.mark.parametrize("option", ["-r", "-c"])
def test_a_pin_that_contradicts_an_included_file_names_both_lines(resolved, project, option):
    project.write("base.txt", "six\ntorch==2.4.0\n")
    with pytest.raises(InputError, match=r"(?s)(?=.*base\.txt:2)(?=.*requirements\.txt:2)"):
        resolved(f"{option} base.txt\ntorch==2.5.1")
    assert "torch===2.7.1" in resolved(f"{option} base.txt\ntorch==2.5.1", torch=2.7).packages


def test_a_shared_env_cannot_have_a_secret_variable(resolved):
    text = "dependencies: [six]\nvariables:\n  TOKENIZERS_PARALLELISM: false\n"
    assert "six" in resolved(text, shared=True).packages
    with pytest.raises(InputError, match=r"(?s)HF_TOKEN.*every account.*yml:4") as raised:
        resolved(text + "  HF_TOKEN: hf_abcdefgh\n", shared=True)
    assert "hf_abcdefgh" not in str(raised.value)


def test_the_digest_of_a_local_wheel_is_checked(resolved, project):
    project.write("a-1-py3-none-any.whl", b"")
    with pytest.raises(InputError, match="has the sha256 digest e3b0"):
        resolved("./a-1-py3-none-any.whl#sha256=" + "0" * 64)


def test_a_series_from_a_channel_is_its_newest_release(resolved):
    env = resolved("six", "1080ti", python="3.6", torch={"version": 0.1, "source": "soumith"})
    assert env.contents.conda == ["soumith::pytorch=0.1.*=*cu*"]


def test_the_inventory_wins_over_the_file(resolved):
    text = "channels: [pytorch]\ndependencies: [python=3.8, pytorch=1.12.1, torchvision=0.13.1, cudatoolkit=11.3, "
    text += "six=1.16=py38_0]"
    expected = "python=3.12 six=1.16 | torch===2.7.1+cu128 torchvision===0.22.1+cu128"
    assert resolved(text, "5090", torch=2.7, python="3.12").packages == expected


@pytest.mark.parametrize(
    ("mirror", "options"),
    [
        ("official", f"--extra-index-url {WHL}/cu118"),
        ("tuna", f"--index-url https://mirrors.tuna.tsinghua.edu.cn/pypi/web/simple --extra-index-url {WHL}/cu118"),
        (
            "nju",
            "--index-url https://mirror.nju.edu.cn/pypi/web/simple --extra-index-url https://mirror.nju.edu.cn/pytorch/whl/cu118",
        ),
        (
            "aliyun",
            "--index-url https://mirrors.aliyun.com/pypi/simple --find-links https://mirrors.aliyun.com/pytorch-wheels/cu118/",
        ),
    ],
)
def test_the_files_index_follows_the_mirror(resolved, mirror, options):
    env = resolved(f"--index-url {WHL}/cu118\ntorch==2.5.1", mirror=mirror)
    assert " ".join(env.contents.pip_options) == options


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("six\nnumpy=1.24\npip install torch", ["txt:2", "write `numpy==1.24`", "txt:3"]),
        ("-r requirements.txt", ["includes itself"]),
        ("-r gone.txt", ["txt:1", "cannot read"]),
        ("--no-deps\nsix", ["not an option"]),
        ("-i https://${TOKEN}@x.test/simple\nsix", ["not expanded"]),
        ("# nothing\n", ["lists no packages"]),
        ("torch==1.11.0+cu102", ["txt:1", "cannot run on RTX 3090", "`torch: 1.11.0`"]),
        ("torch==2.1.0\ntorchvision==0.12.0", ["does not go with torchvision 0.12.0"]),
        ("jax==0.4.13", ["would be a CPU build", "`jax: 0.4."]),
        ("https://x.test/a-1-cp38-cp38-win_amd64.whl", ["it is for win_amd64"]),
        ("dependencies:\n  - numpy: 1.24", ["yml:2", "not a section"]),
        ("dependencies:\n  - pip:\n  - easydict\n", ["yml:2", "nothing is listed under `- pip:`"]),
        ("torch==2.4.0\nsix\ntorch==2.5.1", ["txt:1", "txt:3", "conflict"]),
        ("tensorflow==2.10.0\ntensorflow-gpu==2.9.0", ["txt:1", "txt:2", "conflict"]),
        ("six<1\nSix>=1.16", ["txt:1", "txt:2", "conflict"]),
        (f"torch==2.5.1\n{WHL}/cu113/torch-1.11.0%2Bcu113-cp38-cp38-linux_x86_64.whl", ["txt:1", "txt:2"]),
        ("dependencies:\n- python=3.9\n- python=3.11", ["yml:2", "yml:3", "conflict"]),
        ("dependencies:\n- pytorch=2.4\n- pytorch=2.5", ["yml:2", "yml:3", "conflict"]),
        ("torch==2.6.0.dev20241112", ["txt:1", "pre-release"]),
        ("torch==2.1.2\nnumpy==2.1.0", ["txt:1", "txt:2", "needs numpy<2", "`torch: 2.3.1`"]),
        ("dependencies:\n- numpy>=2\n- pip: [torch==2.1.2]", ["yml:2", "yml:3", "needs numpy<2"]),
        ("torch==2.5.1\ntorchvision<0.17", ["does not go with torchvision<0.17"]),
        ("six==1.16.0 --hash=sha256:00\ntomli==2.0.1", ["txt:2", "has no hash"]),
        ("--require-hashes\nsix==1.16.0", ["txt:2", "has no hash"]),
        ("six --hash=sha256:00", ["txt:1", "needs one version"]),
        ("six==1.16.0 --hash=md5:00", ["txt:1", "`--hash` needs"]),
        ("https://x.test/a-1-py3-none-any.whl#sha256=abc", ["txt:1", "64 hexadecimal digits"]),
        ("ours @ file:///home/me/ours", ["txt:1", "a path that a host does not have"]),
        ("dependancies: [six]\n# dependencies", ["did you mean `dependencies`"]),
    ],
)
def test_refusals(resolved, text, words):
    with pytest.raises(InputError) as raised:
        resolved(text)
    for word in [*words, "hint: "]:
        assert word in str(raised.value)
