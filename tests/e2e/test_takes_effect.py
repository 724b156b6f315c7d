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
