"""The parts of `provision.downloads` that need no host. Nothing is fetched here."""

from types import SimpleNamespace

import pytest

from provision.downloads.logins import UrlLogin, has_credentials, secrets_in, without_login
from provision.downloads.network import Network, cache_folder
from provision.downloads.own_settings import parse_own_settings
from provision.downloads.routes import routes_for
from provision.downloads.staging import digest_advice, file_name
from provision.downloads.trust import trusted_source
from provision.model.errors import HostError
from provision.model.facts import Account, Facts
from provision.model.settings import MirrorSpec

PYPI = "https://pypi.org/simple"
TUNA_PYPI = "https://mirrors.tuna.tsinghua.edu.cn/pypi/web/simple"
NJU_PYPI = "https://mirror.nju.edu.cn/pypi/web/simple"
NVIDIA = "https://developer.download.nvidia.com"
NVIDIA_IN_CHINA = "https://developer.download.nvidia.cn"
TOKEN = "a" * 20


def route_of(source, mirror, apt_sources=(), channels=()):
    routes = routes_for(mirror, "x86_64", apt_sources, channels)
    (route,) = [route for route in routes if route["names"][0] == source]
    return route


def network_for(mirror):
    return Network(mirror, Facts(), routes_for(mirror, "x86_64", [], []))


@pytest.mark.parametrize(
    ("mirror", "order"),
    [
        (MirrorSpec(), [PYPI]),
        (MirrorSpec("tuna"), [TUNA_PYPI]),
        (MirrorSpec("tuna", others=(MirrorSpec("nju"), MirrorSpec())), [TUNA_PYPI, NJU_PYPI, PYPI]),
        (MirrorSpec(None, {"apt": "http://files.test/ubuntu"}, others=(MirrorSpec("nju"),)), [NJU_PYPI]),
        (MirrorSpec(urls={"pypi": "https://files.test/simple"}), ["https://files.test/simple"]),
    ],
)
def test_mirrors_are_tried_in_the_inventorys_order(mirror, order):
    assert route_of(PYPI, mirror)["order"] == order


def test_auto_considers_every_preset():
    assert {PYPI, TUNA_PYPI, NJU_PYPI} <= set(route_of(PYPI, MirrorSpec(measure=True))["order"])


def test_a_source_is_recognised_on_mirrors_that_are_not_in_use():
    assert network_for(MirrorSpec()).official(f"{TUNA_PYPI}/six/") == f"{PYPI}/six/"


def test_only_ubuntus_country_mirrors_count_as_its_archive():
    apt_sources = ["http://de.archive.ubuntu.com/ubuntu", "http://files.test/ubuntu"]
    names = route_of("http://archive.ubuntu.com/ubuntu", MirrorSpec(), apt_sources)["names"]
    assert [url for url in apt_sources if url in names] == apt_sources[:1]


def test_a_channels_plain_address_leads_to_the_one_with_its_token():
    with_token = f"https://files.test/t/{TOKEN}/lab"
    assert route_of("https://files.test/lab", MirrorSpec(), channels=[f"{with_token}/"])["order"] == [with_token]


def test_the_longest_ending_in_the_inventory_wins_over_shorter_ones_and_the_lock():
    network = network_for(MirrorSpec(sha256={"key.deb": "short", "noble/key.deb": "long"}))
    network.expected = {f"{NVIDIA}/noble/key.deb": "locked", f"{NVIDIA}/my-key.deb": "locked"}
    assert network.known_digest(f"{NVIDIA_IN_CHINA}/noble/key.deb") == "long"
    assert network.known_digest(f"{NVIDIA}/jammy/key.deb") == "short"
    assert network.known_digest(f"{NVIDIA_IN_CHINA}/my-key.deb") == "locked"
    assert network.known_digest(f"{NVIDIA}/other.deb") is None


OWN_MIRROR = MirrorSpec(urls={"nvidia": "http://files.test/nvidia"})


@pytest.mark.parametrize(
    ("mirror", "source", "digest", "expected"),
    [
        (OWN_MIRROR, "http://files.test/nvidia/key.deb", None, f"{NVIDIA}/key.deb"),
        (OWN_MIRROR, "http://files.test/nvidia/key.deb", "00", "http://files.test/nvidia/key.deb"),
        (MirrorSpec("tuna"), f"{NVIDIA_IN_CHINA}/key.deb", None, f"{NVIDIA_IN_CHINA}/key.deb"),
        (MirrorSpec(), "https://files.test/key.deb", None, "https://files.test/key.deb"),
        (MirrorSpec(), "files/key.deb", None, "files/key.deb"),
    ],
)
def test_a_file_for_root_comes_from_a_mirror_only_with_a_digest(mirror, source, digest, expected):
    assert trusted_source(SimpleNamespace(network=network_for(mirror)), source, digest) == expected


