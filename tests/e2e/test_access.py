"""Logins, sudo and homes as people configure them."""

import io
import subprocess
import tarfile

import pytest

from tests.e2e import ballast
from tests.e2e.test_bad_network import wait_for

APT = "apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install"


@pytest.fixture(autouse=True)
def role(project):
    project.inventory("box", roles=["mine"])
    project.role("- {become: true, copy: {dest: /root/done, content: x}}")


def keygen(project, *arguments):
    subprocess.run(["ssh-keygen", "-q", *arguments], cwd=project.folder, check=True)


@pytest.mark.real
def test_sudo_rs_in_german_from_zsh_and_fish(project, new_host):
    host = new_host(release="debian-13", gpus=[], sudo_password="geheim")
    host.root("sed -i /locale/d /etc/dpkg/dpkg.cfg.d/*")  # the image leaves translations out
    host.root(
        f"{APT} --reinstall coreutils apt dpkg sudo-rs zsh fish locales && ln -s /usr/bin/sudo-rs /usr/local/bin/sudo"
    )
    host.root("echo de_DE.UTF-8 UTF-8 > /etc/locale.gen && locale-gen && echo LANG=de_DE.UTF-8 > /etc/default/locale")
    assert "sudo-rs" in host.sh("sudo --version 2>&1") and "nicht" in host.sh("ls /none 2>&1; true")
    assert "did not accept the password" in project.apply("-K", stdin="wrong\n", expect=1).err
    assert host.root("journalctl | grep -c 'sudo.*authentication failure'") == "1"
    host.sh("echo 'echo Hallo' > .zshenv && mkdir -p .config/fish && echo 'echo Hallo' > .config/fish/config.fish")
    for shell in ("fish", "zsh"):
        host.root(f"chsh -s /usr/bin/{shell} lab; rm -f /root/done")
        assert project.apply("-K", stdin="geheim\n").summaries() == ["/root/done"]
    project.inventory("box", roles=["shell", "conda"])
    project.apply("-K", stdin="geheim\n")
    assert host.sh("conda --version").startswith("Hallo\nconda ")


@pytest.mark.parametrize("named", [True, False])
def test_a_user_certificate(project, box, sandbox, named):
    keygen(project, "-t", "ed25519", "-N", "", "-f", "ca")
    keygen(project, "-t", "ed25519", "-N", "", "-f", "key")
    keygen(project, "-s", "ca", "-I", "lab", "-n", "lab", "key.pub")
    box.root(
        f"echo 'cert-authority {(project.folder / 'ca.pub').read_text().strip()}' > /home/lab/.ssh/authorized_keys"
    )
    options = f"IdentityFile {project.folder}/key\n"
    if named:
        (project.folder / "key-cert.pub").rename(project.folder / "elsewhere")
        options += f"CertificateFile {project.folder}/elsewhere"
    project.ssh_options(options)
    assert project.apply().summaries() == ["/root/done"]


def test_a_host_certificate_and_a_stranger_in_its_place(project, box, sandbox):
    keygen(project, "-t", "ed25519", "-N", "", "-f", "ca")
    project.write("host.pub", sandbox.hosts["box"]["host_key"] + "\n")
    keygen(project, "-s", "ca", "-h", "-I", "box", "-n", sandbox.hosts["box"]["address"], "host.pub")
    box.root(f"echo '{(project.folder / 'host-cert.pub').read_text().strip()}' > /etc/ssh/cert.pub")
    box.root("echo HostCertificate /etc/ssh/cert.pub > /etc/ssh/sshd_config.d/cert.conf; systemctl restart ssh")
    known = project.write("known", "@cert-authority * " + (project.folder / "ca.pub").read_text())
    project.ssh_options(f"UserKnownHostsFile {known}")
    assert project.apply().summaries() == ["/root/done"]
    sandbox.wipe("box")
    assert "does not trust the host key" in project.apply(expect=4).err


def test_a_cipher_that_only_openssh_has_and_a_reboot_through_it(project, box):
    box.root("echo Ciphers chacha20-poly1305@openssh.com > /etc/ssh/sshd_config.d/x.conf; systemctl restart ssh")
    project.role([{"reboot": None, "become": True}])
    assert project.apply().host()["reboot"]


def test_a_master_connection_stands_in_for_a_login(project, box, tmp_path_factory):
    project.ssh_options(f"ControlPath {tmp_path_factory.getbasetemp()}/m")
    with subprocess.Popen(["ssh", "-F", project.ssh_config, "-MN", "box"]) as master:
        try:
            wait_for((tmp_path_factory.getbasetemp() / "m").exists)
            box.sh("rm .ssh/authorized_keys")
            assert project.apply().summaries() == ["/root/done"]
        finally:
            master.terminate()


