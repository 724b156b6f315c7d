"""Downloads over connections that drop, mirrors that die or lie, and proxies."""

import hashlib
import random
import time

import pytest

from tests.e2e import ballast, readings

TUNA, NJU = "mirrors.tuna.tsinghua.edu.cn", "mirror.nju.edu.cn"
ENV_ROLES = ["shell", "conda", "frameworks", "verify"]
BIG = random.Random(1).randbytes(5_000_000)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def bytes_of(requests, words=""):
    return sum(request.bytes for request in requests if words in request.path)


@pytest.mark.real
def test_cuts_and_a_mirror_that_dies_midway_cost_little(project, new_host, sandbox, shape):
    ballast.publish(sandbox, {"1.0": 100})
    # The pip of Python 3.6 cannot resume by itself.
    envs = {"work": {"python": 3.11, "torch": 2.7}, "old": {"python": 3.6, "pip": ["ballast"]}}
    project.inventory("box", mirror=["tuna", "nju"], cuda=12.8, envs=envs)
    new_host()
    start = len(sandbox.requests())
    project.apply("--lock", "first.lock")
    payload = bytes_of(sandbox.requests()[start:])

    sandbox.wipe("box")
    for site in (TUNA, NJU, "github.com", "developer.download.nvidia.cn"):
        shape(f"{site}/", cut_after=3_000_000, rate=40_000_000)
    start = len(sandbox.requests())
    running = project.start("apply", "--lock", "second.lock")
    wait_for(lambda: bytes_of(sandbox.requests()[start:], "ballast-1.0") > 30e6 or running.poll() is not None)
    shape(f"{TUNA}/", status=503)
    assert running.wait(300) == 0, project.logs()[-3000:]
    requests = sandbox.requests()[start:]
    print(f"payload {payload}, fetched {bytes_of(requests)}")
    assert payload > 200e6 and bytes_of(requests) <= 1.1 * payload
    assert {r.host for r in requests if "ballast-1.0" in r.path and r.bytes} == {TUNA, NJU}
    assert (project.folder / "first.lock").read_text() == (project.folder / "second.lock").read_text()


@pytest.mark.real
def test_a_killed_run_resumes_its_wheel_and_a_lying_mirror_is_passed_over(project, box, sandbox, shape):
    ballast.publish(sandbox, {"1.0": 20})
    project.inventory("box", roles=ENV_ROLES, envs={"work": {"python": 3.11}})
    project.apply()
    shape("files.pythonhosted.org/packages/ballast/", cut_after=2_000_000, rate=4_000_000)
    project.inventory("box", roles=ENV_ROLES, envs={"work": {"python": 3.11, "pip": ["ballast"]}})
    start, running = len(sandbox.requests()), project.start("apply")
    wait_for(lambda: bytes_of(sandbox.requests()[start:], ".whl") > 9e6)
    running.kill()
    running.wait()
    project.apply()
    assert 20e6 < bytes_of(sandbox.requests()[start:], ".whl") < 22e6
    assert box.root("find /home/lab/.cache/provision /tmp -name '*.part' -o -name 'provision-*'") == ""

    ballast.publish(sandbox, {"2.0": 1})
    sandbox.publish(f"https://{TUNA}/pypi/web/packages/ballast/ballast-2.0-py3-none-any.whl", ballast.wheel("2.0", 2))
    project.inventory("box", roles=ENV_ROLES, mirror=["tuna", "nju"], envs={"work": {"pip": ["ballast==2.0"]}})
    start = len(sandbox.requests())
    project.apply()
    assert box.sh("stat -c %s miniforge3/envs/work/lib/python3.11/site-packages/ballast/weight") == "1000000"

    # Only conda knows a conda package's hash.
    project.inventory(
        "box", roles=ENV_ROLES, mirror=["tuna", "nju"], envs={"work": {"conda": ["tomli=2.0.1=pyhd8ed1ab_0"]}}
    )
    sandbox.publish(f"https://{TUNA}/anaconda/cloud/conda-forge/noarch/tomli-2.0.1-pyhd8ed1ab_0.tar.bz2", b"BZh broken")
    project.apply()
    assert box.in_env("work", "import tomli; print(tomli.__version__)") == "2.0.1"


def test_auto_takes_the_fastest_for_each_source(project, box, sandbox, shape):
    ballast.publish(sandbox, {"3.0": 5})
    slow = ["pypi.org", "files.pythonhosted.org", TUNA, "mirrors.ustc.edu.cn", "mirror.sjtu.edu.cn", NJU]
    for site in (*slow, "mirrors.bfsu.edu.cn"):
        shape(f"{site}/pypi/" if "mirror" in site else f"{site}/", rate=200_000)
    shape("mirror.sjtu.edu.cn/pypi-packages/", rate=200_000)
    for site in ("conda.anaconda.org/", *(f"{x}/anaconda/" for x in slow[2:5])):
        shape(site, status=503)
    project.inventory("box", roles=ENV_ROLES, mirror="auto", envs={"work": {"python": 3.11, "pip": ["ballast"]}})
    start = len(sandbox.requests())
    assert "mirrors.aliyun.com/pypi/packages" in " ".join(project.apply().host()["notes"])
    requests = [request for request in sandbox.requests()[start:] if request.bytes > 1e6]
    assert {r.host for r in requests if r.path.endswith(".whl")} == {"mirrors.aliyun.com"}
    assert {r.host for r in requests if r.path.endswith(".conda")} == {NJU}
    start = len(sandbox.requests())
    project.assert_converged()
    assert sandbox.requests()[start:] == []


