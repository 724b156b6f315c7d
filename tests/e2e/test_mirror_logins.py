"""Mirrors and indexes that ask for a password, and moving from one mirror to the next."""

import pytest

from tests.e2e.conftest import Box
from tests.mock_sites import git_repository, wheel

TOKEN = "s3cret-0123456789abcdef"
USTC = "mirrors.ustc.edu.cn"
SITE = f"https://me:{TOKEN}@{USTC}"
SOURCES = "/etc/apt/sources.list.d/ubuntu.sources"
APT_MIRROR = {"become": True, "apt_mirror": {"url": "{{ provision.mirror.apt }}"}}
WATCH = "(until test -e /stop; do ps -eww -o args; sleep .05; done | grep -v grep > /root/processes) >/dev/null 2>&1 &"


@pytest.fixture(scope="module")
def host(sandbox):
    sandbox.add("logins", like="cpu-1")
    box = Box(sandbox, "logins")
    box.root("chmod 755 /home/lab")  # as before Ubuntu 21.04
    yield box
    sandbox.remove("logins")


def open_files_with_token(host):
    conda = "~lab/miniforge3"
    places = f"/etc /var/lib/apt /var/cache /var/log /tmp ~lab/.[a-z]* {conda}/pkgs {conda}/envs"
    small = r"-type f ! -name '*.py*' ! -name '*.so' ! -name '*.so.*' ! -name '*.h' -size -4M"
    search = f"find {places} {small} -print0 2>/dev/null | runuser -u guest -- xargs -0 grep -ls {TOKEN}"
    return host.root(f"{search}; true").split()


def test_apt_follows_the_mirror_there_and_back_with_its_password_in_a_private_file(project, host, shape):
    before = host.root(f"cat {SOURCES}")
    shape(f"{USTC}/", login=f"me:{TOKEN}")
    project.role([APT_MIRROR | {"when": "provision.mirror.apt is not none"}])

    def sites_after(mirror):
        project.inventory("logins", roles=["mine"], mirror=mirror)
        project.apply()
        return host.root(f"grep -o '//[^/]*' {SOURCES} | sort -u | grep -v security").split()

    assert sites_after("tuna") == ["//mirrors.tuna.tsinghua.edu.cn"]
    assert sites_after({"apt": f"{SITE}/ubuntu"}) == [f"//{USTC}"]
    assert open_files_with_token(host) == []
    host.root("apt-get -qq update --error-on=any")
    assert sites_after("official") == ["//archive.ubuntu.com"]
    assert host.root(f"cat {SOURCES}") == before and host.root("ls /etc/apt/auth.conf.d") == ""


def test_a_password_in_apts_sources_is_moved_out_and_works_past_apts_own_proxy(project, host, sandbox, shape):
    shape(f"{USTC}/", login=f"me:{TOKEN}")
    url = f"{SITE}/ubuntu".replace("https", "http")
    host.root(f"sed -i '/security/! s,^URIs:.*,URIs: {url},' {SOURCES}")
    assert open_files_with_token(host) == [SOURCES]
    host.root(f"""echo 'Acquire::http::Proxy "{sandbox.proxy}";' > /etc/apt/apt.conf.d/9proxy""")
    project.role([APT_MIRROR, {"become": True, "apt": {"name": "hello"}}])
    project.inventory("logins", roles=["mine"], mirror={"apt": url})
    try:
        project.apply()
        assert open_files_with_token(host) == []
        project.assert_converged()
    finally:
        host.root(f"rm /etc/apt/apt.conf.d/9proxy; sed -i 's,http://.*{USTC},http://archive.ubuntu.com,' {SOURCES}")


