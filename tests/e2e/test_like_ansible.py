"""One role under the real ansible-playbook and under provision leaves two hosts alike."""

import difflib
import hashlib
import io
import shutil
import tarfile
import zipfile
from pathlib import Path

from tests.real_ansible import run_playbook

BEFORE = r"""
python3 -m venv /tmp/v && /tmp/v/bin/pip install -q -t /usr/local/lib/python3.11/dist-packages packaging  # for Ansible
mkdir -p /srv/parity/old/x /srv/parity/recursed/x && cd /srv/parity && touch doomed recursed/x/y
echo mine > existing && echo old > keeps-attributes && chown guest: keeps-attributes && chmod 604 keeps-attributes
printf '[a]\nport = 0\nname = old\n[drop] me\n[b]\nport = 1\r\n\xff no newline' > config && ln -s config config-link
printf '# BEGIN old\nx\n# END old\nown\n# BEGIN kept\nstale\n# END kept\ntail\n' > blocks
"""
STATE = r"""
cd /srv/parity && find . -printf '%p %y %m %u %g %n %l\n' | sort && find . -type f | sort | xargs -d '\n' sha256sum
tail page text-* /home/guest/who; stat -c '%U %a' /home/guest/who; /opt/parity/bin/pip freeze
systemctl is-enabled cron; systemctl is-active cron; dpkg-query -W -f '${db:Status-Abbrev} ${Package} ${Version}\n'
"""


def tar_bundle(path):
    with tarfile.open(path, "w:gz") as archive:
        for name, kind, mode in [
            ("top", tarfile.DIRTYPE, 0o750),
            ("top/run", tarfile.REGTYPE, 0o775),
            ("top/link", tarfile.SYMTYPE, 0o777),
        ]:
            member = tarfile.TarInfo(name)
            member.type, member.mode, member.mtime, member.uid, member.gid = kind, mode, 1_700_000_000, 4321, 4321
            member.linkname, member.size = "run" * (kind == tarfile.SYMTYPE), 3 * (kind == tarfile.REGTYPE)
            archive.addfile(member, io.BytesIO(b"abc") if member.size else None)


def zip_bundle():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        member = zipfile.ZipInfo("top/tool")
        member.external_attr = 0o100750 << 16
        archive.writestr(member, "zipped")
    return content.getvalue()


def test_a_role_leaves_the_same_files_modes_and_packages(project, new_host, sandbox):
    ours, theirs = (new_host(name, like="cpu-1") for name in ("ours", "theirs"))
    role = shutil.copytree(Path(__file__).parent / "shared_role", project.folder / "roles/shared")
    tar_bundle(role / "files/bundle.tar.gz")
    digest = hashlib.sha256(b"data").hexdigest()
    for name, content in {
        "data.bin": b"data",
        "sums": f"{digest}  data.bin\n".encode(),
        "bundle.zip": zip_bundle(),
    }.items():
        sandbox.publish(f"https://files.test/{name}", content)
    for host in (ours, theirs):
        host.root(BEFORE)
    variables = {"ansible_become": True, "digest": digest, "greeting": "from the inventory", "strong": "overridden"}
    project.inventory("box", roles=["shared"], ansible_host="ours", **variables)

    project.write("playbook.yaml", [{"hosts": "all", "roles": ["shared"]}])
    run_playbook(project, "-e", "ansible_host=theirs")

    project.apply()
    difference = difflib.unified_diff(*(host.root(STATE).splitlines() for host in (theirs, ours)), n=0)
    assert not (shown := "\n".join(difference)), shown
    # As under Ansible, `touch` changes every time, and two of the tasks undo each other.
    again = project.apply().summaries()
    assert [summary.split(" (")[0] for summary in again] == ["hello", "hello", "touch /srv/parity/touched"]
