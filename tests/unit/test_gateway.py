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

from provision.downloads.routes import routes_for
from provision.model.settings import MirrorSpec
from provision.remote.sites import Sites
from provision.remote.transfer import NotFetched, Transfer
from tests.mock_sites import Proxy, Site, behind_login, git_repository, git_server, self_signed, wheel

SIX = "six-1.0-py3-none-any.whl"
TORCH = "torch-1.0-py3-none-any.whl"
BLAS = "nvidia_blas-1.0-py3-none-any.whl"
LOGIN = "me:pw"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return SimpleNamespace(sites=self_signed(folder, "sites"), gateway=self_signed(folder, "gateway"))


class Lab:
    """Starts mock sites and a gateway, and runs tools through that gateway."""

    def __init__(self, folder, certificates):
        self.folder = folder
        self.certificates = certificates
        self.sites = []
        self.proxy = None

    def add_site(self, tls=True):
        """Start a site on the next loopback address, from 127.0.0.2 on."""
        certificate = self.certificates.sites if tls else None
        site = Site(f"127.0.0.{len(self.sites) + 2}", certificate)
        self.sites.append(site)
        return site

    def start_gateway(self, **options):
        """Start a gateway that intercepts the sites so far. A test needs to call this only to give options."""
        self.proxy = Proxy(self.folder, self.sites, self.certificates.gateway, self.certificates.sites, **options)

    def run(self, *command, trusts=None):
        """Run a tool through the gateway. It trusts the gateway's certificate, unless `trusts` names another."""
        if self.proxy is None:
            self.start_gateway()
        trusted = str(trusts or self.certificates.gateway)
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "http_proxy": self.proxy.url,
            "https_proxy": self.proxy.url,
            "GIT_SSL_CAINFO": trusted,
            "CURL_CA_BUNDLE": trusted,
            "PIP_CERT": trusted,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INPUT": "1",
        }
        return subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=90)

    def curl(self, *arguments):
        """Return what curl prints."""
        return self.run("curl", "--silent", *arguments).stdout

    def pip_download(self, *arguments):
        done = self.run(sys.executable, "-m", "pip", "download", *arguments)
        assert done.returncode == 0, done.stderr

    def close(self):
        if self.proxy:
            self.proxy.close()
        for site in self.sites:
            site.shutdown()
            site.server_close()


@pytest.fixture
def lab(tmp_path, certificates):
    lab = Lab(tmp_path, certificates)
    yield lab
    lab.close()


def with_login(url):
    return url.replace("://", f"://{LOGIN}@")


def ignore(event):
    pass


def test_git_is_tunnelled_even_to_a_site_of_packages(lab, tmp_path, certificates):
    site = lab.add_site()
    site.answers["*"] = git_server(git_repository(tmp_path / "served").parent)

    # It does not trust the gateway's certificate, so it succeeds only by seeing the site's own.
    done = lab.run("git", "clone", f"{site.url}/old.git", "copy", trusts=certificates.sites)

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("closed", [False, True])
def test_git_logs_in_follows_a_move_and_sends_chunks_where_the_gateway_sees_its_requests(lab, tmp_path, closed):
    # An open gateway sees git's requests only without TLS. A closed one intercepts them.
    site = lab.add_site(tls=closed)
    repository = git_repository(tmp_path / "served")
    site.answers["*"] = behind_login(LOGIN, git_server(repository.parent))
    # A request for this many commits is too long for git's smallest buffer, and so is sent in chunks.
    commits = "".join(f"commit refs/heads/b{n}\ncommitter a <a@b> {n} +0000\ndata 0\n" for n in range(1500))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repository, input=commits.encode(), check=True)
    lab.start_gateway(closed=closed)

    done = lab.run("git", "-c", "http.postBuffer=65536", "clone", f"{with_login(site.url)}/old.git", "copy")

    assert done.returncode == 0, done.stderr