@pytest.mark.parametrize("own_proxy", [False, True])
def test_conda_pip_and_git_get_their_passwords_and_no_other_account_does(project, host, sandbox, shape, own_proxy):
    repository = git_repository(project.folder / "served")
    for path in repository.rglob("*"):
        if path.is_file():
            sandbox.publish(f"https://github.com/lab/paper.git/{path.relative_to(repository)}", path.read_bytes())
    sandbox.publish("https://files.test/signed/extra-1.0-py3-none-any.whl", wheel("extra"))
    for site in (f"{USTC}/", "github.com/lab/", "files.test/signed/"):
        shape(site, login=f"me:{TOKEN}")
    pip = [
        "six",
        f"paper @ git+https://me:{TOKEN}@github.com/lab/paper.git",
        f"extra @ https://me:{TOKEN}@files.test/signed/extra-1.0-py3-none-any.whl?token={TOKEN}",
    ]
    mirror = {"pypi": f"{SITE}/pypi/simple", "channels": {"conda-forge": f"{SITE}/anaconda/cloud/conda-forge"}}
    name = f"proxy-{own_proxy}".lower()
    project.inventory("logins", roles=["conda", "frameworks"], mirror=mirror, envs={name: {"python": 3.11, "pip": pip}})
    host.sh("rm -rf .netrc .condarc .config/pip .cache/pip miniforge3/pkgs/cache")
    if own_proxy:
        host.sh(f"""echo 'proxy_servers: {{https: "{sandbox.proxy}"}}' > .condarc""")
        host.sh(f"mkdir -p .config/pip; printf '[global]\\nproxy = {sandbox.proxy}\\n' > .config/pip/pip.conf")
    host.root(f"rm -f /stop; {WATCH}")
    try:
        project.apply()
    finally:
        processes = host.root("touch /stop; sleep .3; cat /root/processes")
    assert "-m pip install" in processes and "conda create" in processes and TOKEN not in processes
    python = f"miniforge3/envs/{name}/bin/python"
    host.sh(f"{python} -c 'import paper, extra, six'")
    # The account's own commands work, and leak nothing either.
    host.sh(f"{python} -m pip download -q -d six six && miniforge3/bin/conda search -q -c conda-forge six")
    assert open_files_with_token(host) == []
    project.assert_converged()


def test_passwords_that_lie_open_in_condas_and_pips_files_are_put_away(project, host):
    project.inventory("logins", roles=["conda"])
    project.apply()
    channel = f"{SITE}/anaconda/cloud/conda-forge"
    conda = "miniforge3"
    files = {
        ".condarc": f"channels: [{channel}]\ncustom_channels: {{conda-forge: {SITE}/anaconda/cloud}}",
        ".config/pip/pip.conf": f"[global]\nindex-url = {SITE}/pypi/simple",
        f"{conda}/pkgs/urls.txt": f"{channel}/noarch/six-1-0.conda\nhttps://files.test/t/{TOKEN}/c/noarch/a-1-0.conda",
        f"{conda}/pkgs/cache/0123abcd.info.json": f'{{"url": "{channel}/noarch"}}',
        f"{conda}/pkgs/cache/0123abcd.solv": channel,
        f"{conda}/pkgs/six-1-0/info/repodata_record.json": f'{{"url": "{channel}/noarch/six-1-0.conda"}}',
        f"{conda}/envs/old/conda-meta/history": f"# cmd: conda create -c {channel}",
    }
    for path, text in files.items():
        host.sh(f"mkdir -p $(dirname {path}); rm -f {path}; echo '{text}' > {path}")
    assert len(open_files_with_token(host)) >= len(files)
    mirror = {"pypi": f"{SITE}/pypi/simple", "channels": {"conda-forge": channel}}
    project.inventory("logins", roles=["conda"], mirror=mirror, conda={"channels": [channel]})
    project.apply()
    assert open_files_with_token(host) == []
    assert (
        host.sh(f"head -1 {conda}/pkgs/urls.txt") == f"https://{USTC}/anaconda/cloud/conda-forge/noarch/six-1-0.conda"
    )
    project.assert_converged()

    project.inventory("logins", roles=["conda"], mirror="official")
    project.apply()
    assert USTC not in host.sh("cat .config/pip/pip.conf") and "custom_channels" not in host.sh("cat .condarc")
