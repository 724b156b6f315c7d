"""A few of the trials that scripts/faults runs many of, and interruptions that those do not simulate."""

import os
import signal
import subprocess

import pexpect
import pytest

from tests.e2e.by_hand import DRIVER_ROLES
from tests.e2e.test_bad_network import wait_for
from tests.faults.trials import ARCHIVE, Bench, Cut, Trial, run_watched
from tests.project import exit_status
from tests.sandbox.content.debs import Package

WAIT = {"shell": "touch began; until test -e go; do sleep .1; done; touch ended", "args": {"creates": "ended"}}


@pytest.fixture(scope="module")
def bench(sandbox, tmp_path_factory):
    bench = Bench(sandbox, tmp_path_factory.mktemp("faults"), "cut")
    bench.undisturbed("install")
    yield bench
    sandbox.remove("cut")


def halfway(bench, change, command, fault, kind, number=0):
    if (change, command) not in bench.operations:
        bench.undisturbed(change)
    seconds = [seconds for each, seconds in bench.operations[change, command] if each == kind][number]
    return Trial(change, command, (Cut(fault, kind, number, seconds / 2),))


def test_after_a_power_cut_in_a_rollback_apply_converges_and_the_next_rollback_verifies(bench):
    assert bench.run(halfway(bench, "upgrade", "rollback", "power cut", "apt-get install")) != [0]


@pytest.mark.real
@pytest.mark.parametrize(
    ("change", "fault", "kind", "number"),
    [
        ("install", "power cut", "apt-get install", 1),
        ("install", "disk full", "conda create", 0),
        ("install", "link cut", "bash", 0),
        ("rebuild", "killed", "pip install", 0),
    ],
)
def test_the_next_apply_converges(bench, change, fault, kind, number):
    assert bench.run(halfway(bench, change, "apply", fault, kind, number)) != [0]


@pytest.mark.parametrize("driver", [570, pytest.param(580, marks=pytest.mark.real)])
def test_after_a_power_cut_among_a_new_drivers_files_either_driver_can_be_had(project, new_host, sandbox, driver):
    host = new_host()
    project.inventory("box", driver=570, roles=DRIVER_ROLES)
    project.apply()
    halt = 'grep -q "libnvidia-decode-580.*: unpacked" && kill -STOP $PPID && touch /root/halted; cat > /dev/null'
    host.root(f"echo 'status-logger={halt}' > /etc/dpkg/dpkg.cfg.d/halt")
    # Forced, since waiting for that file logs root in again and again.
    running = project.start("apply", "--yes", "--force", "-e", "driver=580")
    wait_for(lambda: host.has("/root/halted"))
    sandbox.power_cut("box")
    running.wait()
    sandbox.up("box")
    host.root("rm /etc/dpkg/dpkg.cfg.d/halt")
    assert host.root("ls /var/lib/dpkg/updates | grep -c ^0") != "0"

    project.inventory("box", driver=driver, roles=DRIVER_ROLES)
    project.apply("--yes")
    assert host.driver.startswith(f"{driver}.") and host.root("dpkg --audit") == ""
    project.assert_converged()


def test_a_package_whose_unpacking_was_cut_off_is_unpacked_again(project, box):
    box.apt("install tree")
    box.root("apt-mark auto tree")
    project.inventory("box", roles=["mine"])
    project.role([{"become": True, "apt_repair": None}])
    for wanted in ("install", "hold"):
        for state in ("unpacked", "half-installed"):
            status = f"Status: {wanted} reinstreq {state}"
            box.root(f"sed -i '/^Package: tree$/,/^$/s/^Status: .*/{status}/' /var/lib/dpkg/status")
            project.apply("--yes")
            assert box.sh("dpkg-query -W -f '${Status}' tree") == f"{wanted} ok installed"
            assert box.sh("apt-mark showauto tree") == "tree"


def test_a_deb_whose_unpacking_was_cut_off_is_mended_by_its_own_task(project, box, sandbox):
    slow = "#!/bin/sh\nif mkdir /began; then sleep 600; fi\n"
    sandbox.publish("https://files.test/lone.deb", Package("lone", "1", scripts={"preinst": slow}).deb())
    repair = {"become": True, "apt_repair": None}
    tasks = [repair, repair, {"become": True, "apt": {"deb": "https://files.test/lone.deb"}}]
    project.inventory("box", roles=["mine"])
    project.role(tasks)
    running = project.start("apply")
    wait_for(lambda: box.has("/began"), seconds=60)
    sandbox.power_cut("box")
    running.wait()
    sandbox.up("box")

    project.role([repair])
    assert "lone is half unpacked" in str(project.apply("--yes").host()["warnings"])
    project.role(tasks)
    assert "lone" not in str(project.apply("--yes").host()["warnings"])
    assert box.version_of("lone") == "1" and box.root("dpkg --audit") == ""
    project.assert_converged()


def run_until(project, sandbox, command, kind, number=0):
    """Kill the controller at the operation of that kind and number."""
    _, record = run_watched(project, sandbox, "box", command, Cut("killed", kind, number, delay=0))
    assert record == "struck"


