"""`apply` does what its plan showed, and `rollback` undoes what it says. Two hosts with no GPU serve all."""

import json
import subprocess

import pytest

from tests.e2e.conftest import Box
from tests.project import exit_status


@pytest.fixture(scope="module")
def hosts(sandbox):
    sandbox.add("a", "b", like="cpu-1")
    yield Box(sandbox, "a"), Box(sandbox, "b")
    sandbox.remove("a")
    sandbox.remove("b")


@pytest.fixture
def host(project, hosts):
    for each in hosts:
        each.root("rm -rf /var/lib/provision /home/lab/* /srv/*")
    project.inventory("a", roles=["mine"])
    return hosts[0]


def copy(dest, content="x\n", **more):
    return {"copy": {"dest": dest, "content": content, **more}}


@pytest.mark.parametrize("command", ["apply", "rollback"])
def test_a_file_that_is_edited_while_the_question_is_on_the_screen_is_left_alone(project, host, command):
    host.sh("echo first > conf")
    project.role([copy("~/other"), copy("~/conf", "second\n")])
    if command == "rollback":
        project.apply()
    terminal = project.on_terminal(command)
    terminal.expect(r"\[y/N\]")
    host.sh("echo mine > conf")
    terminal.sendline("y")
    terminal.expect("changed after the plan was made")
    assert exit_status(terminal) == 3 and host.sh("cat conf") == "mine"
    assert host.has("/home/lab/other") == (command == "rollback")


def test_a_file_that_is_edited_during_a_rollback_is_saved(project, host):
    host.sh("echo first > conf")
    project.role([copy("~/conf", "second\n"), {"become": True, "apt": {"name": "tree"}}])
    project.apply()
    hook = 'DPkg::Post-Invoke {"echo mine > /home/lab/conf; rm /etc/apt/apt.conf.d/edit";};'
    host.root(f"echo '{hook}' > /etc/apt/apt.conf.d/edit")
    warnings = project.run("rollback", "--yes", "--json").host()["warnings"]
    folder = next(text.split()[-1] for text in warnings if "were moved to" in text)
    assert host.sh(f"cat conf {folder}/conf").split() == ["first", "mine"]


def test_a_rollback_says_that_a_new_folder_stays_for_the_files_in_it(project, host):
    project.role([{"file": {"path": "~/data", "state": "directory"}}, copy("~/data/conf")])
    project.apply()
    host.sh("echo mine > data/results")
    assert project.run("rollback", "--yes", "--json").details() == ["> it stays if other files are left in it"]
    assert host.sh("ls data") == "results"


def test_a_command_that_an_earlier_one_may_let_run_is_in_the_plan(project, host):
    host.sh("touch mark")
    project.role(
        [{"shell": "rm mark"}, {"command": "touch mark second", "args": {"creates": "mark"}}, copy("~/mark", "")]
    )
    plan = project.run("plan", "--out", "saved").out
    assert "may run touch mark second" in plan and "1 later task may run" in plan

    saved = json.loads((project.folder / "saved").read_text())
    del saved["hosts"]["a"]["changes"][[*saved["hosts"]["a"]["changes"]][1]]
    project.write("unlisted", json.dumps(saved))
    assert "which the plan did not show" in project.apply(inventory="unlisted", expect=3).host()["pending"][0]
    assert not host.has("/home/lab/second")

    host.sh("touch mark")
    assert project.apply(inventory="saved").summaries() == ["run rm mark", "run touch mark second"]