@pytest.mark.real
def test_a_proxy_and_a_private_ca_reach_every_tool_through_sudo(project, new_host, sandbox):
    host, bundle = new_host(internet=False, sudo_password="lab"), "/etc/ssl/certs/ca-certificates.crt"
    last = "-----BEGIN" + host.sh(f"cat {bundle}").rpartition("-----BEGIN")[2]
    project.write("ca.crt", last.replace("\n", "\r\n").encode())
    host.root(f"rm /etc/ssl/certs/*.0; head -n -{len(last.splitlines())} {bundle} > /root/rest; mv /root/rest {bundle}")
    settings = {"ansible_become_password": "lab", "cuda": 12.8, "envs": {"work": {"python": 3.11, "torch": 2.7}}}
    project.inventory("box", mirror={"proxy": sandbox.proxy}, **settings)
    assert "mirror: {ca: FILE}" in project.apply(expect=1).err
    project.inventory("box", mirror={"proxy": sandbox.proxy, "ca": "ca.crt"}, **settings)
    result = project.apply("-v")
    assert result.passed("torch 2.7.1+cu128 on cuda:0")
    assert "s3cret" not in result.out + result.err + project.logs() + (project.folder / "inventory.lock").read_text()
    assert (
        host.root("grep -rlE 's3cret|provision:[0-9a-f]{32}' /etc /var/lib/provision /var/log /home/lab/.[a-z]*; true")
        == ""
    )


@pytest.mark.real
def test_a_dead_proxy_is_named_without_its_password(project, new_host):
    new_host()
    task = {"name": "fetch", "get_url": {"url": "https://files.test/data.bin", "dest": "/tmp/data.bin"}}
    project.role([task])
    project.inventory("box", roles=["mine"], mirror={"proxy": "http://me:s3cret@127.0.0.1:9"})
    error = project.apply("--json", expect=1).host()["error"]
    assert "Connection refused, through the proxy 127.0.0.1:9" in error and "s3cret" not in error


def test_the_toolkit_is_fetched_while_the_driver_builds(project, new_host, sandbox):
    host = new_host()
    hold_the_build = "! grep -q nvidia-dkms || until test -e /go; do sleep .1; done"
    host.root(f"""echo 'DPkg::Pre-Install-Pkgs {{"{hold_the_build}";}};' >/etc/apt/apt.conf.d/9""")
    project.inventory("box", cuda=12.8)
    start, running = len(sandbox.requests()), project.start("apply")
    try:
        for words in ("cuda-nvcc-12-8", "libcudnn9-cuda-12", "Miniforge3"):
            wait_for(lambda words=words: bytes_of(sandbox.requests()[start:], words) > 100)
        assert "nvidia-dkms-580-open" not in readings.packages(host)
    finally:
        host.root("touch /go")
    assert running.wait(200) == 0
    debs = [request.path for request in sandbox.requests()[start:] if request.path.endswith(".deb")]
    assert [path for path in debs if debs.count(path) > 1 and "keyring" not in path] == []


@pytest.mark.parametrize("trouble", ["portal", "no range", "stall", "half"])
def test_our_own_download_goes_on_at_the_next_mirror(project, box, sandbox, shape, trouble):
    first, second = (f"https://files.test/{trouble.replace(' ', '-')}/{name}" for name in "ab")
    sandbox.publish(f"{first}/big.tgz", {"portal": b"<!DOCTYPE html>Log in", "half": BIG[:2_000_000]}.get(trouble, BIG))
    sandbox.publish(f"{second}/big.tgz", BIG)
    shapes = {"no range": {"ignore_range": True, "cut_after": 2_000_000}, "stall": {"rate": 100}}
    shape(first.removeprefix("https://"), **shapes.get(trouble, {}))
    checksum = {"checksum": f"sha256:{hashlib.sha256(BIG).hexdigest()}"} if trouble == "half" else {}
    project.role([{"get_url": {"url": f"{first}/big.tgz", "dest": "~/big", "timeout": 1, **checksum}}])
    project.inventory("box", roles=["mine"], mirror={"nvidia": first})
    if trouble in ("portal", "half"):
        assert ("a login page" if trouble == "portal" else "digest") in project.apply(expect=1).err
        assert not box.has("/home/lab/big")
    project.inventory("box", roles=["mine"], mirror=[{"nvidia": first}, {"nvidia": second}])
    project.apply()
    assert box.sh("sha256sum big").split()[0] == hashlib.sha256(BIG).hexdigest()
