"""`modprobe` and a reboot in the middle of a play, against the real Ansible on twin hosts with a simulated kernel."""

from tests.real_ansible import collections_folder, run_playbook

# Ansible's module reads two files that a container lacks. This Python shows it the simulated kernel's modules there.
PYTHON_FOR_ANSIBLE = r"""
mkdir /opt/for-ansible && cd /opt/for-ansible
echo 'ls /sys/module | sed "s/$/ 0/" > /proc/modules' > list-modules
printf '#!/bin/sh\n%s "$@" && sh /opt/for-ansible/list-modules\n' "$(command -v modprobe)" > modprobe
cat > python <<'END'
#!/bin/sh
exec unshare -m sh -ec '
    builtin=/lib/modules/$(python3 -c "import platform; print(platform.release())")/modules.builtin
    mkdir -p "${builtin%/*}" && touch "$builtin"
    mount -t tmpfs none /proc && sh /opt/for-ansible/list-modules
    PATH=/opt/for-ansible:$PATH exec python3 "$@"' sh "$@"
END
chmod +x modprobe python
"""
STATE = "ls /sys/module; tail -v /etc/modules-load.d/ib_umad.conf /etc/modprobe.d/ib_umad.conf /srv/seen"


def test_the_same_modules_files_and_results(project, new_host):
    hosts = {name: new_host(name, like="cpu-1") for name in ("ours", "theirs")}
    hosts["theirs"].root(PYTHON_FOR_ANSIBLE)
    first_boots = {name: host.boot_id for name, host in hosts.items()}
    project.inventory("ours", "theirs")

    def modprobe(register, **arguments):
        python = "{{ '/opt/for-ansible/python' if inventory_hostname == 'theirs' else '/usr/bin/python3' }}"
        task = {"community.general.modprobe": {"name": "ib_umad", **arguments}, "register": register}
        return task | {"vars": {"ansible_python_interpreter": python}}

    seen = "{{ [absent, loaded, again, persistent, booted] | map(attribute='changed') | list }}"
    seen += " {{ in_use is failed }} {{ boot.stdout }}"
    project.play(
        [
            modprobe("absent", state="absent"),
            modprobe("loaded"),
            modprobe("again"),
            modprobe("in_use", state="absent") | {"ignore_errors": True},
            modprobe("persistent", persistent="present", params="a=0 b=1"),
            {"command": "cat /proc/sys/kernel/random/boot_id", "register": "before"},
            {"reboot": None, "register": "booted"},
            {"wait_for_connection": {"timeout": 60}},
            {"pause": {"seconds": 1}},
            {"shell": "grep -c {{ before.stdout }} /proc/sys/kernel/random/boot_id || true", "register": "boot"},
            {"copy": {"dest": "/srv/seen", "content": seen}},
        ]
    )
    run_playbook(project, "-l", "theirs", playbook="site.yml", ANSIBLE_COLLECTIONS_PATH=str(collections_folder()))
    project.site("apply", "--yes", "-l", "ours")

    assert all(host.boot_id != first_boots[name] for name, host in hosts.items())
    assert hosts["ours"].root(STATE) == hosts["theirs"].root(STATE)
    assert hosts["ours"].root("cat /srv/seen") == "[False, True, False, True, True] True 0"