@pytest.mark.real
def test_a_shared_home_that_root_cannot_enter(project, new_host, sandbox):
    hosts = [new_host(name, release="debian-12", gpus=[], fuse=True) for name in "ab"]
    server, key = new_host("files", gpus=[]), (sandbox.directory / "id_ed25519").read_text()
    where = sandbox.hosts["files"]
    for host in hosts:
        host.root(f"{APT} sshfs && echo '{key}' > /key && chown guest /key && chmod 600 /key && rm -r /home/guest/.??*")
        options = f"-p {where['port']} -o IdentityFile=/key,StrictHostKeyChecking=no,UserKnownHostsFile=/dev/null"
        options += " -f -F /dev/null"  # or ssh would look for its config in the home that it is to serve
        host.root(f"systemd-run -q --uid=guest sshfs {options} guest@{where['address']}:/home/guest /home/guest")
        wait_for(lambda host=host: "Permission denied" in host.root("ls /home/guest 2>&1; true"))
    settings = {
        "roles": ["shell", "conda", "frameworks", "verify"],
        "gpu_users": ["guest"],
        "envs": {"work": {"python": 3.11}},
    }
    project.inventory("a", "b", **settings)
    project.write("host_vars/b.yaml", {"mirror": "tuna"})
    assert "/home/guest/.condarc, and would write different things" in project.apply(expect=2).err
    project.write("host_vars/b.yaml", {})
    project.apply()
    assert server.root("grep -c 'BEGIN provision' /home/guest/.bashrc") == "1"
    assert all(host.has("/opt/conda-users/guest/miniforge3/envs/work") for host in hosts)
    project.assert_converged()


def test_root_does_not_follow_a_users_link(project, box):
    box.root("mkdir /srv/roots && echo s3cret > /srv/roots/secret && chmod 600 /srv/roots/secret")
    box.sh("ln -s /srv/roots/secret file && ln -s /srv/roots folder && touch own && ln -s own fine")
    tasks = [
        {"lineinfile": {"path": "/home/lab/file", "line": "x"}},
        {"copy": {"dest": "/home/lab/folder/secret", "content": "x"}},
        {"file": {"path": "/home/lab/file", "mode": "0666"}},
        {"file": {"path": "/home/lab/folder/secret", "state": "absent"}},
    ]
    for task in tasks:
        project.role([task | {"become": True}])
        result = project.apply(expect=1)
        assert "root does not follow this link of lab's" in result.err, task
        assert "s3cret" not in result.out + result.err, task
        assert box.root("cat /srv/roots/secret; stat -c %a /srv/roots/secret").split() == ["s3cret", "600"], task
    project.role([{"become": True, "lineinfile": {"path": "/home/lab/fine", "line": "x"}}])
    project.apply()


def test_an_archive_stays_in_its_folder(project, box):
    link = tarfile.TarInfo("link")
    link.type = tarfile.SYMTYPE
    link.linkname = "/srv"
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("link/escaped"))
    project.write("roles/mine/files/bad.tar", content.getvalue())
    box.root("mkdir /srv/into")
    project.role([{"become": True, "unarchive": {"src": "bad.tar", "dest": "/srv/into"}}])
    assert "outside" in project.apply(expect=None).err and not box.has("/srv/escaped")


@pytest.mark.real
def test_passwords_and_tokens_reach_their_sites_and_nothing_else(project, box, sandbox, shape):
    token = "s3cret-0123456789abcdef"
    sandbox.publish("https://files.test/ballast-5.0-py3-none-any.whl", ballast.wheel("5.0", 1))
    shape("files.test/ballast", login=f"me:{token}")
    shape("mirrors.ustc.edu.cn/", login=f"me:{token}")
    site = f"https://me:{token}@mirrors.ustc.edu.cn"
    pip = ["docopt", f"ballast @ https://me:{token}@files.test/ballast-5.0-py3-none-any.whl?token={token}"]
    env = {"python": 3.11, "channels": [f"{site}/anaconda/cloud/conda-forge"], "pip": pip}
    project.inventory("box", roles=["conda", "frameworks"], mirror={"pypi": f"{site}/pypi/simple"}, envs={"work": env})
    box.root("(until test -e /stop; do ps -eww -o args; sleep .05; done > /root/processes) >/dev/null 2>&1 &")
    shown = [project.run("plan", "-v", "--out", "saved"), project.run("plan", "--markdown"), project.apply("-v")]
    project.assert_converged()
    box.sh("rm -r miniforge3/envs/work .cache/pip miniforge3/pkgs/python-3.11*")
    shown += [project.apply("--locked"), project.run("inventory", "--json"), project.run("inventory")]
    processes = box.root("touch /stop; cat /root/processes /var/lib/provision/jobs/*.log")
    files = [(project.folder / name).read_text() for name in ("saved", "inventory.lock")]
    assert "-m pip install" in processes and "conda create" in processes
    for text in (processes, project.logs(), *files, *(result.out + result.err for result in shown)):
        assert token not in text
