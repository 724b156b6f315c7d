"""A lab's playbook on real sshd, with the bundled roles in its plays."""

import yaml


def test_our_roles_in_a_labs_plays_get_their_reboot_lock_and_checks(project, new_host):
    node = new_host("node")
    head = new_host("head", like="cpu-1")
    project.write(
        "inventory.yaml", {"servers": {"hosts": {"head": None}}, "gpus": {"hosts": {"node": {"gpu": "auto"}}}}
    )
    needs_gpu = {"shell": "nvidia-smi -L && touch /etc/labs-own-driver", "args": {"creates": "/etc/labs-own-driver"}}
    project.role([needs_gpu], name="driver")
    ask = {"command": "nvidia-smi -L", "register": "cards", "changed_when": False, "check_mode": False}
    tell = {"path": "/etc/cards", "line": "{{ inventory_hostname }} {{ cards.stdout_lines | length }}", "create": True}
    count = {"copy": {"dest": "/etc/node-cpus", "content": "{{ hostvars.node.ansible_processor_vcpus }}"}}
    plays = [
        {"hosts": "gpus", "vars": {"driver": 580}, "roles": ["provision.nouveau", "provision.driver", "driver"]},
        {"hosts": "gpus", "tasks": [ask, {"lineinfile": tell, "delegate_to": "head"}]},
        {
            "hosts": "servers",
            "tasks": [{"command": "cp /etc/cards /etc/seen", "args": {"creates": "/etc/seen"}}, count],
        },
    ]
    project.write("site.yml", [play | {"become": True} for play in plays])

    first_boot = node.boot_id
    result = project.site("apply", "--forks", "1")
    assert node.boot_id != first_boot and node.driver.startswith("580") and node.has("/etc/labs-own-driver")
    assert result.passed("GPU", "node") and not result.host("head")["checks"]
    assert head.sh("cat /etc/seen") == "node 2" and head.sh("cat /etc/node-cpus") == node.sh("nproc")
    assert node.driver in yaml.safe_dump(yaml.safe_load((project.folder / "inventory.lock").read_text()))

    again = project.site("apply").json["hosts"].values()
    assert [(host["status"], host["changes"]) for host in again] == [("ok", [])] * 2
    assert project.site("verify").passed("GPU", "node")
    assert project.site("update", "--dry-run").host("node")["error"] is None
    assert project.site("status").host("node")["error"] is None