def test_a_file_for_root_is_refused_over_plain_http():
    with pytest.raises(HostError, match="anyone on the way could replace it"):
        trusted_source(SimpleNamespace(network=network_for(MirrorSpec())), "http://files.test/key.deb")


@pytest.mark.parametrize(
    ("account", "expected"),
    [("root", "/var/cache/provision"), ("ann", "~/.cache/provision"), ("bob", "~/.cache/provision/on-ws1")],
)
def test_each_host_has_its_own_cache_in_a_shared_home(account, expected):
    accounts = {"ann": Account("ann", "/nfs2/ann"), "bob": Account("bob", "/nfs/bob")}
    facts = Facts(hostname="ws1", accounts=accounts, network_mounts={"/nfs/": "server:/homes"})
    assert cache_folder(facts, account) == expected


@pytest.mark.parametrize(
    ("url", "line"),
    [
        ("https://me:pw@files.test:8/a", "machine files.test login me password pw\n"),
        ("https://me@files.test/a", 'machine files.test login me password ""\n'),
        ("https://me:a%20%22b%5C@files.test", 'machine files.test login me password "a \\"b\\\\"\n'),
        ("https://me:%23a@files.test", 'machine files.test login me password "#a"\n'),
    ],
)
def test_a_login_as_a_netrc_line(url, line):
    assert UrlLogin.of(url).netrc_line() == line


def test_a_token_is_a_credential_but_no_login():
    url = "https://files.test/a@1.whl?token=1"
    assert UrlLogin.of(url) is None
    assert without_login(url) == url
    assert has_credentials(f"a @ {url}")
    assert not has_credentials("a @ https://files.test/a@1.whl")


def test_a_login_holds_for_its_whole_site_and_a_token_does_not():
    urls = ["https://me:pw@a.test/simple", f"https://b.test/t/{TOKEN}/lab", "https://c.test/"]
    assert secrets_in(urls) == {
        "https://a.test/simple": urls[0],
        "https://a.test/": "https://me:pw@a.test/",
        "https://b.test/lab": urls[1],
    }


def own_settings(apt="", conda="", pip="", git=""):
    return parse_own_settings(apt, conda, pip, git)


@pytest.mark.parametrize(
    ("tool", "text", "is_self_configured"),
    [
        ("apt", 'Acquire::http::Proxy "http://proxy.test";', True),
        ("apt", 'Acquire::https::files.test::Verify-Peer "false";', True),
        ("apt", 'Acquire::http::Proxy "";', False),
        ("conda", "proxy_servers:\n  https: http://proxy.test", True),
        ("conda", "ssl_verify: 'false'", True),
        ("conda", "ssl_verify: /ca.pem", False),
        ("pip", "trusted-host = files.test", True),
        ("pip", "# proxy = http://proxy.test", False),
    ],
)
def test_a_tool_with_a_proxy_or_the_like_is_noticed(tool, text, is_self_configured):
    assert (tool in own_settings(**{tool: text}).self_configured_tools) == is_self_configured


def test_the_tools_own_authorities_are_collected():
    settings = own_settings(conda="ssl_verify: '/a b.pem'", pip="cert = ~/c.pem", git="[http]\n\tsslCAInfo = ~/c.pem")
    assert settings.ca_files == ["/a b.pem", "~/c.pem"]


def test_pips_indexes():
    lines = [
        "index-url = https://system.test",
        "index_url: https://user.test",
        "; index-url = https://old.test",
        "extra-index-url = https://a.test",
        "    https://b.test",
        "proxy = http://proxy.test",
    ]
    settings = own_settings(pip="\n".join(lines))
    assert settings.pip_index == "https://user.test"
    assert settings.pip_extra_indexes == ["https://a.test", "https://b.test"]
    assert settings.pip_urls == ["https://system.test", "https://user.test", "https://a.test", "https://b.test"]


@pytest.mark.parametrize(
    ("url", "name"), [("https://files.test/a%2Bb.whl?x=1#y", "a+b.whl"), ("https://files.test/", "index.html")]
)
def test_a_files_name(url, name):
    assert file_name(url) == name


def test_the_advice_for_a_keyring_names_its_release():
    url = f"{NVIDIA}/compute/cuda/repos/ubuntu2404/x86_64/cuda-keyring.deb"
    assert "{sha256: {ubuntu2404/x86_64/cuda-keyring.deb: DIGEST}}" in digest_advice(url)