@pytest.fixture
def cudnn(project, box):
    """Writes a role with cuDNN in that state."""

    def declare(state):
        task = {"toolkit": "/opt/cuda", "version": "9.3.0", "src": ARCHIVE, "state": state}
        project.role([{"become": True, "cudnn_archive": task}])

    box.root("mkdir -p /opt/cuda/lib64")
    project.inventory("box", roles=["mine"])
    return declare


@pytest.mark.parametrize("undone", ["present", "absent"])
def test_a_cudnn_that_a_killed_rollback_left_in_part_is_completed(project, box, sandbox, cudnn, undone):
    listing = "find /opt/cuda ! -type d | sort"
    cudnn("present")
    project.apply()
    whole = box.root(listing)
    cudnn(undone)
    project.apply("--yes")
    # When nearly all the files are still there, or are back.
    run_until(project, sandbox, "rollback", "restore_file", 1 if undone == "present" else len(whole.split()) - 2)
    cudnn("present")
    project.apply("--yes")
    assert box.root(listing) == whole


def test_a_rollback_removes_the_cudnn_that_a_killed_run_had_just_unpacked(project, box, sandbox, cudnn):
    cudnn("present")
    run_until(project, sandbox, "apply", "files_left")
    assert box.has("/opt/cuda/include/cudnn.h")
    project.apply()
    project.run("rollback", "--yes")
    assert box.root("find /opt/cuda ! -type d") == ""


def test_a_rollback_removes_the_deb_that_a_killed_run_was_installing(project, box, sandbox):
    slow = "#!/bin/sh\ntouch /began; until test -e /go; do sleep .1; done\n"
    package = Package("slow", "1", depends=["tree"], scripts={"postinst": slow})
    sandbox.publish("https://files.test/slow.deb", package.deb())
    project.inventory("box", roles=["mine"])
    project.role([{"become": True, "apt": {"deb": "https://files.test/slow.deb"}}])
    running = project.start("apply")
    wait_for(lambda: box.has("/began"))
    running.kill()
    running.wait()
    box.root("touch /go")
    project.apply()
    project.run("rollback", "--yes")
    assert (box.version_of("slow"), box.version_of("tree")) == (None, None)


@pytest.mark.parametrize("command", ["apply", "rollback"])
def test_packages_that_a_cut_run_was_to_remove_keep_their_automatic_marks(project, box, sandbox, command):
    box.apt("install tree")
    box.root("apt-mark auto tree")
    pause = 'pre-invoke=if test "$DPKG_HOOK_ACTION" = remove && mkdir /began; then sleep 600; fi'
    box.root(f"echo '{pause}' > /etc/dpkg/dpkg.cfg.d/pause")
    project.inventory("box", roles=["mine"])
    project.role([{"become": True, "apt": {"name": "tree", "state": "absent"}}])
    running = project.start("apply", "--yes")
    wait_for(lambda: box.has("/began"), seconds=60)
    sandbox.power_cut("box")
    running.wait()
    sandbox.up("box")
    assert box.version_of("tree") and box.sh("apt-mark showauto tree") == ""

    project.role([{"command": "true"}])
    project.run(command, "--yes")
    assert box.sh("apt-mark showauto tree") == "tree"


def test_ctrl_c_stops_at_a_safe_point_and_says_where(project, box):
    project.inventory("box", roles=["mine"])
    project.role([WAIT, {"name": "The next", "copy": {"dest": "~/next", "content": "x"}}])
    terminal = project.on_terminal("apply", "--yes")
    wait_for(lambda: terminal.expect([pexpect.TIMEOUT], timeout=0.1) or box.has("/home/lab/began"))
    terminal.sendintr()
    terminal.expect("Stopping once the running steps have ended")
    box.sh("touch go")
    terminal.expect("stopped before `The next`, with 1 of 2 changes made")
    assert exit_status(terminal) == 130 and box.has("/home/lab/ended") and not box.has("/home/lab/next")
    assert project.apply().summaries() == ["/home/lab/next"]


@pytest.mark.real
def test_a_silent_link_times_out_and_its_holder_blocks_nobody(project, box):
    project.inventory("box", roles=["mine"])
    project.role([WAIT])
    first = subprocess.Popen(
        project.argv("apply"), cwd=project.folder, env=project.env, stderr=subprocess.PIPE, text=True
    )
    wait_for(lambda: box.has("/home/lab/began"))
    # The connection stays open, and nothing passes either way.
    sessions = box.root("pgrep -u lab sshd").split()
    box.root(f"kill -STOP {' '.join(sessions)}; touch /home/lab/go")
    try:
        project.role([{"copy": {"dest": "~/second", "content": "x"}}])
        assert project.apply().summaries() == ["/home/lab/second"]
        assert "has not answered for 90 s" in first.communicate(timeout=120)[1] and first.returncode == 4
    finally:
        if first.poll() is None:
            os.kill(first.pid, signal.SIGKILL)


def test_a_host_that_does_not_return_from_its_reboot_times_out(project, box):
    box.root("systemctl -q mask ssh.service")
    project.inventory("box", roles=["mine"])
    project.role([{"reboot": {"reboot_timeout": 5}, "become": True}])
    assert "did not come back within 5 s" in project.apply(expect=4).err
