"""Sources that are encrypted, or are folders on the host, and scripts."""

import base64
import hashlib
import subprocess

import pytest

from tests.project import BIN


def encrypted(lab, name, text):
    password = lab.write("password", "opens the vault")
    command = [BIN / "ansible-vault", "encrypt", "--vault-password-file", password, lab.write(name, text)]
    subprocess.run(command, input=b"", capture_output=True, check=True, env=lab.env | {"LC_ALL": "C.UTF-8"})
    lab.write("ansible.cfg", "[defaults]\nvault_password_file = password\n")


@pytest.mark.parametrize(("task", "folder"), [("copy", "files"), ("template", "templates")])
def test_an_encrypted_source_is_decrypted_and_never_shown(lab, task, folder):
    encrypted(lab, f"roles/mine/{folder}/key", "pin\n4711\n")
    lab.box.write("/opt/key", "pin\n0815\n")
    lab.role([{task: {"src": "key", "dest": "/opt/key"}}])
    shown = lab.plan("--diff") + lab.plan("--json") + lab.converge("--diff").out
    assert lab.box.read("/opt/key") == "pin\n4711\n"
    shown += lab.run("rollback", "--yes", "--diff").out + lab.logs()
    assert "/opt/key" in shown and "4711" not in shown and "0815" not in shown


def test_without_decrypt_the_file_goes_as_it_is(lab):
    encrypted(lab, "roles/mine/files/key", "pin\n")
    lab.role([{"copy": {"src": "key", "dest": "/opt/key", "decrypt": False}}])
    lab.converge()
    assert lab.box.read("/opt/key").startswith("$ANSIBLE_VAULT")


def test_a_folder_on_the_host_is_merged_and_rolled_back(lab):
    lab.box.write("/srv/a/sub/tool", "new", 0o750)
    lab.box.write("/srv/a/same-size", "aaa")
    lab.box.write("/opt/a/same-size", "bbb")
    lab.box.write("/opt/a/own", "mine")
    lab.role([{"copy": {"src": "/srv/a", "dest": "/opt", "remote_src": True}}])
    lab.converge()
    assert [lab.box.read(f"/opt/a/{name}") for name in ("sub/tool", "same-size", "own")] == ["new", "aaa", "mine"]
    assert lab.box.mode("/opt/a/sub/tool") == 0o750
    lab.run("rollback", "--yes")
    assert lab.box.read("/opt/a/same-size") == "bbb" and not lab.box.has("/opt/a/sub")


def test_a_large_file_is_hashed_for_its_result_only_if_that_is_registered(lab):
    content = lab.write("roles/mine/files/large", b"x" * 300_000).read_bytes()
    copying = {"copy": {"src": "large", "dest": "/opt/large"}}
    lab.role([copying])
    lab.converge()
    assert "sha1" not in repr(lab.box.round_trips)
    lab.role([{**copying, "register": "copied"}, {"copy": {"content": "{{ copied.checksum }}", "dest": "/opt/sum"}}])
    lab.converge()
    assert lab.box.read("/opt/sum") == hashlib.sha1(content).hexdigest()


def test_a_source_with_another_checksum_is_refused(lab):
    lab.role([{"copy": {"content": "a", "dest": "/opt/a", "checksum": "ab12"}}])
    assert "SHA-1 is 86f7e437faa5a7fce15d1ddcb9eaeaea377667b8, not ab12" in lab.error()


def test_a_backup_is_named_only_by_the_task_that_made_it(lab):
    lab.box.write("/etc/motd", "old\n")
    edit = {"lineinfile": {"path": "/etc/motd", "line": "new", "backup": True}}
    names = {"copy": {"content": "{{ first.backup }}|{{ second.backup }}", "dest": "/opt/names"}}
    lab.role([{**edit, "register": "first"}, {**edit, "register": "second"}, names])
    lab.apply()
    first, second = lab.box.read("/opt/names").split("|")
    assert (lab.box.read(first), second) == ("old\n", "")


def test_a_script_is_in_no_log(lab):
    script = lab.write("roles/mine/files/join.sh", "#!/bin/bash\necho joining\n").read_bytes()
    lab.box.programs["folder=$(mktemp"] = lambda command: None
    lab.role([{"script": "join.sh --now"}])
    assert "run the script join.sh --now" in lab.plan()
    lab.apply()
    [job] = [command for command in lab.box.commands if command.is_job]
    assert base64.b64decode(job.stdin) == script
    assert job.stdin not in lab.logs() and "joining" not in lab.logs()
