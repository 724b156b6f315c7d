"""Logging in, host keys and sudo, against real sshd."""

import re
import socket
import subprocess
import sys
import time

import pexpect
import pytest

from tests.e2e.test_bad_network import wait_for
from tests.project import exit_status

# A ProxyCommand. Once the file `deaf` exists, writing to it fails, while the server's words still come through.
GOING_DEAF = """
import os, select, socket, sys
client, server = socket.socket(fileno=0), socket.create_connection((sys.argv[1], int(sys.argv[2])))
ends = [client, server]
while True:
    if client in ends and os.path.exists("deaf"):
        client.shutdown(socket.SHUT_RD)
        ends.remove(client)
        os.remove("deaf")
    for source in select.select(ends, [], [], 0.05)[0]:
        data = source.recv(65536)
        if not data:
            sys.exit()
        (server if source is client else client).sendall(data)
"""


@pytest.fixture(autouse=True)
def role(project):
    project.inventory("box", roles=["mine"])
    project.role("- {become: true, copy: {dest: /root/done, content: x}}")


@pytest.fixture
def unknown(project):
    """An empty known_hosts, with the given StrictHostKeyChecking."""

    def configure(strict):
        known = project.write("known_hosts", "# mine")
        project.ssh_options(f"UserKnownHostsFile {known}\nStrictHostKeyChecking {strict}\nHashKnownHosts yes")
        return known

    return configure


def test_password_login_and_sudo(project, new_host):
    password = "pa ss'$(w)ö\\rd"
    host = new_host(like="gtx-1080ti", password_only=True, password=password, sudo_password=password)
    assert "cannot log in" in project.apply(expect=4).err
    project.inventory("box", roles=["mine"], ansible_password=password)
    assert "-K" in project.apply(expect=1).err
    assert "did not accept" in project.apply("-K", stdin="wrong\n", expect=1).err
    terminal = project.on_terminal("apply", "-K", "--yes", "-v")
    terminal.expect("sudo password: ")
    terminal.sendline(password)
    assert exit_status(terminal) == 0
    assert host.has("/root/done")
    assert password not in terminal.before + project.logs()


def test_a_key_in_the_agent(project, box, sandbox, tmp_path_factory):
    address = tmp_path_factory.mktemp("a") / "s"
    config = project.write("bare_config", re.sub(r"(?m)^ *Identit.*\n", "", sandbox.ssh_config.read_text()))
    project.ssh_config = config
    project.apply(expect=4)
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            project.env["SSH_AUTH_SOCK"] = str(address)
            subprocess.run(["ssh-add", "-q", sandbox.directory / "id_ed25519"], env=project.env, check=True)
            project.apply()
        finally:
            agent.terminate()


def test_connection_variables(project, box, sandbox):
    where = sandbox.hosts["box"]
    project.write("keys/lab", (sandbox.directory / "id_ed25519").read_bytes()).chmod(0o600)
    project.ssh_config = project.write("empty_config", "")
    options = f"-o UserKnownHostsFile={sandbox.directory}/known_hosts"
    project.inventory(
        "other-name",
        roles=["mine"],
        ansible_host=where["address"],
        ansible_port=where["port"],
        ansible_user="lab",
        ansible_ssh_private_key_file="keys/lab",
        ansible_ssh_common_args=options,
    )
    assert project.apply().summaries() == ["/root/done"]


def test_an_unknown_key_is_refused_without_a_terminal(project, box, unknown):
    known = unknown("ask")
    assert "SHA256:" in project.apply(expect=4).err
    assert known.read_text() == "# mine"


def test_accept_new_records_the_key_as_ssh_would(project, box, unknown):
    known = unknown("accept-new")
    project.apply()
    assert known.read_text().startswith("# mine\n|1|")
    subprocess.run(["ssh", "-F", project.ssh_config, "-o", "StrictHostKeyChecking=yes", "box", "true"], check=True)
    project.assert_converged()


@pytest.mark.parametrize(("answer", "status"), [("n", 4), ("y", 0)])
def test_an_unknown_key_is_asked_about_on_a_terminal(project, box, unknown, answer, status):
    known = unknown("ask")
    terminal = project.on_terminal("plan")
    terminal.expect(r"(?s)SHA256:.*Trust it\?")
    terminal.sendline(answer)
    assert exit_status(terminal) == status
    assert ("|1|" in known.read_text()) == (answer == "y")


def test_the_key_of_every_hop_is_checked(project, box, new_host, sandbox):
    new_host("gate", like="cpu-1")
    lines = (sandbox.directory / "known_hosts").read_text().splitlines()
    known = project.write("known_hosts", "")
    project.ssh_options(f"UserKnownHostsFile {known}\nHost box\n  ProxyJump gate")
    for missing in ("gate", "box"):
        known.write_text("\n".join(line for line in lines if f":{sandbox.hosts[missing]['port']} " not in line))
        assert f"the host key of {missing} is not known" in project.apply(expect=4).err
    known.write_text("\n".join(lines))
    project.apply()


