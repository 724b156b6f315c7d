"""The gateway between the real git, pip and curl and mock sites. It must do whatever the tool alone can."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from provision.model.settings import MirrorWish
from provision.remote.sites import Sites
from provision.remote.transfer import NotFetched, Transfer
from provision.stack.routes import routes_for
from tests.mock_sites import Proxy, Site, behind_login, git_repository, git_server, self_signed, wheel

SIX = "six-1.0-py3-none-any.whl"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return SimpleNamespace(sites=self_signed(folder, "sites"), gateway=self_signed(folder, "gateway"))


@pytest.fixture
def lab(tmp_path, certificates):
    """Starts sites and a gateway, and runs tools through it."""
    sites, proxies = [], []

    def site(tls=True):
        sites.append(Site(f"127.0.0.{len(sites) + 2}", certificates.sites if tls else None))
        return sites[-1]

    def proxy(**options):
        proxies.append(Proxy(tmp_path, sites, certificates.gateway, certificates.sites, **options))
        return proxies[-1]

    def run(*command, trusts=certificates.gateway):
        url = (proxies[-1] if proxies else proxy()).url
        variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "http_proxy": url, "https_proxy": url}
        variables |= dict.fromkeys(("GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "PIP_CERT"), str(trusts))
        variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=90)

    def pip_download(*arguments):
        done = run(sys.executable, "-m", "pip", "download", *arguments)
        assert done.returncode == 0, done.stderr

    yield SimpleNamespace(site=site, proxy=proxy, run=run, pip_download=pip_download)
    for each in proxies:
        each.close()
    for each in sites:
        each.shutdown()
        each.server_close()


def test_git_is_tunnelled_even_to_a_site_of_packages(lab, tmp_path, certificates):
    site = lab.site()
    site.answers["*"] = git_server(git_repository(tmp_path / "served").parent)
    # It does not trust the gateway's certificate, so it succeeds only by seeing the site's own.
    done = lab.run("git", "clone", f"{site.url}/old.git", "copy", trusts=certificates.sites)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("closed", [False, True])
def test_git_logs_in_follows_a_move_and_sends_chunks_where_the_gateway_sees_its_requests(lab, tmp_path, closed):
    site, repository = lab.site(tls=closed), git_repository(tmp_path / "served")
    site.answers["*"] = behind_login("me:pw", git_server(repository.parent))
    # A request for this many commits is too long for git's smallest buffer, and so is sent in chunks.
    commits = "".join(f"commit refs/heads/b{n}\ncommitter a <a@b> {n} +0000\ndata 0\n" for n in range(1500))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repository, input=commits.encode(), check=True)
    lab.proxy(closed=closed)
    url = site.url.replace("://", "://me:pw@")
    done = lab.run("git", "-c", "http.postBuffer=65536", "clone", f"{url}/old.git", "copy")
    assert done.returncode == 0, done.stderr


def test_pip_gets_past_a_private_index_that_redirects_sets_a_cookie_and_asks_it_to_wait(lab):
    site, ready_at = lab.site(), []

    def page(request):
        ready_at[:] = ready_at or [time.monotonic() + 1]
        if time.monotonic() < ready_at[0]:
            return 429, {"Retry-After": "1"}, b""
        return f'<a href="/{SIX}">six</a>' if request.headers.get("Cookie") == "seen=1" else (400, {}, b"")

    moved = (308, {"Location": "/new/six/", "Set-Cookie": "seen=1; Path=/"}, b"")
    answers = {"/simple/six/": moved, "/new/six/": page, f"/{SIX}": wheel("six")}
    site.answers = {path: behind_login("me:pw", answer) for path, answer in answers.items()}
    lab.pip_download("-i", site.url.replace("://", "://me:pw@") + "/simple", "six")
    assert site.asked.count("GET /new/six/") == 2


@pytest.mark.parametrize(("status", "headers", "times"), [(503, {}, 5), (429, {"Retry-After": "20"}, 1)])
def test_it_tries_as_often_as_pip_and_waits_as_long_as_it_is_asked(lab, tmp_path, monkeypatch, status, headers, times):
    site, waits = lab.site(tls=False), []
    site.answers["/file"] = lambda _: (status, headers, b"") if len(site.asked) <= times else b"content"
    monkeypatch.setattr(time, "sleep", waits.append)
    Transfer(Sites({"sources": [], "measure": False}), f"{site.url}/file", str(tmp_path / "f"), None, {}, id).run()
    assert waits[0] >= int(headers.get("Retry-After", 0))


def test_a_login_does_not_follow_a_redirect_to_another_site_but_the_tools_own_for_it_is_used(lab, tmp_path):
    first, second = lab.site(), lab.site()
    first.answers["/a"] = behind_login("me:pw", (302, {"Location": f"{second.url}/open"}, b""))
    first.answers["/b"] = (302, {"Location": f"{second.url}/closed"}, b"")
    second.answers["/open"] = lambda request: request.headers.get("Authorization", "no login").encode()
    second.answers["/closed"] = behind_login("other:pw", b"let in")
    (tmp_path / ".netrc").write_text("machine 127.0.0.3 login other password pw\n")
    assert lab.run("curl", "-sL", "-u", "me:pw", f"{first.url}/a").stdout == "no login"
    assert lab.run("curl", "-sL", "--netrc", f"{first.url}/b").stdout == "let in"


def test_a_tool_that_waits_to_be_asked_for_its_login_is_asked(lab):
    site = lab.site()
    site.answers["/file"] = behind_login("me:pw", b"let in")
    assert lab.run("curl", "-s", "--anyauth", "--proxy-anyauth", "-u", "me:pw", f"{site.url}/file").stdout == "let in"


def test_small_requests_share_a_connection(lab):
    site = lab.site()
    site.answers = {f"/{number}": b"x" for number in range(1, 41)}  # the rest are missing
    assert lab.run("curl", "-s", f"{site.url}/[1-50]").stdout == "x" * 40
    assert site.connections == 1


def test_a_connection_that_the_site_has_closed_is_replaced(lab):
    def answer_and_hang_up(request):
        request.close_connection = True
        return b"x"

    site, proxy = lab.site(), lab.proxy()
    site.answers["*"] = answer_and_hang_up
    assert lab.run("curl", "-s", f"{site.url}/[1-3]").stdout == "xxx"
    assert proxy.events == []


def test_the_cache_only_reads(lab):
    site = lab.site()
    site.answers["*"] = b"done"
    lab.proxy(closed=True)
    assert lab.run("curl", "-s", f"{site.url}/thing").stdout == "done"
    for method in ("POST", "DELETE"):
        assert lab.run("curl", "-s", "-X", method, "-w", "%{http_code}", f"{site.url}/thing").stdout == "403"
    assert site.asked == ["GET /thing"]


def test_a_mirrors_404_does_not_wait_for_a_silent_fallback(lab, tmp_path):
    mirror = lab.site(tls=False)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        order = [mirror.url, f"http://127.0.0.1:{silent.getsockname()[1]}"]
        sites = Sites({"sources": [{"names": order, "order": order}], "measure": False})

        def seconds_to_refuse(path):
            began = time.monotonic()
            with pytest.raises(NotFetched) as refusal:
                Transfer(sites, mirror.url + path, str(tmp_path / "f"), None, {}, id, timeout=1).run()
            assert refusal.value.status == 404
            return time.monotonic() - began

        for name in ("repodata.json.zst", "current_repodata.json", "repodata_shards.msgpack.zst", "notices.json"):
            assert seconds_to_refuse(f"/noarch/{name}") < 1
        # The next mirror may well have a project, so it is asked until it is known to be silent.
        assert seconds_to_refuse("/simple/one/") >= 1
        assert seconds_to_refuse("/simple/two/") < 1


def link(folder, name, content):
    return f'<a href="{folder}/{name}#sha256={hashlib.sha256(content).hexdigest()}">{name}</a>'


def routes(wish, sites):
    """Return the product's own routes, with mock sites in place of real ones."""
    text = json.dumps(routes_for(wish, "x86_64", [], []))
    for real, site in sites.items():
        text = text.replace(real, site.url)
    return json.loads(text)