def test_a_controller_with_a_slow_clock_does_not_get_the_wrong_apply_undone(project, host, hosts):
    project.inventory("a", "b", roles=["mine"])
    project.role([copy("~/made")])
    project.apply("-l", "a")
    slow = "import time; real = time.time; time.time = lambda: real() - 3600; import provision.__main__"
    argv = [project.program.with_name("python"), "-c", slow, *project.argv("apply", ["-l", "b"])[1:]]
    subprocess.run(argv, cwd=project.folder, env=project.env, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    assert "the clocks disagree" in project.run("rollback", expect=3).out
    assert [each.has("/home/lab/made") for each in hosts] == [True, True]
    project.run("rollback", "-l", "b")
    assert [each.has("/home/lab/made") for each in hosts] == [True, False]


def test_no_earlier_apply_is_undone_while_a_host_that_may_have_the_latest_is_down(project, host):
    project.role([copy("~/made")])
    project.apply()
    down = {"ansible_host": "127.0.0.1", "ansible_port": 1}
    project.write("inventory.yaml", {"all": {"hosts": {"a": {}, "down": down}, "vars": {"roles": ["mine"]}}})
    assert "down could not be read" in project.run("rollback", expect=4).out and host.has("/home/lab/made")


def test_a_run_goes_on_when_the_controllers_disk_fills(project, host):
    project.role([{"shell": "seq 20000"}, copy("~/made")])
    # No file may grow past 4 kB, which is how a full disk looks to the log and to a redirected stderr.
    command = ["sh", "-c", 'ulimit -f 8; exec "$@" 2> progress', "sh", *project.argv("apply", ["-v"])]
    env = project.env | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, cwd=project.folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    assert done.returncode == 0 and host.has("/home/lab/made")

    with open("/dev/full", "w") as full:
        done = subprocess.run(project.argv("plan"), cwd=project.folder, env=env, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and done.stderr.decode().endswith("No space left on device\n")
    assert b"Traceback" not in done.stderr


def test_nothing_is_removed_while_a_later_download_is_wrong(project, host, sandbox):
    sandbox.publish("https://files.test/tool", b"tool")
    host.sh("mkdir old")
    fetch = {"url": "https://files.test/tool", "dest": "~/tool", "checksum": "sha256:" + "0" * 64}
    project.role([{"file": {"path": "~/old", "state": "absent"}}, {"get_url": fetch}])
    project.apply(expect=1)
    assert host.has("/home/lab/old")


def test_a_folder_is_not_removed_with_what_is_mounted_in_it(project, host):
    host.sh("mkdir -p old/data corpus && echo words > corpus/text")
    host.root("mount --bind /home/lab/corpus /home/lab/old/data")
    project.role([{"file": {"path": "~/old", "state": "absent"}}])
    try:
        assert "something is mounted on /home/lab/old/data" in project.apply("--yes", expect=1).host()["error"]
    finally:
        host.root("umount /home/lab/old/data")
    assert host.sh("cat corpus/text") == "words"


def test_a_file_that_an_archive_overwrites_is_named_and_saved(project, host):
    host.sh("mkdir -p tool/etc && echo stock > tool/etc/conf && echo same > tool/readme && tar cf tool.tar tool")
    host.sh("echo tuned > tool/etc/conf")
    host.sh("touch -d -1day tool/readme tool/etc/conf")
    project.role([{"unarchive": {"src": "~/tool.tar", "dest": "~", "remote_src": True}}])
    result = project.apply()
    assert "tool/etc/conf (the one there is saved, if it differs)" in result.details()
    saved = next(text.split()[-1] for text in result.host()["warnings"] if "were moved to" in text)
    assert host.sh(f"cat tool/etc/conf; find {saved} -type f -exec cat {{}} +").split() == ["stock", "tuned"]
    project.assert_converged()


def test_a_host_that_never_had_a_driver_is_not_rebooted_under_somebodys_work(project, host):
    project.role([{"reboot": None, "become": True}])
    boot = host.boot_id
    for starter in ("nohup", "sudo setsid nohup", "sudo systemd-run"):
        host.sh(f"{starter} sleep 600 >/dev/null 2>&1 &")
        pid = host.sh("until pgrep -fx '(/usr/bin/)?sleep 600'; do sleep .1; done")
        assert f"the reboot would end pid {pid} (sleep)" in project.run("plan").out
        assert f"pid {pid}" in project.apply(expect=3).host()["pending"][0] and host.boot_id == boot
        host.root(f"kill {pid}")
    assert project.apply().host()["reboot"] and host.boot_id != boot


@pytest.mark.parametrize(
    "tasks",
    [
        [{"lineinfile": {"path": "/srv/closed", "line": "added"}}],
        [copy("/srv/new", "plain-words\n", mode="0600")],
        [copy("/srv/new", "plain-words\n"), {"file": {"path": "/srv/new", "mode": "0640"}}],
        [copy("/srv/closed", "opened\n", mode="0644")],
        [{"lineinfile": {"path": "/srv/folder/inside", "line": "added"}}],
        [{"file": {"path": "/srv/made", "state": "directory", "mode": "0700"}}, copy("/srv/made/f", "plain-words\n")],
    ],
)
def test_a_private_files_contents_are_shown_only_with_diff(project, host, tasks):
    host.root("cd /srv && mkdir -m 700 folder && echo plain-words | tee closed > folder/inside && chmod 600 closed")
    project.role([task | {"become": True} for task in tasks])
    shown = [project.run("plan", "-v"), project.run("plan", "--markdown"), project.apply("-v")]
    shown.append(project.run("rollback", "-v"))
    assert "plain-words" not in "".join(each.out + each.err for each in shown) + project.logs()
    assert "plain-words" in project.run("plan", "-v", "--diff").out


def test_a_file_that_all_may_read_shows_its_diff(project, host):
    host.root("echo before > /srv/open")
    project.role([{"become": True, "lineinfile": {"path": "/srv/open", "line": "added"}}])
    assert "+added" in project.run("plan").out and "+added" in project.apply().host()["changes"][0]["diff"]


def test_a_plan_does_not_show_a_secret_that_is_copied_or_encoded(project, host):
    host.sh("echo hunter2 > closed && chmod 600 closed")
    project.inventory("a", roles=["mine"], api_token="s3cret-token")
    copied = {"copy": {"src": "~/closed", "remote_src": True, "dest": "/tmp/copied"}}
    project.role([copied, copy("/tmp/auth", "auth {{ ('me:' ~ api_token) | b64encode }}")])
    plan = project.run("plan", "-v").out
    assert "hunter2" not in plan and "+auth ***" in plan
    assert "hunter2" in project.run("plan", "-v", "--diff").out
