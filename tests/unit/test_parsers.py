"""The parsers of what hosts, tools and web pages report."""

from pathlib import Path

import pytest

from provision.downloads.staging import digest_on_page
from provision.facts import activity, envs, nvidia, parsers
from provision.facts.apt_sources import INLINE_KEY, parse_sources
from provision.model import fstab
from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledDriver, InstalledEnv, Package, SourceEntry
from provision.model.pip_spec import is_met
from provision.model.secrets import redact
from provision.resources.apt.transaction import Transaction, parse_simulation


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5", ("550.54.15", "proprietary")),
        ("NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  595.80  Release\nGCC 15.2.0", ("595.80", "open")),
        ("", None),
    ],
)
def test_loaded_driver(text, expected):
    assert parsers.loaded_driver(text) == expected


def test_dpkg_states():
    listing = "ii \ta:amd64\t1\t\nhi \tb\t2\tv (= 1), w\nrc \tc\t3\t\niU \td\t4\t\niiR\te\t5\t\nii \ta:i386\t1\t\n"
    assert parsers.dpkg_packages(listing) == {
        "a": Package("1"),
        "b": Package("2", held=True, provides=("v", "w")),
        "d": Package("4", installed=False),
        "e": Package("5", installed=False),
        "a:i386": Package("1"),
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('CONFIG_CC_VERSION_TEXT="x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0"', "12"),
        ("# Compiler: gcc (Ubuntu 9.4.0-1ubuntu1~20.04.2) 9.4.0", "9"),
        ('CONFIG_CC_VERSION_TEXT="clang version 17.0.1"', None),
    ],
)
def test_kernel_compiler(line, expected):
    assert parsers.kernel_compiler(line) == expected


@pytest.mark.parametrize(("path", "remote"), [("/home/me", True), ("/home/local/me", False), ("/homes", False)])
def test_network_homes(path, remote):
    mounts = "/dev/a / ext4 rw\nauto /home autofs rw\nnas:/h /home nfs4 rw\n/dev/b /home/local xfs rw\n"
    assert parsers.is_network_path(path, mounts) is remote


ONE_LINE_SOURCES = """\
# deb http://commented.test/apt noble main
deb [arch=amd64 signed-by=/a.gpg] https://a.test/apt/ noble main # see http://comment.test

  deb-src\thttp://b.test/apt noble main
deb file:/var/local /"""
STANZA_SOURCES = """\
# A comment
Types: deb
uris: https://a.test/apt/
 http://b.test/apt
Suites: noble
Signed-By: /a.gpg


Types: deb
URIs: https://disabled.test/apt
Suites: noble
Enabled: False

Types: deb
URIs: https://c.test/apt
Suites: /
Signed-By:
 -----BEGIN PGP PUBLIC KEY BLOCK-----
 .
 a2V5
"""


@pytest.mark.parametrize(
    ("file", "text", "keyrings"),
    [
        ("x.list", ONE_LINE_SOURCES, {"https://a.test/apt": "/a.gpg", "http://b.test/apt": None}),
        (
            "x.sources",
            STANZA_SOURCES,
            {"https://a.test/apt": "/a.gpg", "http://b.test/apt": "/a.gpg", "https://c.test/apt": INLINE_KEY},
        ),
    ],
    ids=["one line", "stanzas"],
)
def test_apt_sources(file, text, keyrings):
    assert parsers.source_entries(file, text) == [SourceEntry(file, url, keyring) for url, keyring in keyrings.items()]
    assert "".join(entry.text for entry in parse_sources(file, text)) == text


def test_apt_simulation():
    output = "Remv old [1.0] [x ]\nInst up [1] (2 Ubuntu [amd64])\nInst new (1:3 NVIDIA CUDA [all]) []\nConf new (1:3)"
    assert parse_simulation(output) == Transaction({"up": "2", "new": "1:3"}, {"up": "1"}, {"old": "1.0"})