def test_only_torchs_own_wheels_come_from_its_index(lab):
    pytorch, mirror = lab.site(), lab.site()
    torch, blas = wheel("torch", requires=["nvidia-blas"]), wheel("nvidia_blas")
    for project, content in {"torch": torch, "nvidia-blas": blas}.items():
        name = f"{project.replace('-', '_')}-1.0-py3-none-any.whl"
        pytorch.answers |= {f"/whl/cu128/{project}/": link("/whl", name, content), f"/whl/{name}": content}
    mirror.answers["/simple/nvidia-blas/"] = link("../../packages", name, blas)
    mirror.answers[f"/packages/{name}"] = blas
    wish = MirrorWish(urls={"pypi": f"{mirror.url}/simple"})
    lab.proxy(sources=routes(wish, {"https://download.pytorch.org": pytorch}))
    lab.pip_download("-i", f"{mirror.url}/simple", "--extra-index-url", f"{pytorch.url}/whl/cu128", "torch")
    assert [asked for asked in pytorch.asked if asked.endswith(".whl")] == ["GET /whl/torch-1.0-py3-none-any.whl"]
    assert f"GET /packages/{name}" in mirror.asked


def test_sjtu_serves_its_wheels_though_its_pages_are_pytorchs(lab):
    pytorch, sjtu, torch = lab.site(), lab.site(), wheel("torch")
    name = "torch-1.0-py3-none-any.whl"
    pytorch.answers = {"/whl/cu128/torch/": link("/whl/cu128", name, torch), f"/whl/cu128/{name}": torch}
    sjtu.answers["/pytorch-wheels/cu128/torch/"] = (301, {"Location": f"{pytorch.url}/whl/cu128/torch/"}, b"")
    sjtu.answers[f"/pytorch-wheels/cu128/{name}"] = torch
    mocks = {"https://download.pytorch.org": pytorch, "https://mirror.sjtu.edu.cn": sjtu}
    lab.proxy(sources=routes(MirrorWish("sjtu"), mocks))
    lab.pip_download("-i", f"{sjtu.url}/pytorch-wheels/cu128", "torch")
    assert pytorch.asked == ["GET /whl/cu128/torch/"]


def test_sjtu_has_pypis_files_in_a_folder_of_their_own_and_no_installers():
    sites = Sites({"sources": routes_for(MirrorWish("sjtu"), "x86_64", [], []), "measure": False})
    file, installer = f"https://files.pythonhosted.org/packages/a/{SIX}", "https://repo.anaconda.com/miniconda/M.sh"
    assert sites.preferred(file) == f"https://mirror.sjtu.edu.cn/pypi-packages/a/{SIX}"
    assert sites.preferred(installer) == installer
