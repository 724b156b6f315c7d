"""Tasks whose arguments mean more than they seem to, on one shared host."""

import pytest

from tests.e2e.conftest import Box

LEGACY_SERVICE = r"""
cat > /etc/init.d/legacy <<'END'
#!/bin/sh
### BEGIN INIT INFO
# Provides: legacy
# Required-Start:
# Required-Stop:
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
END
chmod +x /etc/init.d/legacy && update-rc.d legacy defaults && systemctl daemon-reload
"""
REMOVED_PACKAGE = r"""
mkdir -p /tmp/left/DEBIAN /tmp/left/etc && cd /tmp/left && echo x > etc/left.conf
echo /etc/left.conf > DEBIAN/conffiles
printf 'Package: left\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' > DEBIAN/control
dpkg-deb -b . ../left.deb && dpkg -i ../left.deb && dpkg -r left
"""


@pytest.fixture(scope="module")
def host(sandbox):
    sandbox.add("effects", like="cpu-1")
    yield Box(sandbox, "effects")
    sandbox.remove("effects")


@pytest.fixture(autouse=True)
def inventory(project):
    project.inventory("effects", roles=["mine"])


def test_purge_takes_what_a_removed_package_left(project, host):
    host.root(REMOVED_PACKAGE)
    project.role("- {become: true, apt: {name: left, state: absent}}")
    project.assert_converged()
    project.role("- {become: true, apt: {name: left, state: absent, purge: true}}")
    project.apply("--yes")
    assert not host.has("/etc/left.conf")
    project.assert_converged()


def test_a_sysv_service_is_disabled_and_enabled(project, host):
    host.root(LEGACY_SERVICE)
    for enabled, link in ((False, "K"), (True, "S")):
        project.role([{"become": True, "service": {"name": "legacy", "enabled": enabled}}])
        project.apply()
        assert host.sh("cd /etc/rc3.d && ls *legacy").startswith(link)
        project.assert_converged()


def test_variables_in_paths_are_the_hosts(project, host):
    host.root("echo 'LAB=\"vision\"' >> /etc/environment; install -d -m 777 /x '/x/[a]'")
    project.write("roles/mine/files/tree/$USER", "a name that was read, not written in a task")
    project.role("""
        - shell: echo ran >> $HOME/marker
          args: {creates: $HOME/marker}
        - shell: echo ran >> lab
          args: {chdir: "/x/[a]", creates: $USER}
        - {command: "false", args: {removes: /x/$USER/none}}
        - file: {path: "/x/$USER/${LAB}/$UNSET", state: directory}
        - {file: {path: /x/$USER$HOME, state: directory}, become: true, become_user: guest}
        - {copy: {src: $HOME/marker, remote_src: true, dest: $TOP/copied}, environment: {TOP: /x}}
        - file: {src: $HOME/marker, path: /x/$LOGNAME.link, state: link}
        - copy: {src: tree, dest: /x}
    """)
    project.apply()
    project.assert_converged()
    assert host.sh("cat marker /x/?a?/lab /x/copied /x/lab.link").split() == ["ran"] * 4
    for path in ("/x/lab/vision/$UNSET", "/x/guest/home/guest", "/x/tree/$USER"):
        assert host.has(f"'{path}'")


def test_the_nouveau_role_alone_blocks_nouveau(project, new_host):
    host = new_host()
    project.inventory("box", roles=["nouveau", "driver"], driver="unmanaged")
    assert project.run("plan", "--json").summaries() == []
    project.inventory("box", roles=["nouveau"])
    project.apply("--yes")
    assert not host.has("/sys/module/nouveau")
    project.assert_converged()


def test_a_changed_unit_runs_its_new_command_without_daemon_reload_and_its_old_one_after_a_rollback(project, host):
    unit = "[Service]\nExecStart=/bin/sleep {}\n"
    host.root(f"printf '{unit.format(1000)}' > /etc/systemd/system/napper.service; systemctl start napper")
    write_unit = {"copy": {"dest": "/etc/systemd/system/napper.service", "content": unit.format(2000)}}
    restart = {"name": "restart", "become": True, "systemd": {"name": "napper", "state": "restarted"}}
    project.role([{"become": True, "notify": "restart", **write_unit}], handlers=[restart])
    running_command = "tr '\\0' ' ' < /proc/$(systemctl show --value -p MainPID napper)/cmdline"
    project.apply()
    assert host.root(running_command) == "/bin/sleep 2000"
    project.run("rollback", "--yes")
    assert host.root(running_command) == "/bin/sleep 1000"


