"""What a run shows, asks and keeps to itself."""

import re
import subprocess
import sys

import pexpect
import pytest

from tests.project import CHECKOUT, exit_status


@pytest.fixture(autouse=True)
def inventory(project):
    project.inventory("box", roles=["mine"])


def test_a_terminal_shows_the_step_the_time_and_the_last_line_and_asks_once(project, box):
    project.role("- {name: Count, shell: 'echo first-line; sleep 2; echo [red]second-line; sleep 1; touch done'}")
    declined = project.on_terminal("apply")
    declined.expect(r"Apply these changes\?")
    declined.sendline("")
    assert exit_status(declined) == 3 and not box.has("/home/lab/done")
    terminal = project.on_terminal("apply")
    terminal.expect(r"Apply these changes\?")
    terminal.sendline("y")
    terminal.expect(r"0:01 .*mine: Count")
    terminal.expect("first-line")
    terminal.expect_exact("[red]second-line")
    assert exit_status(terminal) == 0


def test_a_terminal_shows_download_progress(project, box):
    server = """
import http.server, time
class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.send_header("Content-Length", "2000000"); self.end_headers()
        for _ in range(20):
            self.wfile.write(bytes(100000)); time.sleep(0.15)
server = http.server.HTTPServer(("127.0.0.1", 0), Slow)
print(server.server_port, flush=True); server.serve_forever()
"""
    with subprocess.Popen([sys.executable, "-c", server], stdout=subprocess.PIPE, text=True) as serving:
        try:
            project.role(
                [{"get_url": {"url": f"http://127.0.0.1:{serving.stdout.readline().strip()}/f", "dest": "~/f"}}]
            )
            terminal = project.on_terminal("apply", "--yes")
            assert terminal.expect([r"[1-9]\d% of 2\.0 MB", pexpect.EOF]) == 0
            assert exit_status(terminal) == 0
        finally:
            serving.kill()


def test_elsewhere_it_prints_plain_lines_and_a_failure_names_the_full_log(project, box):
    project.role("- {name: Fail, shell: 'seq 1000 1100; exit 7'}")
    result = project.run("apply", expect=1)
    assert "box  mine: Fail\n" in result.err and "\x1b" not in result.out + result.err
    assert "roles/mine/tasks/main.yaml:1" in result.err and "status 7" in result.err
    with open(re.search(r"The full log is (.*)", result.err)[1]) as log:
        assert "box 1001\n" in log.read()


def test_users_text_stays_text_and_a_hosts_words_are_never_templates(project, box):
    nasty = "a b'c\"$(touch pwned)`touch pwned`;*\\ 中"
    box.root("""sed -i 's/^VERSION_CODENAME=.*/VERSION_CODENAME="{{ 6 * 7 }}"/' /etc/os-release""")
    project.inventory("box", roles=["mine"], nasty=nasty, release="{{ ansible_distribution_release }}")
    project.role("""
        - copy: {dest: "~/made/{{ nasty }}", content: "{{ item }}"}
          loop: ["{{ hostvars[inventory_hostname].release }}"]
        - command: {argv: [touch, "made/argv {{ nasty }}"]}
        - shell: printf %s "$TEXT" > from-environment
          environment: {TEXT: "{{ nasty }}"}
    """)
    box.sh("mkdir made")
    project.apply()
    assert box.sh("LC_ALL=C.UTF-8 ls made").splitlines() == [nasty, f"argv {nasty}"]
    assert box.sh("cat made/a\\ *") == "{{ 6 * 7 }}"
    assert box.sh("cat from-environment") == nasty
    assert box.root("find / -xdev -name pwned") == ""


def test_no_log_and_credentials_in_urls_stay_out_of_everything(project, box):
    project.role("""
        - {copy: {dest: ~/secret, content: hunter2}, no_log: true}
        - {shell: "echo https://me:hunter2@files.test/"}
        - {shell: "echo hunter2; false", no_log: true}
    """)
    results = [project.run("plan", "-v"), project.apply("-v", expect=1)]
    assert "hunter2" not in "".join(result.out + result.err for result in results) + project.logs()
    assert box.sh("cat secret") == "hunter2"


def test_a_failed_assertion_or_unpaired_markers_change_nothing(project, box):
    project.role("- command: touch a\n- assert: {that: ansible_distribution == 'Fedora', msg: not here}")
    assert "not here" in project.apply(expect=1).err
    box.sh("echo '# BEGIN provision' >> .bashrc")
    assert "do not pair up" in project.apply("-e", "roles=shell", expect=1).err
    assert not box.has("/home/lab/a") and not box.has("/etc/provision")


def test_apt_waits_for_its_lock(project, box):
    hold = (
        "import fcntl, time; f = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(9)"
    )
    box.root(f'python3 -c "{hold}" >/dev/null 2>&1 &')
    project.role("- {become: true, apt: {name: tree}}")
    project.apply()
    assert re.search(r"waiting for apt's lock, held by pid \d+ \(python3\)", project.logs())


def test_a_role_beside_the_inventory_overrides_a_bundled_one(project, box):
    project.inventory("box", roles=["shell"])
    project.role("- command: touch own", name="shell")
    assert project.apply().summaries() == ["run touch own"]


@pytest.mark.real
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(project, new_host, wheel, tmp_path, source):
    host = new_host()
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    package = wheel if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    subprocess.run(
        [tmp_path / "venv/bin/pip", "install", "-q", "--no-compile", package], check=True, capture_output=True
    )
    project.program = tmp_path / "venv/bin/provision"
    project.inventory("box", cuda=12.8, conda="unmanaged")
    assert project.apply().checks("failed") == []
    assert "release 12.8" in host.sh("nvcc --version")


def test_a_local_connection_works_and_never_reboots(project, new_host, sandbox, wheel):
    host = new_host(sudo_password="sesame")
    boot = host.boot_id
    sandbox.publish(f"https://files.test/{wheel.name}", wheel.read_bytes())
    host.sh(f"python3 -m venv tool && tool/bin/pip install -q --no-compile https://files.test/{wheel.name}")
    host.sh("echo 'me ansible_connection=local ansible_become_password=sesame cuda=12.8 conda=unmanaged' > hosts")
    first = sandbox.run("box", "tool/bin/provision apply hosts --yes")
    assert first.returncode == 3 and "never reboots" in first.stdout, first.stderr
    assert host.boot_id == boot
    sandbox.reboot("box")
    assert "1 ok; 1 verified" in host.sh("tool/bin/provision apply hosts")