def test_pip_gets_past_a_private_index_that_redirects_sets_a_cookie_and_asks_it_to_wait(lab):
    ready_at = None

    def page(request):
        nonlocal ready_at
        if ready_at is None:
            ready_at = time.monotonic() + 1
        if time.monotonic() < ready_at:
            return 429, {"Retry-After": "1"}, b""
        if request.headers.get("Cookie") != "seen=1":
            return 400, {}, b""
        return f'<a href="/{SIX}">six</a>'

    moved = (308, {"Location": "/new/six/", "Set-Cookie": "seen=1; Path=/"}, b"")
    site = lab.add_site()
    site.answers["/simple/six/"] = behind_login(LOGIN, moved)
    site.answers["/new/six/"] = behind_login(LOGIN, page)
    site.answers[f"/{SIX}"] = behind_login(LOGIN, wheel("six"))

    lab.pip_download("-i", f"{with_login(site.url)}/simple", "six")

    assert site.asked.count("GET /new/six/") == 2


@pytest.mark.parametrize(("status", "headers", "times"), [(503, {}, 5), (429, {"Retry-After": "20"}, 1)])
def test_it_tries_as_often_as_pip_and_waits_as_long_as_it_is_asked(lab, tmp_path, monkeypatch, status, headers, times):
    site = lab.add_site(tls=False)

    def fail_at_first(request):
        if len(site.asked) <= times:
            return status, headers, b""
        return b"content"

    site.answers["/file"] = fail_at_first
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    sites = Sites({"sources": [], "measure": False})

    Transfer(sites, f"{site.url}/file", str(tmp_path / "file"), None, {}, ignore).run()

    assert (tmp_path / "file").read_bytes() == b"content"
    assert waits[0] >= int(headers.get("Retry-After", 0))


def test_a_login_does_not_follow_a_redirect_to_another_site(lab):
    first = lab.add_site()
    second = lab.add_site()
    first.answers["/file"] = behind_login(LOGIN, (302, {"Location": f"{second.url}/file"}, b""))
    second.answers["/file"] = lambda request: request.headers.get("Authorization", "no login").encode()

    assert lab.curl("--location", "--user", LOGIN, f"{first.url}/file") == "no login"


def test_the_tools_own_login_is_used_for_the_site_that_a_redirect_leads_to(lab, tmp_path):
    first = lab.add_site()
    second = lab.add_site()
    first.answers["/file"] = (302, {"Location": f"{second.url}/file"}, b"")
    second.answers["/file"] = behind_login("other:pw", b"let in")
    (tmp_path / ".netrc").write_text("machine 127.0.0.3 login other password pw\n")

    assert lab.curl("--location", "--netrc", f"{first.url}/file") == "let in"


def test_a_tool_that_waits_to_be_asked_for_its_login_is_asked(lab):
    site = lab.add_site()
    site.answers["/file"] = behind_login(LOGIN, b"let in")

    assert lab.curl("--anyauth", "--proxy-anyauth", "--user", LOGIN, f"{site.url}/file") == "let in"


def test_a_tool_with_the_wrong_token_is_turned_away(lab):
    site = lab.add_site(tls=False)
    site.answers["/file"] = b"content"
    lab.start_gateway()
    wrong_proxy = lab.proxy.url.replace(":token@", ":other@")

    assert lab.curl("--proxy", wrong_proxy, "--write-out", "%{http_code}", f"{site.url}/file") == "407"
    assert site.asked == []


def test_small_requests_share_a_connection(lab):
    site = lab.add_site()
    site.answers = {f"/{number}": b"x" for number in range(1, 41)}  # the rest are missing

    assert lab.curl(f"{site.url}/[1-50]") == "x" * 40
    assert site.connections == 1


def test_a_connection_that_the_site_has_closed_is_replaced(lab):
    def answer_and_hang_up(request):
        request.close_connection = True
        return b"x"

    site = lab.add_site()
    site.answers["*"] = answer_and_hang_up

    assert lab.curl(f"{site.url}/[1-3]") == "xxx"
    assert lab.proxy.events == []


def test_the_cache_only_reads(lab):
    site = lab.add_site()
    site.answers["*"] = b"done"
    lab.start_gateway(closed=True)

    assert lab.curl(f"{site.url}/thing") == "done"
    for method in ("POST", "DELETE"):
        assert lab.curl("--request", method, "--write-out", "%{http_code}", f"{site.url}/thing") == "403"
    assert site.asked == ["GET /thing"]