def test_a_repository_that_apt_cannot_read_is_not_left_behind(project, host):
    add = {"become": True, "apt_repository": {"repo": "deb https://files.test/nothing ./"}}
    project.role([add])
    assert "apt cannot read" in project.run("plan", expect=1).err
    project.role([{"command": "true"}, add])  # now the plan cannot tell
    assert "taken out again" in project.run("apply", expect=1).err
    assert not host.has("/etc/apt/sources.list.d/files_test_nothing.list")


def test_a_role_may_make_the_accounts_that_gpu_users_names(project, host):
    settings = {"gpu_users": ["alice"], "shell_exports": {"HF_HOME": "/data/hf"}}
    project.inventory("effects", roles=["mine", "shell"], **settings)
    alice = {"name": "alice", "shell": "/bin/bash", "generate_ssh_key": True, "ssh_key_type": "ed25519"}
    project.role([{"become": True, "user": {**alice, "ssh_key_passphrase": "open sesame"}}])
    project.apply()
    assert host.root("su - alice -c 'bash -ic \"echo \\$HF_HOME\"' 2>/dev/null") == "/data/hf"
    host.root("ssh-keygen -y -P 'open sesame' -f ~alice/.ssh/id_ed25519")
    assert "sesame" not in project.logs()
    project.assert_converged()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"user": {"name": "lab", "state": "absent"}}, "would shut out lab"),
        ({"user": {"name": "lab", "home": "/srv/lab", "move_home": True}}, "would shut out lab"),
        ({"user": {"name": "lab", "expires": 86400}}, "would shut out lab"),
        ({"user": {"name": "guest", "uid": 4321}}, "guest's uid is"),
        ({"user": {"name": "daemon", "state": "absent", "remove": True}}, "not that account's own"),
        ({"user": {"name": "guest", "password": "in the clear"}}, "is not a hash"),
        ({"authorized_key": {"user": "lab", "key": "", "exclusive": True}}, "take away or restrict a key of lab"),
        ({"apt": {"name": "tree>=99"}}, "apt has no tree>=99"),
    ],
)
def test_what_is_unsafe_or_cannot_be_done_is_refused_by_the_plan(project, host, task, message):
    project.role([{"become": True, **task}])
    assert message in project.run("plan", expect=None).err


def test_a_package_whose_service_was_stopped_can_be_rolled_back(project, host):
    stop = {"service": {"name": "cron", "state": "stopped", "enabled": False}}
    project.role([{"become": True, "package": {"name": "cron"}}, {"become": True, **stop}])
    assert project.apply().summaries()[-1] == "disable and stop cron"
    project.run("rollback", "--yes")
    assert host.version_of("cron") is None


def test_a_rollback_gives_a_removed_account_its_home_though_another_has_taken_its_id(project, host):
    host.root("useradd -m leaver && chmod 700 /home/leaver && su leaver -c 'echo mine > ~/work'")
    uid = host.sh("id -u leaver")
    project.play([{"user": "name=leaver state=absent remove=yes"}, {"user": "name=joiner"}])
    project.site("apply")
    assert host.sh("id -u joiner") == uid
    project.site("rollback", "--yes")
    assert host.root("stat -c '%U %G %a' /home/leaver /home/leaver/work").split("\n")[0] == "leaver leaver 700"
    assert host.root("stat -c '%U %G' /home/leaver/work") == "leaver leaver"


def test_a_playbooks_everyday_idioms(project, host):
    missing = "stopped is failed and 'Could not find the requested service' not in stopped.msg"
    as_root = [
        {"user": "name=svc"},
        {"group": "name=builders"},
        {"stat": "path=/etc/hosts", "become": False},
        {"user": "name=lab groups=builders append=yes"},
        {"file": "path=/srv/builds state=directory group=builders mode=0770"},
        {"copy": "dest=/srv/builds/first content=x", "become": False},
        {"service": "name=nosuch state=stopped", "register": "stopped", "failed_when": missing},
        {"apt": "name=hello autoremove=yes"},
        {"slurp": "src=/proc/sys/vm/swappiness", "register": "read", "failed_when": "not read.content | b64decode"},
        {"shell": 'test "$SUDO_USER" = lab'},
        {"command": "sleep 30", "async": 1, "register": "slow", "failed_when": "slow.rc != 124"},
        {"file": "path=/etc/ansible/facts.d state=directory"},
        {"copy": {"dest": "/etc/ansible/facts.d/lab.fact", "content": '{"role": "gpu"}'}},
    ]
    as_svc = [{"copy": {"dest": "{{ ansible_env.HOME }}/role", "content": "{{ ansible_local.lab.role }}"}}]
    plays = [{"tasks": as_root}, {"become_user": "svc", "tasks": as_svc}]
    project.write("site.yml", [{"hosts": "all", "become": True, **play} for play in plays])
    project.site("apply")
    assert host.root("cat /home/svc/role") == "gpu" and host.has("/srv/builds/first") and host.version_of("hello")
