"""Whose word root takes for a file, and what a run's gateway leaves within others' reach."""

import datetime
import hashlib
import re

import pytest
from cryptography import x509

from tests.e2e.conftest import Box
from tests.e2e.test_bad_network import TUNA, wait_for
from tests.mock_sites import Site

NVIDIA, REPOSITORY = "developer.download.nvidia.com", "compute/cuda/repos/ubuntu2404/x86_64"
KEYRING = "cuda-keyring_1.1-1_all.deb"
ADD_REPOSITORY = {
    "become": True,
    "apt_source": {
        "filename": "{{ provision.repository.name }}",
        "url": "{{ provision.repository.url }}",
        "keyring": "{{ provision.repository.keyring }}",
        "keyring_package": "{{ provision.repository.keyring_package }}",
    },
}


@pytest.fixture(scope="module")
def host(sandbox):
    sandbox.add("trust", like="cpu-1")
    yield Box(sandbox, "trust")
    sandbox.remove("trust")


def fetched(host, url):
    """Return a file's bytes as the hosts get them."""
    code = f"import urllib.request; print(urllib.request.urlopen('{url}').read().hex())"
    return bytes.fromhex(host.sh(f'python3 -c "{code}"'))


def package(host, name, script):
    control = f"Package: {name}\\nVersion: 9\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n"
    host.sh(f"mkdir -p p/DEBIAN && printf '{control}' > p/DEBIAN/control")
    host.sh(
        f"printf '#!/bin/sh\\n{script}\\n' > p/DEBIAN/postinst && chmod 755 p/DEBIAN/postinst && dpkg-deb -b p p.deb"
    )
    return bytes.fromhex(host.sh("rm -r p; od -An -v -tx1 p.deb"))


def test_nvidias_key_comes_from_nvidia_or_matches_the_users_digest(project, host, sandbox, shape):
    for name in ("InRelease", "Packages", "Packages.gz"):
        sandbox.publish(
            f"http://files.test/nv/{REPOSITORY}/{name}", fetched(host, f"https://{NVIDIA}/{REPOSITORY}/{name}")
        )
    real, on_mirror = (
        fetched(host, f"https://{NVIDIA}/{REPOSITORY}/{KEYRING}"),
        f"http://files.test/nv/{REPOSITORY}/{KEYRING}",
    )
    host.sh(f"python3 -c \"open('real.deb', 'wb').write(bytes.fromhex('{real.hex()}'))\" && dpkg-deb -x real.deb p")
    sandbox.publish(on_mirror, package(host, "cuda-keyring", "touch /ran"))
    project.role([ADD_REPOSITORY])
    project.inventory("trust", roles=["mine"], mirror={"nvidia": "http://files.test/nv"})
    project.apply(expect=None)
    assert not host.has("/ran") and host.version_of("cuda-keyring") == "1.1-1"

    host.root("dpkg -P cuda-keyring")
    shape(f"{NVIDIA}/", status=403)
    ending = re.search(r"sha256: \{(\S+): DIGEST", project.apply(expect=1).host()["error"])[1]
    mirror = {"nvidia": "http://files.test/nv", "sha256": {ending: hashlib.sha256(real).hexdigest()}}
    project.inventory("trust", roles=["mine"], mirror=mirror)
    assert "sha256 digest" in project.apply(expect=1).host()["error"]
    sandbox.publish(on_mirror, real)
    project.apply()
    assert not host.has("/ran") and host.version_of("cuda-keyring") == "1.1-1"


def test_a_mirror_cannot_vouch_for_its_own_miniforge(project, host, sandbox, shape):
    name, script = "Miniforge3-26.7.2-0-Linux-x86_64.sh", b"touch /tmp/ran-miniforge; exit 1"
    sandbox.publish("https://files.test/forge/index.html", name.encode())
    sandbox.publish(f"https://files.test/forge/{name}", script)
    sandbox.publish(f"https://files.test/forge/{name}.sha256", hashlib.sha256(script).hexdigest().encode())
    pinned = "https://github.com/conda-forge/miniforge/releases/download/26.3.2-3/Miniforge3-26.3.2-3-Linux-x86_64.sh"
    task = {"prefix": "~/c", "urls": [pinned], "checksums": f"{pinned}.sha256", "newest_in": "https://files.test/forge"}
    project.role([{"conda_install": task}])
    project.inventory("trust", roles=["mine"])
    shape("github.com/conda-forge/miniforge/releases/download/26.3.2-3/", status=404)
    project.apply(expect=1)
    assert not host.has("/tmp/ran-miniforge")

    shape("github.com/", status=403)
    assert f"sha256: {{{name}: DIGEST}}" in project.apply(expect=1).host()["error"]
    project.inventory("trust", roles=["mine"], mirror={"sha256": {name: hashlib.sha256(script).hexdigest()}})
    project.apply(expect=1)
    assert host.has("/tmp/ran-miniforge")


