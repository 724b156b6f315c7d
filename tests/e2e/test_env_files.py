"""Research repositories' own files, applied as they are. The tests share one host."""

import pytest

from tests.e2e.conftest import Box
from tests.project import Project
from tests.wheels import wheel


@pytest.fixture(scope="module")
def host(sandbox, tmp_path_factory):
    sandbox.add("box", like="ws-1", gpus=["gtx-1080-ti"])
    project = Project(tmp_path_factory.mktemp("files"), sandbox.ssh_config)
    # Installed while no driver is loaded, when conda would take the CPU build.
    project.inventory("box", cuda="unmanaged", envs={"forge": {"torch": {"version": 2.13, "source": "conda-forge"}}})
    box = Box(sandbox, "box")
    box.first = project.apply()
    yield box
    sandbox.remove("box")


def test_conda_forge_gives_a_gpu_build_for_this_card_before_the_first_reboot(host):
    assert host.first.passed("torch 2.13.0 on cuda:0") and host.first.host()["reboot"]
    assert "cuda129" in host.sh("ls miniforge3/envs/forge/conda-meta/pytorch-2*")


def test_jax_gets_a_cudnn_that_an_old_card_runs(project, host):
    project.inventory("box", cuda="unmanaged", envs={"jax": {"jax": "latest"}})
    assert project.apply().passed("jax 0.12.1 on gpu:0")
    project.assert_converged()


def test_a_requirements_file(project, host, sandbox):
    sandbox.publish("https://files.test/links/", b'<a href="linked-1.0-py3-none-any.whl">linked</a>')
    sandbox.publish("https://files.test/links/linked-1.0-py3-none-any.whl", wheel("linked", "1.0"))
    host.root("apt-get -qq update && apt-get -qq install git")
    host.sh(
        "git init -q tool && cd tool && echo 'import setuptools; setuptools.setup(name=\"tool\")' > setup.py"
        " && git add . && git -c user.name=a -c user.email=a@b.test commit -qm a && git tag v1"
    )
    host.root("apt-get -qq remove git")
    project.write("repo/wheels/mine-2.0-py3-none-any.whl", wheel("mine", "2.0"))
    project.write("repo/more/base.txt", "six\n-c limits.txt\n")
    project.write("repo/more/limits.txt", "six<1.16\n")
    project.write(
        "repo/requirements.txt",
        """
        -f https://download.pytorch.org/whl/cu113/torch_stable.html
        torch==1.11.0+cu113  # the paper's
        torchvision==0.12.0+cu113
        -f https://files.test/links/
        linked
        -r more/base.txt
        ./wheels/mine-2.0-py3-none-any.whl
        git+file:///home/lab/tool@v1
        pywin32; sys_platform == "win32"
        -e .
        """,
    )
    project.inventory("box", cuda="unmanaged", mirror="aliyun", envs={"paper": {"file": "repo/requirements.txt"}})
    start = len(sandbox.requests())
    result = project.apply()
    assert result.passed("torch 1.11.0+cu113 on cuda:0") and result.passed("has Python 3.10")
    assert host.in_env("paper", "import six, linked, mine; print(six.__version__, mine.VERSION)") == "1.15.0 2.0"
    assert "tool" in host.sh("conda activate paper && pip list") and "torchaudio" not in host.sh(
        "ls -R miniforge3/envs/paper"
    )
    assert any("requirements.txt:10" in warning for warning in result.host()["warnings"])
    assert [r for r in sandbox.requests()[start:] if r.host in ("download.pytorch.org", "pypi.org")] == []
    project.assert_converged()


@pytest.mark.real
def test_an_exported_environment_file(project, host):
    text = """
        name: theirs
        channels: [pytorch, conda-forge]
        dependencies:
          - python=3.9
          - cudatoolkit=11.3.1=hb98b00a_13
          - pytorch=1.10.2=py3.9_cuda11.3_cudnn8.2.0_0
          - pytorch-mutex=1.0=cuda
          - torchvision=0.11.3=py39_cu113
          - six=1.16.0={}
          - tqdm={}
          - pip:
              - --extra-index-url https://files.test/nothing
              - easydict==1.10
        variables:
          GREETING: it's $HOME
        prefix: /home/someone/miniconda3/envs/theirs
        """
    project.write("environment.yml", text.format("gone_0", "0.0.1=gone_1"))
    project.inventory("box", cuda="unmanaged", envs={"exported": {"file": "environment.yml"}})
    error = project.apply(expect=1).host()["error"]
    assert "six=1.16.0=gone_0" in error and "tqdm=0.0.1=gone_1" in error and "build_strings: false" in error
    project.write("environment.yml", text.format("gone_0", "4"))
    project.inventory(
        "box", cuda="unmanaged", envs={"exported": {"file": {"path": "environment.yml", "build_strings": False}}}
    )
    assert project.apply().passed("torch 1.10.2 on cuda:0")
    assert host.in_env("exported", "import easydict, os; print(os.environ['GREETING'])") == "it's $HOME"
    assert host.sh("export GREETING=a; conda activate exported; conda deactivate; echo $GREETING") == "a"
    project.assert_converged()


@pytest.mark.real
def test_an_old_tensorflow_gets_its_cuda_in_the_env_where_ubuntu_has_none(project, host):
    project.write(
        "old.yml", "channels: [conda-forge]\ndependencies: [python=3.7, cudatoolkit=10.0, tensorflow-gpu==1.15]"
    )
    project.inventory("box", cuda="unmanaged", envs={"old": {"file": "old.yml"}})
    result = project.apply()
    assert result.passed("tensorflow 1.15.0 on /device:GPU:0") and result.passed("with the env's own CUDA")
    project.assert_converged()


@pytest.mark.real
def test_a_papers_torch_that_the_card_cannot_run_is_refused_before_any_download(project, host, sandbox):
    project.write("requirements.txt", "numpy\ntorch==2.16.0\ntorchvision\n")
    project.inventory("box", cuda="unmanaged", envs={"new": {"file": "requirements.txt"}})
    start = len(sandbox.requests())
    error = project.run("apply", expect=2).err
    assert "cannot run on GTX 1080 Ti" in error and "requirements.txt:2" in error and "`torch: 2.14.1`" in error
    assert len(sandbox.requests()) == start
    project.inventory("box", cuda="unmanaged", envs={"new": {"file": "requirements.txt", "torch": "2.14.1"}})
    assert project.apply().passed("torch 2.14.1+cu126 on cuda:0")