def test_a_mirrors_404_does_not_wait_for_a_silent_fallback(lab, tmp_path):
    timeout = 1
    mirror = lab.add_site(tls=False)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        order = [mirror.url, f"http://127.0.0.1:{silent.getsockname()[1]}"]
        sites = Sites({"sources": [{"names": order, "order": order}], "measure": False})

        def seconds_to_refuse(path):
            began = time.monotonic()
            with pytest.raises(NotFetched) as refusal:
                Transfer(sites, mirror.url + path, str(tmp_path / "file"), None, {}, ignore, timeout).run()
            assert refusal.value.status == 404
            return time.monotonic() - began

        for name in ("repodata.json.zst", "current_repodata.json", "repodata_shards.msgpack.zst", "notices.json"):
            assert seconds_to_refuse(f"/noarch/{name}") < timeout
        # The next mirror may well have a project, so it is asked until it is known to be silent.
        assert seconds_to_refuse("/simple/one/") >= timeout
        assert seconds_to_refuse("/simple/two/") < timeout


def link(folder, name, content):
    """Return an index page with one link, which gives its file's digest."""
    return f'<a href="{folder}/{name}#sha256={hashlib.sha256(content).hexdigest()}">{name}</a>'


def routes(mirror_spec, mocks):
    """Return the product's own routes, with mock sites in place of the real URLs that are their keys."""
    text = json.dumps(routes_for(mirror_spec, "x86_64", [], []))
    for real_url, site in mocks.items():
        text = text.replace(real_url, site.url)
    return json.loads(text)


def test_only_torchs_own_wheels_come_from_its_index(lab):
    torch = wheel("torch", requires=["nvidia-blas"])
    blas = wheel("nvidia_blas")
    pytorch = lab.add_site()
    pytorch.answers = {
        "/whl/cu128/torch/": link("/whl", TORCH, torch),
        "/whl/cu128/nvidia-blas/": link("/whl", BLAS, blas),
        f"/whl/{TORCH}": torch,
        f"/whl/{BLAS}": blas,
    }
    mirror = lab.add_site()
    mirror.answers = {"/simple/nvidia-blas/": link("../../packages", BLAS, blas), f"/packages/{BLAS}": blas}
    mirror_spec = MirrorSpec(urls={"pypi": f"{mirror.url}/simple"})
    lab.start_gateway(sources=routes(mirror_spec, {"https://download.pytorch.org": pytorch}))

    lab.pip_download("-i", f"{mirror.url}/simple", "--extra-index-url", f"{pytorch.url}/whl/cu128", "torch")

    assert [request for request in pytorch.asked if request.endswith(".whl")] == [f"GET /whl/{TORCH}"]
    assert f"GET /packages/{BLAS}" in mirror.asked


def test_sjtu_serves_its_wheels_though_its_pages_are_pytorchs(lab):
    torch = wheel("torch")
    pytorch = lab.add_site()
    pytorch.answers = {"/whl/cu128/torch/": link("/whl/cu128", TORCH, torch), f"/whl/cu128/{TORCH}": torch}
    sjtu = lab.add_site()
    sjtu.answers["/pytorch-wheels/cu128/torch/"] = (301, {"Location": f"{pytorch.url}/whl/cu128/torch/"}, b"")
    sjtu.answers[f"/pytorch-wheels/cu128/{TORCH}"] = torch
    mocks = {"https://download.pytorch.org": pytorch, "https://mirror.sjtu.edu.cn": sjtu}
    lab.start_gateway(sources=routes(MirrorSpec("sjtu"), mocks))

    lab.pip_download("-i", f"{sjtu.url}/pytorch-wheels/cu128", "torch")

    assert pytorch.asked == ["GET /whl/cu128/torch/"]


def test_sjtu_has_pypis_files_in_a_folder_of_their_own_and_no_installers():
    sites = Sites({"sources": routes_for(MirrorSpec("sjtu"), "x86_64", [], []), "measure": False})
    file = f"https://files.pythonhosted.org/packages/a/{SIX}"
    installer = "https://repo.anaconda.com/miniconda/M.sh"

    assert sites.preferred(file) == f"https://mirror.sjtu.edu.cn/pypi-packages/a/{SIX}"
    assert sites.preferred(installer) == installer
