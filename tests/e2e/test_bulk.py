"""Large files, large output, and the logins that begin before the input has been checked."""

import hashlib
import random
import time

import pytest

from tests.project import exit_status

DIGESTS = "find . -type f | sort | xargs sha256sum"


def write_data(project):
    """Write files with every kind of byte, some larger than a chunk, and return what DIGESTS says of them."""
    generator = random.Random(0)
    sizes = {"a/empty": 0, "a/large": 5_000_001, "b/exact": 1 << 20} | {f"c/{n:03}": n * 7 for n in range(100)}
    lines = []
    for name, size in sizes.items():
        content = generator.randbytes(size)
        project.write(f"roles/mine/files/data/{name}", content)
        lines.append(f"{hashlib.sha256(content).hexdigest()}  ./{name}")
    return "\n".join(lines)


@pytest.mark.parametrize("way", ["as root", "as the login, behind a sudo password", "with the system's ssh"])
def test_a_folder_arrives_whole(project, new_host, way):
    password = "secret" if "password" in way else None
    host = new_host(like="cpu-1", sudo_password=password)
    if "ssh" in way:
        project.ssh_options("Host box\nNoHostAuthenticationForLocalhost yes")
    expected = write_data(project)
    project.inventory("box", roles=["mine"], ansible_become=not password, ansible_become_password=password)
    project.role([{"copy": {"src": "data", "dest": "/tmp"}}])
    project.apply()
    assert host.sh(f"cd /tmp/data && {DIGESTS}") == expected
    assert host.sh("stat -c %U /tmp/data/a/large") == ("lab" if password else "root")
    project.assert_converged()


@pytest.mark.parametrize("become", [True, False])
def test_a_file_that_is_refused_ends_the_stream_and_the_run_goes_on(project, box, become):
    project.write("roles/mine/files/data/a", "bad")
    for number in range(60):
        project.write(f"roles/mine/files/data/b{number}", b"good" * 250_000)
    project.inventory("box", roles=["mine"], ansible_become=become)
    copy = {"copy": {"src": "data", "dest": "/tmp", "validate": "grep -q good %s"}, "ignore_errors": True}
    project.role([copy, {"copy": {"dest": "/tmp/after", "content": "x"}}])
    project.write("roles/mine/files/data/0", "good")
    result = project.apply()
    assert "/tmp/data/a was left as it was, since it failed validation" in result.out
    assert result.summaries() == ["/tmp/data/", "/tmp/data/0", "/tmp/after"]
    assert box.sh("ls -A /tmp/data") == "0"


@pytest.mark.parametrize("become", [True, False])
def test_a_run_that_is_killed_in_mid_file_leaves_the_old_file_and_no_half_of_the_new(project, box, become):
    with project.write("roles/mine/files/weights", b"").open("wb") as file:
        file.truncate(1 << 30)
    box.sh("mkdir /var/tmp/data && echo old > /var/tmp/data/weights")
    project.inventory("box", roles=["mine"], ansible_become=become)
    project.role([{"copy": {"src": "weights", "dest": "/var/tmp/data/"}}])
    run = project.start("apply")
    box.sh("timeout 60 sh -c 'until ls -A /var/tmp/data | grep -q provision; do sleep 0.01; done'")
    run.kill()
    run.wait()
    box.sh("timeout 20 sh -c 'while ls -A /var/tmp/data | grep -q provision; do sleep 0.1; done'")
    assert box.sh("cat /var/tmp/data/*") == "old"


def test_of_long_output_the_start_and_the_end_are_kept(project, box):
    project.inventory("box", roles=["mine"], ansible_become=True)
    project.role([{"shell": "seq 3000000; head -c 3000000 /dev/zero | tr '\\0' x; echo; echo last; false"}])
    assert "last" in project.run("apply", expect=1).err
    log = project.logs()
    assert " box 1\n" in log and " box last\n" in log and " box 1500000\n" not in log and "is left out here" in log
    on_host = box.root("cat /var/lib/provision/jobs/*.log")
    assert on_host.startswith("1\n2\n") and on_host.endswith("last") and len(on_host) < 2_200_000


def test_no_piece_of_a_secret_shows_in_a_long_line(project, box):
    project.inventory("box", roles=["mine"], ansible_become=True, api_password="hunter2SECRETvalue99")
    lines = "".join(f"print('{{{{ api_password }}}}€' * {times})\n" for times in (15_000, 150_000))
    project.role([{"command": {"cmd": "python3", "stdin": f"{lines}print('last')"}}])
    shown = project.run("apply", "-v").err + project.logs()
    assert "***€***" in shown and "is left out here" in shown and "box    last" in shown
    assert not any(piece in shown for piece in ("hunter", "SECRET", "value99", "\ufffd"))


def test_verbose_shows_all_of_it(project, box):
    project.inventory("box", roles=["mine"], ansible_become=True)
    project.role([{"command": "seq -f %0500.0f 12000"}])
    lines = project.run("apply", "-v").err.splitlines()
    assert [int(line[3:]) for line in lines if line.startswith("box    0")] == list(range(1, 12001))


def with_a_slow_mistake(project):
    """The check of this input takes long enough for a login to get as far as it can."""
    project.inventory("box", roles=["mine"])
    project.role([{"copy": {"dest": "/tmp/x", "content": "{% for n in range(500000) %}{% endfor %}{{ missing }}"}}])


@pytest.mark.parametrize("options", ["", "NoHostAuthenticationForLocalhost no\nBindAddress 127.0.0.1"])
def test_bad_input_records_no_host_key(project, box, options):
    known_hosts = project.write("known_hosts", "")
    project.ssh_options(f"UserKnownHostsFile {known_hosts}\nStrictHostKeyChecking accept-new\n{options}")
    with_a_slow_mistake(project)
    project.run("apply", expect=2)
    time.sleep(0.5)  # an `ssh` would outlive the run
    assert known_hosts.read_text() == ""
    project.role([{"check": {"argv": ["true"]}}])
    project.apply()
    assert "ssh-ed25519" in known_hosts.read_text()


def test_bad_input_asks_no_question_and_leaves_the_host_as_it_was(project, box):
    with_a_slow_mistake(project)
    project.run("apply", expect=2)
    assert not box.has("/var/lib/provision") and not box.has("/home/lab/.local")
    project.ssh_options(f"UserKnownHostsFile {project.write('known_hosts', '')}\nStrictHostKeyChecking ask")
    terminal = project.on_terminal("apply")
    assert exit_status(terminal) == 2 and "Trust it?" not in terminal.before