def test_a_jump_host_reboots_after_the_hosts_behind_it(project, box, new_host):
    new_host("gate", like="cpu-1")
    project.ssh_options("Host box\n  ProxyJump gate")
    project.inventory("gate", "box", roles=["mine"])
    project.role("- command: sleep {{ 3 if inventory_hostname == 'box' else 0 }}\n- {become: true, reboot: }")
    project.apply()
    assert re.findall(r"(\S+) == rebooting", project.logs()) == ["box", "gate"]


def test_losing_a_jump_host_and_the_host_behind_it_together_is_a_plain_error(project, box, new_host, sandbox):
    new_host("gate", like="cpu-1")
    proxy = project.write("proxy.py", GOING_DEAF)
    project.ssh_options(f"Host box\n  ProxyJump gate\nHost gate\n  ProxyCommand {sys.executable} {proxy} %h %p")
    project.role("- shell: touch began; sleep 600")
    terminal = project.on_terminal("apply", "--yes")
    wait_for(lambda: box.has("/home/lab/began"))
    deaf = project.write("deaf", "")
    wait_for(lambda: not deaf.exists())
    sandbox.power_cut("box")
    assert exit_status(terminal) == 4
    assert "Traceback" not in terminal.before


def test_hosts_run_in_parallel_and_an_unreachable_one_stops_no_other(project, box, new_host):
    other = new_host("other", like="cpu-1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.ssh_options(f"Host gone\n  HostName 127.0.0.1\n  Port {closed.getsockname()[1]}")
        project.inventory("gone", "box", "other", roles=["mine"])
        project.role("- shell: date +%s > began && sleep 3 && date +%s > ended")
        hosts = project.apply(expect=4).json["hosts"]
        assert [host["status"] for host in hosts.values()] == ["unreachable", "changed", "changed"]
        assert max(int(h.sh("cat began")) for h in (box, other)) < min(int(h.sh("cat ended")) for h in (box, other))
        project.run("plan", "-l", "gone,box", expect=4)


def test_a_noisy_start_up_file_does_no_harm(project, box):
    box.sh("""sed -i '1i echo "{welcome}"; printf partial; echo oops >&2' .bashrc""")
    project.apply()
    project.assert_converged()


def test_a_host_without_python_says_so(project, box):
    assert "Python 3.5" in project.apply("-e", "ansible_python_interpreter=/no/python", expect=1).err


def test_a_killed_run_is_finished_by_the_next_and_a_live_one_excludes_it(project, box):
    tasks = """
        - {become: true, copy: {dest: /root/config, content: x}, notify: restart}
        - shell: touch began; while ! test -e go; do sleep 0.1; done; echo once >> ended
          args: {creates: ended}
    """
    project.role(tasks, handlers="- {name: restart, command: touch handled}")
    with project.start("apply") as first:
        deadline = time.monotonic() + 60
        while not box.has("/home/lab/began") and time.monotonic() < deadline:
            time.sleep(0.1)
        assert "another apply is running" in project.apply(expect=1).err
        first.kill()
    box.sh("(sleep 4; touch go) >/dev/null 2>&1 &")
    assert project.apply().summaries() == ["run touch handled"]
    assert box.sh("cat ended") == "once"


def test_a_proxy_command(project, box, new_host, sandbox):
    new_host("gate", like="cpu-1")
    project.ssh_options(f"Host box\n  ProxyCommand ssh -F {sandbox.ssh_config} -W %h:%p gate")
    assert project.apply().summaries() == ["/root/done"]


def test_an_encrypted_key_is_asked_for_on_a_terminal(project, box, sandbox):
    key = project.write("locked", (sandbox.directory / "id_ed25519").read_bytes())
    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "sesame", "-f", key], check=True)
    config = re.sub(r"IdentityFile .*", f"IdentityFile {key}", sandbox.ssh_config.read_text())
    project.ssh_config = project.write("locked_config", config)
    assert "ssh-add" in project.apply(expect=4).err
    terminal = project.on_terminal("plan")
    terminal.expect("Passphrase for")
    terminal.sendline("sesame")
    assert exit_status(terminal) == 0


def test_without_sudo_a_users_own_tasks_and_checks_still_run(project, box):
    project.role("- copy: {dest: ~/own, content: x}\n- check: {argv: [test, -O, /home/guest/own]}")
    assert len(project.apply("-e", "ansible_user=guest").checks("ok")) == 1


def test_a_reboot_waits_for_another_user_to_leave(project, box, sandbox):
    project.role("- {become: true, reboot: }")
    boot = box.boot_id
    guest = pexpect.spawn("ssh", ["-F", str(sandbox.ssh_config), "-l", "guest", "box"])
    try:
        guest.expect(r"\$ ")
        assert "guest is logged in" in project.apply(expect=3).host()["pending"][0]
    finally:
        guest.close()
    assert box.boot_id == boot
    project.role("[]")  # the reboot is still owed, although no task asks for it now
    project.apply("--force")
    assert box.boot_id != boot
    project.assert_converged()