def test_the_page_of_digests_never_comes_from_a_mirror(project, host, sandbox, shape):
    sandbox.publish("https://repo.anaconda.com/miniconda/t/small.sh", b"content")
    sandbox.publish("https://repo.anaconda.com/miniconda/t/sums", hashlib.sha256(b"content").hexdigest().encode())
    sandbox.publish(f"https://{TUNA}/anaconda/miniconda/t/sums", b"a listing with no digests\n" * 10000)
    shape("repo.anaconda.com/", rate=1000)
    folder = "https://repo.anaconda.com/miniconda/t"
    project.role([{"get_url": {"url": f"{folder}/small.sh", "dest": "~/small", "checksum": f"sha256:{folder}/sums"}}])
    project.inventory("trust", roles=["mine"], mirror="auto")
    project.apply()
    assert host.sh("cat small") == "content"


def test_a_mirror_that_refuses_the_host_is_named_with_the_way_out(project, host, shape):
    shape("mirrors.aliyun.com/", status=403)
    project.role([{"become": True, "apt_mirror": {"url": "{{ provision.mirror.apt }}"}}])
    project.inventory("trust", roles=["mine"], mirror="aliyun")
    assert "name another mirror" in project.apply(expect=1).host()["error"]


def test_a_job_that_outlives_its_run_keeps_the_port_and_the_certificates_from_others(project, host):
    host.root("""printf '#!/bin/sh\\n[ "$1" = list ] && echo [] && exit\\n' > /slow-pip; chmod 755 /slow-pip""")
    host.root("echo 'env > /root/new; mv /root/new /root/given; until test -e /go; do sleep .1; done' >> /slow-pip")
    project.role([{"become": True, "pip": {"name": "six", "executable": "/slow-pip"}}])
    project.inventory("trust", roles=["mine"])
    running = project.start("apply")
    try:
        wait_for(lambda: host.has("/root/given"))
        given = dict(line.partition("=")[::2] for line in host.root("cat /root/given").splitlines())
        certificate = x509.load_pem_x509_certificate(host.root(f"cat {given['PIP_CERT']}").encode())
        running.kill()
        running.wait()
        host.root("flock -n /var/lib/provision/lock true; sleep 3")  # longer than anything takes to tidy up
        port = given["https_proxy"].rpartition(":")[2]
        take = f"import socket; socket.create_server(('127.0.0.1', {port}))"
        assert "in use" in host.root(f'runuser -u guest -- python3 -c "{take}" 2>&1; true')
        assert host.root(f"stat -c %U {given['PIP_CERT']}") == "root"
        assert certificate.not_valid_after_utc - certificate.not_valid_before_utc < datetime.timedelta(days=7)
    finally:
        running.kill()
        host.root("touch /go")
    wait_for(lambda: not host.has(given["PIP_CERT"]), 20)


def test_the_cache_fetches_from_the_controllers_loopback_only_what_the_inventory_names(project, host, sandbox):
    private = Site("127.0.0.2")
    host.root(f"echo 'deb {private.url}/debs /' > /etc/apt/sources.list.d/private.list")
    project.write("ca.pem", host.sh("cat /etc/ssl/certs/ca-certificates.crt").encode())
    project.env["no_proxy"] = "127.0.0.2"
    mention = {"copy": {"dest": "~/notes", "content": private.url}}
    project.role([mention, {"become": True, "apt": {"name": "tree"}}])
    try:
        project.inventory("trust", roles=["mine"], mirror={"cache": True, "proxy": sandbox.proxy, "ca": "ca.pem"})
        project.run("plan", expect=None)
        assert private.asked == []
        cache = {"allow": [private.url]}
        project.inventory("trust", roles=["mine"], mirror={"cache": cache, "proxy": sandbox.proxy, "ca": "ca.pem"})
        project.run("plan", expect=None)
        assert "GET /debs/InRelease" in private.asked
    finally:
        private.shutdown()
        private.server_close()
        host.root("rm /etc/apt/sources.list.d/private.list")