@pytest.mark.parametrize(
    ("spec", "met"),
    [
        ("python", True),
        ("python=3.10", True),
        ("python=3.1", False),
        ("python==3.10", False),
        ("python==3.10.4", True),
        ("python 3.10.*", True),
        ("python >= 3.9, <3.11", True),
        ("python<3.9|>3.10.5", False),
        ("python!=3.10.*", False),
        ("python~=3.10.1", True),
        ("python>3.10.4rc1", True),
        ("conda-forge::python=3.10.*=*_cpython", True),
        ("python=3.10=*_cpython", False),
        ("python 3.10.4 *pypy", False),
        ("numpy", False),
    ],
)
def test_conda_specs(spec, met):
    assert CondaSpec.parse(spec).met_by({"python": ("3.10.4", "h1_cpython")}) is met


@pytest.mark.parametrize("spec", ["--yes", "a b c d", "a; ls", "a>", ""])
def test_what_is_no_conda_spec(spec):
    with pytest.raises(ValueError, match="not a conda package spec"):
        CondaSpec.parse(spec)


@pytest.mark.parametrize(
    ("spec", "met"),
    [
        ("torch===2.7.1+cpu", True),
        ("torch===2.7.1", False),
        ("Typing.Extensions>=4", True),
        ("absent; python_version < '3.8'", True),
        ("absent; sys_platform == 'linux'", False),
        ("git+https://example.test/x", False),
    ],
)
def test_pip_requirements(spec, met):
    packages = envs.python_packages(["torch-2.7.1+cpu.dist-info", "typing_extensions-4.1-py3.10.egg-info"])
    assert is_met(spec, InstalledEnv("3.10.4", {}, packages)) is met


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (f"{'a' * 64}  other.sh\n{'B' * 64}  ./x.sh\n", "b" * 64),
        (f"{'a' * 64}\n", "a" * 64),
        (f"<tr><td>x.sh.old</td><td>{'a' * 64}</td></tr><tr>\n<td>x.sh</td>\n<td>{'b' * 64}</td></tr>", "b" * 64),
        (f"{'a' * 64}  other.sh\n", None),
        ("<html>Please log in</html>", None),
    ],
)
def test_published_digests(page, expected):
    assert digest_on_page(page, "x.sh") == expected


def test_credentials_in_urls_are_hidden():
    assert (
        redact("https://me:a/b@x.test/ git+https://x.test:8443/r@v1")
        == "https://***@x.test/ git+https://x.test:8443/r@v1"
    )
    assert redact("see https://me:p@ss@x.test/a@b and ftp://y.test") == "see https://***@x.test/a@b and ftp://y.test"


def test_readings_of_a_real_h200():
    """An Ubuntu 24.04 virtual machine whose driver is mounted in, with part of CUDA 13.0 from apt."""
    read = {path.stem: path.read_text() for path in (Path(__file__).parent / "fixtures/h200").iterdir()}
    packages, loaded = parsers.dpkg_packages(read["dpkg-query"]), parsers.loaded_driver(read["proc-driver-version"])
    assert parsers.shell_assignments(read["os-release"])["VERSION_ID"] == "24.04"
    assert parsers.smi_gpus(read["query-gpu"]) == {"0000:00:06.0": ("H200", "9.0")}
    assert activity.compute_processes(read["compute-apps"]) == ["pid 860 (python3)"]
    assert packages["libcudnn9-cuda-13"] == Package("9.14.0.64-1", held=True, provides=("libcudnn9",))
    driver = nvidia.installed_driver(packages, {}, loaded, answers=True, runfile=False)
    assert driver == InstalledDriver("580.178.04", "open", "foreign")


@pytest.mark.parametrize(
    ("fstype", "is_on_network"),
    [
        *((fstype, True) for fstype in ("nfs4", "gpfs", "wekafs", "glusterfs", "fuse.glusterfs", "fuse.ceph-fuse")),
        *((fstype, False) for fstype in ("ext4", "zfs", "nfsd", "fuseblk", "fuse.mergerfs")),
    ],
)
def test_fstab_and_the_kernels_list_agree_on_what_is_on_the_network(fstype, is_on_network):
    line = f"server:/home /home {fstype} rw 0 0"
    assert fstab.parse_line(line).is_on_network == is_on_network
    assert parsers.is_network_path("/home/ann", line) == is_on_network
